"""A candidate as a reader sees it: slice by slice.

Spheres of rays mix the two sharp axes of a scan with the blurred one, which rings within a slice do not.
Every number in this file is frozen into ``models/appearance.npz``: after a change, run
``python -m training``.
"""

import numpy as np
from numpy.typing import ArrayLike

from ctlung.imaging.rays import accumulated_outward, quantiles, through_center
from ctlung.learning.blocks import Blocks
from ctlung.nodules.detection.settling import ray_lengths

_ANGLES = np.arange(16) * np.pi / 8
# The waves around a ring answer in turn to a wall on one side, a vessel that runs through, and a fork.
_WAVES = np.exp(1j * np.outer(_ANGLES, [1, 2, 3])).astype(np.complex64) / len(_ANGLES)


def _ring_offsets(heights: ArrayLike, radii: np.ndarray) -> np.ndarray:
    """Shaped (slice, ring, angle, 3), for the candidate's own slice, those above it, and those below."""
    slices = np.concatenate([[0], heights, np.negative(heights)])[:, None, None]
    rows, columns = np.outer(radii, np.sin(_ANGLES)), np.outer(radii, np.cos(_ANGLES))
    return np.stack(np.broadcast_arrays(slices, rows, columns), axis=-1)


# In radii: a few rings in many slices, and many close rings in three.
WIDE_RINGS = _ring_offsets([0.8, 1.6, 2.6], np.array([0.5, 1.0, 1.5, 2.2, 3.2]))
_CLOSE_RADII = np.array([0.2, 0.45, 0.7, 0.95, 1.2, 1.45, 1.75, 2.1, 2.5])
CLOSE_RINGS = _ring_offsets([0.8], _CLOSE_RADII)

# Of the wide rings, those on the candidate; and of the close ones, those around it.
_INNER_RINGS, _OUTER_RINGS = slice(None, 3), slice(-3, None)
_OWN_QUANTILES = (0, 0.25, 0.5, 0.75, 0.9, 1)
_OTHER_QUANTILES = (0.15, 0.6, 1)
_CONTOUR_LEVELS = (0.3, 0.55, 0.8)
_CONTOUR_QUANTILES = (0, 0.3, 0.6, 0.85, 1)
_MIN_GRAIN = 0.01


def slice_features(rings: np.ndarray) -> Blocks:
    """From the levels at `WIDE_RINGS`. Across slices a vessel drifts, while a nodule fades in place."""
    own, brighter, darker = _own_and_sides(rings)
    lean_of_brighter, lean_of_darker = (
        side[:, :, _INNER_RINGS] @ _WAVES[:, 0] for side in (brighter, darker)
    )
    # Negative where the slices above and below lean to opposite sides.
    agreement = (lean_of_brighter * lean_of_darker.conj()).real
    return {
        "own_slice_quantile": quantiles(own, _OWN_QUANTILES),
        "own_slice_wave": np.abs(own @ _WAVES),
        "brighter_side_quantile": quantiles(brighter, _OTHER_QUANTILES),
        "darker_side_quantile": quantiles(darker, _OTHER_QUANTILES),
        "slice_lean_agreement": np.sign(agreement) * np.sqrt(np.abs(agreement)),
    }


def contour_features(rings: np.ndarray) -> Blocks:
    """From the levels at `CLOSE_RINGS`: how round and how sharp the candidate is in each of three slices."""
    own, brighter, darker = _own_and_sides(rings)
    slices = np.concatenate([own[:, None], brighter, darker], axis=1)
    falling = accumulated_outward(np.minimum, slices.reshape(-1, *own.shape[1:]))
    lengths = np.stack([ray_lengths(falling, _CLOSE_RADII, level) for level in _CONTOUR_LEVELS], axis=1)
    lengths = lengths.reshape(*slices.shape[:2], len(_CONTOUR_LEVELS), len(_ANGLES))
    outer = own[:, _OUTER_RINGS]
    return {
        "contour_quantile": quantiles(lengths, _CONTOUR_QUANTILES),
        "contour_wave": np.abs(lengths[:, 0] @ _WAVES),
        "contour_crossing": through_center(lengths).max(axis=3),
        "contour_edge_width": quantiles(lengths[:, 0, 0] - lengths[:, 0, -1], _CONTOUR_QUANTILES),
        "contour_ring_quantile": quantiles(own, _OTHER_QUANTILES),
        "contour_log_grain": np.log(_MIN_GRAIN + np.median(np.abs(np.diff(outer, 2)), axis=(1, 2))),
    }


def _own_and_sides(rings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The candidate's own slice, and those on its brighter and its darker side: up and down mean nothing."""
    above, below = np.split(rings[:, 1:], 2, axis=1)
    is_above_brighter = (above - below)[:, :, _INNER_RINGS].sum(axis=(1, 2, 3), keepdims=True) > 0
    return rings[:, 0], np.where(is_above_brighter, above, below), np.where(is_above_brighter, below, above)
