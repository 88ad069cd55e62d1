"""Pictures as the backbone takes them, and their augmented views."""

import math
import zlib

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ctlung.boxes import bounding_box, box_between, reframed
from ctlung.errors import InputError
from ctlung.features.patch import WINDOW_HU, Patch
from ctlung.preprocessing import apply_window, normalize_min_max
from ctlung.scan import Scan

DEFAULT_BACKBONE = "densenet121.tv_in1k"
TILE_PIXELS = 224
_MAX_DEGREES = 20
_BIT_DEPTHS = (8, 12, 16)
_FIELD_MM = 48.0
_CONTEXT_MM = 3.0


def to_tile(picture: ArrayLike) -> np.ndarray:
    """A grey or RGB picture of any size as uint8 RGB of 224 x 224.

    White is the top of the first of 8, 12 and 16 bits that holds the values, or 1 for fractions.
    Values outside those ranges are stretched from their least to their greatest.

    Returns
    -------
    ndarray
        uint8, shaped (224, 224, 3).
    """
    picture = np.asarray(picture)
    if picture.ndim not in (2, 3) or picture.shape[2:] not in ((), (3,)) or not picture.size:
        raise InputError(f"The picture has shape {picture.shape}. Give (row, column) or (row, column, 3).")
    if picture.dtype != np.uint8:
        picture = np.rint(255 * _brightness(picture)).astype(np.uint8)
    # Not `resize`, which is bilinear and for one channel: stored heads learned from bicubic tiles.
    resized = Image.fromarray(picture).resize((TILE_PIXELS, TILE_PIXELS), Image.Resampling.BICUBIC)
    tile = np.asarray(resized)
    return tile if tile.ndim == 3 else np.broadcast_to(tile[..., None], (*tile.shape, 3))


def _brightness(picture: np.ndarray) -> np.ndarray:
    """The picture from 0 for black to 1 for white."""
    whites = [2**bits - 1 for bits in _BIT_DEPTHS]
    if picture.dtype.kind in "fb":
        whites.insert(0, 1)
    low, high = picture.min().item(), picture.max().item()
    fitting = [white for white in whites if low >= 0 and high <= white]
    return picture / fitting[0] if fitting else normalize_min_max(picture)


def nodule_tile(scan: Scan, mask: ArrayLike) -> np.ndarray:
    """The tile of a nodule's largest axial section, from -1000 to 400 HU.

    It is 48 mm wide, or more for a mass, so that size shows. Beyond 3 mm around the section's box it is
    black, so that a crop and a whole scan give the same tile.

    Returns
    -------
    ndarray
        uint8, shaped (224, 224, 3).
    """
    patch, pixel_mm = Patch(scan, mask), np.array(scan.spacing_mm[1:])
    margins = [math.floor(_CONTEXT_MM / step) for step in pixel_mm]
    hu, section = patch.around(patch.largest_slice, *margins)
    near = apply_window(hu[bounding_box(section, margins)], WINDOW_HU)
    field_mm = max(_FIELD_MM, *(near.shape * pixel_mm))
    field = np.rint(field_mm / pixel_mm).astype(int)
    start = (field - near.shape) // 2
    return to_tile(reframed(box_between(start, start + near.shape), near, box_between((0, 0), field)))


def augment(tile: np.ndarray, view: int) -> np.ndarray:
    """View 0 is the tile. Later views are turned by up to 20 degrees, and the odd ones mirrored.

    The angle follows from the pixels and ``view`` alone, so a view is the same in every run.
    """
    if view == 0:
        return tile
    degrees = np.random.default_rng([zlib.crc32(tile.tobytes()), view]).uniform(-_MAX_DEGREES, _MAX_DEGREES)
    rim = len(tile) // 6  # Enough reflected tissue to fill the corners.
    padded = np.pad(tile[:, ::-1] if view % 2 else tile, [(rim, rim), (rim, rim), (0, 0)], mode="reflect")
    return np.asarray(Image.fromarray(padded).rotate(degrees, Image.Resampling.BILINEAR))[rim:-rim, rim:-rim]
