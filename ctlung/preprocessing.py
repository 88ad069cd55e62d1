"""Window, min-max scaling, resizing and the mean filter, for 2-D and 3-D images. All return float32."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from ctlung._checks import per_axis
from ctlung.errors import InputError

__all__ = ["LUNG_WINDOW_HU", "apply_window", "mean_filter", "normalize_min_max", "resize"]

LUNG_WINDOW_HU = (-1350.0, 150.0)


def apply_window(hu: ArrayLike, window_hu: tuple[float, float] = LUNG_WINDOW_HU) -> np.ndarray:
    """Map the range ``window_hu = (low, high)`` onto 0 to 1, and clip what lies outside it.

    A window of level L and width W is ``(L - W / 2, L + W / 2)``.

    Returns
    -------
    ndarray
        float32 from 0 to 1, in the shape of ``hu``.

    Examples
    --------
    >>> apply_window([-2000, -500, 40], (-1000, 0))
    array([0. , 0.5, 1. ], dtype=float32)
    """
    low, high = map(float, window_hu)
    if not -np.inf < low < high < np.inf:
        raise InputError(f"window_hu={window_hu}: give (low, high), finite and with low below high.")
    hu = np.asarray(hu)
    precision = np.promote_types(hu.dtype, np.float32).type
    scaled = hu.astype(precision, order="C")
    scaled -= low
    # With both ends rounded as the values are, the top of the window gives exactly 1.
    scaled /= precision(high) - precision(low)
    return np.clip(scaled, 0, 1, out=scaled).astype(np.float32, copy=False)


def normalize_min_max(image: ArrayLike) -> np.ndarray:
    """Map the image's own range onto 0 to 1.

    Returns
    -------
    ndarray
        ``(image - min) / (max - min)`` as float32, or zeros for a constant image.

    Examples
    --------
    >>> normalize_min_max([-1000, -750, 0])
    array([0.  , 0.25, 1.  ], dtype=float32)
    """
    image = np.asarray(image)
    _require_finite(image)
    low, high = float(image.min()), float(image.max())
    return apply_window(image, (low, high)) if low < high else np.zeros(image.shape, np.float32)


def resize(image: ArrayLike, shape: Sequence[int] = (250, 250)) -> np.ndarray:
    """Resample the last ``len(shape)`` axes to ``shape``, over the same field of view.

    This is Pillow's bilinear filter. When an axis shrinks, the kernel widens with it, so fine detail is
    averaged and does not alias. Two sizes resize each slice of a volume.

    Returns
    -------
    ndarray
        float32, with as many axes as the image and within its range of values.

    Examples
    --------
    >>> resize([[0, 4]], (1, 4))
    array([[0., 1., 3., 4.]], dtype=float32)
    """
    image = _as_image(image)
    if not 0 < len(shape) <= image.ndim or any(size < 1 or size != int(size) for size in shape):
        raise InputError(f"shape={tuple(shape)}: give up to {image.ndim} whole, positive sizes.")
    _require_finite(image)
    new_shape = (*image.shape[: -len(shape)], *map(int, shape))
    rows, columns = new_shape[-2:]
    if image.ndim == 2:
        return _resize_plane(image, rows, columns)
    volume = np.stack([_resize_plane(axial, rows, columns) for axial in image])
    if new_shape[0] == len(volume):
        return volume
    return np.stack([_resize_plane(volume[:, row], new_shape[0], columns) for row in range(rows)], axis=1)


def mean_filter(image: ArrayLike, size_mm: ArrayLike = 3.0, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """The mean over a box around each voxel. The image is mirrored at its edges.

    Parameters
    ----------
    size_mm : float or sequence of float
        The side of the box, rounded on each axis to the nearest odd number of voxels.
    spacing_mm : float or sequence of float
        Voxel size. The defaults give the usual 3 x 3 filter on a picture.

    Returns
    -------
    ndarray
        float32, in the shape of the image.

    Examples
    --------
    >>> mean_filter([[0, 0, 9, 0, 0]])
    array([[0., 3., 3., 3., 0.]], dtype=float32)
    """
    mean = _as_image(image).astype(np.float32)
    sizes = per_axis("size_mm", size_mm, mean.ndim) / per_axis("spacing_mm", spacing_mm, mean.ndim)
    odd_sizes = 2 * (sizes // 2).astype(int) + 1
    # Not uniform_filter, whose running sum would carry one NaN along the rest of its line.
    for axis, size in enumerate(odd_sizes):
        mean = ndimage.correlate1d(mean, np.ones(size), axis)
    return mean / np.float32(odd_sizes.prod())


def _resize_plane(plane: np.ndarray, rows: int, columns: int) -> np.ndarray:
    picture = Image.fromarray(plane.astype(np.float32, copy=False))
    # Rows first, whereas one call would start with the columns. The order sets the last bit of each value,
    # and so which bin a value on an edge falls into; stored feature tables were made in this order.
    picture = picture.resize((picture.width, rows), Image.Resampling.BILINEAR)
    return np.array(picture.resize((columns, rows), Image.Resampling.BILINEAR))


def _require_finite(image: np.ndarray) -> None:
    if image.size == 0 or not np.isfinite(image).all():
        raise InputError("image: it is empty or holds NaN or infinity. Pass finite values.")


def _as_image(image: ArrayLike) -> np.ndarray:
    image = np.asarray(image)
    if image.ndim not in (2, 3) or image.size == 0:
        raise InputError(f"image: its shape is {image.shape}. Pass a 2-D or 3-D array.")
    return image
