"""The large vessels of each hilum, as the trees that grow from the heart.

A vessel only narrows on its way out. So tissue is peeled by ever larger balls: what stays joined to the
heart for as long as it lasts is vessel, and a lump that breaks off first is not.
"""

import numpy as np
from scipy import ndimage

from ctlung.boxes import Box, box_between
from ctlung.segmentation.morphology import binary_dilation, binary_erosion, largest_piece

_TISSUE_ABOVE_HU = -350
# The thinnest vessels that count, and then steps of a quarter or so.
_RADII_MM = (3.2, 5, 6.5, 8.2, 10.2, 12.6)
# No vessel in a lung is this thick.
_HEART_RADIUS_MM = 15.5
# The hila lie within these fractions of the lungs' box: from below, from the front, and from the right.
_HILA_FROM, _HILA_UP_TO = (0.27, 0.27, 0.17), (0.8, 0.82, 0.83)


def hila_box(lung_box: Box) -> Box:
    starts, stops = np.array([(part.start, part.stop) for part in lung_box]).T
    return box_between(starts + _HILA_FROM * (stops - starts), starts + _HILA_UP_TO * (stops - starts) + 1)


def hilar_vessels(hu: np.ndarray, spacing_mm: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """In a box around the hila. ``taken`` is tissue that belongs to another structure."""
    tissue = (hu > _TISSUE_ABOVE_HU) & ~taken
    thick = binary_erosion(tissue, _HEART_RADIUS_MM, spacing_mm)
    if not thick.any():
        return thick
    in_heart, block_mm = np.unravel_index(largest_piece(thick).argmax(), thick.shape), spacing_mm[1]
    # At each radius, the centres of the balls that fit into the tissue, and those joined to the heart.
    cores = [binary_erosion(tissue, radius_mm, spacing_mm) for radius_mm in _RADII_MM]
    joined = [_piece_at(core, in_heart) for core in cores[:-1]]

    vessels = tissue & binary_dilation(joined[0], _RADII_MM[0] + block_mm, spacing_mm)
    # A vessel swells a little at a fork, so a lump must have broken off at the radius before.
    for radius_mm, core, was_joined in zip(_RADII_MM[1:], cores[1:], joined, strict=True):
        vessels &= ~binary_dilation(core & ~was_joined, radius_mm + 2 * block_mm, spacing_mm)
    return vessels & ~binary_dilation(thick, _HEART_RADIUS_MM + block_mm, spacing_mm)


def _piece_at(mask: np.ndarray, voxel: tuple[np.intp, ...]) -> np.ndarray:
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return pieces == pieces[voxel]
