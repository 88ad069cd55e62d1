"""Blur a volume and resample it to cubic voxels.

Both are linear along each axis, so they are done as products with banded matrices. On pieces that fit the
processor's cache, that is several times as fast as a filter loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctlung._threads import map_threads, parts_of

# Below this, starting threads costs more than it saves.
VOXELS_WORTH_THREADS = 1_000_000
_VOXELS_IN_CACHE = 100_000
_OUTPUTS_PER_BAND = 16
_GAUSSIAN_REACH_SIGMAS = 3.5
# Keeps the last sample of an extent that is a whole number of steps but for rounding.
_ROUNDING_STEPS = 1e-6


@dataclass(frozen=True, eq=False)
class IsotropicVolume:
    """Values on cubic voxels of ``step_mm``, resampled from a source volume.

    A position named ``*_zyx_mm`` is in millimetres from the source's first voxel, in the array's order
    (slice, row, column). ``corner_zyx_mm`` is that of ``values[0, 0, 0]``.
    """

    values: np.ndarray
    step_mm: float
    corner_zyx_mm: np.ndarray

    def to_index(self, position_zyx_mm: np.ndarray) -> np.ndarray:
        """The fractional indices of positions, shaped (..., 3)."""
        return (position_zyx_mm - self.corner_zyx_mm) / self.step_mm

    def blurred(self, sigma_mm: float) -> "IsotropicVolume":
        return resample(self.values, self.step_mm, self.step_mm, sigma_mm, self.corner_zyx_mm)

    def halved(self) -> "IsotropicVolume":
        """With voxels of twice the size."""
        return resample(self.values, self.step_mm, 2 * self.step_mm, corner_zyx_mm=self.corner_zyx_mm)


class _Band(NamedTuple):
    """A dense block of one axis's matrix: ``new[outputs] = weights @ old[inputs]``."""

    outputs: slice
    inputs: slice
    weights: np.ndarray


class _AxisMatrix(NamedTuple):
    """Makes ``samples`` new values along an axis, the first of them ``start_mm`` past the first old one."""

    start_mm: float
    samples: int
    bands: list[_Band]


def resample(
    volume: np.ndarray,
    spacing_mm: ArrayLike,
    step_mm: float,
    sigma_mm: float = 0.0,
    corner_zyx_mm: ArrayLike = 0.0,
    clip: tuple[float, float] | None = None,
) -> IsotropicVolume:
    """Clip a volume, blur it by a Gaussian of ``sigma_mm``, and resample it to voxels of ``step_mm``.

    With no blur it interpolates linearly, and averages where it shrinks, so that nothing aliases. The new
    grid shares the volume's centre, so a mirrored volume gives the mirrored result. If the volume was cut
    from a larger one, ``corner_zyx_mm`` is its place there.
    """
    old_steps_mm = np.broadcast_to(spacing_mm, 3).tolist()
    slices, rows, columns = (
        _axis_matrix(size, old_step_mm, step_mm, sigma_mm)
        for size, old_step_mm in zip(volume.shape, old_steps_mm, strict=True)
    )
    if sigma_mm and old_steps_mm == [step_mm] * 3 and not clip:
        # In this order a plain blur needs one new array, and fresh memory costs more than the arithmetic.
        result = _across_slices(volume, slices)
        _within_slices(result, rows, columns, None, out=result)
    else:
        planes = np.empty((len(volume), rows.samples, columns.samples), np.float32)
        _within_slices(volume, rows, columns, clip, out=planes)
        result = _across_slices(planes, slices)
    start_zyx_mm = [slices.start_mm, rows.start_mm, columns.start_mm]
    return IsotropicVolume(result, step_mm, np.add(start_zyx_mm, corner_zyx_mm))


def linear_weights(distances: np.ndarray, reach: float = 1.0) -> np.ndarray:
    """The weights of linear interpolation: 1 at a distance of 0, falling to 0 at ``reach``."""
    return np.maximum(1 - np.abs(distances) / reach, 0)


def fullest_voxels(fractions: np.ndarray, volume_voxels: float) -> np.ndarray:
    """The mask of that volume, and at least one voxel, from how much of each voxel a region fills.

    A fixed threshold would not keep the volume. Voxels that tie with the last one enter too, which keeps
    symmetry, and empty ones never do.
    """
    count = min(max(round(volume_voxels), 1), fractions.size)
    return (fractions >= np.partition(fractions.ravel(), -count)[-count]) & (fractions > 0)


def _within_slices(
    volume: np.ndarray,
    rows: _AxisMatrix,
    columns: _AxisMatrix,
    clip: tuple[float, float] | None,
    out: np.ndarray,
) -> None:
    """Apply the matrices of the rows and the columns to each slice. ``out`` may be ``volume``."""

    def multiply(slab: slice) -> None:
        source = volume[slab].astype(np.float32, copy=clip is not None)
        if clip:
            np.clip(source, *clip, out=source)
        halfway = np.empty((len(source), out.shape[1], volume.shape[2]), np.float32)
        for band in rows.bands:
            np.matmul(band.weights, source[:, band.inputs], out=halfway[:, band.outputs])
        lines, target = halfway.reshape(-1, halfway.shape[2]), out[slab].reshape(-1, out.shape[2])
        for band in columns.bands:
            np.matmul(lines[:, band.inputs], band.weights.T, out=target[:, band.outputs])

    _for_each(multiply, parts_of(len(volume), _VOXELS_IN_CACHE // volume[0].size + 1), volume.size)


def _across_slices(volume: np.ndarray, slices: _AxisMatrix) -> np.ndarray:
    """Apply the matrix of the first axis."""
    out = np.empty((slices.samples, *volume.shape[1:]), np.float32)

    def multiply(band: _Band) -> None:
        new_slices, old_slices = band.weights.shape
        source = volume[band.inputs].reshape(old_slices, -1)
        np.matmul(band.weights, source, out=out[band.outputs].reshape(new_slices, -1))

    _for_each(multiply, slices.bands, volume.size)
    return out


def _for_each(function: Callable[[Any], None], items: list[Any], voxels: int) -> None:
    if voxels > VOXELS_WORTH_THREADS:
        map_threads(function, items)
    else:
        for item in items:
            function(item)


@lru_cache(maxsize=256)
def _axis_matrix(size: int, old_step_mm: float, step_mm: float, sigma_mm: float) -> _AxisMatrix:
    """The (new, old) matrix that resamples ``size`` values. Each row sums to 1, also at the edges."""
    extent_mm = (size - 1) * old_step_mm
    count = int(extent_mm / step_mm + _ROUNDING_STEPS) + 1
    start_mm = (extent_mm - (count - 1) * step_mm) / 2
    distances_mm = np.abs(start_mm + step_mm * np.arange(count)[:, None] - old_step_mm * np.arange(size))
    if sigma_mm:
        weights = np.exp(-0.5 * (distances_mm / sigma_mm) ** 2)
        weights[distances_mm >= _GAUSSIAN_REACH_SIGMAS * sigma_mm] = 0
    else:
        weights = linear_weights(distances_mm, max(old_step_mm, step_mm))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    bands = []
    for outputs in parts_of(count, _OUTPUTS_PER_BAND):
        used = np.flatnonzero(weights[outputs].any(axis=0))
        inputs = slice(used[0], used[-1] + 1)
        bands.append(_Band(outputs, inputs, weights[outputs, inputs].copy()))
    return _AxisMatrix(start_mm, count, bands)
