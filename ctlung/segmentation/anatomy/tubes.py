"""Follow a round structure that runs along the body, by what rings around each voxel show."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ctlung.boxes import Box, box_between, margin_voxels

_RING_POINTS = 12


def ring_views(volume: np.ndarray, radius_mm: float, pixel_mm: np.ndarray) -> list[np.ndarray]:
    """The volume as seen from each point of a ring around each voxel, within its slice.

    The first point lies toward the patient's left, and the next ones go on toward the back.
    """
    angles = np.arange(_RING_POINTS) * 2 * np.pi / _RING_POINTS
    margins = margin_voxels(radius_mm, pixel_mm)
    padded = np.pad(volume, [(0, 0), *((margin, margin) for margin in margins)], "edge")
    steps = np.rint(radius_mm * np.column_stack([np.sin(angles), np.cos(angles)]) / pixel_mm).astype(int)
    _, rows, columns = volume.shape
    return [padded[:, row : row + rows, column : column + columns] for row, column in steps + margins]


def best_path(scores: np.ndarray) -> np.ndarray:
    """The (row, column) in each slice of the path with the highest sum that moves by a pixel at most."""
    totals = scores.copy()
    for number in range(1, len(totals)):
        totals[number] += ndimage.maximum_filter(totals[number - 1], 3)
    path = [np.unravel_index(totals[-1].argmax(), totals.shape[1:])]
    for total in totals[-2::-1]:
        first = np.maximum(np.subtract(path[-1], 1), 0)
        near = total[first[0] : path[-1][0] + 2, first[1] : path[-1][1] + 2]
        path.append(tuple(first + np.unravel_index(near.argmax(), near.shape)))
    return np.array(path[::-1])


def distances_from(centers: np.ndarray, shape: tuple[int, ...], pixel_mm: np.ndarray) -> np.ndarray:
    """For each voxel, the distance in mm from its slice's (row, column) in ``centers``."""
    rows_mm, columns_mm = (
        ((np.arange(size) - center[:, None]) * step_mm).astype(np.float32)
        for size, center, step_mm in zip(shape[1:], centers.T, pixel_mm, strict=True)
    )
    return np.sqrt(rows_mm[:, :, None] ** 2 + columns_mm[:, None] ** 2)


def box_around(
    centers: np.ndarray, from_mm: ArrayLike, up_to_mm: ArrayLike, shape: tuple[int, ...], pixel_mm: np.ndarray
) -> Box:
    """The rows and columns of a volume that lie between two offsets from any (row, column) in ``centers``."""
    starts = np.clip(centers.min(axis=0) + np.divide(from_mm, pixel_mm), 0, np.subtract(shape[1:], 1))
    return box_between(starts, np.clip(centers.max(axis=0) + np.divide(up_to_mm, pixel_mm), 1, shape[1:]))
