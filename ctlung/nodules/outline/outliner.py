"""A nodule's outline: each voxel near its rough surface is judged by a network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ctlung.boxes import Box, bounding_box
from ctlung.errors import InputError
from ctlung.imaging.rays import order_statistics, probe
from ctlung.learning.shipped import Predictor, shipped
from ctlung.nodules.outline.surface import FIRST_RADIUS_MM, Surface, fit_surface, haze
from ctlung.scan import Scan

# Along the ray from the centre and in two rings across it; in the slice and across the slices.
_ALONG = [(step, 0, 0) for step in (0, -4, -2.5, -1.5, -0.75, 0.75, 1.5, 2.5, 4, 6)]
_RING = [(0, np.sin(angle), np.cos(angle)) for angle in np.arange(6) * np.pi / 3]
_RAY_OFFSETS = np.vstack([_ALONG, np.multiply(_RING, 1.5), np.multiply(_RING, 3.5)])
_IN_SLICE = [(0, np.sin(angle), np.cos(angle)) for angle in np.arange(8) * np.pi / 4]
_ACROSS_SLICES = [(step, 0, 0) for step in (-4, -3, -2, -1, 1, 2, 3, 4)]
_SLICE_OFFSETS = np.vstack([_IN_SLICE, np.multiply(_IN_SLICE, 2.2), _ACROSS_SLICES])
_TO_AXIS = np.array([[1, 0.6, 0.6], [1, 0.3, 0.3], [1, 0, 0]])
_GRAIN_OFFSETS = np.moveaxis(np.mgrid[-8:9, -9:10:3, -8:9], 0, -1)
_SURE = 6.0
# Dice is highest in expectation at a probability of half the Dice, about 0.4.
_INSIDE_LOG_ODDS = -0.35
_VOXELS_PER_RADIUS = 9


@dataclass(frozen=True, eq=False)
class Shell:
    """The voxels of ``scan.hu[box]`` (which may have steps) by their distance outside a surface."""

    box: Box
    outside_mm: np.ndarray
    doubtful: np.ndarray
    offsets_mm: np.ndarray


def shell_of(scan: Scan, surface: Surface) -> Shell:
    """Large nodules are judged at every few voxels only, which bounds the time that an outline takes."""
    spacing, radius = np.array(scan.spacing_mm), surface.radius_mm
    width_mm = 1.2 + 0.35 * radius
    reach = (surface.radii_mm.max() + width_mm) / spacing
    steps = np.maximum(radius / _VOXELS_PER_RADIUS / spacing + 0.5, 1).astype(int)
    low = np.maximum(np.floor(surface.centre - reach), 0).astype(int)
    high = np.minimum(np.ceil(surface.centre + reach) + 1, scan.hu.shape).astype(int)
    box = tuple(slice(*ends) for ends in zip(low.tolist(), high.tolist(), steps.tolist(), strict=True))
    index = np.moveaxis(np.mgrid[box], 0, -1)
    offsets = ((index.reshape(-1, 3) - surface.centre) * spacing + 1e-4).astype(np.float32)
    distance = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    outside_mm = distance - surface.radii_toward(offsets / distance[:, None])
    doubtful = np.abs(outside_mm) < width_mm
    return Shell(
        box, outside_mm.reshape(index.shape[:3]), doubtful.reshape(index.shape[:3]), offsets[doubtful]
    )


def voxel_features(scan: Scan, surface: Surface, shell: Shell) -> np.ndarray:
    """A row for each doubtful voxel."""
    radius, offsets = surface.radius_mm, shell.offsets_mm
    unit_mm = max(0.8, radius / 10)
    distance = np.linalg.norm(offsets, axis=1)
    outward = offsets / distance[:, None]
    across = np.cross(outward, np.array([1, 0, 0], np.float32))
    across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-12
    frames = unit_mm * np.stack([outward, across, np.cross(outward, across)], axis=1)
    index = surface.centre + offsets / scan.spacing_mm
    hu = probe(scan.hu, scan.spacing_mm, index, _RAY_OFFSETS, frames)
    ray = surface.contrast(hu)
    # Readers draw slice by slice, so what a slice shows toward the nodule's axis counts.
    upward = np.where(offsets[:, 0] < 0, -0.85, 0.85) * unit_mm
    near = surface.contrast(probe(scan.hu, scan.spacing_mm, index, _SLICE_OFFSETS, upward))
    inward = probe(scan.hu, scan.spacing_mm, surface.centre, offsets[:, None] * _TO_AXIS)[0]
    column = np.column_stack([near[:, 16:20], ray[:, 0], near[:, 20:]])
    outside_mm = shell.outside_mm[shell.doubtful]
    overall = [surface.core_hu / 500, surface.lung_hu / 500, np.log(radius), surface.radii_mm.std() / radius]
    overall += _grain(scan, surface)
    columns = [
        ray[:, :10],
        *(np.sort(part, axis=1) for part in (ray[:, 10:16], ray[:, 16:], near[:, :8], near[:, 8:16])),
        column,
        # Thick slices that were interpolated show as kinks.
        np.sqrt(np.abs(np.diff(column, 2))),
        surface.contrast(inward),
        hu[:, [0, 3, 6, 8]] / 500,
        haze(hu[:, :10], surface.lung_hu),
        np.column_stack(
            [outside_mm / radius, outside_mm / unit_mm, distance / radius, np.abs(outward[:, 0])]
        ),
        np.abs(offsets[:, :1]) / radius,
        np.broadcast_to(overall, (len(hu), len(overall))),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32)


def _grain(scan: Scan, surface: Surface) -> list[float]:
    """How rough the image is across and within slices, which tells slice thickness, kernel and noise."""
    hu = probe(scan.hu, scan.spacing_mm, np.rint(surface.centre), _GRAIN_OFFSETS, 0.7)[0]
    bends = (np.abs(np.diff(hu, 2, axis)).ravel() for axis in (0, 2))
    return [float(np.log(3 + value)) for bend in bends for value in order_statistics(bend, [0.3, 0.8])]


@dataclass(frozen=True, eq=False)
class Outliner:
    """The two networks: for the log radius of each ray, and for the log odds of each voxel."""

    rays: Predictor
    voxels: Predictor

    @classmethod
    def shipped(cls) -> "Outliner":
        return cls(shipped("nodules/outline", "outline_rays"), shipped("nodules/outline", "outline_voxels"))

    def outline(
        self, scan: Scan, index: np.ndarray, radius_mm: float = FIRST_RADIUS_MM
    ) -> tuple[Box, np.ndarray]:
        """The tight box of the nodule at ``index``, and its mask, which is one piece and never empty."""
        surface = fit_surface(scan, index, radius_mm, self.rays)
        shell = shell_of(scan, surface)
        log_odds = np.where(shell.outside_mm < 0, _SURE, -_SURE).astype(np.float32)
        log_odds[shell.doubtful] = np.clip(
            self.voxels(voxel_features(scan, surface, shell))[:, 0], -_SURE, _SURE
        )
        for axis, part in enumerate(shell.box):
            log_odds = _stretch(log_odds, axis, part)
        corner = np.array([part.start for part in shell.box])
        mask = log_odds > _INSIDE_LOG_ODDS
        if not mask.any():
            mask[tuple(np.rint(surface.centre - corner).astype(int))] = True
        tight = bounding_box(mask)
        mask = _largest_piece(mask[tight])
        corner += [part.start for part in tight]
        tight = bounding_box(mask)
        starts = (corner + [part.start for part in tight]).tolist()
        return tuple(slice(a, a + n) for a, n in zip(starts, mask[tight].shape, strict=True)), mask[tight]


def _stretch(values: np.ndarray, axis: int, part: slice) -> np.ndarray:
    """Interpolate along an axis, from every ``part.step``-th voxel to all."""
    if part.step == 1:
        return values
    known = values.shape[axis]
    position = np.minimum(np.arange(part.stop - part.start) / part.step, known - 1)
    weights = np.maximum(1 - np.abs(position[:, None] - np.arange(known)), 0).astype(np.float32)
    return np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)


def _largest_piece(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    return mask if count == 1 else pieces == np.bincount(pieces[mask]).argmax()


def segment_nodule(scan: Scan, point_mm: ArrayLike) -> np.ndarray:
    """Outline a nodule or mass as the consensus of LIDC's readers would, from any point inside it.

    Parameters
    ----------
    point_mm : array_like
        DICOM patient (x, y, z). The point is taken to be in a nodule: that is not checked.

    Returns
    -------
    ndarray of bool
        On the scan's grid; one piece, never empty.
    """
    scan.require_hu()
    if np.shape(point_mm) != (3,):
        raise InputError(f"point_mm={point_mm!r}: give one point as (x, y, z) in millimetres.")
    index, last = scan.to_index(point_mm), np.subtract(scan.hu.shape, 1)
    if not np.all((index >= -0.5) & (index <= last + 0.5)):
        low, high = (tuple(scan.to_world(end).round(1).tolist()) for end in (0 * last, last))
        raise InputError(
            f"point_mm={np.asarray(point_mm).tolist()} is outside the scan, which spans {low} to "
            f"{high}. Give DICOM patient (x, y, z) in millimetres, not voxel indices."
        )
    return scan.paste(*Outliner.shipped().outline(scan, np.clip(index, 0, last)))
