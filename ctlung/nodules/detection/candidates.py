"""Every blob in the lungs that might be a nodule.

The grid and the scales are frozen into both of the detector's models: after a change, run
``python -m training``.
"""

import numpy as np
from numpy.typing import ArrayLike

from ctlung.boxes import bounding_box, corner_of, margin_voxels
from ctlung.imaging.blobs import Blobs, find_blobs
from ctlung.imaging.rays import FACE_STEPS
from ctlung.imaging.resampling import IsotropicVolume, resample
from ctlung.imaging.sampling import MODEL_RANGE_HU
from ctlung.scan import Scan

# A ball responds most to the scale whose sigma is its radius over this.
RADIUS_PER_SIGMA = 2.2

_STEP_MM = 1.0
# Six scales, for balls of about 4 to 40 mm. Smaller ones respond at the first.
_SIGMAS_MM = (1.0, 1.6, 2.5, 3.9, 6.0, 9.3, 14.0)
# Low enough for faint ground glass.
_MIN_HEIGHT_HU = 9.0
# The features of a candidate on the pleura look this far into the wall.
_MARGIN_MM = 12.0
# A nodule on the pleura peaks at the mask's edge or past it, so the mask is also read this many sigmas to
# each side, within these limits.
_BESIDE_SIGMAS, _BESIDE_RANGE_MM = 0.9, (1.3, 5.0)
_HERE_AND_BESIDE = np.vstack([np.zeros(3), FACE_STEPS])


def find_candidates(scan: Scan, region: np.ndarray) -> tuple[IsotropicVolume, Blobs]:
    """The scan around ``region`` on cubic voxels, and the blobs that are centred in the region.

    Positions are measured from the scan's first voxel. A chest has 15,000 to 40,000 of them.
    """
    spacing_mm = np.array(scan.spacing_mm)
    box = bounding_box(region, margin_voxels(_MARGIN_MM, spacing_mm))
    volume = resample(
        scan.hu[box], spacing_mm, _STEP_MM, corner_zyx_mm=spacing_mm * corner_of(box), clip=MODEL_RANGE_HU
    )
    blobs = find_blobs(volume, _SIGMAS_MM, _MIN_HEIGHT_HU)
    return volume, blobs[label_near(scan, region, blobs.position_zyx_mm / spacing_mm, blobs.sigma_mm) > 0]


def label_near(scan: Scan, region: np.ndarray, indices: np.ndarray, sigmas_mm: ArrayLike) -> np.ndarray:
    """The highest label of ``region`` at or just beside each blob, from its fractional index and size."""
    reach_mm = np.clip(np.multiply(_BESIDE_SIGMAS, sigmas_mm), *_BESIDE_RANGE_MM).reshape(-1, 1)
    points = np.rint(indices + reach_mm * _HERE_AND_BESIDE[:, None] / scan.spacing_mm)
    points = np.clip(points, 0, np.subtract(region.shape, 1)).astype(int)
    return region[tuple(points.T)].max(axis=1)
