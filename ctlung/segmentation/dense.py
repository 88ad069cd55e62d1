"""Lung that is too dense to count as air: ground glass, oedema, or a lung that has partly collapsed.

Its density is also that of any voxel that mixes air with tissue. But those lie in thin sheets along the
pleura and the vessels, whereas dense lung is thick.
"""

import numpy as np

from ctlung.boxes import bounding_box, margin_voxels
from ctlung.segmentation.morphology import binary_closing, binary_dilation, binary_erosion

# Clear of ordinary lung below, and of fat above, even on a scanner that reads 100 HU too low.
_DENSE_RANGE_HU = (-550, -240)
# Bridges the vessels that run through it.
_VESSEL_RADIUS_MM = 3.0
# A ball of this radius fits into it, and reaches this much farther into its rim and its corners.
_THICKNESS_RADIUS_MM = 7.0
_RIM_MM = 7.0
# The centres of those balls must fill this much. Less is left to the closing of the lung around it.
_MIN_CORE_VOLUME_MM3 = 20_000
# A first look, at every second voxel, spares ordinary chests the rest.
_STRIDE = 2
_MIN_FIRST_LOOK_VOLUME_MM3 = 5_000


def find_dense_lung(hu: np.ndarray, body: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray | None:
    """The mask of large, thick regions between air and fat in density, or None if there are none."""
    darkest_hu, densest_hu = _DENSE_RANGE_HU
    thinned = np.s_[::_STRIDE, ::_STRIDE, ::_STRIDE]
    amid_others = binary_erosion(body[thinned] & (hu[thinned] > darkest_hu) & (hu[thinned] < densest_hu), 1.0)
    if np.count_nonzero(amid_others) * (_STRIDE * spacing_mm).prod() < _MIN_FIRST_LOOK_VOLUME_MM3:
        return None

    # The ball must span three slices however thick they are, or the dome of the diaphragm would pass.
    spacing_mm = np.minimum(spacing_mm, _THICKNESS_RADIUS_MM)
    in_range = body & (hu > darkest_hu) & (hu < densest_hu)
    bridged = binary_closing(in_range, _VESSEL_RADIUS_MM, spacing_mm)
    core = binary_erosion(bridged, _THICKNESS_RADIUS_MM, spacing_mm)
    if np.count_nonzero(core) * spacing_mm.prod() < _MIN_CORE_VOLUME_MM3:
        return None
    reach_mm = _THICKNESS_RADIUS_MM + _RIM_MM
    box = bounding_box(core, margin_voxels(reach_mm, spacing_mm))
    dense = np.zeros(hu.shape, bool)
    dense[box] = binary_dilation(core[box], reach_mm, spacing_mm) & in_range[box]
    return dense
