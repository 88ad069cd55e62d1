"""The patient's outline, without the table and the air around."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ctlung._threads import map_threads, parts_of
from ctlung.segmentation.morphology import binary_opening

TISSUE_HU = -500
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
_TABLE_SHELL_RADIUS_MM = 3.0
_ROOM_AIR_HU = -925
NARROW_FIELD_MM = 240


def segment_body(hu: ArrayLike, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """The body in a slice or a volume of Hounsfield units, with the air that it holds.

    A lung that the edge of the field cuts open still counts as inside: air is inside if much of it has
    tissue on opposite sides, or, in a field too narrow for a chest, if it is denser than room air.

    Examples
    --------
    >>> hu = np.full((40, 40), -1000)
    >>> hu[5:35, 5:35] = 0
    >>> hu[15:25, 15:25] = -850
    >>> body = segment_body(hu)
    >>> bool(body[20, 20]), bool(body[1, 1])
    (True, False)
    """
    hu = np.asarray(hu)
    volume = hu.reshape(-1, *hu.shape[-2:])
    pixel_mm = np.broadcast_to(spacing_mm, hu.ndim)[-2:]
    field = _field_of_view(volume)
    slabs = map_threads(lambda part: _inside(volume[part], field, pixel_mm), parts_of(len(volume), 16))
    return np.concatenate(slabs).reshape(hu.shape)


def _inside(volume: np.ndarray, field: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The largest piece of the tissue and air that lie within anything thicker than the table's shell."""
    tissue = volume > TISSUE_HU
    thick = binary_opening(tissue, _TABLE_SHELL_RADIUS_MM, (2 * _TABLE_SHELL_RADIUS_MM, *pixel_mm))
    flanked = _between(thick, axis=1) | _between(thick, axis=2)
    air = ~tissue & field
    pockets, count = ndimage.label(air, IN_PLANE)

    def share(part: np.ndarray) -> np.ndarray:
        """Of each pocket, from every other row and column; 1 for a pocket too small to be sampled."""
        return 1 - np.bincount(sample[~part[:, ::2, ::2]], minlength=count + 1) / size

    sample = pockets[:, ::2, ::2].astype(np.intp)
    size = np.maximum(np.bincount(sample.ravel(), minlength=count + 1), 1)
    flanked_share = share(flanked)
    held = flanked_share > 0.4
    if (pixel_mm * volume.shape[1:]).min() < NARROW_FIELD_MM:
        held |= (flanked_share > 0.03) & (share(volume > _ROOM_AIR_HU) > 0.5)
    held[0] = False
    pieces, _ = ndimage.label(held.take(pockets) | (tissue & flanked))
    size = np.bincount(pieces.ravel()[:: pieces.size // 20_000 | 1], minlength=2)
    return pieces == size[1:].argmax() + 1


def _between(mask: np.ndarray, axis: int) -> np.ndarray:
    """From the first to the last voxel of the mask on each line along ``axis``."""
    length = mask.shape[axis]
    position = np.arange(length, dtype=np.int16).reshape(-1, *[1] * (mask.ndim - 1 - axis))
    last = (mask * (position + 1)).max(axis, keepdims=True)
    first = length - (mask * (length - position)).max(axis, keepdims=True)
    return (position >= first) & (position < last)


def _field_of_view(volume: np.ndarray) -> np.ndarray:
    """Without the constant padding around a round field, which would join a cut lung to the outside air."""
    padding, _ = ndimage.label(volume.max(axis=0) == volume[0, 0, 0])
    corners = padding[[0, 0, -1, -1], [0, -1, 0, -1]]
    # The wider rim takes in the voxels that mix padding with the image.
    return ~ndimage.binary_dilation(np.isin(padding, corners[corners > 0]), iterations=2)
