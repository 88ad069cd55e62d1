"""IBSI's intensity statistics, and the fractions of tissue types."""

import math

import numpy as np

from ctlung.features.column import Feature, columns_of, known_as, values_of
from ctlung.features.glcm import grey_levels
from ctlung.features.knowledge_bases import entropy_bits
from ctlung.features.patch import Patch

SOLID_HU = -300
_CALCIFIED_HU = 200
_GROUND_GLASS_HU = -750
# From air, which weighs nothing, to water, which weighs 1 mg a mm³.
_AIR_TO_WATER_HU = 1000

_QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
# A mean under this many standard deviations is a rounded 0.
_ZERO_MEAN_SDS = 1e-9


class _Histogram:
    """A region's distinct ``values``, ascending, and the ``fractions`` of its voxels that have each.

    CT has few distinct values, so every sum runs over those, weighted, instead of over the voxels.
    ``level_fractions`` is the same distribution in the GLCM's bins.
    """

    def __init__(
        self, patch: Patch, levels: int, value_range: tuple[float, float] | None, bin_width: float | None
    ) -> None:
        self.patch = patch
        ordered = np.sort(patch.values)
        self.voxels = ordered.size
        edges = np.concatenate(([0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [self.voxels]))
        self.values = ordered[edges[:-1]].astype(np.float64)
        self.fractions = (edges[1:] - edges[:-1]) / self.voxels

        rank = _QUANTILES * (self.voxels - 1)
        below = ordered[rank.astype(np.intp)].astype(np.float64)
        above = ordered[np.ceil(rank).astype(np.intp)]
        quantiles = (below + (above - below) * (rank % 1)).tolist()
        self.minimum, self.p10, self.p25, self.median, self.p75, self.p90, self.maximum = quantiles

        self.mean = self.average(self.values)
        self.deviations = self.values - self.mean
        self.squares = self.deviations * self.deviations
        self.variance = self.average(self.squares)
        level_of_value, _ = grey_levels(self.values, None, levels, value_range, bin_width)
        self.level_fractions = np.bincount(level_of_value.ravel(), self.fractions)

    def average(self, per_value: np.ndarray) -> float:
        """The mean over the voxels of a quantity that is given for each of ``values``."""
        return float(self.fractions @ per_value)


def _skewness(h: _Histogram) -> float:
    return h.average(h.squares * h.deviations) / h.variance**1.5 if h.variance > 0 else 0.0


def _excess_kurtosis(h: _Histogram) -> float:
    return h.average(h.squares * h.squares) / h.variance**2 - 3 if h.variance > 0 else 0.0


def _robust_mean_deviation(h: _Histogram) -> float:
    central = (h.values >= h.p10) & (h.values <= h.p90)
    values, weights = h.values[central], h.fractions[central]
    total = weights.sum()
    return weights @ np.abs(values - weights @ values / total) / total if total > 0 else 0.0


def _coefficient_of_variation(h: _Histogram) -> float:
    sd = math.sqrt(h.variance)
    return sd / h.mean if abs(h.mean) > _ZERO_MEAN_SDS * sd else h.patch.undefined("mean is 0")


def _quartile_dispersion(h: _Histogram) -> float:
    if h.p75 + h.p25 == 0:
        return h.patch.undefined("quartiles add up to 0")
    return (h.p75 - h.p25) / (h.p75 + h.p25)


_INTENSITY: tuple[Feature[_Histogram], ...] = (
    Feature("mean", "HU", "Mean", lambda h: h.mean, known_as("Q4LE", "Mean")),
    Feature("variance", "HU²", "Population variance", lambda h: h.variance, known_as("ECT3", "Variance")),
    Feature("skewness", "", "Skewness; 0 if flat", _skewness, known_as("KE2A", "Skewness")),
    Feature("kurtosis", "", "Excess kurtosis; 0 if flat", _excess_kurtosis, known_as("IPH6", "Kurtosis - 3")),
    Feature("minimum", "HU", "Least value", lambda h: h.minimum, known_as("1GSF", "Minimum")),
    Feature(
        "p10",
        "HU",
        "10th percentile, interpolated linearly",
        lambda h: h.p10,
        known_as("QG58", "10Percentile"),
    ),
    Feature("median", "HU", "Median", lambda h: h.median, known_as("Y12H", "Median")),
    Feature("p90", "HU", "90th percentile", lambda h: h.p90, known_as("8DWT", "90Percentile")),
    Feature("maximum", "HU", "Greatest value", lambda h: h.maximum, known_as("84IY", "Maximum")),
    Feature(
        "interquartile_range",
        "HU",
        "75th minus 25th percentile",
        lambda h: h.p75 - h.p25,
        known_as("SALO", "InterquartileRange"),
    ),
    Feature(
        "range", "HU", "Maximum minus minimum", lambda h: h.maximum - h.minimum, known_as("2OJQ", "Range")
    ),
    Feature(
        "mean_absolute_deviation",
        "HU",
        "Mean distance from the mean",
        lambda h: h.average(np.abs(h.deviations)),
        known_as("4FUA", "MeanAbsoluteDeviation"),
    ),
    Feature(
        "robust_mean_absolute_deviation",
        "HU",
        "The same for the values from p10 to p90",
        _robust_mean_deviation,
        known_as("1128", "RobustMeanAbsoluteDeviation"),
    ),
    Feature(
        "median_absolute_deviation",
        "HU",
        "Mean distance from the median",
        lambda h: h.average(np.abs(h.values - h.median)),
        known_as("N72L"),
    ),
    Feature(
        "coefficient_of_variation",
        "",
        "Standard deviation over mean",
        _coefficient_of_variation,
        known_as("7TET"),
    ),
    Feature(
        "quartile_dispersion",
        "",
        "Interquartile range over the sum of the two quartiles",
        _quartile_dispersion,
        known_as("9S40"),
    ),
    Feature(
        "energy",
        "HU²",
        "Sum of squares",
        lambda h: (h.variance + h.mean * h.mean) * h.voxels,
        known_as("N8CA", "Energy"),
    ),
    Feature(
        "root_mean_square",
        "HU",
        "Root of the mean square",
        lambda h: math.sqrt(h.variance + h.mean * h.mean),
        known_as("5ZWQ", "RootMeanSquared"),
    ),
    Feature(
        "entropy",
        "bit",
        "Entropy of the grey levels, binned as for the GLCM",
        lambda h: entropy_bits(h.level_fractions),
        known_as("TLU2", "Entropy"),
    ),
    Feature(
        "uniformity",
        "",
        "Sum of the squared shares of those levels",
        lambda h: float(h.level_fractions @ h.level_fractions),
        known_as("BJ5W", "Uniformity"),
    ),
)
COLUMNS = columns_of(_INTENSITY)


def intensity_values(
    patch: Patch, levels: int, value_range: tuple[float, float] | None, bin_width: float | None
) -> list[float]:
    return values_of(_INTENSITY, _Histogram(patch, levels, value_range, bin_width))


class _Tissue:
    """How many of a region's voxels reach each density."""

    def __init__(self, patch: Patch) -> None:
        self.hu = patch.values
        self.voxel_mm3 = math.prod(patch.spacing_mm)
        self.voxels = self.hu.size
        self.calcified = np.count_nonzero(self.hu >= _CALCIFIED_HU)
        self.solid = np.count_nonzero(self.hu >= SOLID_HU)
        self.not_air = np.count_nonzero(self.hu >= _GROUND_GLASS_HU)


_DENSITY: tuple[Feature[_Tissue], ...] = (
    Feature(
        "calcified_fraction",
        "",
        f"Share of voxels at {_CALCIFIED_HU} HU or more",
        lambda t: t.calcified / t.voxels,
    ),
    Feature(
        "solid_fraction",
        "",
        f"Share at {SOLID_HU} HU or more, the calcified included",
        lambda t: t.solid / t.voxels,
    ),
    Feature(
        "ground_glass_fraction",
        "",
        f"Share from {_GROUND_GLASS_HU} HU to below {SOLID_HU} HU",
        lambda t: (t.not_air - t.solid) / t.voxels,
    ),
    Feature(
        "air_fraction", "", f"Share below {_GROUND_GLASS_HU} HU", lambda t: (t.voxels - t.not_air) / t.voxels
    ),
    Feature("solid_volume_mm3", "mm³", "Volume of the solid voxels", lambda t: t.solid * t.voxel_mm3),
    Feature(
        "mass_mg",
        "mg",
        "Voxel volume times Σ (HU + 1000) / 1000",
        lambda t: t.voxel_mm3 * (t.hu.sum(dtype=np.float64) / _AIR_TO_WATER_HU + t.voxels),
    ),
)
DENSITY_COLUMNS = columns_of(_DENSITY)


def density_values(patch: Patch) -> list[float]:
    return values_of(_DENSITY, _Tissue(patch))
