"""Real nodules, put into other patients' lungs: enlarged as masses, or as they are."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctlung.boxes import Box, bounding_box, box_between, grown, margin_voxels, shape_of
from ctlung.imaging.sampling import sample_around, sample_hu
from ctlung.scan import Scan
from ctlung.segmentation.morphology import binary_dilation, binary_erosion, largest_piece
from training.datasets import Cube

_LUNG_HU, _TISSUE_HU = -850, 50

# Half of the masses are centred this near to the lung's surface.
_SURFACE_PROBABILITY, _SURFACE_DEPTH_MM = 0.5, 10.0
_MASS_REACH_DIAMETERS = 0.9
_SHAPE_SMOOTHING_VOXELS = 0.8
# Where a mass meets the wall, it goes on this far into it, so that no seam of lung is left.
_INTO_WALL_MM = 3.0
_EDGE_BLUR_RANGE_MM, _MIN_EDGE_BLUR_VOXELS = (0.5, 1.5), 0.3
# A halo takes the donor's own surroundings, which fade out within a fraction of the diameter.
_HALO_PROBABILITY, _HALO_REACH_DIAMETERS, _HALO_GAIN, _MAX_HALO_OPACITY = 0.4, 0.1, 3, 0.6
_MASS_RANGE_HU, _MASS_NOISE_RANGE_HU = (0, 70), (5, 25)
# Outside the mass, what is denser than this stays as it is.
_UNCHANGED_FROM_HU = -150

_GRAFT_REACH_DIAMETERS, _GRAFT_MARGIN_MM = 0.8, 2
_DONOR_MARGIN_VOXELS = 6
_GRAFT_SMOOTHING_VOXELS = 1.0
# Of the donor's smoothed mask: what counts as the nodule, and from where its rim is taken in full.
_GRAFT_INSIDE_FROM, _GRAFT_OPAQUE_FROM = 0.3, 0.15
# Both the place and the donor's surroundings must be lung, which is darker than this.
_DENSEST_LUNG_HU = -600
_DONOR_LUNG_PERCENTILE = 40


def plant(
    scan: Scan, lung: np.ndarray, donor: Cube, diameter_mm: float, rng: np.random.Generator
) -> tuple[Scan, np.ndarray]:
    """Enlarge a real nodule and put it in a lung. Returns the new scan and the mask of the mass.

    The mass stops at the lung's surface, as one against the chest wall or the hilum does, so it may end up
    smaller than asked.
    """
    spacing_mm = np.array(scan.spacing_mm)
    places = lung
    if rng.random() < _SURFACE_PROBABILITY:
        places = lung & ~binary_erosion(lung, _SURFACE_DEPTH_MM, spacing_mm)
    center = np.array(np.unravel_index(rng.choice(np.flatnonzero(places)), lung.shape))
    margins = margin_voxels(_MASS_REACH_DIAMETERS * diameter_mm, spacing_mm)
    box = grown(box_between(center, center + 1), margins, lung.shape)
    offsets_mm = _offsets_mm(box, center, spacing_mm)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0][None] * donor.row.diameter_mm / diameter_mm
    donor_center = np.argwhere(donor.mask).mean(axis=0)
    shape = ndimage.gaussian_filter(donor.mask.astype(np.float32), _SHAPE_SMOOTHING_VOXELS)
    inside = sample_around(shape, donor.scan.spacing_mm, donor_center, offsets_mm, turn)[0] > 0.5
    inside = largest_piece(inside & lung[box])

    # An enlarged margin would be too soft, so the edge gets a real one's width, and sometimes a halo.
    covered = inside | (binary_dilation(inside, _INTO_WALL_MM, spacing_mm) & ~lung[box])
    blur = np.maximum(rng.uniform(*_EDGE_BLUR_RANGE_MM) / spacing_mm, _MIN_EDGE_BLUR_VOXELS)
    opacity = ndimage.gaussian_filter(covered.astype(np.float32), blur)
    if rng.random() < _HALO_PROBABILITY:
        donor_hu = sample_hu(donor.scan.hu, donor.scan.spacing_mm, donor_center, offsets_mm, turn)[0]
        tissue_fraction = np.clip((donor_hu - _LUNG_HU) / (_TISSUE_HU - _LUNG_HU), 0, 1)
        fade = ndimage.gaussian_filter(
            inside.astype(np.float32), _HALO_REACH_DIAMETERS * diameter_mm / spacing_mm
        )
        opacity = np.maximum(opacity, tissue_fraction * np.minimum(_HALO_GAIN * fade, _MAX_HALO_OPACITY))
    mass_hu = rng.uniform(*_MASS_RANGE_HU) + rng.normal(0, rng.uniform(*_MASS_NOISE_RANGE_HU), inside.shape)
    hu = scan.hu.copy()
    opacity = np.where(inside | (hu[box] < _UNCHANGED_FROM_HU), opacity, 0)
    hu[box] = hu[box] + opacity * (mass_hu - hu[box])
    return replace(scan, hu=hu), scan.paste(box, inside)


def graft(scan: Scan, center: np.ndarray, donor: Cube, zoom: float, rng: np.random.Generator) -> bool:
    """Lay a real nodule, turned within the slice, over the lung at a fractional index, in place.

    Returns False, and changes nothing, if it would not fit or tissue would hide it.
    """
    spacing_mm = np.array(scan.spacing_mm)
    margins = margin_voxels(
        _GRAFT_REACH_DIAMETERS * zoom * donor.row.diameter_mm + _GRAFT_MARGIN_MM, spacing_mm
    )
    box = grown(box_between(np.rint(center), np.rint(center) + 1), margins, scan.hu.shape)
    if shape_of(box) != tuple(2 * margin + 1 for margin in margins):
        return False
    turn = np.eye(3)[None] * rng.choice([-1, 1])
    turn[0, 1:, 1:] = np.linalg.qr(rng.normal(size=(2, 2)))[0]
    around = bounding_box(donor.mask, _DONOR_MARGIN_VOXELS)
    mask, donor_hu = donor.mask[around], np.ascontiguousarray(donor.scan.hu[around])
    where = (
        donor.scan.spacing_mm,
        np.argwhere(mask).mean(axis=0),
        _offsets_mm(box, center, spacing_mm),
        turn / zoom,
    )
    hu = sample_hu(donor_hu, *where)[0]
    fraction = sample_around(
        ndimage.gaussian_filter(mask.astype(np.float32), _GRAFT_SMOOTHING_VOXELS), *where
    )[0]

    host, inside = scan.hu[box], fraction > _GRAFT_INSIDE_FROM
    lung_hu = np.percentile(donor_hu[~mask], _DONOR_LUNG_PERCENTILE)
    if not inside.any() or max(host[inside].mean(), lung_hu) > _DENSEST_LUNG_HU:
        return False
    # Tissue takes the place of air, so what is solid already stays as it is.
    air_fraction = np.clip((_TISSUE_HU - host) / (_TISSUE_HU - lung_hu), 0, 1)
    host += ((hu - lung_hu) * np.minimum(fraction / _GRAFT_OPAQUE_FROM, 1) * air_fraction).astype(np.int16)
    return True


def _offsets_mm(box: Box, center: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """From a fractional index to each voxel of a box, shaped (*box, 3)."""
    return (np.moveaxis(np.mgrid[box], 0, -1) - center) * spacing_mm
