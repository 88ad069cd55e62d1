"""Cut from a large outline what it took of the wall, the spine or the aorta.

The numbers here act after the models, and can be changed without training again.
"""

import numpy as np

from ctlung.boxes import Box, grown, margin_voxels, reframed, tightened
from ctlung.scan import Scan
from ctlung.segmentation.aerated import find_aerated
from ctlung.segmentation.anatomy.chest import Anatomy, find_anatomy, is_beyond_lungs
from ctlung.segmentation.masses import shows_chest
from ctlung.segmentation.morphology import binary_dilation, largest_piece

# The labels are too coarse to improve a smaller outline.
_MIN_DIAMETER_MM = 20.0
# One that has run into them has tissue along a good part of its rim.
_RIM_MM, _ATTACHED_ABOVE_HU, _MIN_ATTACHED_FRACTION = 3.0, -150, 0.1
# An outline that lies mostly in those structures was meant to, or else their labels are wrong.
_MAX_CUT_FRACTION = 0.6


def anatomy_of(scan: Scan) -> Anatomy | None:
    """None for a crop, or for a scan without lung."""
    aerated = find_aerated(scan) if shows_chest(scan) else None
    return find_anatomy(aerated) if aerated else None


def may_need_trimming(scan: Scan, box: Box, mask: np.ndarray) -> bool:
    """Whether an outline is large, and lies broadly against other tissue."""
    if scan.size_of(box, mask).diameter_mm < _MIN_DIAMETER_MM:
        return False
    around = grown(box, margin_voxels(_RIM_MM, scan.spacing_mm), scan.hu.shape)
    inside = reframed(box, mask, around)
    rim_hu = scan.hu[around][binary_dilation(inside, _RIM_MM, scan.spacing_mm) & ~inside]
    return np.count_nonzero(rim_hu > _ATTACHED_ABOVE_HU) > _MIN_ATTACHED_FRACTION * rim_hu.size


def trimmed_to_lungs(
    scan: Scan, anatomy: Anatomy | None, box: Box, mask: np.ndarray
) -> tuple[Box, np.ndarray]:
    """The tight box and the mask of what is left: one piece, and never empty."""
    if anatomy is None or not may_need_trimming(scan, box, mask):
        return box, mask
    is_cut = is_beyond_lungs(anatomy.labels_in(box))
    if is_cut[mask].mean() > _MAX_CUT_FRACTION:
        return box, mask
    return tightened(box, largest_piece(mask & ~is_cut))
