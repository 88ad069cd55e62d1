"""The cheap features with which a first model discards most candidates, which lie on plain vessels.

Every number in this file is frozen into ``models/sieve.npz``: after a change, run ``python -m training``.
"""

import numpy as np

from ctlung.imaging.blobs import Blobs
from ctlung.imaging.rays import ray_offsets, sphere_directions, through_center
from ctlung.imaging.resampling import IsotropicVolume
from ctlung.imaging.sampling import MODEL_UNIT_HU, sample_hu
from ctlung.learning.blocks import FeatureRows
from ctlung.nodules.detection.levels import contrast_hu, relative_level

_RAYS = 32
# One sphere inside a nodule, one on its surface, and two outside it.
_SPHERES_SIGMAS = (1.3, 2.2, 3.3, 5.0)
_SURFACE, _NEAR, _FAR = 1, 2, 3
# The centre, and then the spheres.
_OFFSETS = np.vstack([np.zeros((1, 3)), *ray_offsets(sphere_directions(_RAYS), _SPHERES_SIGMAS)])
# Of a sphere's rays from dark to bright. They crowd at the top, where a vessel shows.
_RANKS = [0, 4, 10, 16, 22, 26, 29, 30, 31]
_LUNG_RANK = 4
_BRIGHTEST_RAYS = 4
_LEVEL_RANGE = (-1, 3)


def sieve_features(volume: IsotropicVolume, blobs: Blobs) -> FeatureRows:
    """For each blob, how bright four spheres around it are, and whether something bright runs through."""
    index = volume.to_index(blobs.position_zyx_mm)
    hu = sample_hu(volume.values, volume.step_mm, index, _OFFSETS, blobs.sigma_mm)
    center_hu, spheres = hu[:, 0], hu[:, 1:].reshape(len(hu), len(_SPHERES_SIGMAS), _RAYS)
    ranked = np.sort(spheres)
    lung_hu = ranked[:, _NEAR:, _LUNG_RANK].mean(axis=1)
    # A ray stays bright from the surface outward only if it follows a vessel or enters the wall.
    to_near = np.minimum(spheres[:, _SURFACE], spheres[:, _NEAR])
    to_far = np.minimum(to_near, spheres[:, _FAR])
    in_hu = {
        "sphere_level": ranked[..., _RANKS],
        "near_branch_level": np.sort(to_near)[:, -_BRIGHTEST_RAYS:],
        "far_branch_level": np.sort(to_far)[:, -_BRIGHTEST_RAYS:],
        "crossing_level": through_center(spheres).max(axis=2),
    }
    return FeatureRows.of(
        {
            **{name: relative_level(part, center_hu, lung_hu, _LEVEL_RANGE) for name, part in in_hu.items()},
            "center_density": center_hu / MODEL_UNIT_HU,
            "lung_density": lung_hu / MODEL_UNIT_HU,
            "log_contrast": np.log(contrast_hu(center_hu, lung_hu)),
            "log_sigma": np.log(blobs.sigma_mm),
            "log_height": np.log(blobs.height),
        }
    )
