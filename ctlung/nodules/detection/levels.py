"""Densities as levels: 0 in the lung around a candidate and 1 in its core.

On this scale ground glass looks like a solid nodule. The numbers are frozen into the detector's models.
"""

import numpy as np

# Keeps the noise around a very faint candidate from being blown up.
_MIN_CONTRAST_HU = 40
LEVEL_RANGE = (-0.5, 2.0)


def contrast_hu(core_hu: np.ndarray, lung_hu: np.ndarray) -> np.ndarray:
    """The density that one unit of level stands for."""
    return np.maximum(core_hu - lung_hu, _MIN_CONTRAST_HU)


def relative_level(
    hu: np.ndarray, core_hu: np.ndarray, lung_hu: np.ndarray, limits: tuple[float, float] = LEVEL_RANGE
) -> np.ndarray:
    """The levels of ``hu``, whose first axis is that of the candidates."""
    per_candidate = (-1, *[1] * (hu.ndim - 1))
    above_lung_hu = hu - lung_hu.reshape(per_candidate)
    return np.clip(above_lung_hu / contrast_hu(core_hu, lung_hu).reshape(per_candidate), *limits)
