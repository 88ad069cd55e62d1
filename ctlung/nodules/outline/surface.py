"""A nodule's rough surface: its length along each of many rays, which a network refines in rounds.

Every number in this file is frozen into the models beside it: after a change, run ``python -m training``.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ctlung.imaging.rays import opposite_rays, quantiles, ray_offsets, sphere_directions
from ctlung.imaging.sampling import MODEL_UNIT_HU, sample_hu
from ctlung.learning.blocks import Blocks, FeatureRows, repeated
from ctlung.learning.shipped import Predictor
from ctlung.scan import Scan

DIRECTIONS = sphere_directions(160)
# With no hint of the size, the rounds start from a typical nodule's.
FIRST_RADIUS_MM = 4.0
RADIUS_RANGE_MM = (0.8, 70.0)

_MAX_ROUNDS = 8
# On an image unlike any that it learned from, such as a blank one, the network can give any number.
_MAX_LOG_LENGTH = 3
# The centre stays within this fraction of the largest allowed radius from the start.
_MAX_DRIFT_RADII = 0.6
# The surface has come to rest when its centre and its radius change by less than this fraction of the radius.
_REST_FRACTION = 0.03
# As the fraction of rays that reach the lung goes across this range, the centre is freed from the start.
_TRUSTED_FREE_FRACTIONS = (0.4, 0.9)
# A small nodule creeps little, so it keeps some freedom, which fades as its radius goes across this range.
_SMALL_NODULE_TRUST, _HELD_RADII_MM = 0.6, (6, 11)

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
_TISSUE_UNIT_HU = 120
_BONE_HU = 220

# A stop counts as inside in part, if its level is within half of the softness of the surface's.
_SURFACE_LEVEL, _SURFACE_SOFTNESS = 0.5, 0.25
# A ray is free if it has reached the lung by this stop, at 1.8 radii.
_FREE_STOP = 16
_MIN_FREE_FRACTION = 0.02
# The guessed ball counts as much as this many rays.
_RIDGE = 1.0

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

    def tissue(self, hu: np.ndarray) -> np.ndarray:
        """A scale that spreads out the densities near the core's, such as fat's and blood's."""
        return np.tanh((hu - self.core_hu) / _TISSUE_UNIT_HU)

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
        return float(_equal_radius_mm(self.ray_lengths_mm))

    @property
    def to_centroid_zyx_mm(self) -> np.ndarray:
        """Each ray stands for a cone, whose volume grows as its length cubed and is centred at 3/4 of it."""
        return 0.75 * self.ray_lengths_mm**4 @ DIRECTIONS / np.sum(self.ray_lengths_mm**3)

    def lengths_toward(self, directions: np.ndarray) -> np.ndarray:
        """The distance in mm to the surface along any unit vectors, shaped (vectors, 3)."""
        cells = np.rint(directions * _LOOKUP_STEPS).astype(int) + _LOOKUP_STEPS
        return (_lookup_weights() @ self.ray_lengths_mm).reshape(_LOOKUP_SHAPE)[tuple(cells.T)]


def fit_surface(
    scan: Scan,
    index: np.ndarray,
    radius_mm: float,
    network: Predictor,
    limits_mm: tuple[float, float] = RADIUS_RANGE_MM,
) -> Surface:
    """From any index inside and any size, move toward the centroid and take the new size until both rest.

    ``network`` gives the logarithm of each ray's length over the guessed radius. The surface's radius stays
    within ``limits_mm``.
    """
    start, last = index, np.subtract(scan.hu.shape, 1)
    for _ in range(_MAX_ROUNDS):
        rows, contrast, free_fraction = ray_features(scan, index, radius_mm)
        lengths_mm = radius_mm * np.exp(network(rows).clip(-_MAX_LOG_LENGTH, _MAX_LOG_LENGTH))
        surface = Surface(index, _limited(lengths_mm, limits_mm), contrast)
        # A mass that little lung bounds would creep along the wall or the hilum, so the start holds it.
        trust = max(
            np.interp(free_fraction, _TRUSTED_FREE_FRACTIONS, (0, 1)),
            np.interp(surface.radius_mm, _HELD_RADII_MM, (_SMALL_NODULE_TRUST, 0)),
        )
        drift_zyx_mm = trust * ((index - start) * scan.spacing_mm + surface.to_centroid_zyx_mm)
        drift_zyx_mm /= max(np.linalg.norm(drift_zyx_mm) / (_MAX_DRIFT_RADII * limits_mm[1]), 1)
        new_index = np.clip(start + drift_zyx_mm / scan.spacing_mm, 0, last)
        shift_mm = float(np.linalg.norm((new_index - index) * scan.spacing_mm))
        if max(shift_mm, abs(surface.radius_mm - radius_mm)) < _REST_FRACTION * radius_mm:
            break
        index, radius_mm = new_index, surface.radius_mm
    return surface


def _limited(lengths_mm: np.ndarray, limits_mm: tuple[float, float]) -> np.ndarray:
    """The rays of a surface whose radius is within the limits. The longest are cut first, as least sure."""
    if _equal_radius_mm(lengths_mm) > limits_mm[1]:
        cuts_mm = np.sort(lengths_mm)
        radii_mm = _equal_radius_mm(np.minimum(lengths_mm, cuts_mm[:, None]))
        lengths_mm = np.minimum(lengths_mm, float(np.interp(limits_mm[1], radii_mm, cuts_mm)))
    radius_mm = _equal_radius_mm(lengths_mm)
    return lengths_mm * (np.clip(radius_mm, *limits_mm) / radius_mm)


def _equal_radius_mm(ray_lengths_mm: np.ndarray) -> np.ndarray:
    return np.cbrt(np.mean(ray_lengths_mm**3, axis=-1))


def ray_features(scan: Scan, index: np.ndarray, radius_mm: float) -> tuple[FeatureRows, Contrast, float]:
    """A row for each ray from a fractional index: its own profile, its neighbours', and that of all rays.

    Also returns the contrast there, and the fraction of the rays that reach the lung.
    """
    hu = sample_hu(scan.hu, scan.spacing_mm, index, _OFFSETS, radius_mm)[0].T  # shaped (ray, stop)
    contrast = Contrast(
        core_hu=float(quantiles(hu[:, _CORE_STOPS].ravel(), _CORE_QUANTILE)),
        lung_hu=float(quantiles(hu[:, _LUNG_STOPS].ravel(), _LUNG_QUANTILE)),
    )
    level = contrast.level(hu)
    # What a ray meets after it has once left the nodule says little about the nodule.
    falling = np.minimum.accumulate(level, axis=1)
    inside = np.clip((falling - _SURFACE_LEVEL) / _SURFACE_SOFTNESS + 0.5, 0, 1)
    free_fraction = 1 - float(inside[:, _FREE_STOP].mean())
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
        **_tissue_features(hu, contrast),
        **_hidden_side_features(inside),
    }
    of_all_rays = {
        "falling_level_quantile": quantiles(falling[:, _SUMMARY_STOPS].T, _LEVEL_QUANTILES),
        "haze_quantile": quantiles(contrast.haze(hu[:, _OVERALL_HAZE_STOPS]).T, _HAZE_QUANTILES),
        **contrast.features(),
        "overall_free_fraction": free_fraction,
        "log_radius": np.log(radius_mm),
        "small_radius": min(radius_mm, _BLURRED_RADIUS_MM),
    }
    return FeatureRows.of({**of_each_ray, **repeated(of_all_rays, len(hu))}), contrast, free_fraction


def _tissue_features(hu: np.ndarray, contrast: Contrast) -> Blocks:
    """What parts a tumour from the wall or the mediastinum: fat, bone, or blood with contrast in it."""
    near = _neighbor_weights(_NEAR_CONCENTRATION)
    return {
        "near_tissue": (near @ contrast.tissue(hu))[:, _SUMMARY_STOPS],
        "near_past_bone": near @ np.maximum.accumulate(hu > _BONE_HU, axis=1)[:, _OVERALL_HAZE_STOPS],
    }


def _hidden_side_features(inside: np.ndarray) -> Blocks:
    """For a ray that runs on into the wall or a vessel, the length that the rays into the lung suggest.

    ``inside`` is shaped (ray, stop), and falls from 1 to 0 where a ray meets the lung.
    """
    log_lengths = np.log(np.maximum(inside @ np.gradient(_STOPS_RADII), _STOPS_RADII[0]))
    is_free = 1 - inside[:, _FREE_STOP]
    # An ellipsoid, nearly: the least-squares quadratic in the direction, drawn toward the guessed ball.
    terms = _quadratic_terms()
    weighted = terms.T * is_free
    fitted = terms @ np.linalg.solve(
        weighted @ terms + _RIDGE * np.eye(len(weighted)), weighted @ log_lengths
    )
    neighbors = [_neighbor_weights(each) for each in (_NEAR_CONCENTRATION, _WIDE_CONCENTRATION)]
    free = np.column_stack([weights @ is_free for weights in neighbors])
    free_lengths = np.column_stack([weights @ (is_free * log_lengths) for weights in neighbors])
    return {
        "log_length": log_lengths,
        "fitted_log_length": fitted,
        "free_fraction": free,
        "free_log_length": free_lengths / (free + _MIN_FREE_FRACTION),
    }


@cache
def _quadratic_terms() -> np.ndarray:
    """Shaped (rays, 10): 1, each component of a ray's direction, and each product of two."""
    factors = np.column_stack([np.ones(len(DIRECTIONS)), DIRECTIONS])
    first, second = np.triu_indices(factors.shape[1])
    return factors[:, first] * factors[:, second]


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
