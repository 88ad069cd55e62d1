"""Labelled candidates from cubes and whole scans, as they are and as other scanners would give them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ctlung.boxes import bounding_box
from ctlung.evaluation.froc import within
from ctlung.imaging.blobs import Blobs
from ctlung.imaging.resampling import IsotropicVolume
from ctlung.nodules.detection.candidates import RADIUS_PER_SIGMA, find_candidates
from ctlung.scan import Scan
from training.augment import log_uniform, on_another_scanner, rescaled
from training.chests import Chest
from training.datasets import Cube, WholeScan, cubes, luna16_marks
from training.lesions import graft, pleural_points, sink
from training.models.labels import IGNORED, NEGATIVE, POSITIVE
from training.models.masses import lungs_of
from training.run import Run, random_for
from training.tumours import Tumour, training_tumours

# The copy that is not altered.
PLAIN = 0
CUBE, TUMOUR, SCAN, CHEST = "cube", "tumour", "scan", "chest"

# Up to this many voxels are cut from each face of a cube, but the nodule and this margin stay.
_MAX_TRIM_VOXELS, _TRIM_MARGIN_VOXELS, _TRIM_REACH_DIAMETERS = 10, 2, 0.6
# The logarithm of a copy's zoom: its mean, its deviation, and a further deviation for each axis.
_CUBE_LOG_ZOOM, _SCAN_LOG_ZOOM, _GRAFT_LOG_ZOOM = (0, 0.12, 0.06), (0.03, 0.1, 0.05), (0.05, 0.15, 0)
# Large nodules are rare, so some of the middling ones are enlarged.
_ENLARGE_PROBABILITY, _ENLARGE_FROM_MM, _ENLARGE_UP_TO_MM, _MAX_ENLARGEMENT = 0.3, 8, 36, 2

# Some tumours are larger than the detector's widest scale, so copies are shrunk toward these sizes.
_TUMOUR_SHRUNK_TO_MM, _MIN_TUMOUR_ZOOM, _TUMOUR_CLEARANCE_DIAMETERS = (12, 45), 0.6, 2

# Most grafts lie against a vessel or the pleura, which is denser than lung, and a little off it.
_GRAFTS, _ATTACHED_PROBABILITY, _ATTACHMENT_HU, _GRAFT_SCATTER_DIAMETERS = 120, 0.6, -550, 0.22
_GRAFT_CLEARANCE_MM, _PLACES_DRAWN = 8, 100_000
# Ground glass is rare, so some solid nodules of this size or more are faded to a fraction of their density.
_FADE_PROBABILITY, _FADE_FROM_MM, _FADED_DENSITY_RANGE = 0.35, 5.5, (0.15, 0.5)
# So are nodules that lie half in the pleura. This many places are tried for them.
_SUNK_TRIES, _SUNK_DIAMETER_RANGE_MM = 90, (7, 26)

_MARK_MARGIN_MM = 3
# A bare point marks a nodule under 3 mm, which looks too much like one of 4 mm to be a negative, or a lesion
# that may be a mass. So a blob on it is ignored, and so is a large one near it.
_LESION_MIN_SIGMA_MM, _LESION_DIAMETER_MM = 3, 30
# A candidate's misfit to a nodule is its distance in radii plus the logarithm of its error in size.
_NEARBY_RADII, _MISFIT_TOLERANCE, _MAX_MISFIT = 1.5, 0.5, 2.0


@dataclass(frozen=True, eq=False)
class View:
    """The candidates of one copy of a cube or a scan.

    Attributes
    ----------
    centers_mm : ndarray
        Each candidate's patient (x, y, z) in the original.
    readings : int
        How many readers outlined a cube's nodule; 0 for the other sources.
    source : str
        `CUBE`, `TUMOUR`, `SCAN` or `CHEST`.
    """

    scan: Scan
    volume: IsotropicVolume
    blobs: Blobs
    labels: np.ndarray
    centers_mm: np.ndarray
    fold: int
    readings: int
    name: str
    source: str


def cube_views(run: Run, copy: int) -> Iterator[View]:
    """Nodules that fewer than three readers accepted come in half as many copies."""
    for cube in cubes(run):
        if copy == PLAIN or cube.is_agreed or copy % 2:
            view = _cube_view(run, cube, copy)
            if len(view.blobs):
                yield view
    for tumour in training_tumours(run):
        yield _tumour_view(tumour, copy)


def scan_views(run: Run, whole: WholeScan, copies: Iterable[int]) -> Iterator[View]:
    """The scan's own few nodules are ignored, since they are among the cubes."""
    assert whole.marks is not None
    scan = whole.load(run)
    lungs = lungs_of(run, scan, whole.fold)
    donors = [cube for cube in cubes(run) if cube.fold == whole.fold and cube.is_agreed and cube.mask.any()]
    for copy in copies:
        rng, altered = random_for("view", str(whole), copy), scan
        grafts: list[tuple[np.ndarray, float]] = []
        if copy != PLAIN:
            altered, grafts = _grafted(scan, lungs, donors, rng)
            altered = rescaled(on_another_scanner(altered, rng), _zoom(_SCAN_LOG_ZOOM, rng))
        volume, blobs, centers_mm, labels = _search(scan, altered, lungs, whole.marks)
        sigma_mm = blobs.sigma_mm * scan.spacing_mm[1] / altered.spacing_mm[1]
        for center_mm, diameter_mm in grafts:
            _label_nodule(labels, centers_mm, sigma_mm, center_mm, diameter_mm)
        yield View(
            altered,
            volume,
            blobs,
            labels,
            centers_mm,
            whole.fold,
            0,
            str(whole),
            CHEST if isinstance(whole, Chest) else SCAN,
        )


def trimmed(cube: Cube, rng: np.random.Generator) -> Scan:
    """Without some voxels from each face, so that the nodule is off centre but whole."""
    side = len(cube.mask)
    nodule_reach = _TRIM_REACH_DIAMETERS * cube.row.diameter_mm / cube.scan.spacing_mm[0]
    max_trim = int(np.clip(side // 2 - _TRIM_MARGIN_VOXELS - nodule_reach, 0, _MAX_TRIM_VOXELS))
    cuts = rng.integers(0, max_trim + 1, (3, 2))
    return cube.scan.crop(tuple(slice(low, side - high) for low, high in cuts))


def _cube_view(run: Run, cube: Cube, copy: int) -> View:
    rng, diameter_mm = random_for("view", cube.name, copy), cube.row.diameter_mm
    altered = scan = trimmed(cube, rng)
    if copy != PLAIN:
        altered = rescaled(on_another_scanner(scan, rng), _zoom(_CUBE_LOG_ZOOM, rng))
        if diameter_mm > _ENLARGE_FROM_MM and rng.random() < _ENLARGE_PROBABILITY:
            altered = rescaled(
                altered, rng.uniform(1, np.clip(_ENLARGE_UP_TO_MM / diameter_mm, 1, _MAX_ENLARGEMENT))
            )
    everywhere, marks = np.ones(scan.hu.shape, bool), luna16_marks(run, scan.series_uid)
    volume, blobs, centers_mm, labels = _search(scan, altered, everywhere, marks)
    if not cube.row.luna16_scan:
        labels[:] = IGNORED  # No table says what else in this cube is a nodule.
    sigma_mm = blobs.sigma_mm * scan.spacing_mm[1] / altered.spacing_mm[1]
    _label_nodule(labels, centers_mm, sigma_mm, cube.center_mm, diameter_mm)
    readings = 1 if np.isnan(cube.row.readings) else int(cube.row.readings)
    return View(altered, volume, blobs, labels, centers_mm, cube.fold, readings, cube.name, CUBE)


def _tumour_view(tumour: Tumour, copy: int) -> View:
    """Whatever lies clear of the tumour is taken for normal, or the source itself would mark a cancer."""
    rng, scan = random_for("view", tumour.name, copy), tumour.scan
    box, altered = bounding_box(tumour.mask), scan
    size = scan.size_of(box, tumour.mask[box])
    if copy != PLAIN:
        shrinking = min(rng.uniform(*_TUMOUR_SHRUNK_TO_MM) / size.diameter_mm, 1)
        zoom = max(shrinking, _MIN_TUMOUR_ZOOM) * _zoom(_CUBE_LOG_ZOOM, rng)
        altered = rescaled(on_another_scanner(scan, rng), zoom)
    mark = np.array([[*size.center_mm, _TUMOUR_CLEARANCE_DIAMETERS * tumour.diameter_mm]])
    volume, blobs, centers_mm, labels = _search(scan, altered, np.ones(scan.hu.shape, bool), mark)
    sigma_mm = blobs.sigma_mm * scan.spacing_mm[1] / altered.spacing_mm[1]
    _label_nodule(labels, centers_mm, sigma_mm, np.array(size.center_mm), size.diameter_mm)
    return View(altered, volume, blobs, labels, centers_mm, tumour.fold, 0, tumour.name, TUMOUR)


def _zoom(log_zoom: tuple[float, float, float], rng: np.random.Generator) -> np.ndarray:
    """A factor for each axis."""
    mean, deviation, deviation_by_axis = log_zoom
    return np.exp(rng.normal(mean, deviation) + rng.normal(0, deviation_by_axis, 3))


def _search(
    scan: Scan, altered: Scan, region: np.ndarray, marks: np.ndarray
) -> tuple[IsotropicVolume, Blobs, np.ndarray, np.ndarray]:
    """The candidates of an altered copy, where they lie in the original, and their labels by the marks."""
    volume, blobs = find_candidates(altered, region)
    centers_mm = scan.to_world(blobs.position_zyx_mm / altered.spacing_mm)
    outlines, points = marks[marks[:, 3] > 0], marks[marks[:, 3] <= 0]
    on_outline = within(centers_mm, outlines + np.array([0, 0, 0, _MARK_MARGIN_MM])).any(axis=1)
    on_point = within(centers_mm, points).any(axis=1)
    near_point = within(centers_mm, np.insert(points[:, :3], 3, _LESION_DIAMETER_MM, axis=1)).any(axis=1)
    may_be_lesion = on_outline | on_point | (near_point & (blobs.sigma_mm > _LESION_MIN_SIGMA_MM))
    return volume, blobs, centers_mm, np.where(may_be_lesion, IGNORED, NEGATIVE)


def _label_nodule(
    labels: np.ndarray,
    centers_mm: np.ndarray,
    sigma_mm: np.ndarray,
    center_mm: np.ndarray,
    diameter_mm: float,
) -> None:
    """Make the candidates that fit a nodule best in place and size positive, and ignore its others."""
    radius_mm = diameter_mm / 2
    off_center = np.linalg.norm(centers_mm - center_mm, axis=1) / radius_mm
    labels[off_center < _NEARBY_RADII] = IGNORED
    size_error = np.abs(np.log(RADIUS_PER_SIGMA * sigma_mm / radius_mm))
    misfit = np.where(off_center < 1, off_center + size_error, np.inf)
    labels[misfit < min(misfit.min(initial=np.inf) + _MISFIT_TOLERANCE, _MAX_MISFIT)] = POSITIVE


def _grafted(
    scan: Scan, lungs: np.ndarray, donors: list[Cube], rng: np.random.Generator
) -> tuple[Scan, list[tuple[np.ndarray, float]]]:
    """A copy with real nodules laid over its lungs, and the patient (x, y, z) and diameter of each."""
    scan = replace(scan, hu=scan.hu.copy())
    drawn = rng.integers(scan.hu.shape, size=(_PLACES_DRAWN, 3))
    in_lung = drawn[lungs[tuple(drawn.T)] > 0]
    on_tissue = in_lung[scan.hu[tuple(in_lung.T)] > _ATTACHMENT_HU]
    grafts: list[tuple[np.ndarray, float]] = []

    def is_clear(index: np.ndarray, diameter_mm: float) -> bool:
        center_mm = scan.to_world(index)
        return all(
            math.dist(center_mm, other_mm) > _GRAFT_CLEARANCE_MM + diameter_mm + other_diameter_mm
            for other_mm, other_diameter_mm in grafts
        )

    for index in pleural_points(lungs, _SUNK_TRIES, rng):
        diameter_mm = log_uniform(_SUNK_DIAMETER_RANGE_MM, rng)
        if is_clear(index, diameter_mm) and sink(scan, index, diameter_mm, rng):
            grafts.append((scan.to_world(index), diameter_mm))
    for number in rng.integers(len(donors), size=_GRAFTS):
        donor, zoom = donors[number], float(_zoom(_GRAFT_LOG_ZOOM, rng)[0])
        diameter_mm = zoom * donor.row.diameter_mm
        index = rng.choice(on_tissue if rng.random() < _ATTACHED_PROBABILITY else in_lung)
        index = index + rng.normal(0, _GRAFT_SCATTER_DIAMETERS * diameter_mm, 3) / scan.spacing_mm
        is_faded = donor.is_solid and diameter_mm >= _FADE_FROM_MM and rng.random() < _FADE_PROBABILITY
        density = rng.uniform(*_FADED_DENSITY_RANGE) if is_faded else 1
        if is_clear(index, diameter_mm) and graft(scan, index, donor, zoom, density, rng):
            grafts.append((scan.to_world(index), diameter_mm))
    return scan, grafts
