"""The two outline networks, and each cube's out-of-fold outline for the models that build on it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ctlung.boxes import Box
from ctlung.imaging.rays import ray_offsets
from ctlung.imaging.sampling import sample_around
from ctlung.learning.model import Model
from ctlung.learning.shipped import Predictor
from ctlung.learning.steps import Softmax
from ctlung.nodules.outline.outliner import Outliner
from ctlung.nodules.outline.shell import shell_of, voxel_features
from ctlung.nodules.outline.surface import DIRECTIONS, FIRST_RADIUS_MM, fit_surface, ray_features
from ctlung.scan import Scan
from training.augment import log_uniform
from training.cache import cached
from training.datasets import cubes, radius_mm_of
from training.models import outline_examples
from training.models.outline_examples import Example, examples, examples_source
from training.networks import Perceptron, Samples
from training.run import Run, random_for

_RAY_NETWORK = Perceptron((128, 64), epochs=6, penalty=0.15, classes=0)
_VOXEL_NETWORK = Perceptron((128, 48), epochs=6, penalty=0.1)
# The mean of several networks moves less with the kernel than one does.
_RAY_MEMBERS, _VOXEL_MEMBERS = 2, 2
# Dice is highest in expectation a little below even odds. At this probability the volume is also unbiased.
_INSIDE_THRESHOLD = 0.45

# Each example gives some of the rays from rough starts, as in the first rounds, and from nearly settled ones.
_ROUGH_STARTS, _SETTLED_STARTS, _RAYS_PER_START = 2, 4, 16
_ROUGH_OFF_CENTER_RANGE, _ROUGH_LOG_RADIUS_DEVIATION = (0.5, 1), 0.3
_SETTLED_OFF_CENTER_RADII, _SETTLED_LOG_RADIUS_DEVIATION = 0.12, 0.25
# A true length is measured in this many steps, no farther than the features see or the nodule can reach.
_TRUTH_STOPS, _TRUTH_REACH_GUESSES, _TRUTH_REACH_RADII = 96, 3.2, 4
_MIN_LENGTH_GUESSES = 0.2

# Most of a shell is easy, so its voxels are drawn mostly from within this many mm, plus this fraction of the
# radius, of the surface. That distance is a feature, so the odds stay true.
_VOXELS_PER_EXAMPLE, _HARD_BAND_MM, _HARD_BAND_RADII, _DRAW_TEMPERATURE = 160, 0.6, 0.15, 0.7
# About how far from its centre a detector, or a user, points at a nodule.
_OFF_CENTER_RADII = 0.3


def prepare(run: Run) -> None:
    outline_examples.prepare(run)
    run.map(_ray_samples, run.folds)
    run.map(voxel_model, run.folds_and_final)
    run.map(out_of_fold_outlines, run.folds)


@cache
@cached
def ray_model(run: Run, held_out: int) -> Model:
    samples = Samples.joined([_ray_samples(run, fold) for fold in run.folds if fold != held_out])
    steps = (_RAY_NETWORK.fit_several(run, samples, _RAY_MEMBERS),)
    return Model(samples.rows.columns, ("log_length",), steps, trained_on=examples_source(run, held_out))


@cache
@cached
def voxel_model(run: Run, held_out: int) -> Model:
    rng, rays = random_for("voxels"), Predictor(ray_model(run, held_out))
    folds = [fold for fold in run.folds if fold != held_out]
    samples = Samples.joined(
        [
            _voxel_samples(example, fold, rays, rng)
            for fold in folds
            for example in examples(run, fold, "voxels")
        ]
    )
    return Model(
        samples.rows.columns,
        ("outside", "inside"),
        (_VOXEL_NETWORK.fit_several(run, samples, _VOXEL_MEMBERS), Softmax()),
        threshold=_INSIDE_THRESHOLD,
        trained_on=examples_source(run, held_out),
    )


def outliner(run: Run, held_out: int) -> Outliner:
    return Outliner(Predictor(ray_model(run, held_out)), Predictor(voxel_model(run, held_out)))


@cache
@cached
def out_of_fold_outlines(run: Run, fold: int) -> dict[str, tuple[Box, np.ndarray]]:
    """By name, the outline of each cube of a fold, from a point off its centre."""
    outline = outliner(run, fold).outline
    return {
        cube.name: outline(cube.scan, _off_center(cube.scan, cube.mask, random_for("outline", cube.name)))
        for cube in cubes(run)
        if cube.fold == fold and cube.mask.any()
    }


@cached
def _ray_samples(run: Run, fold: int) -> Samples:
    """The target is the logarithm of a ray's true length over the guessed radius."""
    rng, parts = random_for("rays", fold), []
    for example in examples(run, fold, "rays"):
        image, scan, mask, _ = example
        radius_mm, solid = radius_mm_of(scan, mask), mask.astype(np.int16)
        for index, guess_mm in _starts(scan, mask, rng):
            rays = rng.choice(len(DIRECTIONS), _RAYS_PER_START, replace=False)
            reach_mm = min(_TRUTH_REACH_GUESSES * guess_mm, _TRUTH_REACH_RADII * radius_mm)
            lengths_mm = _true_lengths_mm(solid, scan, index, DIRECTIONS[rays], reach_mm)
            targets = np.log(np.maximum(lengths_mm / guess_mm, _MIN_LENGTH_GUESSES))
            rows = ray_features(image, example.in_image(index), guess_mm)[0][rays]
            parts.append(Samples.of(rows.astype(np.float16), targets, fold))
    return Samples.joined(parts)


def _starts(scan: Scan, mask: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
    """Fractional indices inside the mask, each with a guess at the radius in mm."""
    voxels, radius_mm = np.argwhere(mask), radius_mm_of(scan, mask)
    centroid = voxels.mean(axis=0)

    def inside(index: np.ndarray) -> np.ndarray:
        if mask[tuple(np.clip(np.rint(index), 0, np.subtract(mask.shape, 1)).astype(int))]:
            return index
        return voxels[np.linalg.norm(voxels - index, axis=1).argmin()]

    for _ in range(_ROUGH_STARTS):
        index = centroid + (rng.choice(voxels) - centroid) * rng.uniform(*_ROUGH_OFF_CENTER_RANGE)
        first_mm = FIRST_RADIUS_MM * np.exp(rng.normal(0, _ROUGH_LOG_RADIUS_DEVIATION))
        yield inside(index), log_uniform((min(first_mm, radius_mm), max(first_mm, radius_mm)), rng)
    for _ in range(_SETTLED_STARTS):
        index = centroid + rng.normal(0, _SETTLED_OFF_CENTER_RADII * radius_mm, 3) / scan.spacing_mm
        yield inside(index), radius_mm * np.exp(rng.normal(0, _SETTLED_LOG_RADIUS_DEVIATION))


def _true_lengths_mm(
    solid: np.ndarray, scan: Scan, index: np.ndarray, directions: np.ndarray, reach_mm: float
) -> np.ndarray:
    """The length at which each ray's cone holds as much volume as it shares with a mask of 0 and 1."""
    step_mm = reach_mm / _TRUTH_STOPS
    stops_mm = (np.arange(_TRUTH_STOPS) + 0.5) * step_mm
    is_inside = sample_around(solid, scan.spacing_mm, index, ray_offsets(directions, stops_mm))[0] >= 0.5
    return np.cbrt(3 * stops_mm**2 @ is_inside * step_mm)


def _voxel_samples(example: Example, fold: int, rays: Predictor, rng: np.random.Generator) -> Samples:
    image, original, mask, weight = example
    start = example.in_image(_off_center(original, mask, rng))
    surface = fit_surface(image, start, radius_mm_of(original, mask), rays)
    shell = shell_of(image, surface)
    ease = np.abs(shell.outside_mm[shell.is_doubtful]) / (
        _HARD_BAND_MM + _HARD_BAND_RADII * surface.radius_mm
    )
    # Gumbel noise turns "the hardest" into a draw without replacement that favours them.
    drawn = np.sort(
        np.argsort(ease - _DRAW_TEMPERATURE * rng.gumbel(size=len(ease)))[
            : round(weight * _VOXELS_PER_EXAMPLE)
        ]
    )
    is_drawn = np.zeros(shell.is_doubtful.shape, bool)
    is_drawn.flat[np.flatnonzero(shell.is_doubtful)[drawn]] = True
    shell = replace(shell, is_doubtful=is_drawn, offsets_zyx_mm=shell.offsets_zyx_mm[drawn])
    center = example.in_original(surface.center_index)
    inside = sample_around(mask.astype(np.int16), original.spacing_mm, center, shell.offsets_zyx_mm)[0]
    return Samples.of(voxel_features(image, surface, shell), inside > 0.5, fold)


def _off_center(scan: Scan, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A fractional index a little way from the centroid, in a random direction."""
    direction = rng.normal(size=3)
    shift_mm = _OFF_CENTER_RADII * radius_mm_of(scan, mask) * direction / np.linalg.norm(direction)
    return np.argwhere(mask).mean(axis=0) + shift_mm / scan.spacing_mm
