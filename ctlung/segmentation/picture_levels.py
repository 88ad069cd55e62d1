"""Guess the Hounsfield units of a picture of a chest slice, whose window is not known."""

import numpy as np
from skimage.filters import threshold_otsu

from ctlung.preprocessing import resize

_SAMPLE_SHAPE = (128, 128)
# Outside this fraction of the inscribed ellipse lie captions, and the padding around a round field.
_FIELD_FRACTION = 0.95
_AIR_PERCENTILE = 2
# Tissue is cut off at this percentile before the threshold is found again. That moves the threshold from
# between fat and muscle, where a soft-tissue window puts it, to between air and fat.
_FAT_PERCENTILE, _ROUNDS = 25, 3
_AIR_HU, _EDGE_HU, _FAT_HU = -1000, -500, -100


def guess_hu(picture: np.ndarray) -> np.ndarray:
    """The picture's values, mapped so that its own air, lung edge and fat have their usual HU.

    It is two straight pieces, which meet at the edge. A picture of one value is all air.
    """
    grey = picture.astype(np.float32)
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, size) for size in _SAMPLE_SHAPE), indexing="ij")
    sample = resize(grey, _SAMPLE_SHAPE)[np.hypot(rows, columns) <= _FIELD_FRACTION]
    air, fat = np.percentile(sample, _AIR_PERCENTILE), sample.max()
    if not air < fat:
        return np.full(grey.shape, _AIR_HU, np.float32)
    for _ in range(_ROUNDS):
        edge = threshold_otsu(sample.clip(air, fat))
        fat = np.percentile(sample[sample > edge], _FAT_PERCENTILE)
    dark = np.interp(grey, (air, edge), (_AIR_HU, _EDGE_HU))
    bright = _EDGE_HU + (grey - edge) * (_FAT_HU - _EDGE_HU) / (fat - edge)
    return np.where(grey <= edge, dark, bright).astype(np.float32)
