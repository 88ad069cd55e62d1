"""Places where tissue bulges into a lung, and the features from which a model tells masses among them.

Every number in this file is frozen into ``models/masses.npz``: after a change, run ``python -m training``.
"""

from dataclasses import dataclass

import numpy as np

from ctlung._threads import map_threads
from ctlung.imaging.blobs import Blobs, find_blobs
from ctlung.imaging.rays import (
    accumulated_outward,
    quantiles,
    ray_offsets,
    sphere_directions,
    through_center,
)
from ctlung.imaging.resampling import resample
from ctlung.imaging.sampling import sample_around, sample_hu
from ctlung.learning.blocks import Blocks, FeatureRows
from ctlung.segmentation.aerated import Aerated
from ctlung.segmentation.anatomy.chest import STRUCTURES, Anatomy
from ctlung.segmentation.seeds import LEFT, RIGHT

DIRECTIONS = sphere_directions(96)

# Bulges are the blobs of a volume that is 0 in the lungs and this value elsewhere.
_SOLID = 256
_BLOB_STEP_MM = 4.0
_SIGMAS_MM = (5.0, 7.5, 11.0, 16.0, 23.0, 33.0)
_MIN_HEIGHT = 0.03 * _SOLID

_STOP_SIGMAS = 0.25
_STOPS_SIGMAS = _STOP_SIGMAS * np.arange(1, 19)
# The lung that fills more of the first 3 sigmas is the bulge's own.
_STOPS_FOR_SIDE = 12
# The stops at 1.5, 2.25, 3.25 and 4.5 sigmas, at which the shape of the lung around a bulge is measured.
_SHAPE_STOPS = [5, 8, 12, 17]
# A ray has met the lung in part where the interpolated mask is this high, and wholly half a unit above.
_MEETING_STARTS = 0.25
_MEETING_WIDTH = 0.5
# A blob is a bulge only if this fraction of its rays meet the lung.
_MIN_MEETING_FRACTION = 0.12
_RAY_LENGTH_QUANTILES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8)

_TISSUE_STOPS_SIGMAS = (0.5, 1.0, 1.6, 2.4)
_AIR_BELOW_HU = -400
_FAT_RANGE_HU = (-160, -40)
_BONE_ABOVE_HU = 160
_STRUCTURE_RAYS = sphere_directions(32)
_PLACE_UNIT_MM = 100

# Places are in standard deviations of the lungs' voxels, plus this much, as a thin slab has next to none.
_MIN_LUNG_SPREAD_MM = 10
_LUNG_VOXEL_STRIDE = 3
_BLOBS_AT_ONCE = 150


@dataclass(frozen=True, eq=False)
class Bulges:
    """The bulges of a chest, a row for each.

    Attributes
    ----------
    blobs : Blobs
        Their positions are measured from the first voxel of the `Aerated`.
    sides : ndarray
        The lung that each bulges into: `RIGHT` or `LEFT`.
    ray_lengths_mm : ndarray, shaped (bulges, rays)
        The distance to that lung along each of `DIRECTIONS`, or NaN if the ray does not meet it.
    features : FeatureRows
    """

    blobs: Blobs
    sides: np.ndarray
    ray_lengths_mm: np.ndarray
    features: FeatureRows


def find_bulges(anatomy: Anatomy) -> Bulges:
    """Every blob of tissue that has lung on several sides. Most are the heart, vessels or the diaphragm."""
    aerated = anatomy.aerated
    signed_lungs = (aerated.labels == LEFT).astype(np.int16) - (aerated.labels == RIGHT)
    solid = resample(_SOLID * (1 - np.abs(signed_lungs)), aerated.spacing_mm, _BLOB_STEP_MM)
    blobs = find_blobs(solid, _SIGMAS_MM, _MIN_HEIGHT)
    places = _places_in_chest(blobs, signed_lungs, aerated.spacing_mm)
    groups = np.array_split(np.arange(len(blobs)), len(blobs) // _BLOBS_AT_ONCE + 1)
    parts = map_threads(lambda rows: _describe(anatomy, signed_lungs, blobs[rows], places[rows]), groups)
    return Bulges(
        Blobs.joined([part.blobs for part in parts]),
        np.concatenate([part.sides for part in parts]),
        np.concatenate([part.ray_lengths_mm for part in parts]),
        FeatureRows.joined([part.features for part in parts]),
    )


def _places_in_chest(blobs: Blobs, lungs: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Each blob's (slice, row, column) from the middle of the lungs, in units of their spread."""
    stride = _LUNG_VOXEL_STRIDE
    voxels = np.argwhere(lungs[::stride, ::stride, ::stride]) * stride
    if not len(voxels):
        voxels = np.argwhere(lungs)
    spread = voxels.std(axis=0) + _MIN_LUNG_SPREAD_MM / spacing_mm
    return (blobs.position_zyx_mm / spacing_mm - voxels.mean(axis=0)) / spread


def _describe(anatomy: Anatomy, signed_lungs: np.ndarray, blobs: Blobs, places: np.ndarray) -> Bulges:
    """Those of the blobs that meet a lung. ``signed_lungs`` is 1 in the left one and -1 in the right."""
    aerated = anatomy.aerated
    index = blobs.position_zyx_mm / aerated.spacing_mm
    offsets = ray_offsets(DIRECTIONS, _STOPS_SIGMAS)
    lung = sample_around(signed_lungs, aerated.spacing_mm, index, offsets, blobs.sigma_mm)
    is_left = lung[:, :_STOPS_FOR_SIDE].sum(axis=(1, 2)) > 0
    # From here on the bulge's own lung is positive, and the third axis points away from the midline.
    sign = np.where(is_left, 1, -1)
    lung *= sign[:, None, None]
    mirror = np.column_stack([np.ones((len(blobs), 2)), sign])

    has_met = accumulated_outward(np.maximum, np.clip((lung - _MEETING_STARTS) / _MEETING_WIDTH, 0, 1))
    # A ray ends midway between the last stop outside the lung and the first one in it.
    ray_lengths_sigmas = _STOP_SIGMAS * (0.5 + (1 - has_met).sum(axis=1))
    blocks = {
        "log_sigma": np.log(blobs.sigma_mm),
        "log_height": np.log(blobs.height),
        "place": places * mirror,
        **_lung_features(lung, has_met, ray_lengths_sigmas, mirror),
        **_tissue_features(aerated, index, blobs.sigma_mm),
        **_anatomy_features(anatomy, index, blobs.sigma_mm, sign),
    }
    meets_lung = has_met[:, -1] > 0.5
    ray_lengths_mm = np.where(meets_lung, ray_lengths_sigmas * blobs.sigma_mm[:, None], np.nan)
    is_bulge = meets_lung.mean(axis=1) > _MIN_MEETING_FRACTION
    sides = np.where(is_left, LEFT, RIGHT)
    return Bulges(
        blobs[is_bulge], sides[is_bulge], ray_lengths_mm[is_bulge], FeatureRows.of(blocks)[is_bulge]
    )


def _lung_features(
    lung: np.ndarray, has_met: np.ndarray, ray_lengths_sigmas: np.ndarray, mirror: np.ndarray
) -> Blocks:
    """How much lung surrounds each blob, and on which sides. A mass has more than the heart or the liver."""
    met = has_met[:, _SHAPE_STOPS]
    mean_direction = met @ DIRECTIONS / len(DIRECTIONS) * mirror[:, None]
    moments = np.einsum("nsd,di,dj->nsij", met, DIRECTIONS, DIRECTIONS, optimize=True) / len(DIRECTIONS)
    return {
        # Neighbouring spheres say much the same, so every second or fourth is taken.
        "met_fraction": has_met[:, 1::2].mean(axis=2),
        "own_lung_fraction": np.maximum(lung[:, 3::2], 0).mean(axis=2),
        "other_lung_fraction": np.maximum(-lung[:, 9::4], 0).mean(axis=2),
        "met_on_both_sides_fraction": through_center(met).mean(axis=2),
        "ray_length_quantile": quantiles(ray_lengths_sigmas, _RAY_LENGTH_QUANTILES),
        "lung_direction": mean_direction,
        "lung_one_sidedness": np.linalg.norm(mean_direction, axis=2),
        "lung_principal_moment": np.linalg.eigvalsh(moments),
        "lung_axis_moment": np.diagonal(moments, axis1=2, axis2=3),
    }


def _tissue_features(aerated: Aerated, index: np.ndarray, sigma_mm: np.ndarray) -> Blocks:
    """What each blob and its surroundings are made of. Fat marks the mediastinum, and bone the wall."""
    hu = sample_hu(
        aerated.hu, aerated.spacing_mm, index, ray_offsets(DIRECTIONS, _TISSUE_STOPS_SIGMAS), sigma_mm
    )
    return {
        "air_fraction": (hu < _AIR_BELOW_HU).mean(axis=2),
        "fat_fraction": ((hu > _FAT_RANGE_HU[0]) & (hu < _FAT_RANGE_HU[1])).mean(axis=2),
        "bone_fraction": (hu > _BONE_ABOVE_HU).mean(axis=2),
    }


def _anatomy_features(anatomy: Anatomy, index: np.ndarray, sigma_mm: np.ndarray, sign: np.ndarray) -> Blocks:
    """How much of each blob and its surroundings is a known structure, and where it lies from the spine."""
    spacing_mm, last = anatomy.aerated.spacing_mm, np.subtract(anatomy.labels.shape, 1)
    offsets = ray_offsets(_STRUCTURE_RAYS, _TISSUE_STOPS_SIGMAS) / spacing_mm
    blocks = np.rint(index[:, None, None] + sigma_mm[:, None, None, None] * offsets).astype(int).clip(0, last)
    labels = anatomy.labels[*np.moveaxis(blocks, -1, 0)]
    from_spine_mm = np.zeros((len(index), 2))
    if anatomy.vertebral_centers is not None:
        slices = np.rint(index[:, 0]).astype(int).clip(0, last[0])
        from_spine_mm = (index[:, 1:] - anatomy.vertebral_centers[slices]) * spacing_mm[1:]
        from_spine_mm[:, 1] *= sign
    return {
        "structure_fraction": (labels[..., None] == STRUCTURES).mean(axis=2),
        "from_spine": from_spine_mm / _PLACE_UNIT_MM,
        "has_spine": np.full(len(index), anatomy.vertebral_centers is not None),
        # The heart and the aorta lie on the left.
        "side": sign,
    }
