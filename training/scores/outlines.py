"""The outlines against the readers' consensus, and the types against their ratings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctlung.learning.shipped import Predictor
from ctlung.nodules.density import nodule_type
from ctlung.nodules.nodule import Nodule
from ctlung.scan import Scan
from training.cache import cached
from training.datasets import cubes, radius_mm_of
from training.models.nodule_types import outlined, rated_type, type_model
from training.models.outline import out_of_fold_outlines, outliner
from training.run import Run, random_for
from training.scores.intervals import mean_by, size_band, with_interval


def outline_scores(run: Run) -> Iterator[str]:
    table = pd.concat(run.map(_scored_outlines, run.folds), ignore_index=True)
    yield f"{len(table)} nodules that three or more readers outlined"
    yield f"Mean Dice: {with_interval(table, 'dice', np.mean)}"
    yield f"Mean Dice from any voxel: {with_interval(table, 'dice_from_any_voxel', np.mean)}"
    yield f"Median error of the diameter, mm: {with_interval(table, 'diameter_error_mm', np.median)}"
    yield mean_by(table.dice, size_band(table.diameter_mm))
    yield mean_by(table.dice, table.readers_type)
    yield pd.crosstab(table.readers_type, table.ctlung_type).to_string()


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def is_centered_in(finding: Nodule, scan: Scan, mask: np.ndarray) -> bool:
    return bool(mask[tuple(np.rint(scan.to_index(finding.center_mm)).astype(int))])


@cached
def _scored_outlines(run: Run, fold: int) -> pd.DataFrame:
    outline, types, rows = outliner(run, fold).outline, Predictor(type_model(run, fold)), []
    for cube in cubes(run):
        if cube.fold != fold or not cube.is_agreed or not cube.mask.any():
            continue
        scan, truth = cube.scan, cube.mask
        ours = scan.paste(*out_of_fold_outlines(run, fold)[cube.name])
        any_voxel = random_for("any voxel", cube.name).choice(np.argwhere(truth)).astype(float)
        scores = {
            "dice": dice(ours, truth),
            "dice_from_any_voxel": dice(scan.paste(*outline(scan, any_voxel)), truth),
            "diameter_error_mm": 2 * abs(radius_mm_of(scan, ours) - radius_mm_of(scan, truth)),
            "readers_type": rated_type(run, cube),
            "ctlung_type": nodule_type(*outlined(run, cube), types),
        }
        rows.append({**cube.row, **scores})
    return pd.DataFrame(rows)
