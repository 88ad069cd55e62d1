"""Masses too large for a closing to take in, also where they join the chest wall or the hilum.

The heart, the aorta and the diaphragm bulge into a lung just as a mass does, so a model tells them apart.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ctlung._threads import map_threads
from ctlung.boxes import Box
from ctlung.imaging.blobs import find_blobs, resample
from ctlung.imaging.rays import order_statistics, probe, ray_offsets, sphere_directions
from ctlung.learning.shipped import Predictor
from ctlung.scan import Scan
from ctlung.segmentation.aerated import LEFT, RIGHT, Aerated

_SIGMAS_MM = (5.0, 7.5, 11.0, 16.0, 23.0, 33.0)
_DIRECTIONS = sphere_directions(96)
_STOPS = np.arange(0.25, 4.6, 0.25)
_LEVEL = 256
_NARROWEST_CHEST_MM = 150
_THINNEST_SLAB_MM = 30
_LOWEST_SCORE = 0.02


@dataclass(frozen=True, eq=False)
class Bulges:
    """Places where tissue bulges into a lung, and each ray's length to it (NaN if it misses)."""

    centres_mm: np.ndarray
    sides: np.ndarray
    radii_mm: np.ndarray
    features: np.ndarray


@dataclass(frozen=True, eq=False)
class Mass:
    """``index`` is its centre in the scan, and ``centre_mm`` that from the first voxel of the `Aerated`."""

    index: np.ndarray
    centre_mm: np.ndarray
    side: int
    radii_mm: np.ndarray
    score: float

    @cached_property
    def radius_mm(self) -> float:
        return float(np.nanmedian(self.radii_mm))

    def region(self, aerated: Aerated) -> tuple[Box, np.ndarray]:
        """The hull of the points where the mass meets its lung, and of its likely far side."""
        from scipy.spatial import ConvexHull

        # Where a ray meets no lung, the mass is taken to reach nearly as far as on the opposite side.
        opposite_mm = np.roll(self.radii_mm, len(self.radii_mm) // 2)
        guess_mm = 0.9 * np.fmin(opposite_mm, self.radius_mm)
        radii_mm = np.maximum(np.where(self.radii_mm < 1.8 * self.radius_mm, self.radii_mm, guess_mm), 3.0)
        points = (self.centre_mm + radii_mm[:, None] * _DIRECTIONS) / aerated.spacing_mm
        low = np.maximum(points.min(axis=0), 0).astype(int)
        high = np.minimum(points.max(axis=0) + 2, aerated.hu.shape).astype(int)
        box = tuple(map(slice, low, high))
        z, y, x = np.ogrid[box]
        inside = np.ones(high - low, bool)
        for a, b, c, offset in ConvexHull(points).equations:
            inside &= c * x < 0.5 - offset - a * z - b * y
        return box, inside


def find_bulges(aerated: Aerated) -> Bulges:
    spacing = aerated.spacing_mm
    lungs = _LEVEL * ((aerated.labels == LEFT).astype(np.int16) - (aerated.labels == RIGHT))
    blobs = find_blobs(resample(_LEVEL - np.abs(lungs), spacing, 4.0), _SIGMAS_MM, 0.03 * _LEVEL)
    lung_voxels = np.argwhere(lungs[::3, ::3, ::3]) * 3 if lungs[::3, ::3, ::3].any() else np.argwhere(lungs)
    places = (blobs[:, :3] / spacing - lung_voxels.mean(axis=0)) / (lung_voxels.std(axis=0) + 10 / spacing)
    parts = np.array_split(np.arange(len(blobs)), len(blobs) // 150 + 1)
    described = map_threads(lambda part: _describe(aerated, lungs, blobs[part], places[part]), parts)
    return Bulges(*map(np.concatenate, zip(*described, strict=True)))


def _describe(
    aerated: Aerated, lungs: np.ndarray, blobs: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The fields of `Bulges`, for the blobs that meet a lung. ``lungs`` is negative in the right one."""
    spacing = aerated.spacing_mm
    index, sigma = blobs[:, :3] / spacing, blobs[:, 3]
    signed = probe(lungs, spacing, index, ray_offsets(_DIRECTIONS, _STOPS), sigma) / _LEVEL
    toward_left = np.where(signed[:, :12].sum(axis=(1, 2)) > 0, 1, -1)
    signed *= toward_left[:, None, None]
    reached = np.clip(2 * signed - 0.5, 0, 1)
    for stop in range(1, len(_STOPS)):  # several times as fast as accumulate along a middle axis
        np.maximum(reached[:, stop], reached[:, stop - 1], out=reached[:, stop])
    radii = 0.25 * (0.5 + (1 - reached).sum(axis=1))

    # Left lungs are mirrored, so that the third axis points away from the midline.
    mirror = np.column_stack([np.ones((len(blobs), 2)), toward_left])
    some = reached[:, [5, 8, 12, 17]]
    leaning = some @ _DIRECTIONS / len(_DIRECTIONS) * mirror[:, None]
    spread = np.einsum("nsd,di,dj->nsij", some, _DIRECTIONS, _DIRECTIONS, optimize=True) / len(_DIRECTIONS)
    hu = probe(aerated.hu, spacing, index, ray_offsets(_DIRECTIONS, (0.5, 1.0, 1.6, 2.4)), sigma)
    columns = [
        np.log(blobs[:, 3:]),
        places * mirror,
        reached[:, 1::2].mean(axis=2),
        np.maximum(signed[:, 3::2], 0).mean(axis=2),
        np.maximum(-signed[:, 9::4], 0).mean(axis=2),
        np.minimum(*np.split(some, 2, axis=2)).mean(axis=2),
        order_statistics(radii, (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8)),
        leaning,
        np.linalg.norm(leaning, axis=2),
        np.linalg.eigvalsh(spread),
        np.diagonal(spread, axis1=2, axis2=3),
        *(part.mean(axis=2) for part in (hu < -400, (hu > -160) & (hu < -40), hu > 160)),
    ]
    features = np.hstack(
        [part.reshape(len(part), np.prod(part.shape[1:])) for part in columns], dtype=np.float32
    )
    radii_mm = np.where(reached[:, -1] > 0.5, radii * sigma[:, None], np.nan)
    keep = (reached[:, -1] > 0.5).mean(axis=1) > 0.12
    sides = np.where(toward_left > 0, LEFT, RIGHT)
    return blobs[keep, :3], sides[keep], radii_mm[keep], features[keep]


def is_wide_enough(scan: Scan) -> bool:
    """Whether a scan shows enough of the chest to judge a mass by its surroundings."""
    return min(np.multiply(scan.hu.shape, scan.spacing_mm)[1:]) >= _NARROWEST_CHEST_MM


def find_masses(scan: Scan, aerated: Aerated, model: Predictor) -> list[Mass]:
    """Every bulge that is not plainly normal."""
    if not is_wide_enough(scan):
        return []
    bulges = find_bulges(aerated)
    scores = expit(model(bulges.features)[:, 0])
    if len(aerated.hu) * aerated.spacing_mm[0] < _THINNEST_SLAB_MM:
        # A few slices do not tell a mass on the wall from the liver or the heart.
        scores[np.isnan(bulges.radii_mm).mean(axis=1) > 0.3] = 0
    index = aerated.to_scan_index(bulges.centres_mm / aerated.spacing_mm)
    masses = [
        Mass(index[n], bulges.centres_mm[n], int(bulges.sides[n]), bulges.radii_mm[n], float(scores[n]))
        for n in np.flatnonzero(scores >= _LOWEST_SCORE)
    ]
    sure = [mass for mass in masses if mass.score > 0.9]
    return [mass for mass in masses if mass.score > 0.75 or not any(_leans_on(one, mass) for one in sure)]


def _leans_on(mass: Mass, other: Mass) -> bool:
    """The organ beside a mass bulges with it, and so scores higher than it would alone."""
    distance_mm = math.dist(mass.centre_mm, other.centre_mm)
    return 1.3 * mass.radius_mm < distance_mm < 1.5 * (mass.radius_mm + other.radius_mm)
