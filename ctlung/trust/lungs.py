"""Checks of the lungs that were found: their size and their density. Each gives a warning or None."""

import numpy as np

from ctlung.segmentation.morphology import binary_erosion, binary_opening
from ctlung.trust.sampling import SIDE_NAMES, STEP_MM, ChestSample, places_in

# About half of an adult's lungs at the end of a quiet breath. An abdominal scan shows less.
MIN_VOLUME_ML = 1200
MIN_HEIGHT_MM = 120
# A lung is missing if it has less than this fraction of the other's volume.
MIN_SIDE_RATIO = 0.1
# Breathing out raises a lung's median to about -700 HU.
MAX_MEDIAN_HU = -600
# Opacity is widespread if it fills this fraction of the periphery of each lung, or this much of one. One
# tumour of 6 cm fills a tenth of one.
MAX_OPACITY_IN_BOTH = 0.007
MAX_OPACITY_IN_ONE = 0.15

# Opaque lung holds this many times the tissue of the lung at its height above the table. Gravity and a
# shallow breath then do not count. In emphysema, where that ratio means little, it must be this dense too.
_OPAQUE_TISSUE_RATIO = 1.6
_MIN_OPAQUE_HU = -800
_EMPTY_HU = -1000
# A patch holds a ball of this radius, which no peripheral vessel does. As much is left off the pleura.
_PATCH_RADIUS_MM = 4.5
# The wide vessels lie in the middle of the lungs' box, in an ellipsoid with this centre and these radii, as
# fractions of the box along (slices, rows, columns).
_HILA_CENTER = (0.45, 0.55, 0.5)
_HILA_RADII = (0.36, 0.3, 0.34)


def measure_height_mm(sample: ChestSample) -> float:
    """How far the lungs reach from head to foot."""
    return len(sample.lungs[sample.lung_box]) * STEP_MM


def check_extent(sample: ChestSample | None) -> str | None:
    """Whether there is too little lung for an adult's whole chest. Without a sample there is next to none."""
    if sample is None:
        finding = "next to no lung"
    else:
        volume_ml, height_mm = sum(map(sample.volume_ml, SIDE_NAMES)), measure_height_mm(sample)
        if volume_ml >= MIN_VOLUME_ML and height_mm >= MIN_HEIGHT_MM:
            return None
        finding = f"only {volume_ml:.0f} ml of lung over {height_mm:.0f} mm"
    return (
        f"The scan shows {finding}, which is too little for an adult's chest. "
        "Check that this is the chest series, and that no slices are missing."
    )


def check_both_lungs(sample: ChestSample) -> str | None:
    """Whether a lung is missing."""
    smaller, larger = sorted(SIDE_NAMES, key=sample.volume_ml)
    if sample.volume_ml(smaller) >= MIN_SIDE_RATIO * sample.volume_ml(larger):
        return None
    return (
        f"The {SIDE_NAMES[smaller]} lung is missing: {sample.volume_ml(smaller):.0f} ml was found, against "
        f"{sample.volume_ml(larger):.0f} ml on the {SIDE_NAMES[larger]}. "
        "Look whether it is out of the field, removed or airless, since that side was not searched."
    )


def measure_median_hu(sample: ChestSample) -> dict[int, float]:
    """The median of each lung that is there, by side."""
    values = {side: sample.hu[sample.lungs == side] for side in SIDE_NAMES}
    enough = MIN_SIDE_RATIO * max(map(len, values.values()))
    return {side: float(np.median(hu)) for side, hu in values.items() if len(hu) >= enough}


def check_density(sample: ChestSample) -> str | None:
    """Whether a lung is much denser than breathing out makes it."""
    dense = [
        f"the {SIDE_NAMES[side]} lung has a median of {median_hu:.0f} HU"
        for side, median_hu in measure_median_hu(sample).items()
        if median_hu > MAX_MEDIAN_HU
    ]
    if not dense:
        return None
    return (
        f"Lung is very dense: {' and '.join(dense)}, where -900 to -700 is usual. "
        "Look through the slices yourself, since nodules hardly stand out from such lung."
    )


def measure_opacity(sample: ChestSample) -> dict[int, float]:
    """The fraction of each lung's periphery that lies in patches of ground glass or consolidation."""
    hu, lungs = sample.hu[sample.lung_box], sample.lungs[sample.lung_box]
    inside = binary_erosion(lungs > 0, _PATCH_RADIUS_MM, STEP_MM)
    is_opaque = np.zeros(hu.shape, bool)
    for row in np.flatnonzero(inside.any(axis=(0, 2))):
        tissue = np.median(hu[:, row][inside[:, row]]) - _EMPTY_HU
        is_opaque[:, row] = hu[:, row] > max(_EMPTY_HU + _OPAQUE_TISSUE_RATIO * tissue, _MIN_OPAQUE_HU)
    patches = binary_opening(is_opaque & inside, _PATCH_RADIUS_MM, STEP_MM)

    axes = zip(places_in(hu.shape), _HILA_CENTER, _HILA_RADII, strict=True)
    is_peripheral = sum(((place - center) / radius) ** 2 for place, center, radius in axes) > 1
    peripheries = {side: inside & is_peripheral & (lungs == side) for side in SIDE_NAMES}
    return {side: float(patches[where].mean()) if where.any() else 0.0 for side, where in peripheries.items()}


def check_opacity(sample: ChestSample) -> str | None:
    """Whether opacities are spread over both lungs, or over much of one."""
    opacity = measure_opacity(sample)
    if min(opacity.values()) <= MAX_OPACITY_IN_BOTH and max(opacity.values()) <= MAX_OPACITY_IN_ONE:
        return None
    right, left = opacity.values()
    return (
        f"Opacity is widespread, as in pneumonia: it fills {right:.1%} of the right lung's periphery and "
        f"{left:.1%} of the left's. Look at each finding, since such patches pass for malignant nodules."
    )
