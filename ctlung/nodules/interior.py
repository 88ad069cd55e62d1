"""What lies within a nodule's outline: a cavity, and the solid part of a part-solid nodule."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctlung.boxes import Box, box_between, corner_of, grown, margin_voxels, reframed, relative_to
from ctlung.scan import Scan
from ctlung.segmentation.morphology import (
    binary_dilation,
    binary_opening,
    fill_holes,
    largest_piece,
    spacing_for_disc,
)

# Parts a solid component from ground glass (Scholten et al., European Radiology, 2015).
_SOLID_FROM_HU = -300
# Within a slice, what a disc of this radius does not fit into is a vessel.
_MIN_SOLID_RADIUS_MM = 1.5

_GAS_BELOW_HU = -650
# A cavity holds a ball of this radius, which passes neither a bronchiole nor a crack in the wall.
_MIN_CAVITY_RADIUS_MM = 2.0
# A bronchus or a pocket of lung goes on outside the outline, which is followed this far.
_FOLLOWED_MM = 8.0
_MIN_FRACTION_INSIDE = 0.9
# The ball leaves out this rim, which is blurred with the wall.
_RIM_MM = 2.0
# A cavity is looked for this far around a point, and is filled with this density.
_MAX_CAVITY_MM = 50.0
_FILLING_HU = 0


def find_cavities(scan: Scan, box: Box, mask: np.ndarray) -> np.ndarray:
    """In ``scan.hu[box]``, the gas that an outline encloses, whether or not its mask takes that in."""
    filled = fill_holes(mask, per_slice=True)
    dark_mm3 = np.count_nonzero(scan.hu[box][filled] < _GAS_BELOW_HU) * scan.voxel_volume_mm3
    if dark_mm3 < 4 / 3 * np.pi * _MIN_CAVITY_RADIUS_MM**3:
        return np.zeros_like(mask)

    around = grown(box, margin_voxels(_FOLLOWED_MM, scan.spacing_mm), scan.hu.shape)
    filled, pieces = reframed(box, filled, around), _gas_pieces(scan, around)
    voxels = np.bincount(pieces.ravel())
    is_enclosed = np.bincount(pieces[filled], minlength=len(voxels)) > _MIN_FRACTION_INSIDE * voxels
    is_enclosed[0] = False
    return reframed(around, _out_to_wall(scan, around, is_enclosed[pieces]) & filled, box)


def with_cavity_filled(scan: Scan, index: np.ndarray) -> Scan:
    """If a fractional index lies in a cavity, a copy of the scan with tissue there; else the scan itself."""
    voxel = np.rint(index).astype(int)
    if scan.hu[tuple(voxel)] >= _GAS_BELOW_HU:
        return scan
    at_point = box_between(voxel, voxel + 1)
    box = grown(at_point, margin_voxels(_MAX_CAVITY_MM, scan.spacing_mm), scan.hu.shape)
    pieces = _gas_pieces(scan, box)
    near = pieces[relative_to(grown(at_point, margin_voxels(_RIM_MM, scan.spacing_mm), scan.hu.shape), box)]
    # Lung and the airways run on to the faces of the box.
    escaping = np.concatenate([pieces.take([0, -1], axis).ravel() for axis in range(3)])
    enclosed = np.setdiff1d(near, [0, *np.unique(escaping)])
    cavity = _out_to_wall(scan, box, np.isin(pieces, enclosed))
    if not cavity[tuple(voxel - corner_of(box))]:
        return scan
    hu = scan.hu.copy()
    # The wall's inner face is blurred, and would be left as a dark seam.
    lined = binary_dilation(cavity, _RIM_MM, scan.spacing_mm)
    hu[box][lined] = np.maximum(hu[box][lined], _FILLING_HU)
    return replace(scan, hu=hu)


def _gas_pieces(scan: Scan, box: Box) -> np.ndarray:
    """Labels for the separate pockets of gas in a box."""
    gas = binary_opening(scan.hu[box] < _GAS_BELOW_HU, _MIN_CAVITY_RADIUS_MM, scan.spacing_mm)
    return np.asarray(ndimage.label(gas)[0])


def _out_to_wall(scan: Scan, box: Box, gas: np.ndarray) -> np.ndarray:
    """Enclosed gas with its rim, or nothing if it has no solid wall, like a dark patch in ground glass."""
    if not gas.any():
        return gas
    hu = scan.hu[box]
    cavity = binary_dilation(gas, _RIM_MM, scan.spacing_mm) & (hu <= _SOLID_FROM_HU)
    wall_hu = hu[binary_dilation(cavity, _RIM_MM, scan.spacing_mm) & ~cavity]
    return cavity if wall_hu.size and np.median(wall_hu) > _SOLID_FROM_HU else np.zeros_like(gas)


def find_solid_part(scan: Scan, box: Box, mask: np.ndarray) -> np.ndarray:
    """The largest solid piece within an outline, without the vessels that leave it. It may be empty."""
    solid = mask & (scan.hu[box] > _SOLID_FROM_HU)
    thick = binary_opening(
        solid, _MIN_SOLID_RADIUS_MM, spacing_for_disc(_MIN_SOLID_RADIUS_MM, scan.spacing_mm[1:])
    )
    return largest_piece(thick if thick.any() else solid)
