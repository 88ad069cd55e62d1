"""Labelled candidates from cubes and whole scans, as they are and as other scanners would give them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

import ctlung
from benchmarks.timing import data_folder
from ctlung.evaluation.froc import within
from ctlung.imaging.blobs import Grid
from ctlung.nodules.detection.candidates import find_candidates
from ctlung.scan import Scan
from training.augment import graft, on_another_scanner, rescaled
from training.datasets import Cube, cubes, kept, luna16, whole_scans
from training.folds import fold_of

NEGATIVE, POSITIVE, IGNORED, TINY = 0, 1, -1, -2

_GRAFTS = 120


@dataclass(frozen=True, eq=False)
class View:
    """The candidates of one copy of a cube or a scan. ``readings`` is that of a cube's nodule, else 0."""

    grid: Grid
    blobs: np.ndarray
    labels: np.ndarray
    points_mm: np.ndarray
    fold: int
    readings: int
    name: str


@cache
def findings_of(series_uid: str) -> np.ndarray:
    """Rows of (x, y, z, diameter) for all that any reader marked."""
    return _findings().get(series_uid, np.empty((0, 4)))


@cache
def _findings() -> dict[str, np.ndarray]:
    table = pd.concat([luna16("annotations"), luna16("annotations_excluded")])
    return {uid: rows.iloc[:, 1:].to_numpy() for uid, rows in table.groupby("seriesuid")}


def trimmed(cube: Cube, rng: np.random.Generator) -> Scan:
    """Without some voxels from each face, so that the nodule is off centre but whole."""
    most = int(np.clip(30 - 0.6 * cube.row.diameter_mm / cube.scan.spacing_mm[0], 0, 10))
    cuts = rng.integers(0, most + 1, (3, 2))
    return cube.scan.crop(tuple(slice(low, 64 - high) for low, high in cuts))


def like_a_cube(scan: Scan) -> Scan:
    """Interpolated to cubic voxels, clipped and coarsened to 256 levels, as the cubes were."""
    step = scan.spacing_mm[2]
    position = np.arange(0, len(scan.hu) - 1, step / scan.spacing_mm[0])
    hu = np.empty((len(position), *scan.hu.shape[1:]), np.int16)
    for plane, (share, below) in zip(hu, zip(*np.modf(position), strict=True), strict=True):
        mixed = np.float32(1 - share) * scan.hu[int(below)] + np.float32(share) * scan.hu[int(below) + 1]
        plane[:] = np.rint(np.rint((np.clip(mixed, -1024, 300) + 1024) * (255 / 1324)) * (1324 / 255) - 1024)
    return replace(scan, hu=hu, spacing_mm=(step, *scan.spacing_mm[1:]))


def annotated_scans() -> list[Scan]:
    listed = (data_folder() / "luna16" / "seriesuids.csv").read_text().split()
    return [scan for scan in whole_scans() if scan.series_uid in listed]


def lungs_of(scan: Scan) -> np.ndarray:
    return np.asarray(kept(f"lungs/{scan.patient_id}", lambda: ctlung.segment_lungs(scan)))


def _search(scan: Scan, altered: Scan, region: np.ndarray) -> tuple[Grid, np.ndarray, np.ndarray, np.ndarray]:
    """The candidates of an altered copy, where they lie in the original, and which are on nothing marked."""
    grid, blobs = find_candidates(altered, region)
    points_mm = scan.to_world(blobs[:, :3] / altered.spacing_mm)
    findings = findings_of(scan.series_uid).copy()
    outlined, sigma = findings[:, 3] > 0, blobs[:, 3]
    findings[outlined, 3] += 3
    hits = within(points_mm, findings)
    # A bare point marks a nodule under 3 mm, which is a useful negative, or a lesion that may be a mass.
    findings[~outlined, 3] = 30
    on_lesion = within(points_mm, findings[~outlined]).any(axis=1) & (sigma > 3)
    unsure = hits[:, outlined].any(axis=1) | (hits.any(axis=1) & (sigma > 2)) | on_lesion
    return grid, blobs, points_mm, np.select([unsure, hits.any(axis=1)], [IGNORED, TINY], NEGATIVE)


def cube_view(cube: Cube, copy: int) -> View:
    """Copy 0 is only trimmed."""
    rng = np.random.default_rng([copy, cube.row.name])
    altered = scan = trimmed(cube, rng)
    if copy:
        altered = rescaled(
            on_another_scanner(scan, rng), np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.06, 3))
        )
        if cube.row.diameter_mm > 8 and rng.random() < 0.3:
            altered = rescaled(altered, rng.uniform(1, max(1, min(2, 36 / cube.row.diameter_mm))))
    grid, blobs, points_mm, labels = _search(scan, altered, np.ones(scan.hu.shape, bool))
    if not cube.row.luna16_scan:
        labels[:] = IGNORED
    sigma = blobs[:, 3] * scan.spacing_mm[1] / altered.spacing_mm[1]
    _mark_nodule(
        labels, points_mm, sigma, cube.row[["x_mm", "y_mm", "z_mm"]].to_numpy(float), cube.row.diameter_mm
    )
    return View(
        grid,
        blobs,
        labels,
        points_mm,
        cube.fold,
        int(np.nan_to_num(cube.row.readings, nan=1)),
        cube.row.cube,
    )


def _mark_nodule(
    labels: np.ndarray, points_mm: np.ndarray, sigma: np.ndarray, centre_mm: np.ndarray, diameter_mm: float
) -> None:
    """The candidates that fit a nodule best in place and size are positive, and its others are ignored."""
    away = np.linalg.norm(points_mm - centre_mm, axis=1) / (diameter_mm / 2)
    labels[away < 1.5] = IGNORED
    if (away < 1).any():
        misfit = np.where(away < 1, away + np.abs(np.log(4.4 * sigma / diameter_mm)), np.inf)
        labels[misfit < min(misfit.min() + 0.5, 2.0)] = POSITIVE


def _grafted(scan: Scan, rng: np.random.Generator) -> tuple[Scan, list[tuple[np.ndarray, float]]]:
    """With real nodules of the same fold laid over its lungs, half of them against a vessel or the pleura."""
    fold, scan = fold_of(scan.patient_id), replace(scan, hu=scan.hu.copy())
    donors = [cube for cube in cubes() if cube.fold == fold and cube.row.readings >= 3 and cube.mask.any()]
    drawn = rng.integers(scan.hu.shape, size=(100_000, 3))
    in_lung = drawn[lungs_of(scan)[tuple(drawn.T)] > 0]
    at_edge = in_lung[scan.hu[tuple(in_lung.T)] > -550]
    grafts: list[tuple[np.ndarray, float]] = []
    for donor in rng.choice(donors, _GRAFTS):
        zoom = np.exp(rng.normal(0.05, 0.15))
        diameter_mm = zoom * donor.row.diameter_mm
        centre = rng.choice(at_edge if rng.random() < 0.6 else in_lung)
        centre = centre + rng.normal(0, 0.22 * diameter_mm, 3) / scan.spacing_mm
        point_mm = scan.to_world(centre)
        apart = all(math.dist(point_mm, other) > 8 + diameter_mm + size for other, size in grafts)
        if apart and graft(scan, centre, donor, zoom, rng):
            grafts.append((point_mm, diameter_mm))
    return scan, grafts


def scan_view(scan: Scan, copy: int) -> View:
    """Its own few nodules are ignored, since they are among the cubes. Copy 0 is the scan as it is."""
    rng = np.random.default_rng([copy, len(scan.hu)])
    altered, grafts = scan, []
    if copy:
        altered, grafts = _grafted(scan, rng)
        altered = rescaled(
            on_another_scanner(altered, rng), np.exp(rng.normal(0.03, 0.1) + rng.normal(0, 0.05, 3))
        )
    grid, blobs, points_mm, labels = _search(scan, altered, lungs_of(scan))
    for centre_mm, diameter_mm in grafts:
        _mark_nodule(
            labels,
            points_mm,
            blobs[:, 3] * scan.spacing_mm[1] / altered.spacing_mm[1],
            centre_mm,
            diameter_mm,
        )
    return View(grid, blobs, labels, points_mm, fold_of(scan.patient_id), 0, scan.patient_id)


def views(copy: int) -> Iterator[View]:
    yield from (cube_view(cube, copy) for cube in cubes() if not copy or cube.row.readings >= 3 or copy % 2)
    yield from (scan_view(scan, copy) for scan in annotated_scans())
