"""The lung mask: aerated lung, closed over its vessels and nodules, with its masses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctlung._threads import map_threads, serial_blas
from ctlung._types import checks_types
from ctlung.boxes import Box, bounding_box
from ctlung.learning.shipped import Predictor
from ctlung.scan import Scan
from ctlung.segmentation.aerated import Aerated, require_aerated
from ctlung.segmentation.anatomy.chest import Anatomy, find_anatomy, is_beyond_lungs
from ctlung.segmentation.masses import Bulge, find_suspect_bulges, shipped_mass_model
from ctlung.segmentation.morphology import binary_closing, binary_dilation, binary_erosion, fill_holes
from ctlung.segmentation.seeds import GAS, LEFT, RIGHT

# Wide enough to bridge a nodule on the pleura.
_CLOSING_RADIUS_MM = 18.0
# That ball would take in the whole hilum, so a narrower one is used there. The hilum lies in the inner half
# of the lung's box, within these percentages of its height from below and of its depth from the front.
_HILUM_CLOSING_RADIUS_MM = 10.0
_HILUM_SLICES_PERCENT = (25, 80)
_HILUM_ROWS_PERCENT = (25, 70)
# Along the pleura, a voxel is lung if it holds any air to speak of: if it is clearly darker than fat.
_PLEURA_HU = -250
# A closing sags into the base of a nodule on the pleura, so the mask is whole this far around what it filled.
_SAG_VOXELS = 2.5

# On the way to the scan's grid, a block's side and whether it is wholly lung travel in one byte.
_SIDE_BITS = 0b011
_WHOLE_BIT = 0b100


class Survey(NamedTuple):
    """The labels of `segment_lungs`, and what was found on the way. A crop has no anatomy."""

    lungs: np.ndarray
    bulges: list[Bulge]
    anatomy: Anatomy | None


@checks_types
def segment_lungs(scan: Scan) -> np.ndarray:
    """Label the right and the left lung.

    The mask holds the vessels, nodules and masses in the lungs and on the pleura. It leaves out the
    trachea, the main bronchi, the aorta, the spine and bowel gas.

    Returns
    -------
    ndarray of uint8
        On the scan's grid: 0 outside, 1 in the right lung and 2 in the left.

    Raises
    ------
    InputError
        If the scan shows no lung, or its values are not Hounsfield units.
    """
    scan.require_calibration()
    return survey_lungs(scan, shipped_mass_model()).lungs


@serial_blas()
def survey_lungs(scan: Scan, mass_model: Predictor) -> Survey:
    anatomy = find_anatomy(require_aerated(scan))
    aerated, bulges = anatomy.aerated, find_suspect_bulges(scan, anatomy, mass_model)
    masses = [bulge for bulge in bulges if bulge.score >= mass_model.threshold]
    right, left = map_threads(lambda side: close_lung(aerated, side, masses), (RIGHT, LEFT))
    # Where the two closings overlap, air keeps its own side and tissue goes to the right lung.
    labels = left * np.uint8(LEFT)
    labels[right & (aerated.labels != LEFT)] = RIGHT
    labels *= ~is_beyond_lungs(anatomy.labels)
    return Survey(_on_scan_grid(scan, aerated, labels), bulges, anatomy)


def close_lung(aerated: Aerated, side: int, masses: Sequence[Bulge] = ()) -> np.ndarray:
    """The mask of one lung on the coarse grid, with its masses and whatever it surrounds."""
    lung = aerated.labels == side
    for mass in masses:
        if mass.side == side:
            box, inside = mass.hull(aerated)
            lung[box] |= inside
    if lung.any():
        box = bounding_box(lung, 1)
        unclosed = lung[box]
        closed = binary_closing(unclosed, _CLOSING_RADIUS_MM, aerated.spacing_mm)
        hilum = _hilum_box(unclosed.shape, side)
        closed[hilum] = binary_closing(unclosed[hilum], _HILUM_CLOSING_RADIUS_MM, aerated.spacing_mm)
        lung[box] = fill_holes(closed)
    return lung


def _hilum_box(lung_shape: tuple[int, ...], side: int) -> Box:
    """Where the hilum lies in the box of a lung."""

    def span(size: int, percent: tuple[int, int]) -> slice:
        return slice(size * percent[0] // 100, size * percent[1] // 100 + 1)

    slices, rows, columns = lung_shape
    inner_half = slice(columns // 2, columns) if side == RIGHT else slice(0, columns // 2 + 1)
    return span(slices, _HILUM_SLICES_PERCENT), span(rows, _HILUM_ROWS_PERCENT), inner_half


def _on_scan_grid(scan: Scan, aerated: Aerated, labels: np.ndarray) -> np.ndarray:
    """Carry coarse labels to the scan's grid. Along the pleura, each voxel's own density decides."""
    # The radii in this function are in blocks.
    lungs = labels > 0
    rim = binary_dilation(lungs, 1.0) & ~lungs & (aerated.labels != GAS)
    rim_sides = LEFT - binary_dilation(labels == RIGHT, 1.0).view(np.uint8)  # RIGHT is LEFT - 1
    labels = labels + rim * rim_sides
    filled = lungs & (aerated.labels == 0)
    is_whole = binary_erosion(lungs, 1.0) | filled | binary_dilation(binary_erosion(filled, 1.0), _SAG_VOXELS)
    codes = labels + is_whole * np.uint8(_WHOLE_BIT)

    # Along each axis, the block of each voxel. The last block also stands for the voxels left over.
    block_of = [
        np.minimum(np.arange(size) // step, size // step - 1) - part.start
        for size, step, part in zip(scan.hu.shape, aerated.block, aerated.box, strict=True)
    ]
    result = np.zeros(scan.hu.shape, np.uint8)

    def fill(coarse_slice: int) -> None:
        coarse_box = [slice(coarse_slice, coarse_slice + 1), *bounding_box(labels[coarse_slice])]
        box = tuple(
            slice(*np.searchsorted(blocks, [part.start, part.stop]))
            for blocks, part in zip(block_of, coarse_box, strict=True)
        )
        code = codes[coarse_slice].take(block_of[2][box[2]], axis=1)[block_of[1][box[1]]]
        is_lung = (code >= _WHOLE_BIT) | (scan.hu[box] < _PLEURA_HU)
        np.multiply(code & _SIDE_BITS, is_lung, out=result[box])

    map_threads(fill, np.flatnonzero(labels.any(axis=(1, 2))).tolist())
    return result
