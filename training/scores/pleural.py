"""How many nodules that lie half in the pleura are found in whole scans, through the lung mask."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from training.cache import cached
from training.chests import training_scans
from training.datasets import WholeScan
from training.lesions import pleural_points, sink
from training.models.detector import detector
from training.models.masses import lungs_of
from training.run import Run, random_for
from training.scores.intervals import mean_by, size_band, with_interval

_NODULES_PER_SCAN, _PLACES_TRIED, _MIN_APART_MM = 16, 400, 60
_BANDS_MM = (8, 12, 17, 24)


def pleural_scores(run: Run) -> Iterator[str]:
    table = pd.concat(run.map(_scored_pleural, training_scans(run)), ignore_index=True)
    yield f"Of {len(table)} planted nodules, the fraction found: {with_interval(table, 'found', np.mean)}"
    yield mean_by(table.found, size_band(table.diameter_mm, _BANDS_MM))


@cached
def _scored_pleural(run: Run, whole: WholeScan) -> pd.DataFrame:
    rng, scan = random_for("scored pleural", str(whole)), whole.load(run)
    points = pleural_points(lungs_of(run, scan, whole.fold), _PLACES_TRIED, rng)
    scan = replace(scan, hu=scan.hu.copy())
    planted: list[tuple[np.ndarray, float]] = []
    for index in points:
        center_mm, diameter_mm = scan.to_world(index), rng.uniform(_BANDS_MM[0], _BANDS_MM[-1])
        is_clear = all(math.dist(center_mm, other_mm) > _MIN_APART_MM for other_mm, _ in planted)
        if len(planted) < _NODULES_PER_SCAN and is_clear and sink(scan, index, diameter_mm, rng):
            planted.append((center_mm, diameter_mm))
    _, findings = detector(run, whole.fold).search(scan, None, None)
    return pd.DataFrame(
        {
            "patient_id": str(whole),
            "diameter_mm": diameter_mm,
            "found": any(math.dist(found.center_mm, center_mm) < diameter_mm / 2 for found in findings),
        }
        for center_mm, diameter_mm in planted
    )
