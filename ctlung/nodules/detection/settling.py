"""A candidate's centre and radius from its own surface, which are finer than those of its blob's scale.

Every number in this file is frozen into ``models/appearance.npz``: after a change, run
``python -m training``.
"""

import numpy as np

from ctlung.imaging.blobs import Blobs
from ctlung.imaging.rays import accumulated_outward, quantiles, ray_offsets, sphere_directions
from ctlung.imaging.resampling import IsotropicVolume
from ctlung.imaging.sampling import sample_hu
from ctlung.nodules.detection.levels import relative_level

# The lung is darker than the vessels in it, so its density is a low quantile of the outer spheres.
LUNG_QUANTILE = 0.2

_RAYS = sphere_directions(48)
_STOP_SIGMAS = 0.4
_STOPS_SIGMAS = _STOP_SIGMAS * np.arange(11)
_CORE_STOPS, _LUNG_STOPS = slice(None, 3), slice(-3, None)
_SURFACE_LEVEL = 0.5
# A stop counts as inside in part, if its level is within half of this of the threshold.
_SOFT_THRESHOLD_WIDTH = 0.25
# Of the rays from short to long, those that give the radius.
_RADIUS_RANKS = slice(8, 26)
_RADIUS_RANGE_SIGMAS = (1, 3)
_LONGEST_RAY_RADII = 1.3


def settle(volume: IsotropicVolume, blobs: Blobs) -> tuple[np.ndarray, np.ndarray]:
    """The position (z, y, x in mm) and the radius in mm of each blob's half-height surface."""
    index = volume.to_index(blobs.position_zyx_mm)
    hu = sample_hu(volume.values, volume.step_mm, index, ray_offsets(_RAYS, _STOPS_SIGMAS), blobs.sigma_mm)
    core_hu = hu[:, _CORE_STOPS].mean(axis=(1, 2))
    lung_hu = quantiles(hu[:, _LUNG_STOPS].reshape(len(hu), -1), LUNG_QUANTILE)
    falling = accumulated_outward(np.minimum, relative_level(hu, core_hu, lung_hu))
    # The first stop is the centre itself, so half of its width lies behind it.
    lengths = ray_lengths(falling, _STOPS_SIGMAS, _SURFACE_LEVEL) - _STOP_SIGMAS / 2
    # Rays that run along a vessel are long, so the radius comes from the shorter ones.
    radius = np.sort(lengths)[:, _RADIUS_RANKS].mean(axis=1).clip(*_RADIUS_RANGE_SIGMAS)
    shift = _shift_to_center(np.minimum(lengths, _LONGEST_RAY_RADII * radius[:, None]))
    return blobs.position_zyx_mm + shift * blobs.sigma_mm[:, None], radius * blobs.sigma_mm


def ray_lengths(falling: np.ndarray, stops: np.ndarray, threshold: float) -> np.ndarray:
    """How far each ray stays above a level, from levels (candidate, stop, ray) that never rise outward."""
    widths = np.gradient(stops).astype(np.float32)
    return widths @ np.clip((falling - threshold) / _SOFT_THRESHOLD_WIDTH + 0.5, 0, 1)


def _shift_to_center(lengths: np.ndarray) -> np.ndarray:
    """Toward the centre of a ball, from rays inside it. Three times their mean would go all the way."""
    return lengths @ _RAYS * (2 / len(_RAYS))
