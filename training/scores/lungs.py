"""The lung masks against clinical contours, by mass models that did not see the chest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ctlung.io.marks.masks import load_mask
from training.chests import Chest, chests
from training.models.masses import lungs_of
from training.run import Run
from training.scores.outlines import dice


def lung_scores(run: Run) -> Iterator[str]:
    contoured = [chest for chest in chests(run) if _contour_file(run, chest).exists()]
    if not contoured:
        yield "Not scored: the data has no chests with lung contours."
        return
    dices = pd.Series(run.map(_lung_dice, contoured), list(map(str, contoured)))
    yield dices.round(3).to_string()
    yield f"Mean Dice of {len(dices)} chests: {np.mean(dices):.3f}"


def _contour_file(run: Run, chest: Chest) -> Path:
    return run.data / "chests" / chest.name / "marks" / "lungs.nii.gz"


def _lung_dice(run: Run, chest: Chest) -> float:
    scan = chest.source.load()
    return dice(lungs_of(run, scan, chest.fold) > 0, load_mask(_contour_file(run, chest), scan))
