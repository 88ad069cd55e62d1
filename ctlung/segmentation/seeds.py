"""The air that surely belongs to the right lung, the left lung, or neither. A watershed shares the rest."""

import operator
from functools import partial

import numpy as np
from scipy import ndimage

from ctlung._threads import map_threads
from ctlung.segmentation.body import IN_PLANE, NARROW_FIELD_MM
from ctlung.segmentation.morphology import binary_dilation, binary_erosion

RIGHT, LEFT, GAS = 1, 2, 3

# Airways and bowel hold pure gas. Lung is denser on average, in emphysema too, through its vessels.
_GAS_HU = -960
_BONE_HU = 150
# The core of the air is at most this much denser than the air's median, which leaves out thin walls.
_CORE_SPREAD_HU = 150

# The midline is the column of least air, after smoothing over this width. A column this far from the body's
# middle is handicapped by as much air as the fullest column has.
_MIDLINE_SMOOTHING_MM = 30
_MIDLINE_TOLERANCE_MM = 60
# The trachea and the main bronchi stay this near to the midline, and are too narrow for this disc.
_AIRWAY_REACH_MM = 55
_AIRWAY_RADIUS_MM = 13.0
# This near to the midline the two lungs may touch, so the side of the air is not yet sure.
_JUNCTION_REACH_MM = 25

# A pocket alone in its slice is an airway if it is small, and on average this much darker than the lung.
_MAX_AIRWAY_AREA_MM2 = 1000
_AIRWAY_BELOW_LUNG_HU = 25
_DENSEST_AIRWAY_HU = -880
# It is bowel if it is low in the chest and not large, and most of it is this much darker than the lung.
_MAX_BOWEL_AREA_MM2 = 4000
_BOWEL_BELOW_LUNG_HU = 50

# A piece of core is gas if much of it is dark and little of it lies against a rib.
_DARK_HU = -925
_GAS_MIN_DARK_FRACTION = 0.4
_RIB_REACH_MM = 12.0
_GAS_MAX_RIB_FRACTION = 0.06
# A piece this large that is not level with the lungs is a mattress or a couch.
_MIN_COUCH_VOLUME_MM3 = 50_000
# Beside the largest piece of lung, a much smaller one is gas. A crumb is left to the watershed.
_MIN_LUNG_PIECE_FRACTION = 0.04
_MAX_CRUMB_VOLUME_MM3 = 500
# In rating the pieces, these keep one with no rib in view, or one that is all dark, in the running.
_RIB_FRACTION_FLOOR = 0.001
_DARK_FRACTION_CEILING = 1.1

# A median needs only some of the voxels.
_MEDIAN_STRIDE = 7
_BODY_SLICE_STRIDE = 4


class _Pieces:
    """The connected pieces of a mask, measured over their voxels in ``core``.

    Each method gives or takes an array with an entry for each label. Label 0, the background, is empty.
    """

    def __init__(self, mask: np.ndarray, core: np.ndarray, structure: np.ndarray | None = None) -> None:
        self.labels, count = ndimage.label(mask, structure)
        self.core = core
        self.of_core = self.labels[core]
        self.sizes = np.bincount(self.of_core, minlength=count + 1)

    def means(self, core_values: np.ndarray) -> np.ndarray:
        """Of a value for each voxel of the core. For a bool, it is the fraction that is true."""
        return np.bincount(self.of_core, core_values, len(self.sizes)) / np.maximum(self.sizes, 1)

    def mask(self, is_chosen: np.ndarray) -> np.ndarray:
        """The core's voxels in the chosen pieces."""
        mask = np.zeros(self.core.shape, bool)
        mask[self.core] = is_chosen[self.of_core]
        return mask


def find_seeds(hu: np.ndarray, air: np.ndarray, spacing_mm: np.ndarray, middle: float) -> np.ndarray:
    """Label `RIGHT`, `LEFT` and `GAS` where the air is surely that, and 0 elsewhere.

    ``middle`` is the column of `middle_column`, in these arrays.
    """
    # One voxel is taken off within each slice; the slices may be too thick to spare one.
    core = binary_erosion(air, 1.0, (2, 1, 1))
    core &= hu < np.median(hu[air][::_MEDIAN_STRIDE]) + _CORE_SPREAD_HU
    if not core.any():
        return np.zeros(air.shape, np.uint8)
    leftward_mm = (np.arange(air.shape[2]) - _midline(air, spacing_mm[2], middle)) * spacing_mm[2]
    is_lateral = np.abs(leftward_mm) > _AIRWAY_REACH_MM
    # Slices declared farther apart than the radius turn the ball into a disc.
    disc_spacing_mm = (_AIRWAY_RADIUS_MM + 1, *spacing_mm[1:])
    pockets, near_bone, wider_than_airway = map_threads(
        operator.call,
        [
            partial(_gas_pockets, hu, air, core, spacing_mm, is_lateral),
            partial(binary_dilation, hu > _BONE_HU, _RIB_REACH_MM, spacing_mm),
            partial(binary_erosion, air, _AIRWAY_RADIUS_MM, disc_spacing_mm),
        ],
    )
    lung, gas = _sort_pieces(hu, core & ~pockets, near_bone, float(spacing_mm.prod()))
    is_sure = is_lateral | (wider_than_airway & (np.abs(leftward_mm) > _JUNCTION_REACH_MM))
    seeds = (lung & is_sure) * np.where(leftward_mm < 0, RIGHT, LEFT).astype(np.uint8)
    seeds[pockets | gas] = GAS
    return seeds


def middle_column(hu: np.ndarray, body: np.ndarray, column_mm: float) -> float:
    """The body's middle column; or the spine's, in a narrow field, which may be far off centre."""
    if hu.shape[2] * column_mm < NARROW_FIELD_MM:
        bone_at_back = hu[:, hu.shape[1] // 2 :] > _BONE_HU
        if bone_at_back.any():
            return float(_column_profile(bone_at_back, column_mm).argmax())
    # The tiny weight gives the field's middle if these slices miss the body.
    weights = body[::_BODY_SLICE_STRIDE].sum(axis=(0, 1)) + 1e-9
    return float(np.average(np.arange(body.shape[2]), weights=weights))


def _midline(air: np.ndarray, column_mm: float, middle: float) -> int:
    """The column near the body's middle that has least air."""
    profile = _column_profile(air, column_mm)
    off_middle = (np.arange(len(profile)) - middle) * column_mm / _MIDLINE_TOLERANCE_MM
    return int(np.argmin(profile / profile.max() + off_middle**2))


def _column_profile(mask: np.ndarray, column_mm: float) -> np.ndarray:
    """How much of a mask each column holds, smoothed."""
    width = max(round(_MIDLINE_SMOOTHING_MM / column_mm), 1)
    return ndimage.uniform_filter1d(mask.sum(axis=(0, 1), dtype=float), width)


def _gas_pockets(
    hu: np.ndarray, air: np.ndarray, core: np.ndarray, spacing_mm: np.ndarray, is_lateral: np.ndarray
) -> np.ndarray:
    """The cores of small, dark pockets of air that stand alone in their slice: airways, and bowel."""
    pockets, core_hu = _Pieces(air, core, IN_PLANE), hu[core]
    lung_hu = np.median(core_hu[::_MEDIAN_STRIDE])
    area_mm2 = pockets.sizes * spacing_mm[1] * spacing_mm[2]

    is_central = np.bincount(pockets.labels[core & is_lateral], minlength=len(area_mm2)) == 0
    airway_hu = np.clip(lung_hu - _AIRWAY_BELOW_LUNG_HU, _GAS_HU, _DENSEST_AIRWAY_HU)
    is_airway = is_central & (area_mm2 < _MAX_AIRWAY_AREA_MM2) & (pockets.means(core_hu) < airway_hu)

    # In the upper half, the rule for bowel would take the bullae of the apices. Labels rise with the slice.
    middle_slice = np.searchsorted(np.cumsum(core.sum(axis=(1, 2))), len(core_hu) / 2)
    is_low = np.arange(len(area_mm2)) <= pockets.labels[: middle_slice + 1].max()
    is_mostly_gas = pockets.means(core_hu < min(_GAS_HU, lung_hu - _BOWEL_BELOW_LUNG_HU)) > 0.5
    is_bowel = is_low & (area_mm2 < _MAX_BOWEL_AREA_MM2) & is_mostly_gas
    return pockets.mask(is_airway | is_bowel)


def _sort_pieces(
    hu: np.ndarray, core: np.ndarray, near_bone: np.ndarray, voxel_mm3: float
) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the pieces of the core that are lung, and of those that are gas.

    Bowel can touch a lung across the thin diaphragm, but their cores stay apart.
    """
    pieces, core_hu = _Pieces(core, core), hu[core]
    volume_mm3 = pieces.sizes * voxel_mm3
    dark_fraction, rib_fraction = pieces.means(core_hu < _DARK_HU), pieces.means(near_bone[core])
    is_gas = pieces.means(core_hu) < _GAS_HU
    is_gas |= (dark_fraction > _GAS_MIN_DARK_FRACTION) & (rib_fraction < _GAS_MAX_RIB_FRACTION)

    # The likeliest lung is large, lies against ribs, and is not all dark. The other one is level with it.
    rating = pieces.sizes * (rib_fraction + _RIB_FRACTION_FLOOR) * (_DARK_FRACTION_CEILING - dark_fraction)
    rating[is_gas] = 0
    core_rows = np.broadcast_to(np.arange(core.shape[1], dtype=np.int16)[:, None], core.shape)[core]
    lung_rows = core_rows[pieces.of_core == rating.argmax()]
    if len(lung_rows):
        mean_row = pieces.means(core_rows)
        is_before_or_behind = (mean_row < lung_rows.min()) | (mean_row > lung_rows.max())
        is_gas |= is_before_or_behind & (volume_mm3 > _MIN_COUCH_VOLUME_MM3)

    largest_lung = pieces.sizes[~is_gas].max(initial=0)
    is_lung = ~is_gas & (pieces.sizes > _MIN_LUNG_PIECE_FRACTION * largest_lung)
    is_gas |= ~is_lung & (volume_mm3 > _MAX_CRUMB_VOLUME_MM3)
    return pieces.mask(is_lung), pieces.mask(is_gas)
