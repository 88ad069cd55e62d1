"""What the shipped malignancy model measures: feature sets of the mask, and of the nodule's core.

The core is the part that the image itself sets off from the lung, so it hardly depends on who drew the mask.
It is measured after slight smoothing, which evens out sharp and soft kernels.
Nothing is read from slices without the mask, or from more than 10 mm beside it.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from ctlung.boxes import bounding_box
from ctlung.features.patch import REACH_MM, checked_region
from ctlung.features.sets import SETS, GlcmSettings, Measurement
from ctlung.scan import Scan

# Part of the training data ends at 300 HU, so every input must.
RANGE_HU = (-1000, 300)
_SETS = ("shape", "intensity", "density", "glcm2d", "margin", "surround")
_LEVELS = GlcmSettings(levels=32, value_range=RANGE_HU)
_LUNG_HU = -850
_SOFT_TISSUE_HU = 50
_SMOOTHING_MM = 0.5

MASK_COLUMNS = tuple(name for each in _SETS for name in SETS[each].names)
COLUMNS = (*MASK_COLUMNS, *(f"core_{name}" for name in MASK_COLUMNS))
_GROWS_WITH_SIZE = np.array(
    [name.endswith(("_mm", "_mm2", "_mm3", "_mg", "sity_energy")) for name in COLUMNS]
)


def nodule_features(scan: Scan, mask: np.ndarray) -> np.ndarray:
    """The values of `COLUMNS`."""
    checked_region(scan.hu, mask)
    box = bounding_box(mask, [0, *(math.ceil(REACH_MM / step) + 4 for step in scan.spacing_mm[1:])])
    near, mask = replace(scan, hu=scan.hu[box].clip(*RANGE_HU)), mask[box].astype(bool)
    of_mask = Measurement(near, mask, _LEVELS).features(_SETS)
    of_core = Measurement(*_core(near, mask), _LEVELS).features(_SETS)
    return np.array([*of_mask.values(), *of_core.values()])


def model_inputs(features: np.ndarray) -> np.ndarray:
    """`nodule_features`, with logarithms for sizes."""
    return np.where(_GROWS_WITH_SIZE, np.log1p(np.abs(features)), features)


def widened(mask: np.ndarray) -> np.ndarray:
    """The mask and its four neighbours within each slice."""
    wide = mask.copy()
    wide[:, 1:] |= mask[:, :-1]
    wide[:, :-1] |= mask[:, 1:]
    wide[:, :, 1:] |= mask[:, :, :-1]
    wide[:, :, :-1] |= mask[:, :, 1:]
    return wide


def _core(scan: Scan, mask: np.ndarray) -> tuple[Scan, np.ndarray]:
    """The scan, smoothed, and what in or next to the mask reaches half the nodule's height over the lung."""
    sigmas = [0, *(_SMOOTHING_MM / step for step in scan.spacing_mm[1:])]
    smooth = gaussian_filter(scan.hu, sigmas, output=np.float32)
    top = min(float(np.percentile(smooth[mask], 90, method="lower")), _SOFT_TISSUE_HU)
    core = widened(mask) & (smooth >= min((top + _LUNG_HU) / 2, top))
    return replace(scan, hu=smooth.round().astype(np.int16)), core
