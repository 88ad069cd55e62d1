"""How a large vessel is recognised, and the chain of balls that stands for one.

A section of it is an even disc with something else around it, be that lung, fat or bone. This holds with and
without contrast, since every density is compared with that of the disc's own middle.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ctlung.boxes import box_between

BLOOD_FROM_HU = 5
# A section scores by how much more its outer ring differs from the blood than any ring within it. The vessel
# is lost where the mean score along this length falls below this.
SMOOTHING_MM, MIN_SECTION_SCORE = 30, 0.3

# A density that differs from the blood's by this much, or with contrast by this fraction, is another tissue.
_DIFFERENT_HU, _DIFFERENT_FRACTION = 70, 0.5
# The balls are fitted to the blood, and their mask adds the vessel's wall.
_WALL_MM = 1.5


class Balls(NamedTuple):
    """Centres in mm from the first voxel, shaped (balls, 3), and their radii."""

    centers_zyx_mm: np.ndarray
    radii_mm: np.ndarray

    def mask(self, shape: tuple[int, ...], spacing_mm: np.ndarray) -> np.ndarray:
        mask = np.zeros(shape, bool)
        for center_mm, radius_mm in zip(self.centers_zyx_mm, self.radii_mm + _WALL_MM, strict=True):
            starts = np.clip((center_mm - radius_mm) / spacing_mm, 0, shape)
            box = box_between(starts, np.clip((center_mm + radius_mm) / spacing_mm + 1, 0, shape))
            z, y, x = (index * spacing_mm[axis] - center_mm[axis] for axis, index in enumerate(np.ogrid[box]))
            mask[box] |= z**2 + y**2 + x**2 < radius_mm**2
        return mask


def ring_differences(rings: Iterable[Sequence[np.ndarray]], blood_hu: np.ndarray) -> np.ndarray:
    """For each ring, the mean over its points: from 0 for the blood's density, to 1 for another tissue."""
    different_hu = np.maximum(_DIFFERENT_FRACTION * blood_hu, _DIFFERENT_HU)

    def mean_difference_hu(ring: Sequence[np.ndarray]) -> np.ndarray | float:
        return sum(np.minimum(np.abs(hu - blood_hu), different_hu) for hu in ring) / len(ring)

    return np.array([mean_difference_hu(ring) for ring in rings]) / different_hu
