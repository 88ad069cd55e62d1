"""Bring a volume from the grid it was stored on to the axial grid of a `Scan`."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ctlung._threads import map_threads
from ctlung.io.limits import check_volume_size
from ctlung.scan import Planes, Scan, describe_grid

# Grids that stay within this share of a voxel of each other differ only by rounding.
ROUNDING_VOXELS = 0.25


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel ``index`` lies at patient ``origin + index @ steps``."""

    shape: tuple[int, ...]
    origin_mm: np.ndarray
    steps_mm: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "Grid":
        return cls(scan.hu.shape, np.array(scan.origin_mm, float), scan.to_world(np.eye(3)) - scan.origin_mm)

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.steps_mm, axis=1)

    def corners(self) -> np.ndarray:
        return (
            self.origin_mm
            + np.array(list(itertools.product(*[(0, n - 1) for n in self.shape]))) @ self.steps_mm
        )

    def planes(self) -> Planes:
        origins = self.origin_mm + np.arange(self.shape[0])[:, None] * self.steps_mm[0]
        return Planes(origins, self.steps_mm[1], self.steps_mm[2], (self.shape[1], self.shape[2]))

    def axes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The order of axes nearest to (z, y, x), and which of them must then be reversed."""
        along = (self.steps_mm / self.spacing_mm[:, None])[:, ::-1].tolist()
        order = max(
            itertools.permutations(range(3)),
            key=lambda order: sum(abs(along[axis][place]) for place, axis in enumerate(order)),
        )
        return order, tuple(place for place, axis in enumerate(order) if along[axis][place] < 0)

    def upright(self) -> "Grid":
        """The same voxels, indexed as nearly like a scan as flips and swaps can make them."""
        order, flips = self.axes()
        shape = tuple(self.shape[axis] for axis in order)
        origin, steps = self.origin_mm, self.steps_mm[list(order)]
        for axis in flips:
            origin = origin + (shape[axis] - 1) * steps[axis]
            steps[axis] *= -1
        return Grid(shape, origin, steps)

    def skewed_axes(self) -> np.ndarray:
        """For an upright grid: [i, j] tells whether going along axis i drifts along patient axis j."""
        steps = self.steps_mm[:, ::-1]
        drift = np.abs(steps - np.diag(np.diag(steps))) * (np.array(self.shape)[:, None] - 1)
        return drift > ROUNDING_VOXELS * self.spacing_mm

    def tilt_degrees(self) -> float:
        """For an upright grid: the largest angle between one of its axes and the patient's."""
        return float(np.degrees(np.arccos(min(1, *np.diag(self.steps_mm[:, ::-1]) / self.spacing_mm))))

    def axial(self) -> "Grid":
        """The axial grid that holds all of this one."""
        grid = self.upright()
        steps = np.diag(grid.spacing_mm)[:, ::-1]
        if not grid.skewed_axes().any():
            return Grid(grid.shape, grid.origin_mm, steps)
        corners = grid.corners()
        spans = np.ptp(corners, axis=0)[::-1] / grid.spacing_mm
        return Grid(tuple(math.ceil(span - 0.01) + 1 for span in spans), corners.min(axis=0), steps)

    def __str__(self) -> str:
        first, directions = (
            self.origin_mm.round(2).tolist(),
            (self.steps_mm / self.spacing_mm[:, None]).round(3) + 0.0,
        )
        return f"{describe_grid(self.shape, self.spacing_mm)}, from {first} along {directions.tolist()}"

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and bool(
            (np.abs(self.corners() - other.corners())[:, ::-1] <= ROUNDING_VOXELS * other.spacing_mm).all()
        )


def as_stored(values: np.ndarray, grid: Grid) -> np.ndarray:
    """A view, indexed like ``grid``, of an array on ``grid.upright()``."""
    order, flips = grid.axes()
    return np.flip(values, flips).transpose(np.argsort(order))


def to_axial(values: np.ndarray, grid: Grid, outside: float, name: object) -> np.ndarray:
    """``values`` on ``grid.axial()``: flipped and transposed, and if need be linearly interpolated."""
    order, flips = grid.axes()
    values = np.ascontiguousarray(np.flip(values.transpose(order), flips))
    grid = grid.upright()
    skewed = grid.skewed_axes()
    if not skewed.any():
        return values
    target = grid.axial()
    check_volume_size(target.shape, name)
    inverse = np.linalg.inv(grid.steps_mm)
    # Rounded, so that a slice exactly on the edge does not fall outside.
    matrix, offset = (
        (target.steps_mm @ inverse).round(9),
        ((target.origin_mm - grid.origin_mm) @ inverse).round(6),
    )
    result = np.empty(target.shape, values.dtype)
    rows_stay_whole = not (skewed[2].any() or skewed[:, 2].any()) and target.shape[2] == grid.shape[2]
    sample = _sample_rows if rows_stay_whole else _sample_voxels
    map_threads(
        lambda k: store(result[k], sample(values, offset + k * matrix[0], matrix, target.shape, outside)),
        range(len(result)),
    )
    return result


def store(target: np.ndarray, values: np.ndarray) -> None:
    """Write interpolated values, rounded if the target holds integers."""
    target[...] = values if target.dtype.kind == "f" else np.rint(values)


def _sample_rows(
    values: np.ndarray, start: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], outside: float
) -> np.ndarray:
    """One slice of a gantry-tilted volume, in which each row is a blend of four stored rows."""
    index = start[:2] + np.arange(shape[1])[:, None] * matrix[1, :2]
    last = np.array(values.shape[:2]) - 1
    inside = ((index >= -0.5) & (index <= last + 0.5)).all(axis=1)
    index = index[inside].clip(0, last)
    below = index.astype(int)
    fraction = (index - below).astype(np.float32)
    blend = np.zeros((len(index), shape[2]), np.float32)
    for corner in itertools.product((0, 1), repeat=2):
        weight = np.where(corner, fraction, 1 - fraction).prod(axis=1, keepdims=True)
        blend += weight * values[tuple(np.minimum(below + corner, last).T)]
    result = np.full(shape[1:], outside, np.float32)
    result[inside] = blend
    return result


def _sample_voxels(
    values: np.ndarray, start: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], outside: float
) -> np.ndarray:
    from scipy import ndimage

    return ndimage.affine_transform(
        values, matrix.T, start, (1, *shape[1:]), np.float32, order=1, cval=outside
    )[0]
