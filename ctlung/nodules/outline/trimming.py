"""Cut from a large outline what it took of the wall, the spine or the aorta.

The numbers here act after the models, and can be changed without training again.
"""

from collections.abc import Callable

import numpy as np

from ctlung.boxes import Box, grown, margin_voxels, reframed, tightened
from ctlung.scan import Scan
from ctlung.segmentation.anatomy.chest import Anatomy, is_beyond_lungs
from ctlung.segmentation.morphology import binary_dilation, largest_piece

# The labels are too coarse to improve a smaller outline.
_MIN_DIAMETER_MM = 20.0
# One that has run into them has tissue along a good part of its rim.
_RIM_MM, _ATTACHED_ABOVE_HU, _MIN_ATTACHED_FRACTION = 3.0, -150, 0.1
# An outline that lies mostly in those structures was meant to, or else their labels are wrong.
_MAX_CUT_FRACTION = 0.6


def _may_need_trimming(scan: Scan, box: Box, mask: np.ndarray) -> bool:
    """Whether an outline is large, and lies broadly against other tissue."""
    if scan.size_of(box, mask).diameter_mm < _MIN_DIAMETER_MM:
        return False
    around = grown(box, margin_voxels(_RIM_MM, scan.spacing_mm), scan.hu.shape)
    inside = reframed(box, mask, around)
    rim_hu = scan.hu[around][binary_dilation(inside, _RIM_MM, scan.spacing_mm) & ~inside]
    return np.count_nonzero(rim_hu > _ATTACHED_ABOVE_HU) > _MIN_ATTACHED_FRACTION * rim_hu.size


def trimmed_to_lungs(
    scan: Scan, find_anatomy: Callable[[], Anatomy | None], box: Box, mask: np.ndarray
) -> tuple[Box, np.ndarray]:
    """The tight box and the mask of what is left: one piece, and never empty.

    Finding the anatomy takes many times as long as an outline, so it is asked for only when it is needed.
    """
    if not _may_need_trimming(scan, box, mask) or (anatomy := find_anatomy()) is None:
        return box, mask
    is_cut = is_beyond_lungs(anatomy.labels_in(box))
    if is_cut[mask].mean() > _MAX_CUT_FRACTION:
        return box, mask
    return tightened(box, largest_piece(mask & ~is_cut))
