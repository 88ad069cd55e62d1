"""Window, min-max scaling, resizing and the mean filter, for 2-D and 3-D images. All return float32."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ctlung._checks import per_axis
from ctlung.errors import InputError

__all__ = ["LUNG_WINDOW_HU", "apply_window", "mean_filter", "normalize_min_max", "resize"]

LUNG_WINDOW_HU = (-1350.0, 150.0)

# Voxels handled at a time, so that the several passes over them stay in the cache.
_PIECE = 1 << 16
_BLOCK = 12


def apply_window(hu: ArrayLike, window_hu: tuple[float, float] = LUNG_WINDOW_HU) -> np.ndarray:
    """Map the range ``window_hu = (low, high)`` onto 0 to 1, and clip what lies outside it.

    A window of level L and width W is ``(L - W / 2, L + W / 2)``.

    Examples
    --------
    >>> apply_window([-2000, -500, 40], (-1000, 0))
    array([0. , 0.5, 1. ], dtype=float32)
    """
    low, high = map(float, window_hu)
    if not -np.inf < low < high < np.inf:
        raise InputError(f"window_hu={window_hu}: give (low, high), finite and with low below high.")
    hu = np.asarray(hu)
    scaled = np.empty(hu.shape, np.float32)
    source, target = hu.reshape(-1), scaled.reshape(-1)
    precision = np.promote_types(hu.dtype, np.float32)
    for start in range(0, hu.size, _PIECE):
        piece = source[start : start + _PIECE].astype(precision)
        piece -= low
        piece /= precision.type(high) - precision.type(low)
        np.clip(piece, 0, 1, out=target[start : start + _PIECE])
    return scaled


def normalize_min_max(image: ArrayLike) -> np.ndarray:
    """``(image - min) / (max - min)``. A constant image gives zeros.

    Examples
    --------
    >>> normalize_min_max([-1000, -750, 0])
    array([0.  , 0.25, 1.  ], dtype=float32)
    """
    image = np.asarray(image)
    low, high = _extremes(image)
    return apply_window(image, (low, high)) if low < high else np.zeros(image.shape, np.float32)


def resize(image: ArrayLike, shape: Sequence[int] = (250, 250)) -> np.ndarray:
    """Resample the last ``len(shape)`` axes to ``shape``, over the same field of view.

    Interpolation is linear. When an axis shrinks, the kernel widens with it, so fine detail is averaged
    and does not alias (as in Pillow's bilinear filter). Two sizes resize each slice of a volume.

    Examples
    --------
    >>> resize([[0, 4]], (1, 4))
    array([[0., 1., 3., 4.]], dtype=float32)
    """
    image = _as_image(image)
    if not 0 < len(shape) <= image.ndim or any(size < 1 or size != int(size) for size in shape):
        raise InputError(f"shape={tuple(shape)}: give up to {image.ndim} whole, positive sizes.")
    shape = (*image.shape[: -len(shape)], *map(int, shape))
    slices = image.reshape(-1, *image.shape[-2:])
    resized = np.empty((len(slices), *shape[-2:]), np.float32)
    between = np.empty((shape[-2], image.shape[-1]), np.float32)
    for picture, target in zip(slices, resized, strict=True):
        _resample_rows(picture.astype(np.float32, copy=False), between)
        _resample_rows(between.T, target.T)
    if image.ndim == 3 and shape[0] != len(image):
        flat, resized = resized.reshape(len(image), -1), np.empty(shape, np.float32)
        _resample_rows(flat, resized.reshape(shape[0], -1))
    # Rounding must not give a constant image a texture, or take a scaled one past 1.
    return np.clip(resized, *_extremes(image), out=resized).reshape(shape)


def mean_filter(image: ArrayLike, size_mm: ArrayLike = 3.0, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """The mean over a box around each voxel. The image is mirrored at its edges.

    Parameters
    ----------
    size_mm : float or sequence of float
        The side of the box, rounded on each axis to the nearest odd number of voxels.
    spacing_mm : float or sequence of float
        Voxel size. The defaults give the usual 3 x 3 filter on a picture.

    Examples
    --------
    >>> mean_filter([[0, 0, 9, 0, 0]])
    array([[0., 3., 3., 3., 0.]], dtype=float32)
    """
    image = _as_image(image)
    sizes = per_axis("size_mm", size_mm, image.ndim) / per_axis("spacing_mm", spacing_mm, image.ndim)
    *depth, rows, columns = reach = (sizes // 2).astype(int).tolist()
    slices = image.reshape(-1, *image.shape[-2:])
    through = depth[0] if depth else 0
    neighbours = np.pad(np.arange(len(slices)), through, "symmetric")
    mean = np.empty(slices.shape, np.float32)
    for index, target in enumerate(mean):
        total = slices[neighbours[index]].astype(np.float32)
        for other in neighbours[index + 1 : index + 2 * through + 1]:
            total += slices[other]
        total = np.pad(total, [(rows, rows), (columns, columns)], "symmetric")
        total = _moving_sum(_moving_sum(total, 2 * rows + 1).T, 2 * columns + 1).T
        np.divide(total, np.float32(np.prod(2 * np.array(reach) + 1)), out=target)
    return mean.reshape(image.shape)


def _extremes(image: np.ndarray) -> tuple[float, float]:
    if image.size == 0 or not np.isfinite(extremes := (float(image.min()), float(image.max()))).all():
        raise InputError("image: it is empty or holds NaN or infinity. Pass finite values.")
    return extremes


def _as_image(image: ArrayLike) -> np.ndarray:
    image = np.asarray(image)
    if image.ndim not in (2, 3) or image.size == 0:
        raise InputError(f"image: its shape is {image.shape}. Pass a 2-D or 3-D array.")
    return image


def _resample_rows(source: np.ndarray, target: np.ndarray) -> None:
    for new, old, weights in _linear_weights(len(source), len(target)):
        np.matmul(weights, source[old], out=target[new])


@lru_cache(maxsize=64)
def _linear_weights(old: int, new: int) -> list[tuple[slice, slice, np.ndarray]]:
    """The banded (new, old) matrix that resamples one axis, as small dense blocks, which BLAS is quick on."""
    reach = max(old / new, 1)
    blocks = []
    for start in range(0, new, _BLOCK):
        centres = (np.arange(start, min(start + _BLOCK, new)) + 0.5) * old / new - 0.5
        taps = np.arange(max(int(centres[0] - reach), 0), min(int(centres[-1] + reach) + 1, old))
        weights = np.maximum(1 - np.abs(taps - centres[:, None]) / reach, 0)
        weights /= weights.sum(axis=1, keepdims=True)
        blocks.append(
            (slice(start, start + _BLOCK), slice(taps[0], taps[-1] + 1), weights.astype(np.float32))
        )
    return blocks


def _moving_sum(values: np.ndarray, width: int) -> np.ndarray:
    """Sums of an odd number of consecutive rows, from sums of 1, 2, 4, ... rows."""
    count = len(values) - width + 1
    total, done, span = values[:count], 1, 1
    while done < width:
        values, span = values[:-span] + values[span:], 2 * span
        if width & span:
            total, done = total + values[done : done + count], done + span
    return total
