"""Read a volume at many points around many centres: along rays, or in turned patches."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ctlung._compiling import compiled

# The shipped models learn from data cut to this range, so they must never see values beyond it.
AIR_HU = -1000.0
DENSE_HU = 300.0


@compiled(fastmath=True)
def _interpolate(
    volume: np.ndarray,
    centres: np.ndarray,
    frames: np.ndarray,
    offsets: np.ndarray,
    high: float,
    out: np.ndarray,
) -> None:
    depth, height, width = volume.shape
    corner = np.empty(8, np.float32)
    for n in range(len(centres)):
        frame = frames[n]
        for m in range(len(offsets)):
            a, b, c = offsets[m, 0], offsets[m, 1], offsets[m, 2]
            z = min(
                max(centres[n, 0] + a * frame[0, 0] + b * frame[1, 0] + c * frame[2, 0], 0.0), depth - 1.0
            )
            y = min(
                max(centres[n, 1] + a * frame[0, 1] + b * frame[1, 1] + c * frame[2, 1], 0.0), height - 1.0
            )
            x = min(
                max(centres[n, 2] + a * frame[0, 2] + b * frame[1, 2] + c * frame[2, 2], 0.0), width - 1.0
            )
            k, j, i = int(z), int(y), int(x)
            for bits in range(8):
                value = volume[
                    np.uint32(min(k + (bits >> 2), depth - 1)),
                    np.uint32(min(j + (bits >> 1 & 1), height - 1)),
                    np.uint32(min(i + (bits & 1), width - 1)),
                ]
                corner[bits] = min(max(np.float32(value), np.float32(AIR_HU)), np.float32(high))
            u, v, w = np.float32(x - i), np.float32(y - j), np.float32(z - k)
            c00 = corner[0] + u * (corner[1] - corner[0])
            c01 = corner[2] + u * (corner[3] - corner[2])
            c10 = corner[4] + u * (corner[5] - corner[4])
            c11 = corner[6] + u * (corner[7] - corner[6])
            near, far = c00 + v * (c01 - c00), c10 + v * (c11 - c10)
            out[n, m] = near + w * (far - near)


def probe(
    volume: np.ndarray,
    spacing_mm: ArrayLike,
    centres: ArrayLike,
    offsets: np.ndarray,
    frames: ArrayLike = 1.0,
    high_hu: float = DENSE_HU,
) -> np.ndarray:
    """Trilinear values at ``offsets`` around each centre, shaped (centres, *offsets.shape[:-1]).

    ``centres`` are fractional indices. ``frames`` turns offsets into millimetres: one scale, a scale for
    each centre, or a 3 x 3 matrix for each whose rows are the offsets' axes. Voxels are clipped to
    [AIR_HU, high_hu] first, and the volume's faces continue outward.
    """
    centres = np.ascontiguousarray(centres, np.float32).reshape(-1, 3)
    frames = np.asarray(frames, np.float32)
    if frames.ndim < 3:
        frames = np.broadcast_to(frames, len(centres))[:, None, None] * np.eye(3)
    frames = np.ascontiguousarray(frames / np.asarray(spacing_mm), np.float32)
    points = np.ascontiguousarray(offsets, np.float32).reshape(-1, 3)
    out = np.empty((len(centres), len(points)), np.float32)
    _interpolate(volume, centres, frames, points, float(high_hu), out)
    return out.reshape(len(centres), *offsets.shape[:-1])


@cache
def sphere_directions(count: int) -> np.ndarray:
    """Evenly spread unit vectors (slice, row, column). The second half is the first half reversed in sign."""
    index = np.arange(count // 2)
    height = (index + 0.5) / (count // 2)
    angle = index * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - height**2)
    upper = np.column_stack([height, ring * np.sin(angle), ring * np.cos(angle)])
    return np.vstack([upper, -upper]).astype(np.float32)


def ray_offsets(directions: np.ndarray, radii: ArrayLike) -> np.ndarray:
    """Offsets for `probe`, shaped (radius, direction, 3)."""
    return np.asarray(radii, np.float32)[:, None, None] * directions


def order_statistics(values: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """The values found at ``shares`` (0 to 1) of the way up the sorted last axis."""
    return np.sort(values, axis=-1)[..., np.rint(np.multiply(shares, values.shape[-1] - 1)).astype(int)]
