"""Even out the steps between slices."""

from dataclasses import dataclass

import numpy as np

from ctlung.io.geometry import store

# Two missing slices leave three steps.
_WIDEST_GAP_STEPS = 3.5


@dataclass(frozen=True, eq=False)
class Spacing:
    """Even steps for slices at ``heights``: new slice k lies at fractional old slice ``index[k]``."""

    heights: np.ndarray
    start: float
    step: float
    index: np.ndarray

    @property
    def is_even(self) -> bool:
        return np.array_equal(self.index, np.arange(len(self.heights)))

    def holes(self) -> list[int]:
        """The slices after which more than two are missing. A run of wide steps is not a hole."""
        gaps = np.diff(self.heights)
        found = []
        for k in np.flatnonzero(gaps > _WIDEST_GAP_STEPS * self.step).tolist():
            alike = np.isclose(gaps[max(k - 2, 0) : k + 3], gaps[k], rtol=0.05)
            if alike.sum() < 3 or gaps[k] > 10:
                found.append(k)
        return found

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Interpolate linearly between the slices of ``values``."""
        if self.is_even:
            return values
        result = np.empty((len(self.index), *values.shape[1:]), values.dtype)
        for target, place in zip(result, self.index.tolist(), strict=True):
            below, weight = int(place), np.float32(place % 1)
            if weight:
                store(target, values[below] * (1 - weight) + values[below + 1] * weight)
            else:
                target[...] = values[below]
        return result


def usual_step(heights: np.ndarray) -> float:
    """The median step between two or more increasing heights."""
    return float(np.sort(np.diff(heights))[(len(heights) - 2) // 2])


def even_spacing(heights: np.ndarray) -> Spacing:
    """The even steps that keep the most of two or more slices as they are."""
    step = usual_step(heights)
    # Some scanners round positions to 0.1 mm.
    tolerance = min(max(0.02 * step, 0.101), 0.2 * step)
    counts = np.concatenate([[0], np.rint(np.diff(heights) / step).clip(1).cumsum()])
    mean_step = (heights[-1] - heights[0]) / counts[-1]
    if np.abs(heights[0] + counts * mean_step - heights).max() <= tolerance:
        index = np.interp(np.arange(counts[-1] + 1), counts, np.arange(len(heights)))
        return Spacing(heights, heights[0], mean_step, index.round(6))
    phases = np.rint((heights - heights[0]) / step * 50).astype(int) % 50
    anchor = heights[np.argmax(phases == np.bincount(phases).argmax())]
    first, last = np.rint((heights[[0, -1]] - anchor) / step)
    places = anchor + np.arange(first, last + 1) * step
    return Spacing(heights, places[0], step, np.interp(places, heights, np.arange(len(heights))).round(3))
