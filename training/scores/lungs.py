"""The lung masks against clinical contours, on chests that trained no model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctlung.io.loading import load_scan
from ctlung.io.marks.masks import load_mask
from ctlung.learning.shipped import Predictor
from ctlung.segmentation.lungs import lungs_and_bulges
from training.models.masses import mass_model
from training.run import NO_FOLD, Run
from training.scores.outlines import dice

_CONTOURS = "marks/lungs.nii.gz"


def lung_scores(run: Run) -> Iterator[str]:
    names = sorted(file.parents[1].name for file in run.data.glob(f"chests/*/{_CONTOURS}"))
    if not names:
        yield "Not scored: the data has no chests with lung contours."
        return
    dices = pd.Series(run.map(_lung_dice, names), names)
    yield dices.round(3).to_string()
    yield f"Mean Dice of {len(dices)} chests: {np.mean(dices):.3f}"


def _lung_dice(run: Run, name: str) -> float:
    scan = load_scan(run.data / "chests" / name / "ct")
    lungs, _ = lungs_and_bulges(scan, Predictor(mass_model(run, NO_FOLD)))
    return dice(lungs > 0, load_mask(run.data / "chests" / name / _CONTOURS, scan))
