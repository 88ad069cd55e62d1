"""Share a mask among seeds, so that their regions meet on the densest ridges between them."""

import numpy as np

from ctlung._compiling import compiled

_LEVELS = 64
_HU_PER_LEVEL = 12


@compiled()
def _flood(
    level: np.ndarray, labels: np.ndarray, steps: np.ndarray, head: np.ndarray, after: np.ndarray
) -> None:
    # One first-in, first-out queue for each level, linked through `after`. Level 0 is outside the mask.
    tail = head.copy()
    now = 1
    for voxel in range(len(labels)):
        if labels[voxel]:
            at = level[voxel]
            if head[at] < 0:
                head[at] = voxel
            else:
                after[tail[at]] = voxel
            tail[at], after[voxel] = voxel, -1
    while now < len(head):
        voxel = head[now]
        if voxel < 0:
            now += 1
            continue
        head[now] = after[voxel]
        for step in steps:
            near = voxel + step
            if level[near] and not labels[near]:
                labels[near] = labels[voxel]
                at = max(level[near], now)
                if head[at] < 0:
                    head[at] = near
                else:
                    after[tail[at]] = near
                tail[at], after[near] = near, -1


def watershed(hu: np.ndarray, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Grow labelled seeds through the faces of ``mask``'s voxels, darkest first. Unreached voxels stay 0.

    With only 64 levels it needs no heap, unlike scikit-image's general watershed.
    """
    level = np.zeros(np.add(hu.shape, 2), np.uint8)
    # Slice by slice, the intermediate arrays stay in the cache.
    for target, plane, inside in zip(level[1:-1, 1:-1, 1:-1], hu, mask, strict=True):
        target[:] = ((plane + 1024) * (1 / _HU_PER_LEVEL)).clip(1, _LEVELS - 1).astype(np.uint8) * inside
    labels = np.pad(seeds.astype(np.uint8, copy=False) * mask, 1)
    steps = np.outer(labels.strides, [-1, 1]).ravel()
    _flood(
        level.ravel(), labels.ravel(), steps, np.full(_LEVELS, -1, np.int32), np.empty(level.size, np.int32)
    )
    return labels[1:-1, 1:-1, 1:-1]
