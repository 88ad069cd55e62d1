"""Checks of the image itself: its slices, its noise and its calibration. Each gives a warning or None."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ctlung.scan import Scan
from ctlung.segmentation.aerated import block_means
from ctlung.segmentation.body import TISSUE_HU
from ctlung.segmentation.morphology import binary_erosion
from ctlung.trust.sampling import ChestSample

# Routine chests have slices of up to 5 mm, and the models learned from none thicker.
MAX_SLICE_MM = 6.0
# The smallest nodule that is sought, of 3 mm, must not fit between two slices.
MAX_GAP_MM = 2.5

# Sharp kernels give up to 40 HU. From about 60 HU on, nodules of 5 mm begin to be lost.
MAX_NOISE_HU = 55

# Air is -1000 HU by definition. Scatter and blankets raise it by some tens.
MAX_AIR_HU = -930
# The commonest soft tissue is fat or muscle, whichever the patient has more of.
FAT_RANGE_HU = (-150, -60)
MUSCLE_RANGE_HU = (10, 100)
# Nothing in the chest wall is darker than fat.
MIN_DARKEST_TISSUE_HU = -170

# Most of what is dark outside the lungs is room air. The rest, such as the table's foam, is denser.
_AIR_QUANTILE = 0.25
# A field that shows less air than this fraction of itself may show only airways and the lungs' rim.
_MIN_AIR_FRACTION = 0.1
# Very dense lung stays below this, and fat stays above it even if it is far off.
_MAX_LUNG_HU = -300
_DARKEST_TISSUE_QUANTILE = 0.02
_TISSUE_BINS_HU = np.arange(-400, 401, 5)
_PEAK_SMOOTHING_BINS = 2
# Tissue is measured in some slices through the lungs, this far from air, and from this many pixels up.
_TISSUE_SLICES = 8
_TISSUE_HEIGHTS = (0.15, 0.85)  # of the lungs; the shoulders and the abdomen are noisier
_FROM_AIR_MM = 6.0
_MIN_TISSUE_PIXELS = 1000
# Its pixels are averaged over about this width. Finer noise, as of a sharp kernel, does not harm detection.
_PIXEL_MM = 1.6
# For its levels they are averaged further, so that noise does not widen the histogram.
_LEVEL_WINDOW_MM = 9.0
# Pixels this many apart do not share their noise, and mostly lie in the same tissue.
_NOISE_LAG_PIXELS = 2
# The median distance between two independent normal values, in standard deviations.
_MEDIAN_DIFFERENCE_SIGMAS = 0.954


class Tissue(NamedTuple):
    """The tissue around the lungs. All values are NaN if the scan shows too little of it."""

    commonest_hu: float
    darkest_hu: float
    noise_hu: float


def check_slices(scan: Scan) -> str | None:
    """Whether the slices are very thick, far apart, or leave gaps between them."""
    step_mm, thickness_mm = scan.spacing_mm[0], scan.acquisition.slice_thickness_mm
    if thickness_mm is not None and step_mm - thickness_mm > MAX_GAP_MM:
        finding = f"are {thickness_mm:.3g} mm thick but {step_mm:.3g} mm apart"
    elif step_mm > MAX_SLICE_MM:
        finding = f"are {step_mm:.3g} mm apart"
    elif thickness_mm is not None and thickness_mm > MAX_SLICE_MM:
        finding = f"are {thickness_mm:.3g} mm thick"
    else:
        return None
    return (
        f"The slices {finding}, so small nodules are missed and vessels pass for nodules. "
        "Use a series without gaps, with slices of at most 5 mm."
    )


def measure_tissue(scan: Scan, sample: ChestSample) -> Tissue:
    """The levels and the noise of all that is denser than lung, at the height of the lungs."""
    through_lungs = sample.scan_slices[sample.lung_box[0]]
    heights = np.linspace(*_TISSUE_HEIGHTS, _TISSUE_SLICES)
    chosen = np.unique(through_lungs[(heights * len(through_lungs)).astype(int)])
    block = np.rint(_PIXEL_MM / np.array(scan.spacing_mm[1:])).clip(1, scan.hu.shape[1:]).astype(int)
    hu, pixel_mm = block_means(scan.hu[chosen], (1, *block)), block * scan.spacing_mm[1:]
    smooth = ndimage.uniform_filter(hu, (1, *np.ceil(_LEVEL_WINDOW_MM / pixel_mm).astype(int)))
    is_tissue = np.array([binary_erosion(image > _MAX_LUNG_HU, _FROM_AIR_MM, pixel_mm) for image in smooth])
    before, after = np.s_[..., :-_NOISE_LAG_PIXELS], np.s_[..., _NOISE_LAG_PIXELS:]
    differences = np.abs(hu[after] - hu[before])[is_tissue[after]]
    if len(differences) < _MIN_TISSUE_PIXELS:
        return Tissue(np.nan, np.nan, np.nan)
    levels = smooth[is_tissue]
    counts, edges = np.histogram(levels, _TISSUE_BINS_HU)
    peak = ndimage.gaussian_filter1d(counts.astype(float), _PEAK_SMOOTHING_BINS).argmax()
    return Tissue(
        commonest_hu=float(edges[peak : peak + 2].mean()),
        darkest_hu=float(np.quantile(levels, _DARKEST_TISSUE_QUANTILE)),
        noise_hu=float(np.median(differences) / _MEDIAN_DIFFERENCE_SIGMAS),
    )


def check_noise(tissue: Tissue) -> str | None:
    """Whether the noise is far above that of a diagnostic scan."""
    if tissue.noise_hu > MAX_NOISE_HU:
        return (
            f"The noise is heavy, {tissue.noise_hu:.0f} HU in soft tissue, which hides small nodules and "
            "distorts outlines and texture. Use a series with a smoother kernel or thicker slices."
        )
    return None


def measure_air_hu(sample: ChestSample) -> float:
    """The value of the air around the patient, or NaN if the field shows too little of it."""
    dark = sample.surroundings_hu[sample.surroundings_hu < TISSUE_HU]
    if len(dark) <= _MIN_AIR_FRACTION * len(sample.surroundings_hu):
        return np.nan
    return float(np.quantile(dark, _AIR_QUANTILE))


def check_calibration(air_hu: float, tissue: Tissue) -> str | None:
    """Whether air, fat or muscle lies where no scanner puts it. A NaN passes."""
    is_known = [low <= tissue.commonest_hu <= high for low, high in (FAT_RANGE_HU, MUSCLE_RANGE_HU)]
    if air_hu > MAX_AIR_HU:
        finding = f"Air measures {air_hu:.0f} HU instead of -1000"
    elif tissue.darkest_hu < MIN_DARKEST_TISSUE_HU:
        finding = f"Fat measures {tissue.darkest_hu:.0f} HU instead of about -100"
    elif not (any(is_known) or np.isnan(tissue.commonest_hu)):
        finding = (
            f"The commonest tissue measures {tissue.commonest_hu:.0f} HU, "
            "which is neither fat (about -100) nor muscle (about 50)"
        )
    else:
        return None
    return (
        f"{finding}, so densities, types and scores may be wrong. "
        "Use the original DICOM files, or correct the values with --rescale SLOPE INTERCEPT."
    )
