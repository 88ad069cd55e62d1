"""Bring a volume from the grid it was stored on to the axial grid of a `Scan`."""

import functools
import itertools
import operator

import numpy as np

from ctlung._threads import map_threads
from ctlung.io.grids.geometry import Grid
from ctlung.io.limits import check_volume_size

# Indices are rounded, so that a slice exactly on the edge does not fall outside.
_STEP_DECIMALS, _START_DECIMALS = 9, 6


def to_axial(values: np.ndarray, grid: Grid, outside: float, name: object) -> np.ndarray:
    """``values`` on ``grid.axial()``: flipped and transposed, and if need be linearly interpolated.

    Voxels that ``grid`` does not reach get the value ``outside``. ``name`` is for messages.
    """
    order, flips = grid.axes()
    values = np.ascontiguousarray(np.flip(values.transpose(order), flips))
    grid = grid.upright()
    skewed = grid.skewed_axes()
    if not skewed.any():
        return values
    target = grid.axial()
    check_volume_size(target.shape, name)
    # The target's voxel ``index`` lies at ``start + index @ steps`` in ``values``.
    inverse = np.linalg.inv(grid.steps_mm)
    start = ((target.origin_mm - grid.origin_mm) @ inverse).round(_START_DECIMALS)
    steps = (target.steps_mm @ inverse).round(_STEP_DECIMALS)
    rows_stay_whole = not (skewed[2].any() or skewed[:, 2].any()) and target.shape[2] == grid.shape[2]
    sample = _sample_rows if rows_stay_whole else _sample_voxels
    result = np.empty(target.shape, values.dtype)

    def fill_slice(k: int) -> None:
        store(result[k], sample(values, start + k * steps[0], steps, target.shape[1:], outside))

    map_threads(fill_slice, range(len(result)))
    return result


def interpolate(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Interpolate linearly along the first axes of ``values``, taking the other axes whole.

    Each row of ``index`` is a fractional index, inside the array, into as many axes as it has columns. The
    result has a slice or row of ``values`` for each, as floats.
    """
    axes = index.shape[1]
    last = np.array(values.shape[:axes]) - 1
    below = index.astype(int)
    fraction = (index - below).astype(np.float32)

    def weighted(corner: tuple[int, ...]) -> np.ndarray:
        weights = np.where(corner, fraction, 1 - fraction).prod(axis=1)
        neighbors = values[tuple(np.minimum(below + corner, last).T)]
        return np.expand_dims(weights, tuple(range(1, neighbors.ndim))) * neighbors

    return functools.reduce(operator.iadd, map(weighted, itertools.product((0, 1), repeat=axes)))


def store(target: np.ndarray, values: np.ndarray) -> None:
    """Write interpolated values, rounded if the target holds integers."""
    target[...] = values if target.dtype.kind == "f" else np.rint(values)


def _sample_rows(
    values: np.ndarray, start: np.ndarray, steps: np.ndarray, shape: tuple[int, ...], outside: float
) -> np.ndarray:
    """One slice of a gantry-tilted volume, in which each row is a blend of four stored rows."""
    # The stored (slice, row) of each new row. Stored voxels reach half a step beyond their centres.
    index = start[:2] + np.arange(shape[0])[:, None] * steps[1, :2]
    last = np.array(values.shape[:2]) - 1
    inside = ((index >= -0.5) & (index <= last + 0.5)).all(axis=1)
    result = np.full(shape, outside, np.float32)
    result[inside] = interpolate(values, index[inside].clip(0, last))
    return result


def _sample_voxels(
    values: np.ndarray, start: np.ndarray, steps: np.ndarray, shape: tuple[int, ...], outside: float
) -> np.ndarray:
    """One slice of a volume at any angle."""
    from scipy import ndimage

    return ndimage.affine_transform(values, steps.T, start, (1, *shape), np.float32, order=1, cval=outside)[0]
