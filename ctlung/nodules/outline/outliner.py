"""A nodule's outline: one network fits a rough surface, and another judges each voxel near it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctlung._threads import serial_blas
from ctlung.boxes import Box, corner_of, tightened
from ctlung.errors import InputError
from ctlung.imaging.resampling import linear_weights
from ctlung.learning.shipped import Predictor, shipped
from ctlung.nodules.interior import with_cavity_filled
from ctlung.nodules.outline.shell import shell_of, voxel_features
from ctlung.nodules.outline.surface import FIRST_RADIUS_MM, fit_surface
from ctlung.scan import Scan
from ctlung.segmentation.morphology import largest_piece

# Given to the voxels beyond the shell, and a limit on the others, so that interpolation stays smooth.
_SURE_LOG_ODDS = 6.0


@dataclass(frozen=True, eq=False)
class Outliner:
    """The two networks: for the length of each ray, and for the odds that each voxel is inside."""

    rays: Predictor
    voxels: Predictor

    @classmethod
    def shipped(cls) -> "Outliner":
        return cls(shipped("nodules/outline", "outline_rays"), shipped("nodules/outline", "outline_voxels"))

    @serial_blas()
    def outline(
        self, scan: Scan, index: np.ndarray, radius_mm: float = FIRST_RADIUS_MM
    ) -> tuple[Box, np.ndarray]:
        """The tight box of the nodule at a fractional index, and its mask: one piece, and never empty."""
        surface = fit_surface(scan, index, radius_mm, self.rays)
        shell = shell_of(scan, surface)
        log_odds = np.where(shell.outside_mm < 0, _SURE_LOG_ODDS, -_SURE_LOG_ODDS).astype(np.float32)
        judged = self.voxels(voxel_features(scan, surface, shell))
        log_odds[shell.is_doubtful] = judged.clip(-_SURE_LOG_ODDS, _SURE_LOG_ODDS)
        mask = _at_every_voxel(log_odds, shell.box) > self.voxels.threshold_log_odds
        if not mask.any():
            mask[tuple(np.rint(surface.center_index - corner_of(shell.box)).astype(int))] = True
        box, mask = tightened(shell.box, mask)
        return tightened(box, largest_piece(mask))


def _at_every_voxel(values: np.ndarray, box: Box) -> np.ndarray:
    """Interpolate the values of a box with steps to all of its voxels."""
    for axis, part in enumerate(box):
        if part.step > 1:
            known = values.shape[axis]
            places = np.minimum(np.arange(part.stop - part.start) / part.step, known - 1)
            weights = linear_weights(places[:, None] - np.arange(known)).astype(np.float32)
            values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
    return values


def segment_nodule(scan: Scan, point_mm: ArrayLike) -> np.ndarray:
    """Outline a nodule or mass as the consensus of LIDC's readers would, from any point inside it.

    Parameters
    ----------
    scan : Scan
    point_mm : array_like
        DICOM patient (x, y, z). The point is taken to be in a nodule or in its cavity: that is not checked.

    Returns
    -------
    ndarray of bool
        On the scan's grid; one piece, never empty.

    References
    ----------
    The outlines that it learned from are those of Armato et al., Medical Physics, 2011 (LIDC-IDRI).
    """
    scan.require_hu()
    if np.shape(point_mm) != (3,):
        raise InputError(f"point_mm={point_mm!r}: give one point as (x, y, z) in millimetres.")
    index, last = scan.to_index(point_mm), np.subtract(scan.hu.shape, 1)
    if not np.all((index >= -0.5) & (index <= last + 0.5)):
        low, high = (tuple(scan.to_world(end).round(1).tolist()) for end in ((0, 0, 0), last))
        raise InputError(
            f"point_mm={np.asarray(point_mm).tolist()} is outside the scan, which spans {low} to "
            f"{high}. Give DICOM patient (x, y, z) in millimetres, not voxel indices."
        )
    index = np.clip(index, 0, last)
    # The networks start from tissue, and would outline a bit of a cavity's wall.
    return scan.paste(*Outliner.shipped().outline(with_cavity_filled(scan, index), index))
