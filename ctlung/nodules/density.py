"""A nodule's type, from the densities inside its outline."""

import numpy as np

from ctlung.boxes import Box
from ctlung.imaging.rays import order_statistics, probe, ray_offsets, sphere_directions
from ctlung.learning.shipped import Predictor
from ctlung.scan import Scan, equal_diameter_mm

TYPES = ("calcified", "ground-glass", "part-solid", "solid")

_MAX_VOXELS = 4000
_CALCIUM_HU = 130
_SOFT_TISSUE_HU = -150


def density_features(scan: Scan, box: Box, mask: np.ndarray) -> np.ndarray:
    """Size counts too, since blur makes a small solid nodule look faint."""
    voxels = np.argwhere(mask)
    radius_mm = equal_diameter_mm(len(voxels) * scan.voxel_volume_mm3) / 2
    voxels = voxels[:: len(voxels) // _MAX_VOXELS + 1] + [part.start for part in box]
    near = probe(scan.hu, scan.spacing_mm, voxels, np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]), 0.7)
    around = probe(
        scan.hu, scan.spacing_mm, voxels.mean(axis=0), ray_offsets(sphere_directions(48), [1]), radius_mm + 3
    )
    smooth = near[:, [0, 2, 3, 5, 6]].mean(axis=1)
    hu = [
        order_statistics(near[:, 0], (0.1, 0.3, 0.5, 0.7, 0.9, 1)),
        order_statistics(smooth, (0.5, 0.8, 0.95, 1)),
        order_statistics(around.ravel(), (0.2, 0.5)),
        np.abs(near[:, 1:4] - near[:, 4:]).mean(axis=0),
    ]
    shares = [(near[:, 0] > 290).mean(), (smooth > 200).mean(), (smooth > -300).mean()]
    return np.concatenate(
        [*(part / 500 for part in hu), np.sqrt(shares), [np.log(min(radius_mm, 15))]], dtype=np.float32
    )


def nodule_type(scan: Scan, box: Box, mask: np.ndarray, model: Predictor) -> str:
    odds = model(density_features(scan, box, mask)[None])[0]
    # The model allows for blur, but on sizes or slices unlike LIDC's it must not contradict the densities.
    hu = scan.hu[box][mask]
    if hu.max() < _CALCIUM_HU:
        odds[TYPES.index("calcified")] = -np.inf
    if np.mean(hu > _SOFT_TISSUE_HU) > 0.7:
        odds[[TYPES.index("ground-glass"), TYPES.index("part-solid")]] = -np.inf
    return TYPES[odds.argmax()]
