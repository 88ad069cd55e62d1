"""Even out the steps between slices. A slice's height is how far along their normal it lies."""

from dataclasses import dataclass

import numpy as np

from ctlung.io.grids.resampling import interpolate, store

# Two missing slices leave three steps.
_MAX_GAP_STEPS = 3.5
# So many wide steps in a row, each within the tolerance and not too wide, are a change of spacing.
_MIN_RUN_STEPS = 3
_RUN_TOLERANCE = 0.05
_MAX_STEP_MM = 10
# A slice is in its place if it is off by a small fraction of the step, or by the rounding of scanners that
# state positions to 0.1 mm, as long as that is no large fraction.
_MIN_TOLERANCE_STEPS, _MAX_TOLERANCE_STEPS = 0.02, 0.2
_ROUNDING_MM = 0.101
_PHASE_BINS = 50
# Indices are rounded, so that a slice that is in its place is copied and not interpolated.
_EXACT_DECIMALS, _MEASURED_DECIMALS = 6, 3


@dataclass(frozen=True, eq=False)
class EvenSlices:
    """Even steps for the slices stored at ``heights_mm``.

    New slice k lies at the height ``start_mm + k * step_mm``, which is the fractional stored slice
    ``source_index[k]``.
    """

    heights_mm: np.ndarray
    start_mm: float
    step_mm: float
    source_index: np.ndarray

    @property
    def are_as_stored(self) -> bool:
        return np.array_equal(self.source_index, np.arange(len(self.heights_mm)))

    def holes(self) -> list[int]:
        """The stored slices after which more than two are missing. A run of wide steps is not a hole."""
        gaps_mm = np.diff(self.heights_mm)
        wide = np.flatnonzero(gaps_mm > _MAX_GAP_STEPS * self.step_mm).tolist()
        return [k for k in wide if gaps_mm[k] > _MAX_STEP_MM or not _is_in_run(gaps_mm, k)]

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The new slices, interpolated linearly between the stored ones in ``values``."""
        if self.are_as_stored:
            return values
        result = np.empty((len(self.source_index), *values.shape[1:]), values.dtype)
        for target, index in zip(result, self.source_index.tolist(), strict=True):
            if index.is_integer():
                target[...] = values[int(index)]
            else:
                store(target, interpolate(values, np.array([[index]]))[0])
        return result


def _is_in_run(gaps_mm: np.ndarray, k: int) -> bool:
    nearby = gaps_mm[max(k + 1 - _MIN_RUN_STEPS, 0) : k + _MIN_RUN_STEPS]
    return bool(np.isclose(nearby, gaps_mm[k], rtol=_RUN_TOLERANCE).sum() >= _MIN_RUN_STEPS)


def usual_step(heights_mm: np.ndarray) -> float:
    """The median step between two or more increasing heights: of two in the middle, the smaller."""
    steps_mm = np.sort(np.diff(heights_mm))
    return float(steps_mm[(len(steps_mm) - 1) // 2])


def even_slices(heights_mm: np.ndarray) -> EvenSlices:
    """The even steps that keep the most of two or more slices as they are."""
    step_mm = usual_step(heights_mm)
    return _with_gaps_filled(heights_mm, step_mm) or _on_commonest_lattice(heights_mm, step_mm)


def _with_gaps_filled(heights_mm: np.ndarray, step_mm: float) -> EvenSlices | None:
    """Even slices among which every stored one has its place, or None if there are no such."""
    new_index = np.concatenate([[0], np.rint(np.diff(heights_mm) / step_mm).clip(min=1).cumsum()])
    mean_step_mm = (heights_mm[-1] - heights_mm[0]) / new_index[-1]
    tolerance_mm = np.clip(_ROUNDING_MM, _MIN_TOLERANCE_STEPS * step_mm, _MAX_TOLERANCE_STEPS * step_mm)
    if np.abs(heights_mm[0] + new_index * mean_step_mm - heights_mm).max() > tolerance_mm:
        return None
    source_index = np.interp(np.arange(new_index[-1] + 1), new_index, np.arange(len(heights_mm)))
    return EvenSlices(heights_mm, heights_mm[0], mean_step_mm, source_index.round(_EXACT_DECIMALS))


def _on_commonest_lattice(heights_mm: np.ndarray, step_mm: float) -> EvenSlices:
    """Slices ``step_mm`` apart, shifted so that as many as possible fall on stored ones."""
    # A slice's phase is how far past a whole number of steps from the first it lies.
    phases = np.rint((heights_mm - heights_mm[0]) / step_mm * _PHASE_BINS).astype(int) % _PHASE_BINS
    anchor_mm = heights_mm[phases == np.bincount(phases).argmax()][0]
    first, last = np.rint((heights_mm[[0, -1]] - anchor_mm) / step_mm)
    new_heights_mm = anchor_mm + np.arange(first, last + 1) * step_mm
    source_index = np.interp(new_heights_mm, heights_mm, np.arange(len(heights_mm)))
    return EvenSlices(heights_mm, new_heights_mm[0], step_mm, source_index.round(_MEASURED_DECIMALS))
