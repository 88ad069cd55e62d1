"""Rebuild the model of nodule types from the readers' ratings: ``python -m training.types``."""

from functools import cache

import numpy as np
import pandas as pd

import ctlung
from benchmarks.timing import data_folder
from ctlung.boxes import Box, bounding_box
from ctlung.nodules.density import TYPES, density_features
from ctlung.scan import Scan
from training.augment import on_another_scanner, rescaled
from training.datasets import Cube, cubes, derived, kept
from training.folds import FOLDS
from training.networks import Steps, fit_network, ship


@cache
def _calcified() -> set[str]:
    readings = pd.read_csv(data_folder() / "lidc" / "readings.csv")
    share = (readings.calcification < 6).groupby(readings.nodule).mean()
    return set(share.index[share > 0.5])


def rated_type(cube: Cube) -> str:
    """Calcified if most readers saw calcium; else by median texture, from 1 (ground glass) to 5."""
    if cube.row.nodule in _calcified():
        return "calcified"
    texture = cube.row.texture_median
    return "ground-glass" if texture <= 2 else "part-solid" if texture < 4 else "solid"


def outlined(cube: Cube, copy: int = 0) -> tuple[Scan, Box, np.ndarray]:
    """With the out-of-fold outline that ``training.outline`` wrote."""
    mask = ctlung.load_mask(derived(f"outlines/{cube.row.cube}.nii.gz"), cube.scan)
    around = bounding_box(mask, 10)
    scan, mask = cube.scan.crop(around), mask[around]
    if copy:
        rng = np.random.default_rng([copy, cube.row.name])
        scan = rescaled(on_another_scanner(scan, rng), np.exp(rng.normal(0, 0.1)))
    box = bounding_box(mask)
    return scan, box, mask[box]


def _samples() -> tuple[np.ndarray, ...]:
    rated = [
        (cube, copy) for cube in cubes() if cube.row.readings >= 2 and cube.mask.any() for copy in range(3)
    ]
    rows = np.array([density_features(*outlined(cube, copy)) for cube, copy in rated])
    return (
        rows,
        np.array([TYPES.index(rated_type(cube)) for cube, _ in rated]),
        np.array([cube.fold for cube, _ in rated]),
    )


@cache
def type_model(held_out: int) -> Steps:
    rows, types, folds = kept("types/samples", _samples)
    rows, types = rows[folds != held_out], types[folds != held_out]
    # Part-solid nodules are so rare that they would otherwise never be named.
    weights = (len(types) / np.bincount(types) / len(TYPES))[types] ** 0.4
    return kept(
        f"types/model_{held_out}", lambda: fit_network(rows, types, (24,), 150, weights=weights, alpha=0.3)
    )


def main() -> None:
    steps = type_model(FOLDS)
    ship("nodules", "types", steps, len(steps[0].weights), TYPES)


if __name__ == "__main__":
    main()
