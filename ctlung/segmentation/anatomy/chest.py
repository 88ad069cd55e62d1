"""All the normal structures of a chest, as labels on the coarse grid.

The mass model learned from these labels: after a change in this folder, run ``python -m training``.
"""

from dataclasses import dataclass

import numpy as np

from ctlung._threads import serial_blas
from ctlung._types import checks_types
from ctlung.boxes import Box, bounding_box
from ctlung.scan import Scan
from ctlung.segmentation.aerated import Aerated, require_aerated
from ctlung.segmentation.anatomy.aorta import find_aorta
from ctlung.segmentation.anatomy.hilum import hila_box, hilar_vessels
from ctlung.segmentation.anatomy.spine import find_vertebral_centers, spine_mask
from ctlung.segmentation.anatomy.wall import wall_mask
from ctlung.segmentation.seeds import LEFT, RIGHT

WALL, SPINE, AORTA, HILAR_VESSEL = 1, 2, 3, 4
STRUCTURES = (WALL, SPINE, AORTA, HILAR_VESSEL)

# With less of the lungs in view, the structures cannot be told from each other.
_MIN_LUNGS_HEIGHT_MM, _MIN_LUNGS_WIDTH_MM = 60, 150


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What lies around and between the lungs.

    Attributes
    ----------
    aerated : Aerated
        The air, and the grid of the other attributes.
    labels : ndarray
        For each block, one of `STRUCTURES` or 0. Air is always 0.
    vertebral_centers : ndarray or None
        The (row, column) of the vertebral body in each slice, if the spine was found.
    """

    aerated: Aerated
    labels: np.ndarray
    vertebral_centers: np.ndarray | None

    def labels_in(self, box: Box) -> np.ndarray:
        """The labels of the scan's voxels in a box. Beyond the grid they go on as at its faces."""
        blocks = [
            (np.arange(voxels.start, voxels.stop) // step - part.start).clip(0, size - 1)
            for voxels, step, part, size in zip(
                box, self.aerated.block, self.aerated.box, self.labels.shape, strict=True
            )
        ]
        return self.labels[blocks[0]][:, blocks[1]].take(blocks[2], axis=2)


def is_beyond_lungs(labels: np.ndarray) -> np.ndarray:
    """Where the labels of an `Anatomy` show what is never part of a lung, unlike its vessels."""
    return (labels != 0) & (labels != HILAR_VESSEL)


@checks_types
def segment_anatomy(scan: Scan) -> np.ndarray:
    """Label the structures that bulge into the lungs, and that can pass for a mass.

    The labels are as coarse as blocks of about 2.2 mm, and a structure that is not clearly seen is left out.
    They serve to keep normal anatomy from being reported, and are not fit for measuring it.

    Returns
    -------
    ndarray of uint8
        On the scan's grid: 1 in the chest wall from the ribs outward, 2 in the vertebral bodies, 3 in the
        aorta, 4 in the vessels of the hila with the thin tissue around them, and 0 elsewhere. Nothing is
        labelled more than 40 mm from the lungs' box.

    Raises
    ------
    InputError
        If the scan shows no lung, or its values are not Hounsfield units.
    """
    scan.require_calibration()
    anatomy = find_anatomy(require_aerated(scan))
    blocks = anatomy.aerated
    box = tuple(
        slice(part.start * step, part.stop * step)
        for part, step in zip(blocks.box, blocks.block, strict=True)
    )
    labels = np.zeros(scan.hu.shape, np.uint8)
    labels[box] = anatomy.labels_in(box)
    return labels


@serial_blas()
def find_anatomy(aerated: Aerated) -> Anatomy:
    hu, spacing_mm = aerated.hu, aerated.spacing_mm
    lungs = (aerated.labels == RIGHT) | (aerated.labels == LEFT)
    lung_box = bounding_box(lungs)
    height_mm, _, width_mm = lungs[lung_box].shape * spacing_mm
    if height_mm < _MIN_LUNGS_HEIGHT_MM or width_mm < _MIN_LUNGS_WIDTH_MM:
        return Anatomy(aerated, np.zeros(hu.shape, np.uint8), None)

    labels = wall_mask(hu, lungs, spacing_mm) * np.uint8(WALL)
    centers = find_vertebral_centers(hu, lungs, spacing_mm)
    if centers is not None:
        top_mm = lung_box[0].stop * spacing_mm[0]
        aorta = find_aorta(hu, centers, spacing_mm, top_mm).mask(hu.shape, spacing_mm)
        labels[spine_mask(hu, centers, spacing_mm, taken=aorta)] = SPINE
        labels[aorta] = AORTA
    box = hila_box(lung_box)
    labels[box][hilar_vessels(hu[box], spacing_mm, taken=labels[box] > 0)] = HILAR_VESSEL
    labels *= aerated.labels == 0
    return Anatomy(aerated, labels, centers)
