"""PNG, JPEG, TIFF and BMP pictures, for the 2-D steps."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from ctlung._types import checks_types
from ctlung.errors import InputError
from ctlung.io.files import PathLike, existing
from ctlung.io.limits import MAX_PICTURE_PIXELS

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
# Pillow's modes for grey of more than 8 bits begin with these: integer and float.
_DEEP_GREY_MODES = ("I", "F")


@checks_types
def load_picture(path: PathLike, *, color: bool = False) -> np.ndarray:
    """Load a PNG, JPEG, TIFF or BMP picture as a viewer shows it.

    It is turned by its EXIF tag, and its transparent parts are black.

    Returns
    -------
    ndarray
        Grey (row, column), or RGB (row, column, 3) if ``color``. Grey pictures of more than 8 bits keep
        their values and type (uint16, int32 or float32); all others are uint8. The values are not HU.
    """
    with _opened(path) as picture:
        return _as_array(picture, color)


def load_thumbnail(path: PathLike, side: int) -> np.ndarray:
    """A picture as `load_picture` shows it, resized to a square, as (row, column, channel)."""
    with _opened(path, min_side=2 * side) as picture:
        is_deep = picture.mode.startswith(_DEEP_GREY_MODES)
        whole = Image.fromarray(
            _as_array(picture, False).astype(np.float32) if is_deep else _as_array(picture, True)
        )
        small = np.asarray(whole.resize((side, side), Image.Resampling.BILINEAR))
        return np.atleast_3d(np.nan_to_num(small))


@contextmanager
def _opened(path: PathLike, min_side: int | None = None) -> Iterator[Image.Image]:
    """With ``min_side``, a JPEG is decoded at a fraction of its size that is still so large."""
    path = existing(path)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PICTURE_PIXELS:
                raise Image.DecompressionBombError
            if opened.format == "TIFF" and getattr(opened, "n_frames", 1) > 1:
                raise InputError(f"{path}: has several pages. Save each as a picture, or all as NIfTI.")
            if min_side:
                opened.draft(None, (min_side, min_side))
            ImageOps.exif_transpose(opened, in_place=True)
            yield opened
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: is past the limit of {MAX_PICTURE_PIXELS:,} pixels. Crop it.") from error
    except (OSError, SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"{path}: is not a whole PNG, JPEG, TIFF or BMP picture. Save it again.") from error


def _as_array(picture: Image.Image, color: bool) -> np.ndarray:
    if picture.mode.startswith(_DEEP_GREY_MODES):
        grey = np.asarray(picture)
        grey = grey.astype(grey.dtype.newbyteorder("="))
        return np.dstack([grey] * 3) if color else grey
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    mode = "RGB" if color else "L"
    return np.array(picture if picture.mode == mode else picture.convert(mode))
