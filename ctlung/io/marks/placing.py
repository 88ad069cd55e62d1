"""Put what was drawn on a scan's source images onto the scan's grid."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ctlung.boxes import Box, bounding_box, box_between, corner_of, shape_of
from ctlung.io.grids.geometry import ROUNDING_VOXELS, Grid
from ctlung.io.marks.segments import Boxed, tight
from ctlung.scan import Planes, Scan

# Floating-point error must not move a voxel that lies exactly on a border to its other side.
_BORDER_VOXELS = 1e-3
_BORDER_DECIMALS = 3
_NEGLIGIBLE_STEP = 1e-9


class PlaneSpace:
    """Converts between patient coordinates and the (image, row, column) of parallel images.

    Each image owns the space up to halfway to its neighbours. The outer two reach ``thickness_mm / 2`` out.
    ``depths_mm`` says how far along the stack each lies.
    """

    def __init__(self, planes: Planes, thickness_mm: float) -> None:
        self.planes, self.thickness_mm = planes, thickness_mm
        origins_mm = planes.origins_mm
        # Under gantry tilt, the stack does not run along the images' normal.
        span = origins_mm[-1] - origins_mm[0] if len(origins_mm) > 1 else planes.normal
        # The moves in patient (x, y, z) for a millimetre along the stack, a row and a column.
        self._steps_mm = np.array([span / np.linalg.norm(span), planes.row_step_mm, planes.column_step_mm])
        self._inverse = np.linalg.inv(self._steps_mm)
        self.depths_mm = self.locate(origins_mm)[:, 0]
        halfway_mm = (self.depths_mm[1:] + self.depths_mm[:-1]) / 2
        self._borders_mm = np.concatenate(
            [[-thickness_mm / 2], halfway_mm, [self.depths_mm[-1] + thickness_mm / 2]]
        )

    def locate(self, points_mm: np.ndarray) -> np.ndarray:
        """(mm along the stack, row, column) of patient points."""
        return (points_mm - self.planes.origins_mm[0]) @ self._inverse

    def nearest_pixels(self, points_mm: np.ndarray) -> tuple[np.ndarray, float]:
        """The (image, row, column) nearest to each point, and the worst miss as a fraction of a voxel."""
        located = self.locate(points_mm)
        depths_mm, in_plane = located[:, 0], located[:, 1:]
        images = self._image_at(depths_mm).clip(0, len(self.depths_mm) - 1)
        pixels = np.rint(in_plane).clip(0, np.subtract(self.planes.shape, 1))
        off_plane = np.abs(depths_mm - self.depths_mm[images]) / np.diff(self._borders_mm)[images]
        worst_miss = max(off_plane.max(), np.abs(in_plane - pixels).max())
        return np.column_stack([images, pixels]).astype(int), worst_miss

    def to_world(self, image: int, row: float, column: float) -> np.ndarray:
        """Patient (x, y, z) of a place on one image."""
        return self.planes.origins_mm[image] + np.array([row, column]) @ self._steps_mm[1:]

    def place(self, block: np.ndarray, corner: np.ndarray, scan: Scan) -> tuple[Box, np.ndarray]:
        """Sample, by nearest neighbour, a block that starts at (image, row, column) ``corner``.

        Returns a box of the scan, which may be empty, and the values in it.
        """
        box = self._box_in_scan(corner, corner + block.shape, scan)
        if self._is_block_as_it_is(box, block, corner, scan):
            return box, block
        result = np.zeros(shape_of(box), block.dtype)
        # Whatever falls outside the block is clipped to this rim of zeros.
        padded, padded_corner = np.pad(block, 1), corner - 1
        # [i, j] is how far coordinate j of `locate` moves for one voxel along the scan's axis i.
        steps = Grid.of(scan).steps_mm @ self._inverse
        for k, target in enumerate(result):
            first = self.locate(scan.to_world(np.add(corner_of(box), (k, 0, 0))))
            depths_mm, rows, columns = (_ramp(first[j], steps[1:, j], target.shape) for j in range(3))
            nearest = (self._image_at(np.round(depths_mm, _BORDER_DECIMALS)), np.rint(rows), np.rint(columns))
            index = tuple(
                np.clip(along - start, 0, size - 1).astype(int)
                for along, start, size in zip(nearest, padded_corner, padded.shape, strict=True)
            )
            target[...] = padded[index]
        return box, result

    def _is_block_as_it_is(self, box: Box, block: np.ndarray, corner: np.ndarray, scan: Scan) -> bool:
        """Whether the voxels of ``box`` are the block's, in the same order, as for most scans."""
        if shape_of(box) != block.shape:
            return False
        # Two opposite corners of every slice, and a third, which shows a transposition.
        last_row, last_column = block.shape[1] - 1, block.shape[2] - 1
        pixels = [(0, 0), (last_row, 0), (last_row, last_column)]
        offsets = np.array([(k, *pixel) for k in range(len(block)) for pixel in pixels])
        nearest, worst_miss = self.nearest_pixels(scan.to_world(offsets + corner_of(box)))
        return worst_miss <= ROUNDING_VOXELS and np.array_equal(nearest, offsets + corner)

    def _image_at(self, depths_mm: np.ndarray) -> np.ndarray:
        """The image that owns each depth: -1 before the first, and their number after the last."""
        return np.searchsorted(self._borders_mm, depths_mm) - 1

    def _box_in_scan(self, start: np.ndarray, stop: np.ndarray, scan: Scan) -> Box:
        """The box of the scan that covers the pixels from (image, row, column) ``start`` up to ``stop``."""
        pixel_borders = np.column_stack([start, stop])[1:] - 0.5
        vertices = np.array(list(itertools.product(self._borders_mm[[start[0], stop[0]]], *pixel_borders)))
        in_scan = scan.to_index(self.planes.origins_mm[0] + vertices @ self._steps_mm)
        first = np.ceil(in_scan.min(axis=0) - _BORDER_VOXELS).clip(0, scan.hu.shape)
        last = np.floor(in_scan.max(axis=0) + _BORDER_VOXELS)
        return box_between(first, (last + 1).clip(first, scan.hu.shape))


def _ramp(first: float, steps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """``first + steps @ (row, column)`` for each pixel, in the least array that broadcasts to ``shape``."""
    change = np.zeros((1, 1))
    for index, step in zip(np.indices(shape, sparse=True), steps, strict=True):
        if abs(step) > _NEGLIGIBLE_STEP:
            change = change + index * step
    return first + change


def space_of(planes: Planes, scan: Scan) -> PlaneSpace:
    """The space of the images a scan was loaded from, or of its own slices."""
    spacing_xyz_mm = scan.spacing_mm[::-1]
    return PlaneSpace(planes, spacing_xyz_mm[np.abs(planes.normal).argmax()])


@dataclass(frozen=True, eq=False)
class Placement:
    """Where images lie whose pixels are those of ``space``, once they are flipped and perhaps transposed.

    ``starts[k]`` and ``stops[k]`` bound image k in (image, row, column).
    """

    space: PlaneSpace
    scan: Scan
    starts: np.ndarray
    stops: np.ndarray
    flips: tuple[int, ...]
    is_transposed: bool

    @property
    def skips_no_image(self) -> bool:
        return bool((np.abs(np.diff(self.starts[:, 0])) == 1).all())

    def place(self, images: Iterable[np.ndarray], indices: Sequence[int]) -> Boxed | None:
        """The images with these indices on the scan's grid, or None if they are empty. Higher labels win."""
        flipped = (np.flip(image, self.flips) for image in images)
        turned = (image.T if self.is_transposed else image for image in flipped)
        starts = self.starts[indices]
        corner = starts.min(axis=0)
        block = _stacked(turned, starts - corner, self.stops[indices].max(axis=0) - corner)
        if not block.any():
            return None
        filled = bounding_box(block)
        # A copy, so that the whole images are not kept alive.
        return tight(*self.space.place(block[filled].copy(), corner + corner_of(filled), self.scan))


def find_placement(drawn: Planes, onto: Planes, scan: Scan) -> Placement | None:
    """None unless the pixels at ``drawn`` are those of ``onto``, up to flips, transposing and rounding."""
    space = space_of(onto, scan)
    last_row, last_column = np.subtract(drawn.shape, 1)
    # Three corners fix an image: its first pixel, and the ends of its first column and its first row.
    to_corners_mm = np.array([[0, 0, 0], last_row * drawn.row_step_mm, last_column * drawn.column_step_mm])
    corners, worst_miss = space.nearest_pixels((drawn.origins_mm[:, None] + to_corners_mm).reshape(-1, 3))
    corners = corners.reshape(-1, 3, 3)
    # For each image, its two sides as moves in (image, row, column) of ``onto``.
    sides = corners[:, 1:] - corners[:, :1]
    is_straight = (np.abs(sides) == [[0, last_row, 0], [0, 0, last_column]]).all()
    is_transposed = not is_straight and (np.abs(sides) == [[0, 0, last_row], [0, last_column, 0]]).all()
    if worst_miss > ROUNDING_VOXELS or not (is_straight or is_transposed):
        return None
    flips = tuple(np.flatnonzero(sides[0].sum(axis=1) < 0).tolist())
    return Placement(space, scan, corners.min(axis=1), corners.max(axis=1) + 1, flips, bool(is_transposed))


def _stacked(images: Iterable[np.ndarray], starts: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """A block of ``shape`` with each image at its (image, row, column) of ``starts``."""
    images = iter(images)
    first = next(images)
    block = np.zeros(shape, first.dtype)
    for image, (k, row, column) in zip(itertools.chain([first], images), starts, strict=True):
        target = block[k, row : row + image.shape[0], column : column + image.shape[1]]
        np.maximum(target, image, out=target)
    return block
