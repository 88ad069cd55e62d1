"""Lesions put into other patients' lungs: real ones, enlarged as masses or as they are, and smooth ones."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage

from ctlung.boxes import Box, bounding_box, box_between, corner_of, grown, margin_voxels, shape_of
from ctlung.imaging.resampling import linear_weights
from ctlung.imaging.sampling import sample_around, sample_hu
from ctlung.scan import Scan
from ctlung.segmentation.morphology import binary_dilation, binary_erosion, largest_piece, spacing_for_disc
from training.augment import uniform_noise
from training.datasets import Cube, cubes, radius_mm_of
from training.run import Run
from training.tumours import Tumour, training_tumours

# A real lesion that lends its shape.
Donor = Cube | Tumour

_LUNG_HU, _TISSUE_HU = -850, 50

_MIN_DONOR_TUMOUR_MM, _SOLID_TUMOUR_HU = 20, -200

# Half of the masses are centred this near to the lung's surface.
_SURFACE_PROBABILITY, _SURFACE_DEPTH_MM = 0.6, 10.0
_MASS_REACH_DIAMETERS = 0.9
_SHAPE_SMOOTHING_VOXELS = 0.8
# Some grow on into fat and muscle, but not into bone or blood with contrast.
_INVASION_PROBABILITY, _INVASION_RANGE_MM, _UNINVADED_FROM_HU = 0.5, (2, 12), 130
# Where a mass meets the wall, it goes on this far into it, so that no seam of lung is left.
_INTO_WALL_MM = 3.0
_EDGE_BLUR_RANGE_MM, _MIN_EDGE_BLUR_VOXELS = (0.5, 1.5), 0.3
# A halo takes the donor's own surroundings, which fade out within a fraction of the diameter.
_HALO_PROBABILITY, _HALO_REACH_DIAMETERS, _HALO_GAIN, _MAX_HALO_OPACITY = 0.4, 0.1, 3, 0.6
_MASS_RANGE_HU, _MASS_NOISE_RANGE_HU = (10, 70), (2, 16)
# Necrosis and enhancement come in patches.
_PATCH_MM, _PATCHES_RANGE_HU = 12, (0, 30)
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

# Every few slices give enough places on the pleura.
_PLEURA_SLICE_STRIDE = 3
_SUNK_LOG_STRETCH_DEVIATION, _SUNK_EDGE_RANGE_MM, _MIN_DISTANCE_MM = 0.1, (0.8, 2.0), 1e-3
_SHOWN_FRACTION_RANGE = (0.35, 0.65)
# A sunk nodule replaces lung only, and leaves the wall as it is.
_FAT_FROM_HU = -100


@cache
def donors(run: Run, fold: int) -> list[Donor]:
    """The nodules and tumours that may be planted as masses in a scan of this fold."""
    nodules = [cube for cube in cubes(run) if cube.fold == fold and cube.is_donor]
    return nodules + [
        tumour
        for tumour in training_tumours(run)
        if tumour.fold == fold
        and tumour.diameter_mm >= _MIN_DONOR_TUMOUR_MM
        and np.median(tumour.scan.hu[tumour.mask]) > _SOLID_TUMOUR_HU
    ]


def plant(
    scan: Scan, lung: np.ndarray, donor: Donor, diameter_mm: float, rng: np.random.Generator
) -> tuple[Scan, np.ndarray]:
    """Enlarge a real lesion and put it in a lung. Returns the new scan and the mask of the mass.

    The mass stops at the lung's surface, or some way past it if it invades, so it may end up smaller than
    asked.
    """
    spacing_mm = np.array(scan.spacing_mm)
    places = lung
    if rng.random() < _SURFACE_PROBABILITY:
        places = lung & ~binary_erosion(lung, _SURFACE_DEPTH_MM, spacing_mm)
    center = np.array(np.unravel_index(rng.choice(np.flatnonzero(places)), lung.shape))
    margins = margin_voxels(_MASS_REACH_DIAMETERS * diameter_mm, spacing_mm)
    box = grown(box_between(center, center + 1), margins, lung.shape)
    offsets_mm = _offsets_mm(box, center, spacing_mm)
    donor_diameter_mm = 2 * radius_mm_of(donor.scan, donor.mask)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0][None] * donor_diameter_mm / diameter_mm
    donor_center = np.argwhere(donor.mask).mean(axis=0)
    around = bounding_box(donor.mask, _DONOR_MARGIN_VOXELS)
    shape = ndimage.gaussian_filter(donor.mask[around].astype(np.float32), _SHAPE_SMOOTHING_VOXELS)
    shape_center = donor_center - corner_of(around)
    inside = sample_around(shape, donor.scan.spacing_mm, shape_center, offsets_mm, turn)[0] > 0.5
    room = lung[box]
    if rng.random() < _INVASION_PROBABILITY:
        reached = binary_dilation(room, rng.uniform(*_INVASION_RANGE_MM), spacing_mm)
        room = room | (reached & (scan.hu[box] > _UNCHANGED_FROM_HU) & (scan.hu[box] < _UNINVADED_FROM_HU))
    inside = largest_piece(inside & room)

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
    mass_hu = rng.uniform(*_MASS_RANGE_HU) + _texture_hu(inside.shape, spacing_mm, rng)
    hu = scan.hu.copy()
    opacity = np.where(inside | (hu[box] < _UNCHANGED_FROM_HU), opacity, 0)
    hu[box] = hu[box] + opacity * (mass_hu - hu[box])
    return replace(scan, hu=hu), scan.paste(box, inside)


def _texture_hu(shape: tuple[int, ...], spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise and smooth patches, so that a mass is not told from the wall by being too even."""
    knots = np.ceil(spacing_mm * shape / _PATCH_MM).astype(int) + 1
    patches = rng.normal(0, rng.uniform(*_PATCHES_RANGE_HU), knots).astype(np.float32)
    for size, step_mm, count in zip(shape, spacing_mm, knots, strict=True):
        weights = linear_weights(np.arange(size) * step_mm / _PATCH_MM - np.arange(count)[:, None])
        patches = np.tensordot(patches, weights.astype(np.float32), (0, 0))
    return patches + uniform_noise(shape, rng.uniform(*_MASS_NOISE_RANGE_HU), rng)


def graft(
    scan: Scan, center: np.ndarray, donor: Cube, zoom: float, density: float, rng: np.random.Generator
) -> bool:
    """Lay a real nodule, turned within the slice, over the lung at a fractional index, in place.

    A ``density`` below 1 fades it toward ground glass. Returns False, and changes nothing, if it would not
    fit or tissue would hide it.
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
    opacity = density * np.minimum(fraction / _GRAFT_OPAQUE_FROM, 1) * air_fraction
    host += (opacity * (hu - lung_hu)).astype(np.int16)
    return True


def pleural_points(lungs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random indices on the surface of the lungs."""
    inside = lungs[::_PLEURA_SLICE_STRIDE] > 0
    is_on_surface = inside & ~binary_erosion(inside, 1, spacing_for_disc(1, (1, 1)))
    drawn = rng.choice(np.flatnonzero(is_on_surface), count)
    return np.transpose(np.unravel_index(drawn, inside.shape)) * (_PLEURA_SLICE_STRIDE, 1, 1)


def sink(scan: Scan, center: np.ndarray, diameter_mm: float, rng: np.random.Generator) -> bool:
    """Put a smooth, solid nodule at an index on the pleura, in place, so that about half of it shows.

    Returns False, and changes nothing, if much more or less of it would show.
    """
    spacing_mm = np.array(scan.spacing_mm)
    margins = margin_voxels(_GRAFT_REACH_DIAMETERS * diameter_mm, spacing_mm)
    box = grown(box_between(center, center + 1), margins, scan.hu.shape)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0] * np.exp(rng.normal(0, _SUNK_LOG_STRETCH_DEVIATION, 3))
    offsets_mm = _offsets_mm(box, center, spacing_mm)
    # A voxel holds the mean of its slice, so the edge is the softer, the more it faces the next one.
    distance_mm = np.linalg.norm(offsets_mm @ axes, axis=-1) + _MIN_DISTANCE_MM
    edge_mm = rng.uniform(*_SUNK_EDGE_RANGE_MM) + spacing_mm[0] * np.abs(offsets_mm[..., 0]) / distance_mm
    opacity = np.clip((diameter_mm / 2 - distance_mm) / edge_mm + 0.5, 0, 1)
    host = scan.hu[box]
    least, most = _SHOWN_FRACTION_RANGE
    if not least < np.average(host < _DENSEST_LUNG_HU, weights=opacity) < most:
        return False
    nodule_hu = rng.uniform(*_MASS_RANGE_HU) + uniform_noise(
        host.shape, rng.uniform(*_MASS_NOISE_RANGE_HU), rng
    )
    host += (opacity * (host < _FAT_FROM_HU) * (nodule_hu - host)).astype(np.int16)
    return True


def _offsets_mm(box: Box, center: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """From a fractional index to each voxel of a box, shaped (*box, 3)."""
    return (np.moveaxis(np.mgrid[box], 0, -1) - center) * spacing_mm
