"""A nodule's type, from the densities inside its outline."""

import numpy as np

from ctlung.boxes import Box, corner_of
from ctlung.imaging.rays import FACE_STEPS, quantiles, ray_offsets, sphere_directions
from ctlung.imaging.sampling import MODEL_UNIT_HU, sample_hu
from ctlung.learning.blocks import FeatureRows, repeated
from ctlung.learning.shipped import Predictor, shipped
from ctlung.scan import Scan, equal_diameter_mm

# Frozen into models/types.npz: after a change, run `python -m training`.
_MAX_VOXELS = 4000
# Each voxel is read with its six neighbours at this distance, which does not depend on the scan's grid.
_NEIGHBOR_MM = 0.7
_OFFSETS = np.vstack([np.zeros(3), FACE_STEPS])
_ITSELF, _FORWARD, _BACKWARD = 0, slice(1, 4), slice(4, 7)
_IN_SLICE = [0, 2, 3, 5, 6]
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9, 1)
_SMOOTHED_QUANTILES = (0.5, 0.8, 0.95, 1)
_AROUND_RAYS = sphere_directions(48)
_AROUND_MM = 3
_AROUND_QUANTILES = (0.2, 0.5)
# Just under the top of the models' range.
_SATURATED_HU = 290
_CALCIFIED_HU = 200
_SOLID_HU = -300
# Blur makes a small solid nodule look faint. Past this radius it no longer matters.
_BLUR_FREE_RADIUS_MM = 15

# The model allows for blur, but on sizes or slices unlike LIDC's it must not contradict the densities. These
# act after it: calcium needs one voxel this dense, and a nodule that is mostly soft tissue is not subsolid.
_MIN_CALCIUM_HU = 130
_SOFT_TISSUE_HU = -150
_MAX_SUBSOLID_TISSUE_FRACTION = 0.7


def shipped_type_model() -> Predictor:
    return shipped("nodules", "types")


def density_features(scan: Scan, box: Box, mask: np.ndarray) -> FeatureRows:
    """One row: the densities in the mask of ``scan.hu[box]`` and around it, its graininess and its size."""
    voxels = np.argwhere(mask)
    radius_mm = equal_diameter_mm(len(voxels) * scan.voxel_volume_mm3) / 2
    voxels = voxels[:: len(voxels) // _MAX_VOXELS + 1] + corner_of(box)
    near_hu = sample_hu(scan.hu, scan.spacing_mm, voxels, _OFFSETS, _NEIGHBOR_MM)
    hu, smoothed_hu = near_hu[:, _ITSELF], near_hu[:, _IN_SLICE].mean(axis=1)
    sphere = ray_offsets(_AROUND_RAYS, [1])
    around_hu = sample_hu(scan.hu, scan.spacing_mm, voxels.mean(axis=0), sphere, radius_mm + _AROUND_MM)
    values = {
        "density_quantile": quantiles(hu, _QUANTILES) / MODEL_UNIT_HU,
        "smoothed_quantile": quantiles(smoothed_hu, _SMOOTHED_QUANTILES) / MODEL_UNIT_HU,
        "around_quantile": quantiles(around_hu.ravel(), _AROUND_QUANTILES) / MODEL_UNIT_HU,
        "gradient": np.abs(near_hu[:, _FORWARD] - near_hu[:, _BACKWARD]).mean(axis=0) / MODEL_UNIT_HU,
        # The root spreads out small fractions, which matter most.
        "root_saturated_fraction": np.sqrt((hu > _SATURATED_HU).mean()),
        "root_calcified_fraction": np.sqrt((smoothed_hu > _CALCIFIED_HU).mean()),
        "root_solid_fraction": np.sqrt((smoothed_hu > _SOLID_HU).mean()),
        "log_radius": np.log(min(radius_mm, _BLUR_FREE_RADIUS_MM)),
    }
    return FeatureRows.of(repeated(values, rows=1))


def nodule_type(scan: Scan, box: Box, mask: np.ndarray, model: Predictor) -> str:
    """The likeliest of the model's types that the densities in the mask of ``scan.hu[box]`` allow."""
    scores = dict(zip(model.model.classes, model.outputs(density_features(scan, box, mask))[0], strict=True))
    hu = scan.hu[box][mask]
    if hu.max() < _MIN_CALCIUM_HU:
        del scores["calcified"]
    if np.mean(hu > _SOFT_TISSUE_HU) > _MAX_SUBSOLID_TISSUE_FRACTION:
        del scores["ground-glass"], scores["part-solid"]
    return str(max(scores, key=scores.__getitem__))
