"""The few voxels that the checks look at, on the same grid for every scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctlung.boxes import Box, bounding_box
from ctlung.nodules.nodule import Nodule
from ctlung.scan import Scan
from ctlung.segmentation.seeds import LEFT, RIGHT

STEP_MM = 3.0
SAMPLE_ML = STEP_MM**3 / 1000
SIDE_NAMES = {RIGHT: "right", LEFT: "left"}

# A first look at the whole field takes every third sample.
_FIELD_STRIDE = 3
# Around the lungs, along (slices, rows, columns): room for the ribs, and for an effusion behind a lung.
_MARGINS_MM = np.array([9, 72, 18])


@dataclass(frozen=True, eq=False)
class ChestSample:
    """Single voxels, `STEP_MM` apart along each axis, in and around the lungs. Thicker slices repeat.

    Attributes
    ----------
    hu, lungs : ndarray
        The scan's values, and the lungs' labels.
    is_searched : ndarray of bool
        In a lung or in a finding.
    lung_box : Box
        Where the lungs lie in these arrays.
    origin_mm : ndarray
        Patient (x, y, z) of the first sample.
    scan_slices : ndarray
        The scan's index of each slice of these arrays.
    surroundings_hu : ndarray
        A flat, sparser sample of all that is not lung in the round field of view.
    """

    hu: np.ndarray
    lungs: np.ndarray
    is_searched: np.ndarray
    lung_box: Box
    origin_mm: np.ndarray
    scan_slices: np.ndarray
    surroundings_hu: np.ndarray

    def volume_ml(self, side: int) -> float:
        """The volume of the lung `RIGHT` or `LEFT`."""
        return np.count_nonzero(self.lungs == side) * SAMPLE_ML

    def describe_place(self, index: np.ndarray) -> str:
        """A fractional index of these arrays as a patient point, in words."""
        return "({:z.0f}, {:z.0f}, {:z.0f}) mm".format(*(self.origin_mm + STEP_MM * index[::-1]))


def sample_chest(scan: Scan, lungs: np.ndarray, nodules: Sequence[Nodule] = ()) -> ChestSample | None:
    """The sample of a scan, or None if the lungs are too small for it to meet them."""
    # For each axis, the scan's index of each sample.
    grid = [
        np.arange(min(STEP_MM / step_mm, size) / 2, size, STEP_MM / step_mm).astype(int)
        for size, step_mm in zip(scan.hu.shape, scan.spacing_mm, strict=True)
    ]
    sparse = [indices[::_FIELD_STRIDE] for indices in grid]
    is_lung = _take(lungs, sparse) > 0
    if not is_lung.any():
        return None
    near = bounding_box(is_lung, (_MARGINS_MM // (_FIELD_STRIDE * STEP_MM)).astype(int) + 1)
    grid = [
        indices[_FIELD_STRIDE * part.start : _FIELD_STRIDE * part.stop]
        for indices, part in zip(grid, near, strict=True)
    ]
    labels = _take(lungs, grid)
    return ChestSample(
        hu=_take(scan.hu, grid),
        lungs=labels,
        is_searched=(labels > 0) | _in_nodules(nodules, grid),
        lung_box=bounding_box(labels),
        origin_mm=scan.to_world([indices[0] for indices in grid]),
        scan_slices=grid[0],
        surroundings_hu=_take(scan.hu, sparse)[~is_lung & _round_field(is_lung.shape[1:])],
    )


def places_in(shape: Sequence[int]) -> tuple[np.ndarray, ...]:
    """For each axis, the place of each sample from 0 to 1, shaped to broadcast."""
    return np.ix_(*((np.arange(size) + 0.5) / size for size in shape))


def _take(volume: np.ndarray, grid: Sequence[np.ndarray]) -> np.ndarray:
    slices, rows, columns = grid
    # Whole rows are copied first, which is several times as fast as indexing all three axes at once.
    return volume[slices[:, None], rows].take(columns, axis=2)


def _in_nodules(nodules: Sequence[Nodule], grid: Sequence[np.ndarray]) -> np.ndarray:
    inside = np.zeros([len(indices) for indices in grid], bool)
    for nodule in nodules:
        axes = list(zip(grid, nodule.box, strict=True))
        box = tuple(slice(*np.searchsorted(indices, [part.start, part.stop])) for indices, part in axes)
        within = [indices[span] - part.start for (indices, part), span in zip(axes, box, strict=True)]
        inside[box] |= _take(nodule.mask, within)
    return inside


def _round_field(shape: Sequence[int]) -> np.ndarray:
    """A slice without its corners, which scanners fill with padding."""
    rows, columns = places_in(shape)
    return np.hypot(rows - 0.5, columns - 0.5) < 0.5
