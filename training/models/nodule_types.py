"""The model of nodule types, from the readers' ratings and the out-of-fold outlines."""

from functools import cache

import numpy as np

from ctlung.boxes import Box, grown, relative_to
from ctlung.learning.model import Model
from ctlung.learning.steps import Softmax
from ctlung.nodules.density import density_features
from ctlung.scan import Scan
from training.augment import on_another_scanner, rescaled
from training.cache import cached
from training.datasets import Cube, calcified_fractions, cubes
from training.models.outline import out_of_fold_outlines
from training.networks import Perceptron, Samples
from training.run import Run, random_for

TYPES = ("calcified", "ground-glass", "part-solid", "solid")

_NETWORK = Perceptron((24,), epochs=150, penalty=0.3, classes=len(TYPES))
# Part-solid nodules are so rare that they would never be named, so the classes are balanced in part.
_BALANCING_POWER = 0.4
_MIN_READERS = 2
# On LIDC's texture scale, from 1 to 5.
_GROUND_GLASS_UP_TO, _SOLID_FROM = 2, 4
_ALTERED_COPIES, _LOG_ZOOM_DEVIATION = 2, 0.1
_MARGIN_VOXELS = (10, 10, 10)


def prepare(run: Run) -> None:
    run.map(_type_samples, run.folds)
    run.map(type_model, run.folds_and_final)


@cache
@cached
def type_model(run: Run, held_out: int) -> Model:
    samples = Samples.joined([_type_samples(run, fold) for fold in run.folds if fold != held_out])
    class_sizes = np.bincount(samples.targets)[samples.targets]
    weights = (len(samples.targets) / len(TYPES) / class_sizes) ** _BALANCING_POWER
    count = len(samples.targets) // (1 + _ALTERED_COPIES)
    return Model(
        samples.rows.columns,
        TYPES,
        (*_NETWORK.fit(run, samples, weights), Softmax()),
        trained_on=f"the readers' ratings of texture and calcification in {count:,} cubes from LIDC-IDRI",
    )


def rated_type(run: Run, cube: Cube) -> str:
    """Calcified if most readers saw calcium, and otherwise by their median texture."""
    if calcified_fractions(run).get(cube.row.nodule, 0) > 0.5:
        return "calcified"
    if cube.row.texture_median <= _GROUND_GLASS_UP_TO:
        return "ground-glass"
    return "part-solid" if cube.row.texture_median < _SOLID_FROM else "solid"


def outlined(run: Run, cube: Cube) -> tuple[Scan, Box, np.ndarray]:
    """The cube, cut to its out-of-fold outline and a margin, and that outline's box and mask."""
    box, mask = out_of_fold_outlines(run, cube.fold)[cube.name]
    around = grown(box, _MARGIN_VOXELS, cube.mask.shape)
    return cube.scan.crop(around), relative_to(box, around), mask


@cached
def _type_samples(run: Run, fold: int) -> Samples:
    parts = []
    for cube in cubes(run):
        if cube.fold == fold and cube.row.readings >= _MIN_READERS and cube.mask.any():
            rng, (scan, box, mask) = random_for("types", cube.name), outlined(run, cube)
            copies = [
                rescaled(on_another_scanner(scan, rng), np.exp(rng.normal(0, _LOG_ZOOM_DEVIATION)))
                for _ in range(_ALTERED_COPIES)
            ]
            target = np.array([TYPES.index(rated_type(run, cube))])
            parts += [Samples.of(density_features(copy, box, mask), target, fold) for copy in (scan, *copies)]
    return Samples.joined(parts)
