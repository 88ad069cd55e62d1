"""Put what was drawn on a scan's source images onto the scan's grid."""

import itertools
from collections.abc import Iterable

import numpy as np

from ctlung.boxes import Box, bounding_box
from ctlung.io.geometry import ROUNDING, Grid
from ctlung.scan import Planes, Scan


class PlaneSpace:
    """Converts between patient coordinates and the (image, row, column) of parallel images."""

    def __init__(self, planes: Planes, thickness_mm: float) -> None:
        origins = planes.origins_mm
        self.planes, self.thickness_mm = planes, thickness_mm
        normal = np.cross(planes.row_step_mm, planes.column_step_mm)
        span = origins[-1] - origins[0] if len(origins) > 1 else normal
        steps = np.array([span / np.linalg.norm(span), planes.row_step_mm, planes.column_step_mm])
        self._inverse = np.linalg.inv(steps)
        # How far along the stack each image lies, in mm, and where its share of space begins and ends.
        self._along = self.locate(origins)[:, 0]
        middles = (self._along[1:] + self._along[:-1]) / 2
        self._edges = np.concatenate([[-thickness_mm / 2], middles, [self._along[-1] + thickness_mm / 2]])
        self._steps = steps

    def locate(self, points_mm: np.ndarray) -> np.ndarray:
        """(mm along the stack, row, column) of patient points."""
        return (points_mm - self.planes.origins_mm[0]) @ self._inverse

    def nearest_pixels(self, points_mm: np.ndarray) -> tuple[np.ndarray, float]:
        """The (image, row, column) nearest to each point, and the worst miss as a share of a voxel."""
        place = self.locate(points_mm)
        image = (np.searchsorted(self._edges, place[:, 0]) - 1).clip(0, len(self._along) - 1)
        pixel = np.rint(place[:, 1:]).clip(0, np.subtract(self.planes.shape, 1))
        between = np.abs(place[:, 0] - self._along[image]) / np.diff(self._edges)[image]
        return np.column_stack([image, pixel]).astype(int), max(
            between.max(), np.abs(place[:, 1:] - pixel).max()
        )

    def to_world(self, image: int, row: float, column: float) -> np.ndarray:
        return self.planes.origins_mm[image] + np.array([row, column]) @ self._steps[1:]

    def place(self, block: np.ndarray, corner: np.ndarray, scan: Scan) -> tuple[Box, np.ndarray]:
        """Sample, by nearest neighbour, a block that starts at (image, row, column) ``corner``.

        Returns a box of the scan, which may be empty, and the values in it.
        """
        end = corner + block.shape
        limits = [self._edges[[corner[0], end[0]]], *(np.column_stack([corner, end])[1:] - 0.5)]
        hull = scan.to_index(
            self.planes.origins_mm[0] + np.array([*itertools.product(*limits)]) @ self._steps
        )
        start = np.ceil(hull.min(axis=0) - 1e-3).astype(int).clip(0, scan.hu.shape)
        stop = (np.floor(hull.max(axis=0) + 1e-3).astype(int) + 1).clip(start, scan.hu.shape)
        result = np.zeros(stop - start, block.dtype)
        padded = np.pad(block, 1)
        matrix = Grid.of(scan).steps @ self._inverse
        rows, columns = np.ogrid[: result.shape[1], : result.shape[2]]
        for k, target in enumerate(result):
            first = self.locate(scan.to_world(np.add(start, (k, 0, 0))))
            # Leaving out the zero terms keeps the indices of an untilted scan one-dimensional.
            along, row, column = (
                first[axis]
                + sum(n * m for n, m in zip((rows, columns), matrix[1:, axis], strict=True) if abs(m) > 1e-9)
                for axis in range(3)
            )
            index = (np.searchsorted(self._edges, np.round(along, 3)) - 1, np.rint(row), np.rint(column))
            target[...] = padded[
                tuple(
                    np.clip(i - c + 1, 0, n + 1).astype(int)
                    for i, c, n in zip(index, corner, block.shape, strict=True)
                )
            ]
        return tuple(map(slice, start.tolist(), stop.tolist())), result


def space_of(planes: Planes, scan: Scan) -> PlaneSpace:
    """The space of the images a scan was loaded from, or of its own slices."""
    normal = np.cross(planes.row_step_mm, planes.column_step_mm)
    return PlaneSpace(planes, scan.spacing_mm[::-1][np.abs(normal).argmax()])


def paste(images: Iterable[np.ndarray], drawn: Planes, onto: Planes, scan: Scan) -> np.ndarray | None:
    """Label images, lying at ``drawn``, as a volume on the scan's grid. Higher labels cover lower ones.

    Returns None unless their pixels are pixels of ``onto``, up to flips, a transposition and rounding.
    """
    space = space_of(onto, scan)
    last = np.subtract(drawn.shape, 1)
    sides = np.array([[0, 0, 0], last[0] * drawn.row_step_mm, last[1] * drawn.column_step_mm])
    pixels, miss = space.nearest_pixels((drawn.origins_mm[:, None] + sides).reshape(-1, 3))
    pixels = pixels.reshape(-1, 3, 3)
    moves = pixels[:, 1:] - pixels[:, :1]
    straight = np.array([[0, last[0], 0], [0, 0, last[1]]])
    transposed = not np.array_equal(np.abs(moves[0]), straight)
    if miss > ROUNDING or (np.abs(moves) != (straight[:, [0, 2, 1]] if transposed else straight)).any():
        return None
    flips = tuple(np.flatnonzero(moves[0].sum(axis=1) < 0).tolist())
    starts = pixels.min(axis=1)
    corner = starts.min(axis=0)
    block = None
    for image, (k, row, column) in zip(images, starts - corner, strict=True):
        if block is None:
            block = np.zeros(pixels.max(axis=(0, 1)) - corner + 1, image.dtype)
        image = np.flip(image, flips).T if transposed else np.flip(image, flips)
        target = block[k, row : row + image.shape[0], column : column + image.shape[1]]
        np.maximum(target, image, out=target)
    assert block is not None
    labels = np.zeros(scan.hu.shape, block.dtype)
    if block.any():
        filled = bounding_box(block)
        box, values = space.place(block[filled], corner + [part.start for part in filled], scan)
        labels[box] = values
    return labels
