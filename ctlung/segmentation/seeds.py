"""The air that surely belongs to the right lung, the left lung, or neither. A watershed shares the rest."""

import operator
from functools import partial

import numpy as np
from scipy import ndimage

from ctlung._threads import map_threads
from ctlung.segmentation.body import IN_PLANE
from ctlung.segmentation.midline import BONE_ABOVE_HU, between_lungs
from ctlung.segmentation.morphology import binary_dilation, binary_erosion, spacing_for_disc

RIGHT, LEFT, GAS = 1, 2, 3

# Airways and bowel hold pure gas. Lung is denser on average, in emphysema too, through its vessels.
_GAS_HU = -960
# The core of the air is at most this much denser than its side's median, which leaves out thin walls.
_CORE_SPREAD_HU = 150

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
# A large piece is the air between the back and the couch, or a mattress, if its middle lies before or behind
# the lungs; and if it is dark, even when this fraction of it does.
_MIN_COUCH_VOLUME_MM3 = 50_000
_DARK_COUCH_MIN_OFF_LEVEL_FRACTION = 0.25
# Beside the largest piece of lung, a much smaller one is gas. A crumb is left to the watershed.
_MIN_LUNG_PIECE_FRACTION = 0.04
_MAX_CRUMB_VOLUME_MM3 = 500
# But disease can cut off a small piece of lung, which lies within the lungs' outline as seen from above. From
# the middle of the lungs to this far above them, it is told from other air by lying against the ribs, or by
# being of some size and hardly dark.
_ISLAND_MAX_ABOVE_MM = 70
_ISLAND_MIN_RIB_FRACTION = 0.1
_ROOMY_ISLAND_VOLUME_MM3 = 10_000
_ISLAND_MAX_DARK_FRACTION = 0.1
# In the lower half there is bowel too. It lies farther forward, less against the ribs, and is darker.
_LOW_ISLAND_MIN_RIB_FRACTION = 0.5
# In rating the pieces, these keep one with no rib in view, or one that is all dark, in the running.
_RIB_FRACTION_FLOOR = 0.001
_DARK_FRACTION_CEILING = 1.1

# A median needs only some of the voxels.
_MEDIAN_STRIDE = 7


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

    def coordinates(self, axis: int) -> np.ndarray:
        """The index along an axis of each voxel of the core."""
        shape = [-1 if other == axis else 1 for other in range(self.core.ndim)]
        along = np.arange(self.core.shape[axis], dtype=np.int16).reshape(shape)
        return np.broadcast_to(along, self.core.shape)[self.core]

    def mask(self, is_chosen: np.ndarray) -> np.ndarray:
        """The core's voxels in the chosen pieces."""
        mask = np.zeros(self.core.shape, bool)
        mask[self.core] = is_chosen[self.of_core]
        return mask


def find_seeds(hu: np.ndarray, air: np.ndarray, spacing_mm: np.ndarray, middle: float) -> np.ndarray:
    """Label `RIGHT`, `LEFT` and `GAS` where the air is surely that, and 0 elsewhere.

    ``middle`` is the column of `body_middle`, in these arrays.
    """
    midline = between_lungs(air, spacing_mm[2], middle)
    core = _core(hu, air, midline)
    if not core.any():
        return np.zeros(air.shape, np.uint8)
    leftward_mm = (np.arange(air.shape[2]) - midline) * spacing_mm[2]
    is_lateral = np.abs(leftward_mm) > _AIRWAY_REACH_MM
    is_sided = np.abs(leftward_mm) > _JUNCTION_REACH_MM
    disc_spacing_mm = spacing_for_disc(_AIRWAY_RADIUS_MM, spacing_mm[1:])
    pockets, near_bone, wider_than_airway = map_threads(
        operator.call,
        [
            partial(_gas_pockets, hu, air, core, spacing_mm, is_lateral),
            partial(binary_dilation, hu > BONE_ABOVE_HU, _RIB_REACH_MM, spacing_mm),
            partial(binary_erosion, air, _AIRWAY_RADIUS_MM, disc_spacing_mm),
        ],
    )
    lung, islands, gas = _sort_pieces(hu, core & ~pockets, near_bone, spacing_mm, is_sided)
    is_sure = islands | (lung & (is_lateral | (wider_than_airway & is_sided)))
    seeds = is_sure * np.where(leftward_mm < 0, RIGHT, LEFT).astype(np.uint8)
    seeds[pockets | gas] = GAS
    return seeds


def _core(hu: np.ndarray, air: np.ndarray, midline: int) -> np.ndarray:
    """The air without its rim and its thin walls. A lung that is denser than the other keeps its core."""
    # One voxel is taken off within each slice; the slices may be too thick to spare one.
    core = binary_erosion(air, 1.0, (2, 1, 1))
    sides = [np.s_[:, :, :midline], np.s_[:, :, midline:]]
    samples_hu = [hu[side][air[side]][::_MEDIAN_STRIDE] for side in sides]
    overall_hu = np.median(np.concatenate(samples_hu))
    for side, sample_hu in zip(sides, samples_hu, strict=True):
        if len(sample_hu):
            core[side] &= hu[side] < max(np.median(sample_hu), overall_hu) + _CORE_SPREAD_HU
    return core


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
    hu: np.ndarray, core: np.ndarray, near_bone: np.ndarray, spacing_mm: np.ndarray, is_sided: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The masks of the pieces of the core that are the lungs, islands of lung, and gas.

    Bowel can touch a lung across the thin diaphragm, but their cores stay apart. ``is_sided`` marks the
    columns that are well off the midline.
    """
    pieces, core_hu = _Pieces(core, core), hu[core]
    volume_mm3 = pieces.sizes * spacing_mm.prod()
    dark_fraction, rib_fraction = pieces.means(core_hu < _DARK_HU), pieces.means(near_bone[core])
    is_dark = dark_fraction > _GAS_MIN_DARK_FRACTION
    is_gas = (pieces.means(core_hu) < _GAS_HU) | (is_dark & (rib_fraction < _GAS_MAX_RIB_FRACTION))

    # The likeliest lung is large, lies against ribs, and is not all dark. The other one is level with it.
    rating = pieces.sizes * (rib_fraction + _RIB_FRACTION_FLOOR) * (_DARK_FRACTION_CEILING - dark_fraction)
    rating[is_gas] = 0
    if not rating.any():
        return np.zeros_like(core), np.zeros_like(core), pieces.mask(is_gas)
    slices, rows, columns = map(pieces.coordinates, range(3))
    lung_rows = rows[pieces.of_core == rating.argmax()]
    front, back, mean_row = lung_rows.min(), lung_rows.max(), pieces.means(rows)
    is_partly_off_level = pieces.means((rows < front) | (rows > back)) > _DARK_COUCH_MIN_OFF_LEVEL_FRACTION
    is_off_level = (mean_row < front) | (mean_row > back) | (is_dark & is_partly_off_level)
    is_gas |= is_off_level & (volume_mm3 > _MIN_COUCH_VOLUME_MM3)
    is_lung = ~is_gas & (pieces.sizes > _MIN_LUNG_PIECE_FRACTION * pieces.sizes[~is_gas].max())
    is_small = ~is_gas & ~is_lung & (volume_mm3 > _MAX_CRUMB_VOLUME_MM3)

    lung = pieces.mask(is_lung)
    from_above = np.asarray(lung.any(axis=0))
    is_within = pieces.means(from_above[rows, columns] & is_sided[columns]) > 0.5
    lung_slices, mean_slice = np.flatnonzero(lung.any(axis=(1, 2))), pieces.means(slices)
    is_high = mean_slice > lung_slices.mean()
    is_pale = dark_fraction < _ISLAND_MAX_DARK_FRACTION
    is_roomy = is_pale & (volume_mm3 > _ROOMY_ISLAND_VOLUME_MM3)
    is_high_island = is_high & ((mean_slice - lung_slices[-1]) * spacing_mm[0] < _ISLAND_MAX_ABOVE_MM)
    is_high_island &= is_roomy | (rib_fraction > _ISLAND_MIN_RIB_FRACTION)
    is_low_island = ~is_high & (mean_slice > lung_slices[0]) & (mean_row > (front + back) / 2)
    is_low_island &= is_pale & (rib_fraction > _LOW_ISLAND_MIN_RIB_FRACTION)
    is_island = is_small & is_within & (is_high_island | is_low_island)
    return lung, pieces.mask(is_island), pieces.mask(is_gas | (is_small & ~is_island))
