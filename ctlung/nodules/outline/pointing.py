"""Refuse a point that cannot be in a lung nodule. The networks would draw an outline around any point."""

from functools import cached_property

import numpy as np

from ctlung.boxes import Box, box_between, corner_of, grown, margin_voxels, reframed
from ctlung.errors import InputError
from ctlung.scan import Scan
from ctlung.segmentation.anatomy.chest import Anatomy, is_beyond_lungs
from ctlung.segmentation.lungs import Survey, survey_lungs
from ctlung.segmentation.masses import shipped_mass_model, shows_chest

# The faintest nodule is denser than this, and air with its noise is not.
_EMPTY_BELOW_HU = -920
_AERATED_BELOW_HU = -400
# Ordinary lung: denser than gas, and darker than any tissue.
_LUNG_RANGE_HU = (-950, -500)
# An outline with this much lung around it needs no lung mask. The liver's dome gives a large one a third.
_RIM_MM, _MAX_SMALL_MM = 3, 20
_MIN_LUNG_FRACTION_IF_SMALL, _MIN_LUNG_FRACTION_IF_LARGE = 0.15, 0.5
# The wall of the chest is thicker than this, and the shell of the table is not.
_MIN_WALL_MM = 8
# The lung mask can miss a lesion on the pleura by this much, and one in the hilum or the mediastinum by that.
_PLEURAL_REACH_MM, _CENTRAL_REACH_MM = 6, 25
# As a fraction of the lungs' height. Above it, what lies under an apex is mediastinum.
_MAX_DOME_HEIGHT = 0.4


class Surroundings:
    """What a scan shows around its nodules. The lungs take long to find, so that waits for a need."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    def anatomy(self) -> Anatomy | None:
        """None for a crop."""
        return self._survey.anatomy if shows_chest(self.scan) else None

    @cached_property
    def _survey(self) -> Survey:
        return survey_lungs(self.scan, shipped_mass_model())

    def require_nodule(self, index: np.ndarray, box: Box, mask: np.ndarray, hint_mm: float | None) -> None:
        """Raise `InputError` if the point at ``index``, whose outline is given, is plainly not in a lung."""
        if place := self._wrong_place(np.rint(index).astype(int), box, mask, hint_mm or 0):
            raise InputError(
                f"The point {self.scan.to_world(index).round(1).tolist()} lies {place}, not in a lung "
                "nodule. Check that it is this scan's, in DICOM patient (x, y, z) and not in RAS. "
                "For a mass that reaches so far, give a mask, or its diameter_mm to segment_nodule."
            )

    def _wrong_place(self, voxel: np.ndarray, box: Box, mask: np.ndarray, hint_mm: float) -> str:
        scan = self.scan
        if scan.hu[box][mask].mean() < _EMPTY_BELOW_HU:
            return "in air"
        if not shows_chest(scan):
            near_hu = scan.hu[_around(scan, box, _CENTRAL_REACH_MM + hint_mm / 2)]
            # A smaller crop may lie wholly inside a mass.
            is_wide = min(np.multiply(near_hu.shape, scan.spacing_mm)[1:]) >= 2 * _CENTRAL_REACH_MM
            return "far from any lung" if is_wide and near_hu.min() > _AERATED_BELOW_HU else ""
        if _has_lung_around(scan, box, mask) and _is_walled_in(scan, voxel):
            return ""
        return self._place_in_chest(voxel, hint_mm)

    def _place_in_chest(self, voxel: np.ndarray, hint_mm: float) -> str:
        scan, (lungs, _, anatomy) = self.scan, self._survey
        own = box_between(voxel, voxel + 1)
        near = _around(scan, own, _CENTRAL_REACH_MM + hint_mm / 2)
        offsets_mm = (np.argwhere(lungs[near]) + corner_of(near) - voxel) * scan.spacing_mm
        gap_mm = np.linalg.norm(offsets_mm, axis=1).min(initial=np.inf) - hint_mm / 2
        if gap_mm <= _PLEURAL_REACH_MM:
            return ""
        if not _is_walled_in(scan, voxel) and scan.hu[own].item() < _AERATED_BELOW_HU:
            return "in the air outside the body"
        level, row, column = voxel
        is_under_lung = lungs[level:, row, column].any() and not lungs[:level, row, column].any()
        if is_under_lung and level < np.quantile(np.flatnonzero(lungs.any(axis=(1, 2))), _MAX_DOME_HEIGHT):
            return "below the lung, as the liver does"
        if gap_mm > _CENTRAL_REACH_MM:
            return "far from the lungs"
        if anatomy is not None and is_beyond_lungs(anatomy.labels_in(own)).all():
            return "in the chest wall, the spine or the aorta"
        return ""


def _around(scan: Scan, box: Box, margin_mm: float) -> Box:
    return grown(box, margin_voxels(margin_mm, scan.spacing_mm), scan.hu.shape)


def _has_lung_around(scan: Scan, box: Box, mask: np.ndarray) -> bool:
    around = _around(scan, box, _RIM_MM)
    beside_hu = scan.hu[around][~reframed(box, mask, around)]
    low, high = _LUNG_RANGE_HU
    is_small = scan.size_of(box, mask).diameter_mm < _MAX_SMALL_MM
    needed = _MIN_LUNG_FRACTION_IF_SMALL if is_small else _MIN_LUNG_FRACTION_IF_LARGE
    return bool(np.count_nonzero((beside_hu > low) & (beside_hu < high)) >= needed * beside_hu.size)


def _is_walled_in(scan: Scan, voxel: np.ndarray) -> bool:
    """Whether tissue lies in front of a voxel, behind it and to both sides, as it does inside a body."""
    level, row, column = voxel
    image, (_, row_mm, column_mm) = scan.hu[level], scan.spacing_mm
    lines = (
        (image[:row, column], row_mm),
        (image[row:, column], row_mm),
        (image[row, :column], column_mm),
        (image[row, column:], column_mm),
    )
    return all(
        np.count_nonzero(line > _AERATED_BELOW_HU) * step_mm >= _MIN_WALL_MM for line, step_mm in lines
    )
