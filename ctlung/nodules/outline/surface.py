"""A nodule's rough surface: its length along each of many rays, which a network refines in rounds.

Every number in this file is frozen into the models beside it: after a change, run ``python -m training``.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ctlung.imaging.rays import opposite_rays, quantiles, ray_offsets, sphere_directions
from ctlung.imaging.sampling import MODEL_UNIT_HU, sample_hu
from ctlung.learning.blocks import FeatureRows, repeated
from ctlung.learning.shipped import Predictor
from ctlung.scan import Scan

DIRECTIONS = sphere_directions(160)
# With no hint of the size, the rounds start from a typical nodule's.
FIRST_RADIUS_MM = 4.0

_RADIUS_RANGE_MM = (0.8, 70.0)
_MAX_ROUNDS = 8
# The surface has come to rest when its centre and its radius change by less than this fraction of the radius.
_REST_FRACTION = 0.03

# In units of the guessed radius: closely up to a little past the surface, and then more sparsely.
_STOPS_RADII = np.concatenate([np.linspace(0.1, 1.6, 16), np.linspace(1.8, 3.2, 6)])
_OFFSETS = ray_offsets(DIRECTIONS, _STOPS_RADII)
_CORE_STOPS, _CORE_QUANTILE = slice(None, 5), 0.6
_LUNG_STOPS, _LUNG_QUANTILE = slice(14, None), 0.15
# Summaries read only every second stop. Haze says nothing near the centre.
_SUMMARY_STOPS = slice(1, None, 2)
_NEAR_HAZE_STOPS, _OVERALL_HAZE_STOPS = slice(2, None, 2), slice(3, None, 2)
_LEVEL_QUANTILES = (0.05, 0.25, 0.5, 0.7, 0.9)
_HAZE_QUANTILES = (0.15, 0.4)
# Below this radius the scanner's blur shapes the profile.
_BLURRED_RADIUS_MM = 5.0

_MIN_CONTRAST_HU = 60.0
_LEVEL_RANGE = (-0.5, 2.0)
_HAZE_UNIT_HU = 250

# Of the weights that average over neighbouring rays, which reach about 15, 30 and 8 degrees.
_NEAR_CONCENTRATION, _WIDE_CONCENTRATION, _LOOKUP_CONCENTRATION = 14, 3.5, 50
# Smaller weights change no sum, but would be subnormal in single precision, which is many times as slow.
_MIN_WEIGHT = 1e-20
# A direction is looked up by rounding each of its components to eighths.
_LOOKUP_STEPS = 8
_LOOKUP_SHAPE = (2 * _LOOKUP_STEPS + 1,) * 3


class Contrast(NamedTuple):
    """The density in a nodule's core, and that of the lung around it."""

    core_hu: float
    lung_hu: float

    def level(self, hu: np.ndarray) -> np.ndarray:
        """0 in the lung and 1 in the core, so that ground glass looks like a solid nodule."""
        return np.clip(
            (hu - self.lung_hu) / max(self.core_hu - self.lung_hu, _MIN_CONTRAST_HU), *_LEVEL_RANGE
        )

    def haze(self, hu: np.ndarray) -> np.ndarray:
        """A scale that spreads out the faint densities of a ground-glass rim."""
        return np.tanh((hu - self.lung_hu) / _HAZE_UNIT_HU)

    def features(self) -> dict[str, float]:
        return {"core_density": self.core_hu / MODEL_UNIT_HU, "lung_density": self.lung_hu / MODEL_UNIT_HU}


@dataclass(frozen=True, eq=False)
class Surface:
    """The points ``ray_lengths_mm`` along `DIRECTIONS` from the scan's fractional index ``center_index``."""

    center_index: np.ndarray
    ray_lengths_mm: np.ndarray
    contrast: Contrast

    @property
    def radius_mm(self) -> float:
        """Of the ball of equal volume."""
        return float(np.clip(np.cbrt(np.mean(self.ray_lengths_mm**3)), *_RADIUS_RANGE_MM))

    @property
    def to_centroid_zyx_mm(self) -> np.ndarray:
        """Each ray stands for a cone, whose volume grows as its length cubed and is centred at 3/4 of it."""
        return 0.75 * self.ray_lengths_mm**4 @ DIRECTIONS / np.sum(self.ray_lengths_mm**3)

    def lengths_toward(self, directions: np.ndarray) -> np.ndarray:
        """The distance in mm to the surface along any unit vectors, shaped (vectors, 3)."""
        cells = np.rint(directions * _LOOKUP_STEPS).astype(int) + _LOOKUP_STEPS
        return (_lookup_weights() @ self.ray_lengths_mm).reshape(_LOOKUP_SHAPE)[tuple(cells.T)]


def fit_surface(scan: Scan, index: np.ndarray, radius_mm: float, network: Predictor) -> Surface:
    """From any index inside and any size, move to the centroid and take the new size until both rest.

    ``network`` gives the logarithm of each ray's length over the guessed radius.
    """
    for _ in range(_MAX_ROUNDS):
        rows, contrast = ray_features(scan, index, radius_mm)
        surface = Surface(index, radius_mm * np.exp(network(rows)), contrast)
        shift_zyx_mm = surface.to_centroid_zyx_mm
        change_mm = max(float(np.linalg.norm(shift_zyx_mm)), abs(surface.radius_mm - radius_mm))
        if change_mm < _REST_FRACTION * radius_mm:
            break
        index = np.clip(index + shift_zyx_mm / scan.spacing_mm, 0, np.subtract(scan.hu.shape, 1))
        radius_mm = surface.radius_mm
    return surface


def ray_features(scan: Scan, index: np.ndarray, radius_mm: float) -> tuple[FeatureRows, Contrast]:
    """A row for each ray from a fractional index: its own profile, its neighbours', and that of all rays."""
    hu = sample_hu(scan.hu, scan.spacing_mm, index, _OFFSETS, radius_mm)[0].T  # shaped (ray, stop)
    contrast = Contrast(
        core_hu=float(quantiles(hu[:, _CORE_STOPS].ravel(), _CORE_QUANTILE)),
        lung_hu=float(quantiles(hu[:, _LUNG_STOPS].ravel(), _LUNG_QUANTILE)),
    )
    level = contrast.level(hu)
    # What a ray meets after it has once left the nodule says little about the nodule.
    falling = np.minimum.accumulate(level, axis=1)
    near, wide = _neighbor_weights(_NEAR_CONCENTRATION), _neighbor_weights(_WIDE_CONCENTRATION)
    near_variance = near @ level[:, _SUMMARY_STOPS] ** 2 - (near @ level[:, _SUMMARY_STOPS]) ** 2
    of_each_ray = {
        "level": level,
        "near_level": near @ level,
        "near_falling_level": near @ falling,
        "wide_falling_level": wide @ falling,
        "near_level_deviation": np.sqrt(np.maximum(near_variance, 0)),
        "density": hu[:, _SUMMARY_STOPS] / MODEL_UNIT_HU,
        "near_haze": near @ contrast.haze(hu[:, _NEAR_HAZE_STOPS]),
        "opposite_falling_level": opposite_rays(near @ falling[:, _SUMMARY_STOPS], axis=0),
        "steepness": np.abs(DIRECTIONS[:, 0]),
    }
    of_all_rays = {
        "falling_level_quantile": quantiles(falling[:, _SUMMARY_STOPS].T, _LEVEL_QUANTILES),
        "haze_quantile": quantiles(contrast.haze(hu[:, _OVERALL_HAZE_STOPS]).T, _HAZE_QUANTILES),
        **contrast.features(),
        "log_radius": np.log(radius_mm),
        "small_radius": min(radius_mm, _BLURRED_RADIUS_MM),
    }
    return FeatureRows.of({**of_each_ray, **repeated(of_all_rays, len(hu))}), contrast


def _weights_around(directions: np.ndarray, concentration: float) -> np.ndarray:
    """For each direction, von Mises-Fisher weights over `DIRECTIONS` that sum to 1."""
    weights = np.exp(concentration * (directions @ DIRECTIONS.T - 1))
    weights /= weights.sum(axis=1, keepdims=True)
    return np.where(weights < _MIN_WEIGHT, 0, weights).astype(np.float32)


@cache
def _neighbor_weights(concentration: float) -> np.ndarray:
    return _weights_around(DIRECTIONS, concentration)


@cache
def _lookup_weights() -> np.ndarray:
    cells = np.indices(_LOOKUP_SHAPE).reshape(3, -1).T - _LOOKUP_STEPS
    directions = cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1)
    return _weights_around(directions, _LOOKUP_CONCENTRATION)
