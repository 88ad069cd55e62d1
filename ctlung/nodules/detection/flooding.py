"""What a candidate is joined to: the region that grows from its centre as the threshold falls.

A nodule stays compact down to a low threshold, whereas a fork in a vessel runs away along the tree. The
threshold falls in equal stages from the core's density to the lung's. Voxels are of 1 mm here. Every number
in this file is frozen into ``models/appearance.npz``: after a change, run ``python -m training``.
"""

import numpy as np

from ctlung._compiling import compiled
from ctlung.imaging.resampling import IsotropicVolume
from ctlung.learning.blocks import Blocks
from ctlung.nodules.detection.levels import contrast_hu

_STAGES = 24
# These two bound the time that a flood takes.
_REACH_VOXELS = 15
_MAX_VOXELS = 2500
# The stages at which the region's size and shape are measured.
_MEASURED_STAGES = [4, 7, 10, 13, 16, 18, 20]

# The region has escaped when it gets this far from the centre: fixed distances, and multiples of the radius
# with a voxel to spare. Every candidate passes the two nearest, so their depth in HU is left out.
_ESCAPE_MM = np.array([3, 4.5, 6, 8, 11, 14])
_ESCAPE_RADII = [1.5, 2, 3]
_TELLING_ESCAPES = slice(2, None)

# What is added up over the voxels that join at each stage, with (z, y, x) counted from the centre:
# 1, z, y, x, zz, yy, xx, zy, zx and yx.
_SUMS = 10
_COUNT, _FIRST_MOMENTS = 0, slice(1, 4)
_SECOND_MOMENTS = [[4, 7, 8], [7, 5, 9], [8, 9, 6]]

# These keep logarithms finite. The second is about the variance within one voxel.
_MIN_ESCAPE_DEPTH_HU = 30
_MIN_VARIANCE_MM2 = 0.1

_WINDOW_SIDE = 2 * _REACH_VOXELS + 1
_NO_CELL = -1


def flood_features(
    volume: IsotropicVolume,
    index: np.ndarray,
    radius_mm: np.ndarray,
    core_hu: np.ndarray,
    lung_hu: np.ndarray,
) -> Blocks:
    """When the region from each fractional ``index`` escapes, and its size and shape on the way."""
    starts = np.clip(np.rint(index), 0, np.subtract(volume.values.shape, 1)).astype(np.int64)
    stages_per_hu = _STAGES / contrast_hu(core_hu, lung_hu)
    sums, farthest_squared = np.zeros((len(starts), _STAGES, _SUMS)), np.zeros((len(starts), _STAGES))
    heads, after, seen_by = (np.full(size, _NO_CELL) for size in (_STAGES, _WINDOW_SIDE**3, _WINDOW_SIDE**3))
    _flood(volume.values, starts, core_hu, stages_per_hu, heads, after, seen_by, sums, farthest_squared)

    totals = sums.cumsum(axis=1)
    extent_mm = np.sqrt(np.maximum.accumulate(farthest_squared, axis=1))
    return {
        **_escape_features(totals[..., _COUNT], extent_mm, radius_mm, stages_per_hu),
        **_region_features(totals[:, _MEASURED_STAGES], extent_mm[:, _MEASURED_STAGES], radius_mm),
    }


def _escape_features(
    voxels: np.ndarray, extent_mm: np.ndarray, radius_mm: np.ndarray, stages_per_hu: np.ndarray
) -> Blocks:
    """For each distance, the stage at which the region first reaches it, and its size just before."""
    fixed_mm = np.broadcast_to(_ESCAPE_MM, (len(voxels), len(_ESCAPE_MM)))
    distances_mm = np.hstack([fixed_mm, radius_mm[:, None] * _ESCAPE_RADII + 1]).clip(max=_ESCAPE_MM[-1])
    stage = (extent_mm[:, :, None] < distances_mm[:, None]).sum(axis=1)
    depth_hu = stage[:, _TELLING_ESCAPES] / stages_per_hu[:, None]
    return {
        "escape_stage": stage / _STAGES,
        "log_escape_depth": np.log(_MIN_ESCAPE_DEPTH_HU + depth_hu),
        "log_volume_before_escape": np.log(np.take_along_axis(voxels, np.maximum(stage - 1, 0), axis=1)),
    }


def _region_features(totals: np.ndarray, extent_mm: np.ndarray, radius_mm: np.ndarray) -> Blocks:
    """At each of some stages, the region's size, and how compact, long and lopsided it is."""
    voxels = totals[..., _COUNT]
    means = totals / voxels[..., None]
    centroid = means[..., _FIRST_MOMENTS]
    covariance = means[..., _SECOND_MOMENTS] - centroid[..., None] * centroid[..., None, :]
    variances = np.linalg.eigvalsh(covariance) + _MIN_VARIANCE_MM2
    radius_mm = radius_mm[:, None]
    return {
        "flood_log_volume": np.log(voxels),
        # The volume over that of the ellipsoid with these variances, but for a constant.
        "flood_log_compactness": np.log(voxels) - 0.5 * np.log(variances).sum(axis=2),
        "flood_log_variance": np.log(variances / radius_mm[..., None] ** 2),
        "flood_log_extent": np.log1p(extent_mm / radius_mm),
        "flood_log_drift": np.log1p(np.linalg.norm(centroid, axis=2) / radius_mm),
        "flood_across_slices_fraction": (covariance[..., 0, 0] + _MIN_VARIANCE_MM2) / variances.sum(axis=2),
    }


@compiled()
def _flood(
    hu: np.ndarray,
    starts: np.ndarray,
    core_hu: np.ndarray,
    stages_per_hu: np.ndarray,
    heads: np.ndarray,
    after: np.ndarray,
    seen_by: np.ndarray,
    sums: np.ndarray,
    farthest_squared: np.ndarray,
) -> None:
    """Flood from each start through all 26 neighbours, and fill ``sums`` and ``farthest_squared``.

    A cell is a voxel of the flattened window around a start. The cells that wait for a stage are a linked
    stack: it begins at ``heads[stage]``, and ``after[cell]`` is the next. ``seen_by[cell]`` is the last
    candidate that queued it, which spares clearing the window.
    """
    side, reach = _WINDOW_SIDE, _REACH_VOXELS
    for n in range(len(starts)):
        start_z, start_y, start_x = starts[n, 0], starts[n, 1], starts[n, 2]
        for stage in range(_STAGES):
            heads[stage] = _NO_CELL
        cell = side**3 // 2
        heads[0], after[cell], seen_by[cell] = cell, _NO_CELL, n
        stage = voxels = 0
        while stage < _STAGES and voxels < _MAX_VOXELS:
            cell = heads[stage]
            if cell == _NO_CELL:
                stage += 1
                continue
            heads[stage] = after[cell]
            voxels += 1
            z, y, x = cell // side**2 - reach, cell // side % side - reach, cell % side - reach
            for place, term in enumerate((1, z, y, x, z * z, y * y, x * x, z * y, z * x, y * x)):
                sums[n, stage, place] += term
            distance_squared = z * z + y * y + x * x
            farthest_squared[n, stage] = max(farthest_squared[n, stage], distance_squared)
            if distance_squared > (reach - 1) ** 2:
                continue
            for k in range(max(z - 1, -start_z), min(z + 2, hu.shape[0] - start_z)):
                for j in range(max(y - 1, -start_y), min(y + 2, hu.shape[1] - start_y)):
                    for i in range(max(x - 1, -start_x), min(x + 2, hu.shape[2] - start_x)):
                        neighbor = ((k + reach) * side + j + reach) * side + i + reach
                        if seen_by[neighbor] != n:
                            seen_by[neighbor] = n
                            below_core_hu = core_hu[n] - hu[start_z + k, start_y + j, start_x + i]
                            its_stage = max(int(below_core_hu * stages_per_hu[n]), stage)
                            if its_stage < _STAGES:
                                after[neighbor], heads[its_stage] = heads[its_stage], neighbor
