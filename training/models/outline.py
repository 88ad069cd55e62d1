"""The two outline networks, and each cube's out-of-fold outline for the models that build on it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ctlung.boxes import Box, bounding_box, margin_voxels
from ctlung.imaging.rays import ray_offsets
from ctlung.imaging.sampling import sample_around
from ctlung.learning.model import Model
from ctlung.learning.shipped import Predictor
from ctlung.learning.steps import Softmax
from ctlung.nodules.outline.outliner import Outliner
from ctlung.nodules.outline.shell import shell_of, voxel_features
from ctlung.nodules.outline.surface import DIRECTIONS, FIRST_RADIUS_MM, fit_surface, ray_features
from ctlung.scan import Scan
from ctlung.segmentation.seeds import LEFT, RIGHT
from training.augment import coarsened, log_uniform, on_another_scanner, rescaled
from training.cache import cached
from training.datasets import WholeScan, cubes, donors, radius_mm_of, whole_scans
from training.lesions import plant
from training.models.masses import lungs_of
from training.networks import Perceptron, Samples
from training.run import Run, random_for

_RAY_NETWORK = Perceptron((128, 64), epochs=6, penalty=0.05, classes=0)
_VOXEL_NETWORK = Perceptron((128, 48), epochs=6, penalty=0.02)
# Dice is highest in expectation at a probability of half the Dice, about 0.4.
_INSIDE_THRESHOLD = float(expit(-0.35))

# A nodule that three readers drew, whose consensus is surer, also comes in altered copies.
_COPIES = 4
_ZOOM_PROBABILITY, _ZOOM_RANGE, _LOG_STRETCH_DEVIATION = 0.3, (1.3, 3), 0.05
_OTHER_SCANNER_PROBABILITY = 0.2

# Masses are planted in scans with slices of about 2 mm and pixels of twice the size.
_MASSES_PER_SCAN, _MASS_DIAMETER_RANGE_MM, _MIN_MASS_RADIUS_MM = 24, (25, 120), 8
_MASS_SLICE_MM, _MASS_MARGIN_RADII = 2, 2.2

# Each example gives some of the rays from rough starts, as in the first rounds, and from nearly settled ones.
_ROUGH_STARTS, _SETTLED_STARTS, _RAYS_PER_START = 3, 5, 16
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


class _Example(NamedTuple):
    scan: Scan
    mask: np.ndarray
    fold: int


def prepare(run: Run) -> None:
    run.map(_planted_masses, whole_scans(run))
    run.map(_ray_samples, run.folds)
    run.map(voxel_model, run.folds_and_final)
    run.map(out_of_fold_outlines, run.folds)


@cache
@cached
def ray_model(run: Run, held_out: int) -> Model:
    samples = Samples.joined([_ray_samples(run, fold) for fold in run.folds if fold != held_out])
    steps = _RAY_NETWORK.fit(run, samples)
    return Model(samples.rows.columns, ("log_length",), steps, trained_on=_trained_on(run, held_out))


@cache
@cached
def voxel_model(run: Run, held_out: int) -> Model:
    rng, rays = random_for("voxels"), Predictor(ray_model(run, held_out))
    folds = [fold for fold in run.folds if fold != held_out]
    samples = Samples.joined(
        [_voxel_samples(example, rays, rng) for fold in folds for example in _examples(run, fold, "voxels")]
    )
    return Model(
        samples.rows.columns,
        ("outside", "inside"),
        (*_VOXEL_NETWORK.fit(run, samples), Softmax()),
        threshold=_INSIDE_THRESHOLD,
        trained_on=_trained_on(run, held_out),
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


def _trained_on(run: Run, held_out: int) -> str:
    cube_count = sum(cube.fold != held_out for cube in cubes(run))
    scan_count = sum(scan.fold != held_out for scan in whole_scans(run))
    return (
        f"the readers' consensus in {cube_count:,} cubes from LIDC-IDRI, and enlarged nodules planted in "
        f"{scan_count} whole scans from LIDC-IDRI and LungCT-Diagnosis"
    )


def _examples(run: Run, fold: int, purpose: str) -> Iterator[_Example]:
    for cube in cubes(run):
        if cube.fold != fold or not cube.mask.any():
            continue
        yield _Example(cube.scan, cube.mask, fold)
        rng = random_for(purpose, cube.name)
        for _ in range(run.size.scaled(_COPIES) if cube.is_agreed else 0):
            zoom = rng.uniform(*_ZOOM_RANGE) if cube.is_donor and rng.random() < _ZOOM_PROBABILITY else 1
            scan = (
                on_another_scanner(cube.scan, rng) if rng.random() < _OTHER_SCANNER_PROBABILITY else cube.scan
            )
            yield _Example(
                rescaled(scan, zoom * np.exp(rng.normal(0, _LOG_STRETCH_DEVIATION, 3))), cube.mask, fold
            )
    for whole in whole_scans(run):
        if whole.fold == fold:
            yield from _planted_masses(run, whole)


@cached
def _planted_masses(run: Run, whole: WholeScan) -> list[_Example]:
    """Masses with their surroundings. Scan and donor are of one fold."""
    rng, scan, its_donors = random_for("planted", str(whole)), whole.load(run), donors(run, whole.fold)
    scan = coarsened(scan, (max(round(_MASS_SLICE_MM / scan.spacing_mm[0]), 1), 2, 2))
    lungs, examples = lungs_of(run, scan, whole.fold), []
    for _ in range(run.size.scaled(_MASSES_PER_SCAN)):
        lung, donor = lungs == rng.choice([RIGHT, LEFT]), its_donors[rng.integers(len(its_donors))]
        host, mask = plant(scan, lung, donor, log_uniform(_MASS_DIAMETER_RANGE_MM, rng), rng)
        if (radius_mm := radius_mm_of(host, mask)) > _MIN_MASS_RADIUS_MM:
            box = bounding_box(mask, margin_voxels(_MASS_MARGIN_RADII * radius_mm, host.spacing_mm))
            examples.append(
                _Example(Scan(host.hu[box].copy(), host.spacing_mm), mask[box].copy(), whole.fold)
            )
    return examples


@cached
def _ray_samples(run: Run, fold: int) -> Samples:
    """The target is the logarithm of a ray's true length over the guessed radius."""
    rng, parts = random_for("rays", fold), []
    for scan, mask, _ in _examples(run, fold, "rays"):
        radius_mm, solid = radius_mm_of(scan, mask), mask.astype(np.int16)
        for index, guess_mm in _starts(scan, mask, rng):
            rays = rng.choice(len(DIRECTIONS), _RAYS_PER_START, replace=False)
            reach_mm = min(_TRUTH_REACH_GUESSES * guess_mm, _TRUTH_REACH_RADII * radius_mm)
            lengths_mm = _true_lengths_mm(solid, scan, index, DIRECTIONS[rays], reach_mm)
            targets = np.log(np.maximum(lengths_mm / guess_mm, _MIN_LENGTH_GUESSES))
            parts.append(Samples.of(ray_features(scan, index, guess_mm)[0][rays], targets, fold))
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


def _voxel_samples(example: _Example, rays: Predictor, rng: np.random.Generator) -> Samples:
    scan, mask, fold = example
    surface = fit_surface(scan, _off_center(scan, mask, rng), radius_mm_of(scan, mask), rays)
    shell = shell_of(scan, surface)
    ease = np.abs(shell.outside_mm[shell.is_doubtful]) / (
        _HARD_BAND_MM + _HARD_BAND_RADII * surface.radius_mm
    )
    # Gumbel noise turns "the hardest" into a draw without replacement that favours them.
    drawn = np.sort(np.argsort(ease - _DRAW_TEMPERATURE * rng.gumbel(size=len(ease)))[:_VOXELS_PER_EXAMPLE])
    is_drawn = np.zeros(shell.is_doubtful.shape, bool)
    is_drawn.flat[np.flatnonzero(shell.is_doubtful)[drawn]] = True
    shell = replace(shell, is_doubtful=is_drawn, offsets_zyx_mm=shell.offsets_zyx_mm[drawn])
    return Samples.of(voxel_features(scan, surface, shell), mask[shell.box][is_drawn], fold)


def _off_center(scan: Scan, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A fractional index a little way from the centroid, in a random direction."""
    direction = rng.normal(size=3)
    shift_mm = _OFF_CENTER_RADII * radius_mm_of(scan, mask) * direction / np.linalg.norm(direction)
    return np.argwhere(mask).mean(axis=0) + shift_mm / scan.spacing_mm
