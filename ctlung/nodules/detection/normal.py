"""Outlined seeds that turn out to be normal anatomy.

The numbers here act after the models, and can be changed without training again.
"""

import numpy as np

from ctlung.boxes import Box, box_between
from ctlung.nodules.detection.scoring import Seed
from ctlung.scan import Scan
from ctlung.segmentation.anatomy.chest import AORTA, SPINE
from ctlung.segmentation.lungs import Survey

# The labels are too coarse to judge a smaller outline.
_MIN_DIAMETER_MM = 8.0
# The heart and the liver have no label. From this size, what lies outside the lungs is taken for them.
_OUTGROWN_DIAMETER_MM = 15.0
# A long tumour that joins the hilum is labelled as a vessel, so a seed that is likelier than not stays.
_BELIEVED_SCORE = 0.5


def is_normal_anatomy(scan: Scan, survey: Survey, seed: Seed, box: Box, mask: np.ndarray) -> bool:
    """Whether a seed, whose outline is ``mask`` on ``scan.hu[box]``, is a normal part of the chest."""
    if survey.anatomy is None:
        return False
    labels, voxel = survey.anatomy.labels_in(box)[mask], np.rint(seed.scan_index)
    at_seed = survey.anatomy.labels_in(box_between(voxel, voxel + 1)).item()
    if at_seed in (SPINE, AORTA) and _is_mostly(labels == at_seed):
        return True
    diameter_mm = scan.size_of(box, mask).diameter_mm
    if seed.score >= _BELIEVED_SCORE or diameter_mm < _MIN_DIAMETER_MM:
        return False
    is_normal = labels != 0
    if diameter_mm >= _OUTGROWN_DIAMETER_MM:
        is_normal |= survey.lungs[box][mask] == 0
    return _is_mostly(is_normal)


def _is_mostly(is_true: np.ndarray) -> bool:
    return bool(is_true.mean() > 0.5)
