"""IBSI's intensity statistics, and the shares of tissue types."""

import math

import numpy as np

from ctlung.features.column import Column, known_as
from ctlung.features.glcm import grey_levels
from ctlung.features.knowledge_bases import entropy_bits
from ctlung.features.patch import Patch

_DEFINITIONS = [
    ("mean", "HU", "Mean", "Q4LE", "Mean"),
    ("variance", "HU²", "Population variance", "ECT3", "Variance"),
    ("skewness", "", "Skewness; 0 if flat", "KE2A", "Skewness"),
    ("kurtosis", "", "Excess kurtosis; 0 if flat", "IPH6", "Kurtosis - 3"),
    ("minimum", "HU", "Least value", "1GSF", "Minimum"),
    ("p10", "HU", "10th percentile, interpolated linearly", "QG58", "10Percentile"),
    ("median", "HU", "Median", "Y12H", "Median"),
    ("p90", "HU", "90th percentile", "8DWT", "90Percentile"),
    ("maximum", "HU", "Greatest value", "84IY", "Maximum"),
    ("interquartile_range", "HU", "75th minus 25th percentile", "SALO", "InterquartileRange"),
    ("range", "HU", "Maximum minus minimum", "2OJQ", "Range"),
    ("mean_absolute_deviation", "HU", "Mean distance from the mean", "4FUA", "MeanAbsoluteDeviation"),
    (
        "robust_mean_absolute_deviation",
        "HU",
        "The same for the values from p10 to p90",
        "1128",
        "RobustMeanAbsoluteDeviation",
    ),
    ("median_absolute_deviation", "HU", "Mean distance from the median", "N72L", ""),
    ("coefficient_of_variation", "", "Standard deviation over mean", "7TET", ""),
    ("quartile_dispersion", "", "Interquartile range over the sum of the two quartiles", "9S40", ""),
    ("energy", "HU²", "Sum of squares", "N8CA", "Energy"),
    ("root_mean_square", "HU", "Root of the mean square", "5ZWQ", "RootMeanSquared"),
    ("entropy", "bit", "Entropy of the grey levels, binned as for the GLCM", "TLU2", "Entropy"),
    ("uniformity", "", "Sum of the squared shares of those levels", "BJ5W", "Uniformity"),
]
COLUMNS = tuple(Column(name, unit, meaning, known_as(*names)) for name, unit, meaning, *names in _DEFINITIONS)
_QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])

SOLID_HU = -300
_CALCIFIED_HU = 200
_GROUND_GLASS_HU = -750
DENSITY_COLUMNS = (
    Column("calcified_fraction", "", f"Share of voxels at {_CALCIFIED_HU} HU or more"),
    Column("solid_fraction", "", f"Share at {SOLID_HU} HU or more, the calcified included"),
    Column("ground_glass_fraction", "", f"Share from {_GROUND_GLASS_HU} HU to below {SOLID_HU} HU"),
    Column("air_fraction", "", f"Share below {_GROUND_GLASS_HU} HU"),
    Column("solid_volume_mm3", "mm³", "Volume of the solid voxels"),
    Column("mass_mg", "mg", "Voxel volume times Σ (HU + 1000) / 1000"),
)


def intensity_values(
    patch: Patch, levels: int, value_range: tuple[float, float] | None, bin_width: float | None
) -> list[float]:
    # CT has few distinct values, so every sum runs over those, weighted, instead of over the voxels.
    ordered = np.sort(patch.values)
    size = ordered.size
    edges = np.concatenate(([0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [size]))
    values = ordered[edges[:-1]].astype(np.float64)
    shares = (edges[1:] - edges[:-1]) / size

    rank = _QUANTILES * (size - 1)
    below = ordered[rank.astype(np.intp)].astype(np.float64)
    above = ordered[np.ceil(rank).astype(np.intp)]
    least, p10, p25, median, p75, p90, greatest = (below + (above - below) * (rank % 1)).tolist()

    mean = float(shares @ values)
    away = values - mean
    squared = away * away
    variance = float(shares @ squared)
    central = (values >= p10) & (values <= p90)
    level_shares = np.bincount(grey_levels(values, None, levels, value_range, bin_width)[0].ravel(), shares)
    return [
        mean,
        variance,
        float(shares @ (squared * away)) / variance**1.5 if variance else 0.0,
        float(shares @ (squared * squared)) / variance**2 - 3 if variance else 0.0,
        least,
        p10,
        median,
        p90,
        greatest,
        p75 - p25,
        greatest - least,
        float(shares @ np.abs(away)),
        _mean_deviation(values[central], shares[central]),
        float(shares @ np.abs(values - median)),
        math.sqrt(variance) / mean
        if abs(mean) > 1e-9 * math.sqrt(variance)
        else patch.undefined("mean is 0"),
        (p75 - p25) / (p75 + p25) if p75 + p25 else patch.undefined("quartiles add up to 0"),
        (variance + mean * mean) * size,
        math.sqrt(variance + mean * mean),
        entropy_bits(level_shares),
        float(level_shares @ level_shares),
    ]


def _mean_deviation(values: np.ndarray, weights: np.ndarray) -> float:
    total = weights.sum()
    return float(weights @ np.abs(values - weights @ values / total) / total) if total else 0.0


def density_values(patch: Patch) -> list[float]:
    values = patch.values
    calcified, solid, not_air = (
        int(np.count_nonzero(values >= limit)) for limit in (_CALCIFIED_HU, SOLID_HU, _GROUND_GLASS_HU)
    )
    voxel_mm3 = math.prod(patch.spacing_mm)
    counts = calcified, solid, not_air - solid, values.size - not_air
    mass_mg = voxel_mm3 * (float(values.sum(dtype=np.float64)) / 1000 + values.size)
    return [*(count / values.size for count in counts), solid * voxel_mm3, mass_mg]
