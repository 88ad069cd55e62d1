"""Read a volume at many points around many centres: along rays, or in turned patches."""

import numpy as np
from numpy.typing import ArrayLike

from ctlung._compiling import compiled

# Frozen into every shipped model. They learn from data that was cut to this range, so they must never see
# values beyond it; and they take densities in units that make them about 1.
MODEL_RANGE_HU = (-1000.0, 300.0)
MODEL_UNIT_HU = 500

# The kernel is compiled on the promise that it meets no infinity.
_WHOLE_RANGE = (float(np.finfo(np.float32).min), float(np.finfo(np.float32).max))


def sample_around(
    volume: np.ndarray,
    spacing_mm: ArrayLike,
    indices: ArrayLike,
    offsets: np.ndarray,
    scales_mm: ArrayLike = 1.0,
    clip: tuple[float, float] = _WHOLE_RANGE,
) -> np.ndarray:
    """Interpolate a volume linearly at the same ``offsets`` from each of several centres.

    Parameters
    ----------
    indices : array_like, shaped (centres, 3) or (3,)
        The centres, as fractional indices.
    offsets : ndarray, shaped (..., 3)
        Steps along (slice, row, column).
    scales_mm : array_like
        The length of one step: a number, a number for each centre, or for each a 3 x 3 matrix whose rows
        are the offsets' three axes.
    clip : (low, high)
        Applied to the voxels before they are interpolated.

    Returns
    -------
    ndarray of float32, shaped (centres, ...)
        Beyond the volume, its faces continue outward.
    """
    indices = np.ascontiguousarray(indices, np.float32).reshape(-1, 3)
    axes_mm: np.ndarray = np.asarray(scales_mm, np.float32)
    if axes_mm.ndim < 3:
        axes_mm = np.broadcast_to(axes_mm, len(indices))[:, None, None] * np.eye(3)
    axes = np.ascontiguousarray(axes_mm / np.asarray(spacing_mm), np.float32)
    flat_offsets = np.ascontiguousarray(offsets, np.float32).reshape(-1, 3)
    values = np.empty((len(indices), len(flat_offsets)), np.float32)
    _interpolate(volume, indices, axes, flat_offsets, np.float32(clip[0]), np.float32(clip[1]), values)
    return values.reshape(len(indices), *offsets.shape[:-1])


def sample_hu(
    hu: np.ndarray, spacing_mm: ArrayLike, indices: ArrayLike, offsets: np.ndarray, scales_mm: ArrayLike = 1.0
) -> np.ndarray:
    """`sample_around` for a model's features: within `MODEL_RANGE_HU`."""
    return sample_around(hu, spacing_mm, indices, offsets, scales_mm, MODEL_RANGE_HU)


@compiled(fastmath=True)
def _interpolate(
    volume: np.ndarray,
    indices: np.ndarray,
    axes: np.ndarray,
    offsets: np.ndarray,
    low: np.float32,
    high: np.float32,
    values: np.ndarray,
) -> None:
    """Fill ``values[n, m]`` from the index ``indices[n] + offsets[m] @ axes[n]``."""
    depth, rows, columns = volume.shape
    corners = np.empty(8, np.float32)
    for n in range(len(indices)):
        axis = axes[n]
        for m in range(len(offsets)):
            a, b, c = offsets[m, 0], offsets[m, 1], offsets[m, 2]
            z = min(max(indices[n, 0] + a * axis[0, 0] + b * axis[1, 0] + c * axis[2, 0], 0.0), depth - 1.0)
            y = min(max(indices[n, 1] + a * axis[0, 1] + b * axis[1, 1] + c * axis[2, 1], 0.0), rows - 1.0)
            x = min(max(indices[n, 2] + a * axis[0, 2] + b * axis[1, 2] + c * axis[2, 2], 0.0), columns - 1.0)
            k, j, i = int(z), int(y), int(x)
            # The three bits of a corner's number are its steps in (slice, row, column). Unsigned indices
            # spare the check for negative ones.
            for corner in range(8):
                value = volume[
                    np.uint32(min(k + (corner >> 2), depth - 1)),
                    np.uint32(min(j + (corner >> 1 & 1), rows - 1)),
                    np.uint32(min(i + (corner & 1), columns - 1)),
                ]
                corners[corner] = min(max(np.float32(value), low), high)
            along_x, along_y, along_z = np.float32(x - i), np.float32(y - j), np.float32(z - k)
            lower_front = corners[0] + along_x * (corners[1] - corners[0])
            lower_back = corners[2] + along_x * (corners[3] - corners[2])
            upper_front = corners[4] + along_x * (corners[5] - corners[4])
            upper_back = corners[6] + along_x * (corners[7] - corners[6])
            lower = lower_front + along_y * (lower_back - lower_front)
            upper = upper_front + along_y * (upper_back - upper_front)
            values[n, m] = lower + along_z * (upper - lower)
