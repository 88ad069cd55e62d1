"""From an outline to a `Nodule`: its size, side and type."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ctlung._threads import serial_blas
from ctlung._types import checks_types
from ctlung.boxes import Box, bounding_box
from ctlung.errors import InputError
from ctlung.learning.shipped import Predictor
from ctlung.nodules.density import nodule_type, shipped_type_model
from ctlung.nodules.interior import find_cavities, find_solid_part
from ctlung.nodules.nodule import Nodule
from ctlung.scan import Scan
from ctlung.segmentation.masses import shows_chest
from ctlung.segmentation.midline import scan_middle
from ctlung.segmentation.morphology import largest_piece
from ctlung.segmentation.seeds import LEFT

# Widths are measured every 2 degrees.
_CALIPER_ANGLES = 90
# Pixel centres lie inside the outline by a quarter pixel at each end where it is widest, and by half a pixel
# where it is flat.
_BEYOND_CENTERS_PIXELS = 0.75
# A lung is far too large to slip between these voxels.
_LUNG_STRIDE = 4


@checks_types
def describe_nodule(
    scan: Scan, mask: ArrayLike, lungs: np.ndarray | None = None, score: float = math.nan
) -> Nodule:
    """Measure and type an outline from any source, as `detect_nodules` does its own.

    Parameters
    ----------
    scan : Scan
    mask : array_like
        On the scan's grid. The nodule is where it is not zero, and is kept as it is.
    lungs : ndarray, optional
        The labels of `segment_lungs`, which give the side. Without them, the middle of the body does.
    score : float
        A detection score, if it has one.

    Returns
    -------
    Nodule

    Examples
    --------
    >>> ball = np.linalg.norm(np.mgrid[-15:16, -15:16, -15:16], axis=0) < 5
    >>> describe_nodule(Scan(np.where(ball, 30, -850), (1, 1, 1)), ball)
    <Nodule: 9.7 mm, solid, left, at (15.0, 15.0, 15.0) mm, score nan>
    """
    scan.require_calibration()
    labels = scan.as_labels(np.asarray(mask))
    if not labels.any():
        raise InputError("mask: it is empty. Mark at least one voxel of the nodule.")
    box = bounding_box(labels)
    return describe_box(scan, box, labels[box] > 0, None if lungs is None else scan.as_labels(lungs), score)


def describe_box(
    scan: Scan, box: Box, inside: np.ndarray, lungs: np.ndarray | None, score: float = math.nan
) -> Nodule:
    """`describe_nodule` for the bool mask ``inside`` of ``scan.hu[box]``, and lungs that are checked."""
    index = scan.to_index(scan.size_of(box, inside).center_mm)
    label = 0 if lungs is None else _nearest_label(scan, lungs, index)
    return measure_nodule(scan, box, inside, score, side_of(scan, lungs, index, label), shipped_type_model())


@serial_blas()
def measure_nodule(
    scan: Scan, box: Box, mask: np.ndarray, score: float, side: str, type_model: Predictor
) -> Nodule:
    """The nodule whose outline is ``mask`` on ``scan.hu[box]``."""
    size = scan.size_of(box, mask)
    pixel_mm = scan.spacing_mm[1:]
    long_axis_mm, short_axis_mm = axial_axes_mm(mask, pixel_mm)
    cavities = find_cavities(scan, box, mask)
    # A cavity's gas would pass for ground glass, so its wall gives the type.
    wall = mask & ~cavities
    kind = nodule_type(scan, box, wall if wall.any() else mask, type_model)
    return Nodule(
        center_mm=size.center_mm,
        score=score,
        diameter_mm=size.diameter_mm,
        volume_mm3=size.volume_mm3,
        long_axis_mm=long_axis_mm,
        short_axis_mm=short_axis_mm,
        mean_hu=float(scan.hu[box][mask].mean()),
        side=side,
        type=kind,
        box=box,
        mask=mask,
        solid_part_mm=solid_part_mm(scan, box, mask, kind, long_axis_mm),
        cavity_mm=_long_axis_mm(largest_piece(cavities), pixel_mm),
    )


def solid_part_mm(scan: Scan, box: Box, mask: np.ndarray, kind: str, long_axis_mm: float) -> float:
    """The long axis of the solid part of a nodule of the type ``kind``."""
    if kind == "part-solid":
        return _long_axis_mm(find_solid_part(scan, box, mask), scan.spacing_mm[1:])
    return 0.0 if kind == "ground-glass" else long_axis_mm


def _long_axis_mm(mask: np.ndarray, pixel_mm: tuple[float, ...]) -> float:
    return axial_axes_mm(mask, pixel_mm)[0] if mask.any() else 0.0


def side_of(scan: Scan, lungs: np.ndarray | None, index: np.ndarray, label: int) -> str:
    """The patient's "left" or "right", for a fractional index at which ``lungs`` has ``label``.

    A mask with no left lung may not tell the sides apart at all. Then `parting_column` decides.
    """
    if label == LEFT or (lungs is not None and (_thinned(lungs) == LEFT).any()):
        is_left = label == LEFT
    else:
        is_left = index[2] > parting_column(scan)
    return "left" if is_left else "right"


def parting_column(scan: Scan) -> float:
    """The column beyond which the patient's left lies: the body's middle, or in a crop the plane x = 0."""
    return scan_middle(scan) if shows_chest(scan) else float(scan.to_index((0, 0, 0))[2])


def _thinned(lungs: np.ndarray) -> np.ndarray:
    return lungs[::_LUNG_STRIDE, ::_LUNG_STRIDE, ::_LUNG_STRIDE]


def _nearest_label(scan: Scan, lungs: np.ndarray, index: np.ndarray) -> int:
    """The label of the lung at a fractional index, or else of the nearest: an outline may lie outside."""
    if label := lungs[tuple(np.rint(index).astype(int))]:
        return int(label)
    voxels = np.argwhere(_thinned(lungs)) * _LUNG_STRIDE
    if not len(voxels):
        return 0
    nearest = np.linalg.norm((voxels - index) * scan.spacing_mm, axis=1).argmin()
    return int(lungs[tuple(voxels[nearest])])


def axial_axes_mm(mask: np.ndarray, pixel_mm: tuple[float, ...]) -> tuple[float, float]:
    """The long and the short axis, as callipers measure them: to the outer edge of the pixels."""
    angles = np.arange(_CALIPER_ANGLES) * np.pi / _CALIPER_ANGLES
    directions_mm = np.stack([np.sin(angles), np.cos(angles)]) * np.array(pixel_mm)[:, None]
    # Only the two ends of each row can be extreme. `reach_mm` is shaped (end, row, angle).
    slices, rows = np.nonzero(mask.any(axis=2))
    first = mask[slices, rows].argmax(axis=1)
    last = mask.shape[2] - 1 - mask[slices, rows, ::-1].argmax(axis=1)
    reach_mm = np.stack([np.column_stack([rows, columns]) @ directions_mm for columns in (first, last)])
    slice_starts = np.flatnonzero(np.diff(slices, prepend=-1))
    widths_mm = np.maximum.reduceat(reach_mm.max(axis=0), slice_starts)
    widths_mm -= np.minimum.reduceat(reach_mm.min(axis=0), slice_starts)
    widths_mm += _BEYOND_CENTERS_PIXELS * np.linalg.norm(directions_mm, axis=0)
    widest_slice, angle = np.unravel_index(widths_mm.argmax(), widths_mm.shape)
    right_angle = (angle + _CALIPER_ANGLES // 2) % _CALIPER_ANGLES
    return float(widths_mm[widest_slice, angle]), float(widths_mm[widest_slice, right_angle])
