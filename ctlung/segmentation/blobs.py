"""Bright blobs of all sizes, as maxima of differences of Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numba
import numpy as np
from numpy.typing import ArrayLike

_BAND = 24


@dataclass(frozen=True, eq=False)
class Grid:
    """Cubic voxels. ``origin_mm`` is the first one's (slice, row, column) offset in the source volume."""

    values: np.ndarray
    step_mm: float
    origin_mm: np.ndarray

    def index(self, position_mm: np.ndarray) -> np.ndarray:
        return (position_mm - self.origin_mm) / self.step_mm

    def blurred(self, sigma_mm: float, step_mm: float) -> "Grid":
        return resample(self.values, self.step_mm, step_mm, sigma_mm, self.origin_mm)


def resample(
    volume: np.ndarray,
    spacing_mm: ArrayLike,
    step_mm: float,
    sigma_mm: float = 0.0,
    origin_mm: ArrayLike = 0.0,
) -> Grid:
    """Blur and resample in one pass an axis. With no blur it interpolates linearly, without aliasing.

    The new grid shares the volume's centre, so a mirrored volume gives the mirrored result.
    """
    steps = np.broadcast_to(spacing_mm, 3).tolist()
    origin = np.zeros(3) + origin_mm
    # Shrinking axes go first, while there is most to save.
    for axis in sorted(range(3), key=lambda axis: (steps[axis], axis)):
        start_mm, bands = _bands(volume.shape[axis], steps[axis], step_mm, sigma_mm)
        origin[axis] += start_mm
        volume = _multiply_along(volume, axis, bands)
    return Grid(volume, step_mm, origin)


@lru_cache(maxsize=256)
def _bands(
    size: int, spacing_mm: float, step_mm: float, sigma_mm: float
) -> tuple[float, list[tuple[slice, slice, np.ndarray]]]:
    """Where the new samples start, and the non-zero blocks (outputs, inputs, weights) of their matrix."""
    extent = (size - 1) * spacing_mm
    count = int(extent / step_mm + 1e-6) + 1
    start = (extent - (count - 1) * step_mm) / 2
    distance = np.abs(start + step_mm * np.arange(count)[:, None] - spacing_mm * np.arange(size))
    if sigma_mm:
        weights = np.exp(-0.5 * (distance / sigma_mm) ** 2) * (distance < 3.5 * sigma_mm)
    else:
        weights = np.maximum(1 - distance / max(spacing_mm, step_mm), 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    bands = []
    for first in range(0, count, _BAND):
        outputs = slice(first, min(first + _BAND, count))
        used = np.flatnonzero(weights[outputs].any(axis=0))
        inputs = slice(used[0], used[-1] + 1)
        bands.append((outputs, inputs, weights[outputs, inputs].copy()))
    return start, bands


def _multiply_along(
    volume: np.ndarray, axis: int, bands: list[tuple[slice, slice, np.ndarray]]
) -> np.ndarray:
    # BLAS does this several times as fast as a filter loop.
    shape = list(volume.shape)
    shape[axis] = bands[-1][0].stop
    result = np.empty(shape, np.float32)
    order = [(1, 0, 2), (0, 1, 2), (0, 2, 1)][axis]
    source, target = volume.transpose(order), result.transpose(order)
    for first in range(0, len(source), 8):
        planes = slice(first, first + 8)
        for outputs, inputs, weights in bands:
            np.matmul(weights, source[planes, inputs], out=target[planes, outputs])
    return result


@numba.njit(cache=True, nogil=True)
def _maxima(fine: np.ndarray, coarse: np.ndarray, floor: float, found: np.ndarray) -> int:
    """Fill rows (slice, row, column, height), placed to a fraction of a voxel, and return how many."""
    depth, height, width = fine.shape
    count = 0
    for z in range(depth):
        up, down = max(z - 1, 0), min(z + 1, depth - 1)
        for y in range(1, height - 1):
            a, b = fine[z, y], coarse[z, y]
            for x in range(1, width - 1):
                here, left, right = a[x] - b[x], a[x - 1] - b[x - 1], a[x + 1] - b[x + 1]
                if not (here > floor) & (here > left) & (here >= right):
                    continue
                front, back = fine[z, y - 1, x] - coarse[z, y - 1, x], fine[z, y + 1, x] - coarse[z, y + 1, x]
                above, below = fine[up, y, x] - coarse[up, y, x], fine[down, y, x] - coarse[down, y, x]
                if (front >= here) | (back > here) | (above > here) | (below > here):
                    continue
                highest = here
                for k in range(up, down + 1):
                    for j in range(y - 1, y + 2):
                        for i in range(x - 1, x + 2):
                            highest = max(highest, fine[k, j, i] - coarse[k, j, i])
                if highest == here and count < len(found):
                    lean = (below - above) / (4 * here - 2 * above - 2 * below + 1e-6)
                    found[count, 0] = min(max(z + lean, 0.0), depth - 1.0)
                    found[count, 1] = y + (back - front) / (4 * here - 2 * front - 2 * back)
                    found[count, 2] = x + (right - left) / (4 * here - 2 * left - 2 * right)
                    found[count, 3] = here
                    count += 1
    return count


def find_blobs(grid: Grid, sigmas_mm: Sequence[float], floor: float) -> np.ndarray:
    """Rows of (slice, row, column in mm; sigma in mm; height), for each pair of neighbouring sigmas.

    A row's sigma is the smaller of its pair; a ball of about twice that radius responds most.
    """
    blobs = []
    fine = grid.blurred(sigmas_mm[0], grid.step_mm)
    for sigma, next_sigma in pairwise(sigmas_mm):
        if sigma > 2.3 * fine.step_mm:
            fine = fine.blurred(0.0, 2 * fine.step_mm)
        coarse = fine.blurred(float(np.sqrt(next_sigma**2 - sigma**2)), fine.step_mm)
        found = np.empty((fine.values.size // 32 + 8, 4))
        found = found[: _maxima(fine.values, coarse.values, float(floor), found)]
        position_mm = found[:, :3] * fine.step_mm + fine.origin_mm
        blobs.append(np.column_stack([position_mm, np.full(len(found), sigma), found[:, 3]]))
        fine = coarse
    return np.vstack(blobs)
