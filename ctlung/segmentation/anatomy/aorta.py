"""The thoracic aorta: down the left of the spine, and from there up over the arch."""

import numpy as np
from scipy import ndimage

from ctlung.boxes import corner_of, margin_voxels
from ctlung.segmentation.anatomy.arch import follow_arch
from ctlung.segmentation.anatomy.blood import (
    BLOOD_FROM_HU,
    MIN_SECTION_SCORE,
    SMOOTHING_MM,
    Balls,
    ring_differences,
)
from ctlung.segmentation.anatomy.tubes import best_path, box_around, distances_from, ring_views

# This far below the top of the lungs, the aorta still runs along the spine.
_ALONG_SPINE_BELOW_TOP_MM = 110
# The descending part is looked for in slices this far apart, which also bounds how steeply it can wander.
_LEVEL_STEP_MM = 4
# Its centre, as (row, column) from the vertebral body's, and how far from it.
_NEAREST_CORNER_MM, _FARTHEST_CORNER_MM = (-65, -25), (25, 65)
_FROM_VERTEBRA_RANGE_MM = (22, 65)
# Each of these rings is tried as its wall, but for the first two and the last.
_RINGS_MM = (4, 7, 9.5, 12, 14.5, 17, 19.5, 22, 24.5)
# A section's own density is the mean over a square of this side.
_DENOISING_MM = 5


def find_aorta(hu: np.ndarray, vertebral_centers: np.ndarray, spacing_mm: np.ndarray, top_mm: float) -> Balls:
    """From the lowest slice to the ascending part. ``top_mm`` is the height of the lungs' top.

    There are no balls where no even, round vessel is seen.
    """
    start_slice = max(round((top_mm - _ALONG_SPINE_BELOW_TOP_MM) / spacing_mm[0]), 0)
    descending, scores = _descending(hu[: start_slice + 1], vertebral_centers[: start_slice + 1], spacing_mm)
    is_seen = scores > MIN_SECTION_SCORE
    if not is_seen.any():
        return Balls(np.empty((0, 3)), np.empty(0))
    centers, radii = (part[is_seen] for part in descending)
    arch = follow_arch(hu, spacing_mm, centers[-1], float(np.median(radii)), top_mm)
    return Balls(np.vstack([centers, arch.centers_zyx_mm]), np.concatenate([radii, arch.radii_mm]))


def _descending(
    hu: np.ndarray, vertebral_centers: np.ndarray, spacing_mm: np.ndarray
) -> tuple[Balls, np.ndarray]:
    """The best course beside the spine, and the score of each of its sections."""
    pixel_mm, stride = spacing_mm[1:], max(round(_LEVEL_STEP_MM / spacing_mm[0]), 1)
    levels, vertebral_centers = np.arange(len(hu))[::stride], vertebral_centers[::stride]
    box = box_around(vertebral_centers, _NEAREST_CORNER_MM, _FARTHEST_CORNER_MM, hu.shape, pixel_mm)
    hu = hu[::stride, *box]
    blood_hu = ndimage.uniform_filter(hu, (1, *margin_voxels(_DENOISING_MM, pixel_mm)))
    rings = ring_differences((ring_views(hu, radius_mm, pixel_mm) for radius_mm in _RINGS_MM), blood_hu)
    # For each radius from the third ring on: the next ring out, against all before it.
    by_radius = rings[3:] - np.maximum.accumulate(rings)[1:-2]
    nearest_mm, farthest_mm = _FROM_VERTEBRA_RANGE_MM
    distance_mm = distances_from(vertebral_centers - corner_of(box), hu.shape, pixel_mm)
    by_radius *= (blood_hu > BLOOD_FROM_HU) & (distance_mm > nearest_mm) & (distance_mm < farthest_mm)

    path = best_path(by_radius.max(axis=0))
    length = max(round(SMOOTHING_MM / stride / spacing_mm[0]), 1)
    along = ndimage.uniform_filter1d(by_radius[:, np.arange(len(path)), *path.T], length, axis=1)
    centers_zyx_mm = np.column_stack([levels, path + corner_of(box)]) * spacing_mm
    return Balls(centers_zyx_mm, np.array(_RINGS_MM[2:-1])[along.argmax(axis=0)]), along.max(axis=0)
