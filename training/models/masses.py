"""The model that tells masses from normal anatomy, and with it the lung masks of the training scans.

LIDC has almost no masses, so real nodules and tumours are enlarged and planted in the real scans.
"""

from functools import cache

import numpy as np

from ctlung.evaluation.froc import within
from ctlung.learning.model import Model
from ctlung.learning.shipped import Predictor
from ctlung.learning.steps import Softmax
from ctlung.scan import Scan
from ctlung.segmentation.aerated import COARSE_STEP_MM, find_aerated, require_aerated
from ctlung.segmentation.anatomy.chest import find_anatomy, is_beyond_lungs
from ctlung.segmentation.bulges import Bulges, find_bulges
from ctlung.segmentation.lungs import close_lung, survey_lungs
from ctlung.segmentation.seeds import LEFT, RIGHT
from training.augment import coarsened_to, log_uniform, rescaled, thickened
from training.cache import cached
from training.chests import training_scans
from training.datasets import WholeScan, cubes, radius_mm_of
from training.lesions import donors, plant
from training.models.labels import IGNORED, NEGATIVE, POSITIVE
from training.networks import Perceptron, Samples, calibration
from training.run import FULL, Run, random_for
from training.tumours import tumours

# From this score a bulge joins the lung mask. It is low, since a lost mass is worse than a wider mask.
_THRESHOLD = 0.25
_NETWORK, _MEMBERS = Perceptron((48, 16), epochs=6, penalty=0.1), 3
# Planting makes masses far commoner than they are.
_PRIOR_LOG_ODDS = -1.0

# Of each scan, so many copies have a mass in each lung, and so many have none.
_COPIES_WITH_MASSES, _COPIES_WITHOUT = 36, 12
_DIAMETER_RANGE_MM = (22, 125)
_THICK_PROBABILITY, _THICKNESS_MM = 0.3, 5.0
_PART_OF_CHEST_PROBABILITY = 0.25
# Another patient, nearly: each axis is stretched by a factor, and along a wave of up to this fraction of it.
_LOG_STRETCH_DEVIATION, _MAX_WAVE_FRACTION, _WAVE_RANGE_RADIANS = 0.1, 0.04, (4, 13)

# The readers marked lesions of over 30 mm with a point only. They are not normal anatomy.
_POINT_DIAMETER_MM, _MARK_MARGIN_MM = 36, 6
# A bulge is a planted mass if it is this near to its centre, is within this factor (as a logarithm) of its
# size, and has this much lung around it. Others nearby teach nothing.
_MAX_OFF_CENTER_RADII, _NEARBY_RADII, _MAX_LOG_SIZE_ERROR, _MIN_FREE_FRACTION = 0.6, 1.2, 0.5, 0.25
_MIN_RADIUS_MM = 8
# A broad mass with much less lung below than above cannot be told from a high diaphragm.
_DOME_MIN_RADIUS_MM, _DOME_MAX_LUNG_BELOW = 18, 0.35
# Faint bulges are many and easy, so most are left out.
_FAINT_HEIGHT, _FAINT_DROPPED_FRACTION = 18, 0.8


def prepare(run: Run) -> None:
    cubes(run)
    tumours(run)
    run.map(_mass_samples, training_scans(run))
    run.map(mass_model, run.folds_and_final)


@cache
@cached
def mass_model(run: Run, held_out: int) -> Model:
    every_scan = training_scans(run)
    scans = [scan for scan in every_scan if scan.fold != held_out]
    if not scans and run.size != FULL:
        scans = every_scan  # A miniature may have a single scan.
    samples = Samples.joined([_mass_samples(run, scan) for scan in scans])
    return Model(
        samples.rows.columns,
        ("normal", "mass"),
        (_NETWORK.fit_several(run, samples, _MEMBERS), calibration(1.0, _PRIOR_LOG_ODDS), Softmax()),
        threshold=_THRESHOLD,
        trained_on=f"{len(scans)} whole scans from LIDC-IDRI and other open collections, "
        "with real lesions planted",
    )


def lungs_of(run: Run, scan: Scan, fold: int) -> np.ndarray:
    """The labels of `segment_lungs`, by a model that has not seen this fold."""
    return survey_lungs(scan, Predictor(mass_model(run, fold))).lungs


@cached
def _mass_samples(run: Run, whole: WholeScan) -> Samples:
    assert whole.marks is not None
    rng, scan = random_for("masses", str(whole)), coarsened_to(whole.load(run), COARSE_STEP_MM)
    marks = whole.marks.copy()
    marks[:, 3] = np.where(marks[:, 3] < 0, _POINT_DIAMETER_MM, marks[:, 3] + _MARK_MARGIN_MM)
    lungs, its_donors, parts = _closed_lungs(scan), donors(run, whole.fold), []
    copies = [run.size.scaled(_COPIES_WITH_MASSES), run.size.scaled(_COPIES_WITHOUT)]
    for has_masses in np.repeat([True, False], copies):
        host, source_indices = _warped(scan, rng)
        masks = []
        for lung in lungs if has_masses else ():
            donor = its_donors[rng.integers(len(its_donors))]
            host, mask = plant(
                host, _picked(lung, source_indices), donor, log_uniform(_DIAMETER_RANGE_MM, rng), rng
            )
            masks.append(mask)
        if rng.random() < _THICK_PROBABILITY:
            host = thickened(host, _THICKNESS_MM, rng.random())
        slices = _some_slices(len(host.hu), rng)
        aerated = find_aerated(Scan(host.hu[slices], host.spacing_mm))
        if aerated is None:
            continue
        bulges = find_bulges(find_anatomy(aerated))
        indices = aerated.to_scan_index(bulges.blobs.position_zyx_mm) + np.array([slices.start, 0, 0])
        voxels = np.rint(indices).astype(int).T
        unwarped = np.transpose([source[voxel] for source, voxel in zip(source_indices, voxels, strict=True)])
        labels = np.where(within(scan.to_world(unwarped), marks).any(axis=1), IGNORED, NEGATIVE)
        for mask in masks:
            _label_mass(labels, bulges, indices, host, mask)
        is_easy = (labels == NEGATIVE) & (bulges.blobs.height < _FAINT_HEIGHT)
        is_used = (labels != IGNORED) & ~(is_easy & (rng.random(len(labels)) < _FAINT_DROPPED_FRACTION))
        parts.append(Samples.of(bulges.features[is_used], labels[is_used] == POSITIVE, whole.fold))
    return Samples.joined(parts)


def _warped(scan: Scan, rng: np.random.Generator) -> tuple[Scan, list[np.ndarray]]:
    """The scan stretched unevenly, and for each axis the original index of each new one."""
    sources = []
    for size in scan.hu.shape:
        index = np.arange(size)
        phase = index / size * rng.uniform(*_WAVE_RANGE_RADIANS) + rng.uniform(0, 2 * np.pi)
        wave = rng.uniform(0, _MAX_WAVE_FRACTION) * size * np.sin(phase)
        sources.append(np.clip(np.rint(index + wave), 0, size - 1).astype(int))
    hu = _picked(scan.hu, sources)
    return rescaled(Scan(hu, scan.spacing_mm), np.exp(rng.normal(0, _LOG_STRETCH_DEVIATION, 3))), sources


def _some_slices(count: int, rng: np.random.Generator) -> slice:
    if rng.random() >= _PART_OF_CHEST_PROBABILITY:
        return slice(0, count)
    first = int(rng.integers(count // 2))
    return slice(first, first + int(rng.integers(1, count)))


def _picked(volume: np.ndarray, indices: list[np.ndarray]) -> np.ndarray:
    """The volume at these slices, rows and columns."""
    return volume[indices[0]][:, indices[1]].take(indices[2], axis=2)


def _closed_lungs(coarse: Scan) -> list[np.ndarray]:
    """The mask of each lung, without a mass model, in a scan that is on the coarse grid already."""
    aerated = require_aerated(coarse)
    is_free = ~is_beyond_lungs(find_anatomy(aerated).labels)
    return [coarse.paste(aerated.box, close_lung(aerated, side) & is_free) for side in (RIGHT, LEFT)]


def _label_mass(
    labels: np.ndarray, bulges: Bulges, indices: np.ndarray, host: Scan, mask: np.ndarray
) -> None:
    """Make the bulges that fit a planted mass positive, and ignore the others in and around it."""
    if not mask.any():
        return
    radius_mm = radius_mm_of(host, mask)
    offsets_mm = (indices - np.argwhere(mask).mean(axis=0)) * host.spacing_mm
    off_center = np.linalg.norm(offsets_mm, axis=1) / radius_mm
    is_inside = mask[tuple(np.rint(indices).astype(int).T)]
    labels[is_inside | (off_center < _NEARBY_RADII)] = IGNORED
    if radius_mm <= _MIN_RADIUS_MM:
        return
    size_error = np.abs(np.log(np.nanmedian(bulges.ray_lengths_mm, axis=1) / radius_mm))
    fits = is_inside & (off_center < _MAX_OFF_CENTER_RADII) & (size_error < _MAX_LOG_SIZE_ERROR)
    meets_lung = ~np.isnan(bulges.ray_lengths_mm)
    lung_above, lung_below = (half.mean(axis=1) for half in np.split(meets_lung, 2, axis=1))
    is_dome = (lung_below < _DOME_MAX_LUNG_BELOW * lung_above) & (radius_mm > _DOME_MIN_RADIUS_MM)
    labels[fits & ~is_dome & (meets_lung.mean(axis=1) > _MIN_FREE_FRACTION)] = POSITIVE
