"""From closed contours in parallel planes to the voxels whose centres they enclose.

A contour stands for a slab that reaches halfway to the next plane, so contours may lie between slices, and be
farther apart or closer together than the slices are.
"""

from typing import NamedTuple

import numpy as np

from ctlung.boxes import Box, box_between
from ctlung.errors import InputError
from ctlung.io.grids.geometry import ROUNDING_VOXELS, Grid
from ctlung.io.grids.spacing import usual_step
from ctlung.io.marks.placing import PlaneSpace, space_of
from ctlung.io.marks.polygons import enclosed
from ctlung.io.marks.segments import Boxed, tight
from ctlung.scan import Scan

_MIN_POINTS = 3
# Coordinates are rounded, in some files to 0.1 mm.
_SAME_PLANE_MM = 0.15
# Planes that are farther apart than this, or than so many of their usual steps, are of separate parts.
_MAX_STEP_MM = 10
_MAX_GAP_STEPS = 1.5
# Two planes on the scan's own slices may be two small parts. This many show a spacing of their own.
_MIN_SPACED_PLANES = 3
# A slice exactly halfway between two planes goes to the upper one, whatever the rounding.
_TIE_MM = 1e-3
# An outline of the body is often drawn a little beyond the image.
_MAX_OVERHANG_MM = 5
# A contour is a hole if this much of it lies in what larger ones enclose. Holes may touch the outer contour.
_MIN_HOLE_FRACTION = 0.9
# Contours are moved by this (row, column), so that arithmetic does not decide on a centre that lies on one.
_NUDGE_PIXELS = (-1e-9, -1e-8)


class Contour(NamedTuple):
    """A polygon of patient (x, y, z). One that ``is_xor`` toggles what it encloses, hole or not."""

    points_mm: np.ndarray
    is_xor: bool = False


class _Plane(NamedTuple):
    """Polygons of fractional (row, column), at a depth along the stack of images."""

    depth_mm: float
    polygons: list[np.ndarray]
    is_xor: bool


def draw_contours(contours: list[Contour], scan: Scan, on_slices: bool = False) -> Boxed | None:
    """The mask of one structure, or None if it encloses no voxel.

    ``on_slices`` refuses planes between slices. An `InputError` is worded to follow "the contours".
    """
    contours = [contour for contour in contours if len(contour.points_mm) >= _MIN_POINTS]
    if not contours:
        return None
    space, planes = _parallel_planes(contours, scan)
    depths_mm = np.array([plane.depth_mm for plane in planes])
    points = np.concatenate([polygon for plane in planes for polygon in plane.polygons])
    first_pixel, last_pixel = points.min(axis=0), points.max(axis=0)
    _require_inside(space, depths_mm, first_pixel, last_pixel)
    misses_mm = np.abs(depths_mm[:, None] - space.depths_mm).min(axis=1)
    are_on_slices = misses_mm.max() <= max(ROUNDING_VOXELS * space.thickness_mm, _SAME_PLANE_MM)
    if on_slices and not are_on_slices:
        raise InputError("refer to another series, and lie between this one's slices. Load their own series.")

    owners = _plane_of_each_image(depths_mm, space, are_on_slices)
    images = np.flatnonzero(owners >= 0)
    start, stop = (np.ceil(end).clip(0, space.planes.shape).astype(int) for end in (first_pixel, last_pixel))
    if not images.size or (start == stop).any():
        return None
    block = np.zeros((images[-1] - images[0] + 1, *(stop - start)), bool)
    for image in images.tolist():
        _fill(block[image - images[0]], planes[owners[image]], start)
    return tight(*space.place(block, np.array([images[0], *start]), scan))


def _parallel_planes(contours: list[Contour], scan: Scan) -> tuple[PlaneSpace, list[_Plane]]:
    """The images that the contours are parallel to (the source's, or the scan's), and the sorted planes."""
    for images in filter(None, (scan.source, Grid.of(scan).planes())):
        space = space_of(images, scan)
        located = [space.locate(contour.points_mm) for contour in contours]
        if max(np.ptp(points[:, 0]) for points in located) <= space.thickness_mm / 2:
            break
    else:
        raise InputError("lie at an angle to the slices. Load the series that they were drawn on.")
    depths_mm = np.array([points[:, 0].mean() for points in located])
    order = np.argsort(depths_mm, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(depths_mm[order]) > _SAME_PLANE_MM) + 1)
    return space, [
        _Plane(
            depths_mm[group[0]],
            [located[k][:, 1:] + _NUDGE_PIXELS for k in group],
            any(contours[k].is_xor for k in group),
        )
        for group in groups
    ]


def _require_inside(space: PlaneSpace, depths_mm: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
    """A structure that the scan holds only a part of would get a wrong volume."""
    beyond_ends_mm = max(space.depths_mm[0] - depths_mm[0], depths_mm[-1] - space.depths_mm[-1])
    beyond_pixels = np.maximum(-first, last - np.subtract(space.planes.shape, 1))
    beyond_sides_mm = (beyond_pixels * space.planes.pixel_spacing_mm).max()
    if beyond_ends_mm > space.thickness_mm or beyond_sides_mm > _MAX_OVERHANG_MM:
        raise InputError(
            f"reach {max(beyond_ends_mm, beyond_sides_mm):.0f} mm beyond the scan. "
            "Load the whole series that they were drawn on."
        )


def _plane_of_each_image(depths_mm: np.ndarray, space: PlaneSpace, are_on_slices: bool) -> np.ndarray:
    """For each image, the index of the plane in whose slab it lies, or -1."""
    step_mm = usual_step(depths_mm) if len(depths_mm) > 1 else np.inf
    if step_mm > _MAX_STEP_MM + _SAME_PLANE_MM or (are_on_slices and len(depths_mm) < _MIN_SPACED_PLANES):
        step_mm = space.thickness_mm
    gaps_mm = np.diff(depths_mm)
    reaches_mm = np.where(gaps_mm <= _MAX_GAP_STEPS * step_mm, gaps_mm, step_mm) / 2
    bottoms_mm = depths_mm - np.append(step_mm / 2, reaches_mm)
    tops_mm = depths_mm + np.append(reaches_mm, step_mm / 2)
    images_mm = space.depths_mm + _TIE_MM
    below = np.searchsorted(bottoms_mm, images_mm) - 1
    return np.where((below >= 0) & (images_mm <= tops_mm[below]), below, -1)


def _fill(image: np.ndarray, plane: _Plane, corner: np.ndarray) -> None:
    """Draw a plane's polygons into an empty image whose first pixel is ``corner``.

    Unless they are XOR, one inside another is a hole, and those that overlap or repeat each other are joined.
    """
    if len(plane.polygons) == 1:
        image[...] = enclosed(plane.polygons[0] - corner, image.shape)
        return
    parts: dict[object, tuple[int, Box, np.ndarray]] = {}
    for polygon in plane.polygons:
        points = polygon - corner
        start, stop = (
            np.ceil(end).clip(0, image.shape).astype(int) for end in (points.min(0), points.max(0))
        )
        inside = enclosed(points - start, tuple(stop - start))
        key = len(parts) if plane.is_xor else (start.tobytes(), inside.tobytes())
        parts[key] = int(np.count_nonzero(inside)), box_between(start, stop), inside
    for area, box, inside in sorted(parts.values(), key=lambda part: -part[0]):
        if plane.is_xor:
            image[box] ^= inside
        elif np.count_nonzero(image[box] & inside) >= _MIN_HOLE_FRACTION * area:
            image[box] &= ~inside
        else:
            image[box] |= inside
