"""What the default malignancy model measures: feature sets of the mask, and of the nodule's core.

The core is the part that the image itself sets off from the lung, so it hardly depends on who drew the mask.
It is measured after slight smoothing, which evens out sharp and soft kernels.
Nothing is read from slices without the mask, or from more than 10 mm beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ctlung.boxes import bounding_box, margin_voxels
from ctlung.features.patch import REACH_MM, checked_region
from ctlung.features.sets import SETS, GlcmSettings, Measurement, sets_of
from ctlung.scan import Scan

CORE_PREFIX = "core_"

# What a newly trained model learns from. A saved model names its own columns.
_TRAINING_SETS = ("shape", "intensity", "density", "glcm2d", "margin", "surround")
MASK_COLUMNS = tuple(name for each in _TRAINING_SETS for name in SETS[each].names)
COLUMNS = (*MASK_COLUMNS, *(CORE_PREFIX + name for name in MASK_COLUMNS))

# Beyond the features' own reach: the core's extra pixel, and what smoothing and gradients read.
_EXTRA_MARGIN_PIXELS = 4
_IN_SLICE_NEIGHBORS = ndimage.generate_binary_structure(2, 1)[None]


@dataclass(frozen=True)
class CoreMeasurement:
    """How a model's features of the mask and of the core are measured. Its file stores these fields.

    The defaults are what version 0.1.0 did, and stand for a field that a file lacks. So they never change:
    a model that measures otherwise is trained with other values.

    Attributes
    ----------
    range_hu : tuple of int
        The image is clipped to this, because part of the training data ends at 300 HU.
    levels : int
        Grey levels over that range, for the texture.
    smoothing_mm : float
        The standard deviation of the Gaussian that is applied within slices before the core is found.
    lung_hu, top_percentile, max_top_hu
        The core reaches at least half way from ``lung_hu`` to the nodule's top. The top is that percentile
        of the mask's values, but at most soft tissue's ``max_top_hu``, so that calcium does not shrink it.
    """

    range_hu: tuple[int, int] = (-1000, 300)
    levels: int = 32
    smoothing_mm: float = 0.5
    lung_hu: float = -850
    top_percentile: float = 90
    max_top_hu: float = 50


def nodule_features(
    scan: Scan, mask: np.ndarray, columns: Sequence[str] = COLUMNS, how: CoreMeasurement | None = None
) -> np.ndarray:
    """The value of each of ``columns``: a feature set's column, of the core if it starts with ``core_``."""
    how = how or CoreMeasurement()
    checked_region(scan.hu, mask)
    in_slice = np.add(margin_voxels(REACH_MM, scan.spacing_mm[1:]), _EXTRA_MARGIN_PIXELS)
    box = bounding_box(mask, [0, *in_slice])
    near, mask = replace(scan, hu=scan.hu[box].clip(*how.range_hu)), mask[box].astype(bool)

    levels = GlcmSettings(how.levels, how.range_hu)
    sets = sets_of(name.removeprefix(CORE_PREFIX) for name in columns)
    features = Measurement(near, mask, levels).features(sets)
    of_core = Measurement(*_core(near, mask, how), levels).features(sets)
    features |= {CORE_PREFIX + name: value for name, value in of_core.items()}
    return np.array([features[name] for name in columns])


def widened(mask: np.ndarray) -> np.ndarray:
    """The mask and its four neighbours within each slice."""
    return ndimage.binary_dilation(mask, _IN_SLICE_NEIGHBORS)


def _core(scan: Scan, mask: np.ndarray, how: CoreMeasurement) -> tuple[Scan, np.ndarray]:
    """The scan, smoothed, and what in or next to the mask reaches half the nodule's height over the lung."""
    sigmas = [0, *(how.smoothing_mm / step for step in scan.spacing_mm[1:])]
    smooth = ndimage.gaussian_filter(scan.hu, sigmas, output=np.float32)
    top_hu = min(float(np.percentile(smooth[mask], how.top_percentile, method="lower")), how.max_top_hu)
    # A region darker than lung would otherwise have no core.
    edge_hu = min((top_hu + how.lung_hu) / 2, top_hu)
    return replace(scan, hu=smooth.round().astype(np.int16)), widened(mask) & (smooth >= edge_hu)
