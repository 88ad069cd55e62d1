"""What a candidate is joined to: the region that grows from its centre as the threshold falls.

A nodule stays compact down to a low threshold, whereas a fork in a vessel runs away along the tree.
"""

import numpy as np

from ctlung._compiling import compiled
from ctlung.imaging.blobs import Grid

_REACH = 15
_LEVELS = 24
_ENOUGH_VOXELS = 2500
_SHOWN_LEVELS = [4, 7, 10, 13, 16, 18, 20]
_DISTANCES = np.array([3, 4.5, 6, 8, 11, 14])
_SUMS = 11


@compiled()
def _flood(
    values: np.ndarray,
    starts: np.ndarray,
    top: np.ndarray,
    scale: np.ndarray,
    head: np.ndarray,
    after: np.ndarray,
    seen: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up, for the voxels that join at each level: 1, z, y, x, their six products, and the farthest."""
    side = 2 * _REACH + 1
    for n in range(len(starts)):
        for level in range(_LEVELS):
            head[level] = -1
        cell = side**3 // 2
        head[0], after[cell], seen[cell] = cell, -1, n
        level = joined = 0
        while level < _LEVELS and joined < _ENOUGH_VOXELS:
            cell = head[level]
            if cell < 0:
                level += 1
                continue
            head[level] = after[cell]
            joined += 1
            z, y, x = cell // side**2 - _REACH, cell // side % side - _REACH, cell % side - _REACH
            for place, term in enumerate((1, z, y, x, z * z, y * y, x * x, z * y, z * x, y * x)):
                sums[n, level, place] += term
            squared = z * z + y * y + x * x
            sums[n, level, 10] = max(sums[n, level, 10], squared)
            if squared > (_REACH - 1) ** 2:
                continue
            for k in range(max(z - 1, -starts[n, 0]), min(z + 2, values.shape[0] - starts[n, 0])):
                for j in range(max(y - 1, -starts[n, 1]), min(y + 2, values.shape[1] - starts[n, 1])):
                    for i in range(max(x - 1, -starts[n, 2]), min(x + 2, values.shape[2] - starts[n, 2])):
                        near = ((k + _REACH) * side + j + _REACH) * side + i + _REACH
                        if seen[near] != n:
                            seen[near] = n
                            hu = values[starts[n, 0] + k, starts[n, 1] + j, starts[n, 2] + i]
                            at = max(int((top[n] - hu) * scale[n]), level)
                            if at < _LEVELS:
                                after[near], head[at] = head[at], near


def flood_features(
    grid: Grid, centre_mm: np.ndarray, radius_mm: np.ndarray, core_hu: np.ndarray, lung_hu: np.ndarray
) -> list[np.ndarray]:
    """The region's size and shape at levels from the core's down to the lung's, and when it escapes."""
    starts = np.clip(np.rint(grid.index(centre_mm)), 0, np.subtract(grid.values.shape, 1)).astype(np.int64)
    sums = np.zeros((len(starts), _LEVELS, _SUMS))
    scale = _LEVELS / np.maximum(core_hu - lung_hu, 40)
    head, after, seen = (np.full(size, -1) for size in (_LEVELS, *[(2 * _REACH + 1) ** 3] * 2))
    _flood(grid.values, starts, core_hu, scale, head, after, seen, sums)
    extent = np.sqrt(np.maximum.accumulate(sums[..., 10], axis=1))
    totals = sums[..., :10].cumsum(axis=1)
    count, means = totals[..., 0], (totals / totals[..., :1])[:, _SHOWN_LEVELS]
    shift = means[..., 1:4]
    covariance = means[..., [[4, 7, 8], [7, 5, 9], [8, 9, 6]]] - shift[..., None] * shift[..., None, :]
    spreads = np.linalg.eigvalsh(covariance) + 0.1
    radius = radius_mm[:, None]
    distances = np.hstack(
        [np.broadcast_to(_DISTANCES, (len(starts), len(_DISTANCES))), radius * [1.5, 2, 3] + 1]
    )
    escape = (extent[:, :, None] < np.minimum(distances, _DISTANCES[-1])[:, None]).sum(axis=1)
    before_escape = np.log(np.take_along_axis(count, np.maximum(escape - 1, 0), axis=1))
    shown = np.log(count[:, _SHOWN_LEVELS])
    return [
        escape / _LEVELS,
        np.log(30 + escape[:, 2:] / scale[:, None]),
        before_escape,
        shown,
        shown - 0.5 * np.log(spreads).sum(axis=2),
        np.log(spreads / radius[..., None] ** 2),
        np.log1p(extent[:, _SHOWN_LEVELS] / radius),
        np.log1p(np.linalg.norm(shift, axis=2) / radius),
        (covariance[..., 0, 0] + 0.1) / spreads.sum(axis=2),
    ]
