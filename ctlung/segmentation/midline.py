"""The column that parts the patient's right from the left, also in a field that shows only one side."""

import numpy as np
from scipy import ndimage

from ctlung.scan import Scan
from ctlung.segmentation.body import NARROW_FIELD_MM, TISSUE_HU

BONE_ABOVE_HU = 150

# The spine is the one place where a square of this size holds much bone at each of some levels. Ribs are
# thinner, and the shoulders are only at the top.
_VERTEBRA_WIDTH_MM = 30
_LEVELS = 3
_MIN_SPINE_BONE_FRACTION = 0.2
# The edge of the field cuts the body if the body covers this fraction of it.
_MIN_CUT_FRACTION = 0.25

# Between the lungs, the midline is the column of least air, after smoothing over this width. A column this
# far from the body's middle is handicapped by as much air as the fullest column has.
_AIR_SMOOTHING_MM = 30
_MIDDLE_TOLERANCE_MM = 60

_SLICE_STRIDE = 4
_THINNED_STEP_MM = 3


def body_middle(hu: np.ndarray, body: np.ndarray, pixel_mm: np.ndarray) -> float:
    """The middle column of the body, or of the spine if the field may be far off centre.

    If the field shows no spine either, it is the edge of the field that lies away from the ribs.
    """
    hu, body = hu[::_SLICE_STRIDE], body[::_SLICE_STRIDE]
    columns = np.arange(hu.shape[2])
    is_cut_on_right, is_cut_on_left = body[:, :, [0, -1]].mean(axis=(0, 1)) > _MIN_CUT_FRACTION
    is_whole = hu.shape[2] * pixel_mm[1] >= NARROW_FIELD_MM and is_cut_on_right == is_cut_on_left
    bone = hu > BONE_ABOVE_HU
    if is_whole or not bone.any():
        return _mean_column(body) if body.any() else float(columns.mean())

    vertebra = np.maximum(np.rint(_VERTEBRA_WIDTH_MM / pixel_mm), 1)
    levels = np.array_split(bone, min(_LEVELS, len(bone)))
    bone_fraction = np.min([ndimage.uniform_filter(level.mean(axis=0), vertebra) for level in levels], axis=0)
    # In front, a heart with contrast would pass for bone.
    at_back = bone_fraction[len(bone_fraction) // 2 :].max(axis=0)
    if at_back.max() >= _MIN_SPINE_BONE_FRACTION:
        return float(at_back.argmax())
    if is_cut_on_right != is_cut_on_left:
        return float(columns[0] if is_cut_on_right else columns[-1])
    # Midway from front to back, the only ribs are those at the side.
    midway = np.array_split(bone, 3, axis=1)[1]
    are_ribs_on_left = midway.any() and _mean_column(midway) > columns.mean()
    return float(columns[0] if are_ribs_on_left else columns[-1])


def between_lungs(air: np.ndarray, column_mm: float, middle: float) -> int:
    """The column near the body's middle that has least air."""
    width = max(round(_AIR_SMOOTHING_MM / column_mm), 1)
    profile = ndimage.uniform_filter1d(air.sum(axis=(0, 1), dtype=float), width)
    off_middle = (np.arange(len(profile)) - middle) * column_mm / _MIDDLE_TOLERANCE_MM
    return int(np.argmin(profile / profile.max() + off_middle**2))


def scan_middle(scan: Scan) -> float:
    """`body_middle` as a column of a whole scan, from some of its voxels."""
    strides = np.maximum(np.rint(_THINNED_STEP_MM / np.array(scan.spacing_mm)), 1).astype(int)
    hu = scan.hu[tuple(slice(None, None, stride) for stride in strides)]
    return strides[2] * body_middle(hu, hu > TISSUE_HU, (strides * scan.spacing_mm)[1:])


def _mean_column(mask: np.ndarray) -> float:
    return float(np.average(np.arange(mask.shape[2]), weights=mask.sum(axis=(0, 1))))
