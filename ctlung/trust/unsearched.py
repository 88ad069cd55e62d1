"""Dense regions where lung should be. They lie outside the lung mask, so the detector does not see them.

Three signs cover the chest: the other side in its upper part, the ribs at its back, and the lungs' sizes
lower down, where the heart and the liver make the two sides differ anyway.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ctlung.boxes import bounding_box
from ctlung.segmentation.morphology import binary_closing, binary_opening, largest_piece
from ctlung.segmentation.seeds import LEFT, RIGHT
from ctlung.trust.sampling import SAMPLE_ML, SIDE_NAMES, STEP_MM, ChestSample, places_in

# A tilted or crooked chest gives up to about 10 ml.
MAX_MIRRORED_ML = 20
# Ribs lie on the pleura, so at most one sample falls between them.
MAX_RIB_GAP_MM = 9
# The heart takes up to a third off the left lung, and one side of the diaphragm can stand 3 cm higher.
MIN_VOLUME_RATIO = 0.5
MAX_BASE_DIFFERENCE_MM = 60

# Fluid, tumour and airless lung lie between fat and bone.
_DENSE_RANGE_HU = (-50, 150)
# Below this fraction of the lungs' height, the heart has no counterpart on the other side.
_ABOVE_HEART = 0.6
# Nor has the mediastinum, this far to either side of the midline, or the aorta, up to this height.
_MEDIASTINUM_MM = 15
_AORTA_MM = 55
_ABOVE_AORTA = 0.8
# The midline is halfway between the lungs' outer edges, in this band of their height.
_MIDLINE_BAND = (0.5, 0.8)
_OUTER_EDGE_QUANTILE = 0.05
# Noise leaves holes of one sample. A region counts where it holds a ball too thick for the chest wall's
# layers, which are all that a tilt puts opposite to lung.
_HOLE_RADIUS_MM = 3.0
_REGION_RADIUS_MM = 10.0

# Any stretch of the back this long holds a rib.
_RIB_PERIOD_MM = 39
# The gap is measured behind the middle of each lung: in these fractions of its height and of its width.
_BACK_HEIGHTS = (0.3, 0.8)
_BACK_WIDTHS = (0.25, 0.75)
# A lung's base is the level with this fraction of the lung below it.
_BASE_QUANTILE = 0.02


class Sign(NamedTuple):
    """The strongest sign of one kind: its size, and its side and fractional index in the sample."""

    size: float
    side: int
    index_in_sample: np.ndarray


_NO_SIGN = Sign(0.0, RIGHT, np.zeros(3))


def check_unsearched(sample: ChestSample) -> str | None:
    """Whether a large dense region takes the place of lung. The sample must show both lungs."""
    findings = []
    if (region := measure_mirrored_ml(sample)).size > MAX_MIRRORED_ML:
        findings.append(
            f"at least {region.size:.0f} ml of tissue on the {SIDE_NAMES[region.side]}, around "
            f"{sample.describe_place(region.index_in_sample)}, lies where the other side has lung"
        )
    if (gap := measure_rib_gap_mm(sample)).size > MAX_RIB_GAP_MM:
        findings.append(
            f"a layer of {gap.size:.0f} mm parts the {SIDE_NAMES[gap.side]} lung from the ribs behind "
            f"{sample.describe_place(gap.index_in_sample)}"
        )
    smaller, larger = sorted(SIDE_NAMES, key=sample.volume_ml)
    if (ratio := sample.volume_ml(smaller) / sample.volume_ml(larger)) < MIN_VOLUME_RATIO:
        findings.append(f"the {SIDE_NAMES[smaller]} lung has only {ratio:.0%} of the other's volume")
    if abs(higher_mm := measure_base_difference_mm(sample)) > MAX_BASE_DIFFERENCE_MM:
        side = SIDE_NAMES[RIGHT if higher_mm > 0 else LEFT]
        findings.append(f"the {side} lung ends {abs(higher_mm):.0f} mm above the other's base")
    if not findings:
        return None
    return (
        f"A large dense region was not searched: {', and '.join(findings)}. "
        "Look there for a tumour, an effusion or collapsed lung."
    )


def measure_mirrored_ml(sample: ChestSample) -> Sign:
    """The largest region of the upper chest that is dense and not searched, but is lung in the mirror."""
    slices, rows, _ = sample.lung_box
    (heights,) = places_in([slices.stop - slices.start])
    first = slices.start + np.count_nonzero(heights < _ABOVE_HEART)
    upper = np.s_[first : slices.stop, rows]
    lungs, midline = sample.lungs[upper], _midline_column(sample)
    columns = np.arange(lungs.shape[2])
    mirrored = lungs.take(np.rint(2 * midline - columns).astype(int), axis=2, mode="clip")

    leftward_mm = (columns - midline) * STEP_MM
    left_edge_mm = np.where(heights[heights >= _ABOVE_HEART] < _ABOVE_AORTA, _AORTA_MM, _MEDIASTINUM_MM)
    on_right = (mirrored == LEFT) & (leftward_mm < -_MEDIASTINUM_MM)
    on_left = (mirrored == RIGHT) & (leftward_mm > left_edge_mm[:, None, None])
    candidates = (on_right | on_left) & ~sample.is_searched[upper] & _is_dense(sample.hu[upper])
    # The padding keeps the array's faces from counting as more of a region.
    closed = np.pad(binary_closing(candidates, _HOLE_RADIUS_MM, STEP_MM), 1)
    regions = binary_opening(closed, _REGION_RADIUS_MM, STEP_MM)[1:-1, 1:-1, 1:-1]
    if not regions.any():
        return _NO_SIGN
    largest = np.argwhere(largest_piece(regions))
    index = largest.mean(axis=0) + np.array([first, rows.start, 0])
    return Sign(len(largest) * SAMPLE_ML, RIGHT if index[2] < midline else LEFT, index)


def _is_dense(hu: np.ndarray) -> np.ndarray:
    low_hu, high_hu = _DENSE_RANGE_HU
    return (hu > low_hu) & (hu < high_hu)


def _midline_column(sample: ChestSample) -> float:
    """It goes by the lungs' outer edges, since disease shifts their inner ones."""
    band = sample.lungs[_part_of(sample.lung_box[0], _MIDLINE_BAND)]
    right, left = (np.count_nonzero(band == side, axis=(0, 1)) for side in (RIGHT, LEFT))
    if not (right.any() and left.any()):
        return (sample.lung_box[2].start + sample.lung_box[2].stop - 1) / 2
    return (
        _quantile_index(right, _OUTER_EDGE_QUANTILE) + _quantile_index(left, 1 - _OUTER_EDGE_QUANTILE)
    ) / 2


def measure_rib_gap_mm(sample: ChestSample) -> Sign:
    """The thickest dense layer between a lung and the ribs behind it, where fluid gathers."""
    return max((_rib_gap_mm(sample, side) for side in SIDE_NAMES), key=lambda sign: sign.size)


def _rib_gap_mm(sample: ChestSample, side: int) -> Sign:
    slices, _, columns = bounding_box(sample.lungs == side)
    slices, columns = _part_of(slices, _BACK_HEIGHTS), _part_of(columns, _BACK_WIDTHS)
    middle = np.s_[slices, :, columns]
    hu, rows = sample.hu[middle], np.arange(sample.hu.shape[1], dtype=np.int16)[:, None]
    # These arrays are indexed (slice, column): a line from front to back gives one value.
    back_row = (sample.is_searched[middle] * rows).max(axis=1)
    is_behind = rows > back_row[:, None]
    is_bone = is_behind & (hu >= _DENSE_RANGE_HU[1])
    # Fat does not count, since it can line the ribs of a healthy chest.
    in_layer = is_behind & (rows < is_bone.argmax(axis=1)[:, None]) & (hu > _DENSE_RANGE_HU[0])
    gaps = np.where(is_bone.any(axis=1) & (back_row > 0), in_layer.sum(axis=1), np.inf)
    # A line between two ribs meets the shoulder blade or nothing, so the nearest rib speaks for it.
    gaps = ndimage.minimum_filter1d(gaps, round(_RIB_PERIOD_MM / STEP_MM), axis=0)
    by_slice = np.median(np.where(np.isfinite(gaps), gaps, 0), axis=1)
    level = int(by_slice.argmax())
    index = [slices.start + level, np.median(back_row[level]), (columns.start + columns.stop - 1) / 2]
    return Sign(float(by_slice[level]) * STEP_MM, side, np.array(index))


def measure_base_difference_mm(sample: ChestSample) -> float:
    """How far the right lung's base lies above the left's."""
    right, left = (
        _quantile_index(np.count_nonzero(sample.lungs == side, axis=(1, 2)), _BASE_QUANTILE)
        for side in (RIGHT, LEFT)
    )
    return (right - left) * STEP_MM


def _part_of(span: slice, fractions: tuple[float, float]) -> slice:
    """The part of a span between two fractions of its length. It holds at least one index."""
    start, stop = (span.start + int(fraction * (span.stop - span.start)) for fraction in fractions)
    return slice(start, max(stop, start + 1))


def _quantile_index(counts: np.ndarray, fraction: float) -> int:
    """The index up to which the counts add up to this fraction of their sum."""
    return int(np.searchsorted(np.cumsum(counts), fraction * counts.sum()))
