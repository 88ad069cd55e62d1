"""Bright blobs of all sizes, as maxima of differences of Gaussians."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctlung._compiling import compiled
from ctlung._threads import map_threads, parts_of

Band = tuple[slice, slice, np.ndarray]

_BAND = 16
_CACHED_VOXELS = 100_000
_VOXELS_WORTH_THREADS = 1_000_000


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
    clip: tuple[float, float] | None = None,
) -> Grid:
    """Clip, blur and resample. With no blur it interpolates linearly, without aliasing.

    The new grid shares the volume's centre, so a mirrored volume gives the mirrored result.
    """
    steps = np.broadcast_to(spacing_mm, 3).tolist()
    starts, (across, down, along) = zip(
        *(_bands(size, step, step_mm, sigma_mm) for size, step in zip(volume.shape, steps, strict=True)),
        strict=True,
    )
    if sigma_mm and steps == [step_mm] * 3 and not clip:
        # In this order a plain blur needs one new array, and fresh memory costs more than the arithmetic.
        result = _across_slices(volume, across)
        _within_slices(result, down, along, None, result)
    else:
        planes = np.empty((len(volume), down[-1][0].stop, along[-1][0].stop), np.float32)
        _within_slices(volume, down, along, clip, planes)
        result = _across_slices(planes, across)
    return Grid(result, step_mm, np.add(starts, origin_mm))


def _within_slices(
    volume: np.ndarray, down: list[Band], along: list[Band], clip: tuple[float, float] | None, out: np.ndarray
) -> None:
    """Banded matrix products on pieces that fit the cache are several times as fast as a filter loop."""

    def multiply(part: slice) -> None:
        source = volume[part].astype(np.float32, copy=clip is not None)
        if clip:
            np.clip(source, *clip, out=source)
        rows = np.empty((len(source), out.shape[1], volume.shape[2]), np.float32)
        for outputs, inputs, weights in down:
            np.matmul(weights, source[:, inputs], out=rows[:, outputs])
        lines, target = rows.reshape(-1, rows.shape[2]), out[part].reshape(-1, out.shape[2])
        for outputs, inputs, weights in along:
            np.matmul(lines[:, inputs], weights.T, out=target[:, outputs])

    _each(multiply, parts_of(len(volume), _CACHED_VOXELS // volume[0].size + 1), volume.size)


def _across_slices(volume: np.ndarray, bands: list[Band]) -> np.ndarray:
    out = np.empty((bands[-1][0].stop, *volume.shape[1:]), np.float32)

    def multiply(band: Band) -> None:
        outputs, inputs, weights = band
        np.matmul(
            weights, volume[inputs].reshape(weights.shape[1], -1), out=out[outputs].reshape(len(weights), -1)
        )

    _each(multiply, bands, volume.size)
    return out


def _each(function: Callable[[Any], None], items: list[Any], voxels: int) -> None:
    if voxels > _VOXELS_WORTH_THREADS:
        map_threads(function, items)
    else:
        for item in items:
            function(item)


@lru_cache(maxsize=256)
def _bands(size: int, spacing_mm: float, step_mm: float, sigma_mm: float) -> tuple[float, list[Band]]:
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


@compiled()
def _maxima(
    fine: np.ndarray, coarse: np.ndarray, floor: float, first: int, stop: int, found: np.ndarray
) -> int:
    """Fill rows (slice, row, column, height), placed to a fraction of a voxel, and return how many."""
    depth, height, width = fine.shape
    count = 0
    for z in range(first, stop):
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


def _maxima_in(fine: np.ndarray, coarse: np.ndarray, floor: float, slab: slice) -> np.ndarray:
    found = np.empty((fine[slab].size // 24 + 8, 4))
    return found[: _maxima(fine, coarse, floor, slab.start, slab.stop, found)]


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
        search = partial(_maxima_in, fine.values, coarse.values, float(floor))
        slabs = parts_of(len(fine.values), _VOXELS_WORTH_THREADS // fine.values[0].size + 1)
        found = np.vstack(map_threads(search, slabs))
        position_mm = found[:, :3] * fine.step_mm + fine.origin_mm
        blobs.append(np.column_stack([position_mm, np.full(len(found), sigma), found[:, 3]]))
        fine = coarse
    return np.vstack(blobs)
