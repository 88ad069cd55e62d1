"""The lung mask: aerated lung, closed over its vessels and nodules, with its masses."""

from collections.abc import Sequence

import numpy as np

from ctlung._threads import map_threads
from ctlung.boxes import bounding_box
from ctlung.errors import InputError
from ctlung.learning.shipped import Predictor, shipped
from ctlung.scan import Scan
from ctlung.segmentation.aerated import GAS, LEFT, RIGHT, Aerated, find_aerated
from ctlung.segmentation.masses import Mass, find_masses
from ctlung.segmentation.morphology import binary_closing, binary_dilation, binary_erosion, fill_holes

_CLOSING_RADIUS_MM = 18.0
_HILUM_CLOSING_RADIUS_MM = 10.0
_MASS_MIN_SCORE = 0.25


def segment_lungs(scan: Scan) -> np.ndarray:
    """Label the lungs: 0 outside, 1 right lung, 2 left lung, as uint8 on the scan's grid.

    The mask holds the vessels, nodules and masses in the lungs and on the pleura. It leaves out the
    trachea, the main bronchi and bowel gas.

    Raises
    ------
    InputError
        If the scan shows no lung, or its values are not Hounsfield units.
    """
    scan.require_hu()
    return lungs_and_masses(scan, shipped("segmentation", "masses"))[0]


def lungs_and_masses(scan: Scan, mass_model: Predictor) -> tuple[np.ndarray, list[Mass]]:
    aerated = find_aerated(scan)
    if aerated is None:
        raise InputError(
            f"{scan.patient_id or 'The scan'}: no lungs were found. Check that it is a CT of the chest."
        )
    masses = find_masses(scan, aerated, mass_model)
    right, left = map_threads(lambda side: close_lung(aerated, side, masses), (RIGHT, LEFT))
    labels = np.where(right & (aerated.labels != LEFT), np.uint8(RIGHT), left * np.uint8(LEFT))
    labels[aerated.labels == RIGHT] = RIGHT
    return _refine(scan, aerated, labels), masses


def close_lung(aerated: Aerated, side: int, masses: Sequence[Mass] = ()) -> np.ndarray:
    """One lung on the coarse grid, with what it surrounds."""
    lung = aerated.labels == side
    for mass in masses:
        if mass.side == side and mass.score >= _MASS_MIN_SCORE:
            box, inside = mass.region(aerated)
            lung[box] |= inside
    if lung.any():
        box = bounding_box(lung, 1)
        part = lung[box]
        closed = binary_closing(part, _CLOSING_RADIUS_MM, aerated.spacing_mm)
        # The wide ball would take in the whole hilum, which lies midway up and back on the inner side.
        depth, height, width = part.shape
        inner = slice(width // 2, None) if side == RIGHT else slice(width // 2 + 1)
        hilum = np.s_[depth // 4 : depth * 4 // 5 + 1, height // 4 : height * 7 // 10 + 1, inner]
        closed[hilum] = binary_closing(part[hilum], _HILUM_CLOSING_RADIUS_MM, aerated.spacing_mm)
        lung[box] = fill_holes(closed)
    return lung


def _refine(scan: Scan, aerated: Aerated, labels: np.ndarray) -> np.ndarray:
    """Carry coarse labels to the scan's grid. Along the pleura, each voxel's own density decides."""
    lungs = labels > 0
    rim = binary_dilation(lungs, 1.0) & ~lungs & (aerated.labels != GAS)
    labels = labels + rim * (LEFT - binary_dilation(labels == RIGHT, 1.0).view(np.uint8))
    filled = lungs & (aerated.labels == 0)
    # A closing sags into the base of a nodule on the pleura, so there the rim belongs to the lung too.
    solid = binary_erosion(lungs, 1.0) | filled | binary_dilation(binary_erosion(filled, 1.0), 2.5)
    result = np.zeros(scan.hu.shape, np.uint8)
    # The last block of each axis also stands for the voxels that were left over.
    blocks = [
        np.minimum(np.arange(size) // step, size // step - 1) - part.start
        for size, step, part in zip(scan.hu.shape, aerated.block, aerated.box, strict=True)
    ]
    edge_hu, codes = round(aerated.edge_hu), labels + solid * np.uint8(4)

    def fill(level: int) -> None:
        spans = [slice(level, level + 1), *bounding_box(labels[level])]
        box = tuple(
            slice(*np.searchsorted(index, [s.start, s.stop])) for index, s in zip(blocks, spans, strict=True)
        )
        code = codes[level].take(blocks[2][box[2]], 1)[blocks[1][box[1]]]
        np.multiply(code & 3, (code > 3) | (scan.hu[box] < edge_hu), out=result[box])

    map_threads(fill, np.flatnonzero(labels.any(axis=(1, 2))).tolist())
    return result
