"""A nodule's rough surface: its radius along each of many rays, which a network refines in rounds."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ctlung.imaging.rays import order_statistics, probe, ray_offsets, sphere_directions
from ctlung.learning.shipped import Predictor
from ctlung.scan import Scan

DIRECTIONS = sphere_directions(160)
FIRST_RADIUS_MM = 4.0

_STOPS = np.concatenate([np.linspace(0.1, 1.6, 16), np.linspace(1.8, 3.2, 6)])
_OFFSETS = ray_offsets(DIRECTIONS, _STOPS)
_RADIUS_RANGE_MM = (0.8, 70.0)
_MAX_ROUNDS = 8
_TABLE_HALF = 8


@dataclass(frozen=True, eq=False)
class Surface:
    """``radii_mm`` along DIRECTIONS from the index ``centre``, and the HU inside and around."""

    centre: np.ndarray
    radii_mm: np.ndarray
    core_hu: float
    lung_hu: float

    @property
    def radius_mm(self) -> float:
        """Of the ball of equal volume."""
        return float(np.clip(np.cbrt(np.mean(self.radii_mm**3)), *_RADIUS_RANGE_MM))

    @property
    def centroid_offset_mm(self) -> np.ndarray:
        return 0.75 * self.radii_mm**4 @ DIRECTIONS / np.sum(self.radii_mm**3)

    def radii_toward(self, directions: np.ndarray) -> np.ndarray:
        cell = np.rint(directions * _TABLE_HALF).astype(int) + _TABLE_HALF
        return (_direction_table() @ self.radii_mm).reshape([2 * _TABLE_HALF + 1] * 3)[tuple(cell.T)]

    def contrast(self, hu: np.ndarray) -> np.ndarray:
        return contrast(hu, self.core_hu, self.lung_hu)


def contrast(hu: np.ndarray, core_hu: float, lung_hu: float) -> np.ndarray:
    """0 at the lung's level and 1 at the nodule's, so that ground glass looks like a solid nodule."""
    return np.clip((hu - lung_hu) / max(core_hu - lung_hu, 60.0), -0.5, 2.0)


def haze(hu: np.ndarray, lung_hu: float) -> np.ndarray:
    """A scale that spreads out the faint levels of a ground-glass rim."""
    return np.tanh((hu - lung_hu) / 250)


def _nearness(directions: np.ndarray, sharpness: float) -> np.ndarray:
    weights = np.exp(sharpness * (directions @ DIRECTIONS.T - 1))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@cache
def _direction_table() -> np.ndarray:
    cells = np.indices([2 * _TABLE_HALF + 1] * 3).reshape(3, -1).T - _TABLE_HALF
    return _nearness(cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1), 50)


_NEAR, _WIDE = _nearness(DIRECTIONS, 14), _nearness(DIRECTIONS, 3.5)


def ray_features(scan: Scan, centre: np.ndarray, radius_mm: float) -> tuple[np.ndarray, float, float]:
    """A row for each ray (its own profile, its neighbours' and all rays'), the core's HU and the lung's."""
    hu = probe(scan.hu, scan.spacing_mm, centre, _OFFSETS, radius_mm)[0].T
    core_hu = float(order_statistics(hu[:, :5].ravel(), 0.6))
    lung_hu = float(order_statistics(hu[:, 14:].ravel(), 0.15))
    own = contrast(hu, core_hu, lung_hu)
    # What a ray meets after it has once left the nodule says little about the nodule.
    joined = np.minimum.accumulate(own, axis=1)
    overall = np.concatenate(
        [
            order_statistics(joined[:, 1::2].T, [0.05, 0.25, 0.5, 0.7, 0.9]).ravel(),
            order_statistics(haze(hu[:, 3::2], lung_hu).T, [0.15, 0.4]).ravel(),
            [core_hu / 500, lung_hu / 500, np.log(radius_mm), min(radius_mm, 5.0)],
        ]
    )
    columns = [
        own,
        _NEAR @ own,
        _NEAR @ joined,
        _WIDE @ joined,
        np.sqrt(np.maximum(_NEAR @ own[:, 1::2] ** 2 - (_NEAR @ own[:, 1::2]) ** 2, 0)),
        hu[:, 1::2] / 500,
        _NEAR @ haze(hu[:, 2::2], lung_hu),
        np.roll(_NEAR @ joined[:, 1::2], len(hu) // 2, axis=0),
        np.abs(DIRECTIONS[:, :1]),
        np.broadcast_to(overall, (len(hu), len(overall))),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32), core_hu, lung_hu


def fit_surface(scan: Scan, centre: np.ndarray, radius_mm: float, network: Predictor) -> Surface:
    """From any index inside and any size, move to the centroid and take the new size until both rest."""
    for _ in range(_MAX_ROUNDS):
        rows, core_hu, lung_hu = ray_features(scan, centre, radius_mm)
        surface = Surface(centre, radius_mm * np.exp(network(rows)[:, 0]), core_hu, lung_hu)
        shift_mm = surface.centroid_offset_mm
        if max(float(np.linalg.norm(shift_mm)), abs(surface.radius_mm - radius_mm)) < 0.03 * radius_mm:
            break
        centre = np.clip(centre + shift_mm / scan.spacing_mm, 0, np.subtract(scan.hu.shape, 1))
        radius_mm = surface.radius_mm
    return surface
