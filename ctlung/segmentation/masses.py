"""Lesions too large for a closing to take in, also where they join the chest wall or the hilum.

The heart, the aorta and the diaphragm bulge into a lung just as a mass does, so a model tells them apart.
The numbers here act after that model, and can be changed without training it again.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ctlung.boxes import Box, box_between, shape_of
from ctlung.imaging.blobs import Blobs
from ctlung.imaging.rays import opposite_rays, sphere_directions
from ctlung.imaging.sampling import sample_hu
from ctlung.learning.shipped import Predictor, shipped
from ctlung.scan import Scan
from ctlung.segmentation.aerated import Aerated
from ctlung.segmentation.anatomy.chest import Anatomy
from ctlung.segmentation.bulges import DIRECTIONS, Bulges, find_bulges

# In a narrower field there is too little of the chest to judge a bulge by its surroundings.
_MIN_CHEST_WIDTH_MM = 150
# A few slices do not tell a mass on the wall from the liver or the heart, so there it must lie nearly free.
_THIN_SLAB_MM = 30
_THIN_SLAB_MAX_ATTACHED_FRACTION = 0.3
# Below this score a bulge is plainly normal.
_MIN_SCORE = 0.02
# Ground glass bulges too, as in the back of a lung that is not well inflated. The blobs' models judge that.
_SOLID_ABOVE_HU, _CORE_OFFSETS_SIGMAS = -250, 0.6 * sphere_directions(16)
# A dome is broad, ends this many radii above its centre, and has lung along few of the rays that lead down.
_MIN_DOME_RADIUS_MM, _DOME_HEIGHT_RADII, _MAX_LUNG_BELOW_DOME = 15, 1.5, 0.15
_IS_DOWNWARD = DIRECTIONS[:, 0] < -0.6

# The organ beside a sure mass bulges with it, so it counts only if it is likely to be a mass too. It is
# beside the mass from this many of the mass's radii away, up to this many times the sum of both radii.
_SURE_SCORE = 0.9
_MIN_SCORE_BESIDE_A_MASS = 0.75
_BESIDE_FROM_RADII = 1.3
_BESIDE_UP_TO_RADII = 1.5

# A ray that is this many radii long has run along the wall or a vessel. In its place, and where a ray meets
# no lung, the hull reaches nearly as far as on the opposite side.
_MAX_RAY_RADII = 1.8
_HIDDEN_SIDE_FRACTION = 0.9
_MIN_HULL_RADIUS_MM = 3.0
_HULL_SLACK_VOXELS = 0.5


@dataclass(frozen=True, eq=False)
class Bulge:
    """Tissue that bulges into a lung, and may be a mass.

    Attributes
    ----------
    index : ndarray
        Its centre, as a fractional index of the scan.
    position_zyx_mm : ndarray
        Its centre, measured from the first voxel of the `Aerated`.
    side, ray_lengths_mm
        As in `Bulges`.
    score : float
        The probability that it is a lesion.
    """

    index: np.ndarray
    position_zyx_mm: np.ndarray
    side: int
    ray_lengths_mm: np.ndarray
    score: float

    @cached_property
    def radius_mm(self) -> float:
        return float(np.nanmedian(self.ray_lengths_mm))

    def hull(self, aerated: Aerated) -> tuple[Box, np.ndarray]:
        """On the coarse grid, the convex hull of where it meets its lung, and of its likely far side."""
        from scipy.spatial import ConvexHull

        lengths_mm = self.ray_lengths_mm
        guess_mm = _HIDDEN_SIDE_FRACTION * np.fmin(opposite_rays(lengths_mm), self.radius_mm)
        lengths_mm = np.where(lengths_mm < _MAX_RAY_RADII * self.radius_mm, lengths_mm, guess_mm)
        lengths_mm = np.maximum(lengths_mm, _MIN_HULL_RADIUS_MM)
        points = (self.position_zyx_mm + lengths_mm[:, None] * DIRECTIONS) / aerated.spacing_mm
        box = box_between(
            np.maximum(points.min(axis=0), 0), np.minimum(points.max(axis=0) + 2, aerated.hu.shape)
        )
        z, y, x = np.ogrid[box]
        inside = np.ones(shape_of(box), bool)
        for normal_z, normal_y, normal_x, offset in ConvexHull(points).equations:
            inside &= normal_x * x < _HULL_SLACK_VOXELS - offset - normal_z * z - normal_y * y
        return box, inside


def shipped_mass_model() -> Predictor:
    """Its threshold is the score from which a bulge joins the lung mask."""
    return shipped("segmentation", "masses")


def shows_chest(scan: Scan) -> bool:
    """Whether the field is wide enough to be a chest, and not a crop around a nodule."""
    return min(np.multiply(scan.hu.shape, scan.spacing_mm)[1:]) >= _MIN_CHEST_WIDTH_MM


def find_suspect_bulges(scan: Scan, anatomy: Anatomy, model: Predictor) -> list[Bulge]:
    """Every bulge that is not plainly normal, with its score."""
    if not shows_chest(scan):
        return []
    aerated, bulges = anatomy.aerated, find_bulges(anatomy)
    scores = expit(model(bulges.features))
    if len(aerated.hu) * aerated.spacing_mm[0] < _THIN_SLAB_MM:
        attached_fraction = np.isnan(bulges.ray_lengths_mm).mean(axis=1)
        scores[attached_fraction > _THIN_SLAB_MAX_ATTACHED_FRACTION] = 0
    positions = bulges.blobs.position_zyx_mm
    scores[~_is_solid(aerated, bulges.blobs) | _is_cut_dome(aerated, bulges)] = 0
    indices = aerated.to_scan_index(positions)
    suspects = [
        Bulge(indices[n], positions[n], int(bulges.sides[n]), bulges.ray_lengths_mm[n], float(scores[n]))
        for n in np.flatnonzero(scores >= _MIN_SCORE)
    ]
    sure = [bulge for bulge in suspects if bulge.score > _SURE_SCORE]
    return [
        bulge
        for bulge in suspects
        if bulge.score > _MIN_SCORE_BESIDE_A_MASS or not any(_lies_beside(bulge, mass) for mass in sure)
    ]


def _is_solid(aerated: Aerated, blobs: Blobs) -> np.ndarray:
    index = blobs.position_zyx_mm / aerated.spacing_mm
    core_hu = sample_hu(aerated.hu, aerated.spacing_mm, index, _CORE_OFFSETS_SIGMAS, blobs.sigma_mm)
    return np.median(core_hu, axis=1) >= _SOLID_ABOVE_HU


def _is_cut_dome(aerated: Aerated, bulges: Bulges) -> np.ndarray:
    """Where a scan ends in the dome of the diaphragm, that dome has lung all around it, as a mass does."""
    radius_mm = np.nanmedian(bulges.ray_lengths_mm, axis=1)
    below_end_mm = len(aerated.hu) * aerated.spacing_mm[0] - bulges.blobs.position_zyx_mm[:, 0]
    lung_below = np.isfinite(bulges.ray_lengths_mm[:, _IS_DOWNWARD]).mean(axis=1)
    is_broad_and_cut = (radius_mm > _MIN_DOME_RADIUS_MM) & (below_end_mm < _DOME_HEIGHT_RADII * radius_mm)
    return is_broad_and_cut & (lung_below < _MAX_LUNG_BELOW_DOME)


def _lies_beside(bulge: Bulge, mass: Bulge) -> bool:
    """Whether a bulge is next to a mass, and neither in it nor far from it."""
    distance_mm = math.dist(mass.position_zyx_mm, bulge.position_zyx_mm)
    nearest_mm = _BESIDE_FROM_RADII * mass.radius_mm
    farthest_mm = _BESIDE_UP_TO_RADII * (mass.radius_mm + bulge.radius_mm)
    return nearest_mm < distance_mm < farthest_mm
