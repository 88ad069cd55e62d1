"""The patient's outline, without the table and the air around."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ctlung._threads import map_threads, parts_of
from ctlung.segmentation.morphology import binary_opening, spacing_for_disc

# Halfway between air and water.
TISSUE_HU = -500
# A field narrower than this cannot hold an adult's whole chest.
NARROW_FIELD_MM = 240
# For labelling each slice of a volume by itself: the four neighbours in the slice.
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])

# The table's shell is thinner than a disc of this radius, and the chest wall is thicker.
_TABLE_SHELL_RADIUS_MM = 3.0
# A pocket of air is in the body if this fraction of it has tissue on opposite sides.
_MIN_FLANKED_FRACTION = 0.4
# In a narrow field a little flanking is enough, if most of the pocket is denser than the room's air.
_MIN_FLANKED_FRACTION_IF_NARROW = 0.03
_ROOM_AIR_HU = -925
# Voxels this near to the padding around a round field are mixed with it.
_PADDING_RIM_VOXELS = 2

_SLICES_AT_ONCE = 16
_VOXELS_TO_FIND_LARGEST_PIECE = 20_000
_EVERY_OTHER_PIXEL = np.s_[:, ::2, ::2]


def segment_body(hu: ArrayLike, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """The body in a slice or a volume of Hounsfield units, with the air that it holds.

    A lung that the edge of the field cuts open still counts as inside: air is inside if much of it has
    tissue on opposite sides, or, in a field too narrow for a chest, if it is denser than room air.

    Parameters
    ----------
    hu : array_like
        A slice, or a volume indexed (slice, row, column).
    spacing_mm : float or sequence of float
        Voxel size.

    Returns
    -------
    ndarray of bool
        Of the shape of ``hu``.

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
    slabs = parts_of(len(volume), _SLICES_AT_ONCE)
    bodies = map_threads(lambda slab: _body_in_slab(volume[slab], field, pixel_mm), slabs)
    return np.concatenate(bodies).reshape(hu.shape)


def _body_in_slab(hu: np.ndarray, field: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The largest piece of the tissue and air that lie within anything thicker than the table's shell."""
    tissue = hu > TISSUE_HU
    thick = binary_opening(tissue, _TABLE_SHELL_RADIUS_MM, spacing_for_disc(_TABLE_SHELL_RADIUS_MM, pixel_mm))
    flanked = _between(thick, axis=1) | _between(thick, axis=2)
    pockets, count = ndimage.label(~tissue & field, IN_PLANE)
    sampled_pockets = pockets[_EVERY_OTHER_PIXEL].astype(np.intp)
    sampled_sizes = np.maximum(np.bincount(sampled_pockets.ravel(), minlength=count + 1), 1)

    def fraction_in(mask: np.ndarray) -> np.ndarray:
        """For each pocket. One that is too small to be sampled counts as wholly in the mask."""
        outside = np.bincount(sampled_pockets[~mask[_EVERY_OTHER_PIXEL]], minlength=count + 1)
        return 1 - outside / sampled_sizes

    flanked_fraction = fraction_in(flanked)
    is_inside = flanked_fraction > _MIN_FLANKED_FRACTION
    if (pixel_mm * hu.shape[1:]).min() < NARROW_FIELD_MM:
        is_mostly_lung = fraction_in(hu > _ROOM_AIR_HU) > 0.5
        is_inside |= (flanked_fraction > _MIN_FLANKED_FRACTION_IF_NARROW) & is_mostly_lung
    is_inside[0] = False  # Label 0 is not air.
    return _largest_piece(is_inside.take(pockets) | (tissue & flanked))


def _largest_piece(mask: np.ndarray) -> np.ndarray:
    """Judged from a sample of the voxels, which is enough to tell a body from an arm or a blanket."""
    pieces, _ = ndimage.label(mask)
    # An odd stride does not fall in step with the rows, whose length is usually even.
    stride = 2 * (pieces.size // _VOXELS_TO_FIND_LARGEST_PIECE // 2) + 1
    sizes = np.bincount(pieces.ravel()[::stride], minlength=2)
    return pieces == sizes[1:].argmax() + 1


def _between(mask: np.ndarray, axis: int) -> np.ndarray:
    """From the first to the last voxel of the mask on each line along ``axis``."""
    length = mask.shape[axis]
    position = np.arange(length, dtype=np.int16).reshape(-1, *[1] * (mask.ndim - 1 - axis))
    stop = (mask * (position + 1)).max(axis, keepdims=True)
    start = length - (mask * (length - position)).max(axis, keepdims=True)
    return (position >= start) & (position < stop)


def _field_of_view(volume: np.ndarray) -> np.ndarray:
    """A slice's mask without the padding around a round field, which would join a cut lung to the room."""
    constant_areas, _ = ndimage.label(volume.max(axis=0) == volume[0, 0, 0])
    at_corners = constant_areas[[0, 0, -1, -1], [0, -1, 0, -1]]
    padding = np.isin(constant_areas, at_corners[at_corners > 0])
    return ~ndimage.binary_dilation(padding, iterations=_PADDING_RIM_VOXELS)
