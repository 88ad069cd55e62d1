"""Share a mask among seeds, so that their regions meet on the densest ridges between them."""

import numpy as np

from ctlung._compiling import compiled
from ctlung.scan import AIR_HU

# The levels span air and lung, up to about -250 HU. Level 0 marks what is outside the mask.
_LEVELS = 64
_HU_PER_LEVEL = 12
_NO_VOXEL = -1


def watershed(hu: np.ndarray, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Grow labelled seeds through the faces of ``mask``'s voxels, darkest first. Unreached voxels stay 0.

    scikit-image's watershed gives the same labels, but its heap makes a whole analysis a tenth slower. With
    so few levels, plain queues do.
    """
    inner = np.s_[1:-1, 1:-1, 1:-1]
    # A frame of level 0 spares the flood a check of the bounds.
    levels = np.zeros(np.add(hu.shape, 2), np.uint8)
    # Slice by slice, the intermediate arrays stay in the cache.
    for target, plane, inside in zip(levels[inner], hu, mask, strict=True):
        target[:] = ((plane - AIR_HU) * (1 / _HU_PER_LEVEL)).clip(1, _LEVELS - 1).astype(np.uint8) * inside
    labels = np.pad(seeds.astype(np.uint8, copy=False) * mask, 1)
    neighbor_steps = np.outer(labels.strides, [-1, 1]).ravel()
    queue_heads = np.full(_LEVELS, _NO_VOXEL, np.int32)
    _flood(levels.ravel(), labels.ravel(), neighbor_steps, queue_heads, np.empty(levels.size, np.int32))
    return labels[inner]


@compiled()
def _flood(
    levels: np.ndarray, labels: np.ndarray, neighbor_steps: np.ndarray, heads: np.ndarray, after: np.ndarray
) -> None:
    """Fill ``labels`` in flattened arrays, with one first-in, first-out queue of voxels for each level.

    A queue is a linked list: it starts at ``heads[level]``, and ``after[voxel]`` is the next in line.
    """
    tails = heads.copy()

    def enqueue(voxel: int, level: int) -> None:
        if heads[level] == _NO_VOXEL:
            heads[level] = voxel
        else:
            after[tails[level]] = voxel
        tails[level], after[voxel] = voxel, _NO_VOXEL

    for voxel in range(len(labels)):
        if labels[voxel]:
            enqueue(voxel, levels[voxel])
    water_level = 1
    while water_level < len(heads):
        voxel = heads[water_level]
        if voxel == _NO_VOXEL:
            water_level += 1
            continue
        heads[water_level] = after[voxel]
        for step in neighbor_steps:
            neighbor = voxel + step
            if levels[neighbor] and not labels[neighbor]:
                labels[neighbor] = labels[voxel]
                enqueue(neighbor, max(levels[neighbor], water_level))
