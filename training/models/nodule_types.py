"""The model of nodule types, from the readers' ratings and the out-of-fold outlines."""

from functools import cache

import numpy as np

from ctlung.boxes import Box, grown, relative_to
from ctlung.learning.model import Model
from ctlung.learning.steps import Linear, Softmax
from ctlung.nodules.density import density_features
from ctlung.scan import Scan
from training.augment import on_another_scanner, rescaled
from training.cache import cached
from training.datasets import (
    GROUND_GLASS_UP_TO_TEXTURE,
    SOLID_FROM_TEXTURE,
    Cube,
    calcified_fractions,
    cubes,
    mean_textures,
)
from training.models.outline import out_of_fold_outlines
from training.networks import Perceptron, Samples
from training.run import Run, random_for

TYPES = ("calcified", "ground-glass", "part-solid", "solid")

# It estimates two numbers: the readers' mean texture, less that of a solid nodule, and the fraction of them
# who saw calcium. Part-solid nodules are too rare to learn as a class, but lie midway on that scale.
_NETWORK, _MEMBERS = Perceptron((32,), epochs=80, penalty=0.5, classes=0), 3
# Between these estimates a nodule is part-solid. They lie above the readers' own limits, since a regression
# draws rare values toward the common one.
_PART_SOLID_RANGE = (2.9, 4.15)
# Calcium decides, whatever the texture.
_CALCIUM_GAIN = 100
_MIN_READERS = 2
_ALTERED_COPIES, _LOG_ZOOM_DEVIATION = 2, 0.1
_MARGIN_VOXELS = (10, 10, 10)


def prepare(run: Run) -> None:
    run.map(_type_samples, run.folds)
    run.map(type_model, run.folds_and_final)


@cache
@cached
def type_model(run: Run, held_out: int) -> Model:
    samples = Samples.joined([_type_samples(run, fold) for fold in run.folds if fold != held_out])
    count = len(samples.targets) // (1 + _ALTERED_COPIES)
    return Model(
        samples.rows.columns,
        TYPES,
        (_NETWORK.fit_several(run, samples, _MEMBERS), _type_scores(), Softmax()),
        trained_on=f"the readers' ratings of texture and calcification in {count:,} cubes from LIDC-IDRI",
    )


def _type_scores() -> Linear:
    """From the network's two estimates to a score for each of `TYPES`. That of part-solid is always 0."""
    lowest, highest = np.subtract(_PART_SOLID_RANGE, SOLID_FROM_TEXTURE)
    weights = [[0, -1, 0, 1], [_CALCIUM_GAIN, 0, 0, 0]]
    return Linear(
        np.array(weights, np.float32), np.array([-_CALCIUM_GAIN / 2, lowest, 0, -highest], np.float32)
    )


def rated_type(run: Run, cube: Cube) -> str:
    """Calcified if most readers saw calcium, and otherwise by their median texture."""
    if calcified_fractions(run).get(cube.row.nodule, 0) > 0.5:
        return "calcified"
    if cube.row.texture_median <= GROUND_GLASS_UP_TO_TEXTURE:
        return "ground-glass"
    return "part-solid" if cube.row.texture_median < SOLID_FROM_TEXTURE else "solid"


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
            texture = mean_textures(run)[cube.row.nodule] - SOLID_FROM_TEXTURE
            target = np.array([[texture, calcified_fractions(run)[cube.row.nodule]]])
            parts += [Samples.of(density_features(copy, box, mask), target, fold) for copy in (scan, *copies)]
    return Samples.joined(parts)
