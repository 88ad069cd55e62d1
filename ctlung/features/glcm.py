"""The 19 grey-level co-occurrence features of Shan and Rezaei, by IBSI's definitions."""

import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ctlung._types import checks_types
from ctlung.errors import InputError
from ctlung.features.column import Column, known_as
from ctlung.features.glcm_kernels import Slot, count_pairs, describe_matrix, fill_grid
from ctlung.features.patch import crop_to_region

ONE_LEVEL = "fall into one grey level"
MAX_LEVELS = 4096
AXIAL_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
_ALL_DIRECTIONS = tuple(step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0))
# Pairs are counted in this many copies of the matrix, once a region has enough voxels for each cell.
_LANES = 4
_MIN_VOXELS_PER_CELL_FOR_LANES = 16
_CHUNK_PAIRS = 2048

_DEFINITIONS = [
    ("autocorrelation", "", "Σ i·j·p", "QWB0", "Autocorrelation", "", ""),
    ("cluster_prominence", "", "Σ (i + j - μi - μj)⁴·p", "AE86", "ClusterProminence", "", ""),
    ("cluster_shade", "", "Σ (i + j - μi - μj)³·p", "7NFM", "ClusterShade", "", ""),
    ("contrast", "", "Σ (i - j)²·p", "ACUI", "Contrast", "[1]", "contrast"),
    ("correlation", "", "Correlation of i and j; 1 if flat", "NI2N", "Correlation", "[2]", "correlation"),
    ("difference_entropy", "bit", "Entropy of abs(i - j)", "NTRS", "DifferenceEntropy", "[10]", ""),
    ("difference_variance", "", "Variance of abs(i - j)", "D3YU", "DifferenceVariance", "[9]", ""),
    ("dissimilarity", "", "Mean of abs(i - j)", "8S9J", "DifferenceAverage", "", "dissimilarity"),
    ("energy", "", "Σ p²", "8ZQL", "JointEnergy", "[0]", "ASM"),
    ("entropy", "bit", "Entropy of p", "TU9B", "JointEntropy", "[8]", "entropy / ln 2"),
    ("homogeneity", "", "Σ p / (1 + (i - j)²)", "WF0Z", "Idm", "[4]", "homogeneity"),
    ("imc1", "", "Minus the mutual information I, over the entropy of i", "R8DG", "Imc1", "[11]", ""),
    ("imc2", "", "√(1 - exp(-2·I)), with I in bits", "JN9H", "Imc2", "[12]", ""),
    ("inverse_difference", "", "Σ p / (1 + abs(i - j))", "IB1Z", "Id", "", ""),
    ("highest_probability", "", "Largest p", "GYBY", "MaximumProbability", "", ""),
    ("sum_average", "", "Mean of i + j", "ZGXS", "SumAverage", "[5] + 2", ""),
    ("sum_entropy", "bit", "Entropy of i + j", "P6QZ", "SumEntropy", "[7]", ""),
    ("sum_of_squares_variance", "", "Variance of i", "UR99", "SumSquares", "[3]", "variance"),
    ("sum_variance", "", "Variance of i + j", "OEEB", "ClusterTendency", "[6]", ""),
]
COLUMNS = tuple(Column(name, unit, meaning, known_as(*names)) for name, unit, meaning, *names in _DEFINITIONS)
_NAMES = tuple(slot.name.lower() for slot in Slot)


@checks_types
def glcm_features(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    levels: int = 32,
    value_range: tuple[float, float] | None = None,
    *,
    bin_width: float | None = None,
    distances: Sequence[int] = (1,),
    directions: Sequence[Sequence[int]] | None = None,
    merge: bool = False,
    symmetric: bool = True,
    log_base: float = 2,
) -> dict[str, float]:
    """The 19 co-occurrence features of a 2-D or 3-D region.

    A pair counts only if both its pixels are in the mask. Levels count from 1. A flat region has
    correlation 1 and both IMCs 0; a region without any pair gives NaN for every feature.

    Parameters
    ----------
    image, mask : array
        Values and, of the same shape, the region: where ``mask`` is not zero, or everywhere.
    levels : int
        The number of equal bins that ``value_range`` is cut into, at most 4096.
    value_range : (low, high)
        By default the region's least and greatest value. Values outside it go to the end bins.
    bin_width : float
        In place of ``levels``: the level of x is ``floor((x - low) / bin_width) + 1``.
    distances : sequence of int
        Multiples of each direction, in pixels. Each gives a matrix of its own.
    directions : sequence of offsets
        In the order of the array's axes; (row, column) offsets stay within the slices of a volume.
        By default the 4 directions of a picture, or the 13 of a volume.
    merge : bool
        Add the matrices up first. By default each feature is the mean over the matrices that have a pair.
    symmetric : bool
        Count each pair in both orders.
    log_base : float
        Of the entropies, and of the information inside IMC 2.

    Returns
    -------
    dict of str to float
        The features by name, as the ``glcm`` set has them, without its prefix.

    References
    ----------
    Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO Algorithm. Comput Intell
    Neurosci 2021:6078524. doi:10.1155/2021/6078524

    Zwanenburg et al. (the Image Biomarker Standardisation Initiative). Radiology 2020;295:328.

    Examples
    --------
    >>> stripes = [[0, 1, 0, 1], [0, 1, 0, 1]]
    >>> glcm_features(stripes, levels=2)["contrast"]
    0.75
    >>> glcm_features(stripes, levels=2, directions=[(1, 0)])["contrast"]
    0.0
    """
    if not log_base > 1:
        raise InputError(f"log_base is {log_base}. Give a number above 1, such as 2 or math.e.")
    pairs = Pairs(image, mask, levels, value_range, bin_width, distances, directions)
    features = pairs.features(merge, symmetric, log_base)
    if features["energy"] == 1:
        values = np.asarray(image) if mask is None else np.asarray(image)[np.asarray(mask, bool)]
        if reason := why_one_level(values, levels, value_range, bin_width):
            warnings.warn(reason, stacklevel=3)
    return features


@checks_types
def glcm_matrix(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    levels: int = 32,
    value_range: tuple[float, float] | None = None,
    *,
    bin_width: float | None = None,
    distances: Sequence[int] = (1,),
    directions: Sequence[Sequence[int]] | None = None,
    symmetric: bool = True,
) -> np.ndarray:
    """The co-occurrence matrix of a 2-D or 3-D region, over all offsets. Options as in `glcm_features`.

    Returns
    -------
    ndarray
        int64 counts of pairs, shaped (levels, levels) and indexed by (level of one - 1, level of the other -
        1).

    References
    ----------
    Zwanenburg et al. (the Image Biomarker Standardisation Initiative). Radiology 2020;295:328.

    Examples
    --------
    >>> glcm_matrix([[0, 0, 1]], levels=2).tolist()
    [[2, 1], [1, 0]]
    """
    pairs = Pairs(image, mask, levels, value_range, bin_width, distances, directions)
    list(pairs.matrices(merge=True, fold=False))
    counts = pairs.counts.reshape(pairs.lanes, pairs.levels + 1, -1)[0, 1:, 1 : pairs.levels + 1]
    return (counts + counts.T if symmetric else counts).astype(np.int64)


def check_binning(levels: int, value_range: tuple[float, float] | None, bin_width: float | None) -> None:
    if not isinstance(levels, int | Integral) or not 1 <= levels <= MAX_LEVELS:
        raise InputError(f"levels is {levels!r}. Give a whole number from 1 to {MAX_LEVELS}.")
    if bin_width is not None and not 0 < bin_width < math.inf:
        raise InputError(f"bin_width is {bin_width!r}. Give a positive number.")
    if value_range is not None and not (
        len(value_range) == 2 and -math.inf < value_range[0] < value_range[1] < math.inf
    ):
        raise InputError(f"value_range is {value_range!r}. Give (low, high) with low below high.")


def pair_offsets(
    distances: Sequence[int], directions: Sequence[Sequence[int]] | None, ndim: int
) -> Sequence[tuple[int, ...]]:
    """The (slice, row, column) offset of each matrix."""
    steps: Sequence[tuple[int, ...]] = _ALL_DIRECTIONS if ndim == 3 else _ALL_DIRECTIONS[:4]
    if directions is not None:
        steps = [(0, *step)[-3:] for step in directions if _is_offset(step, ndim)]
        if not steps or len(steps) < len(directions):
            raise InputError(
                f"directions is {directions!r}. Give non-zero offsets in whole pixels, such as [(0, 1)]."
            )
    if isinstance(distances, tuple) and distances == (1,):
        return steps
    if np.ndim(distances) != 1 or min(distances, default=0) < 1 or not _are_whole(distances):
        raise InputError(f"distances is {distances!r}. Give whole numbers of pixels from 1, such as [1, 2].")
    return [tuple(distance * part for part in step) for distance in distances for step in steps]


def _are_whole(numbers: Sequence[int]) -> bool:
    return all(isinstance(number, int | Integral) for number in numbers)


def _is_offset(step: Sequence[int], ndim: int) -> bool:
    return np.ndim(step) == 1 and 2 <= len(step) <= ndim and _are_whole(step) and any(step)


def why_one_level(
    values: np.ndarray, levels: int, value_range: tuple[float, float] | None, bin_width: float | None
) -> str:
    """Why a region's values, though they differ, all get one grey level; or ""."""
    if value_range is None and bin_width is None and levels > 1:
        return ""
    ends = np.array([[values.min(), values.max()]])
    grid, _ = grey_levels(ends, None, levels, value_range, bin_width)
    if ends.min() == ends.max() or grid.min() != grid.max():
        return ""
    return (
        f"the values ({ends.min():g} to {ends.max():g}) {ONE_LEVEL}, so the region looks flat; "
        "give a narrower bin width or a value range that fits them"
    )


def grey_levels(
    image: np.ndarray,
    mask: np.ndarray | None,
    levels: int,
    value_range: tuple[float, float] | None,
    bin_width: float | None = None,
    room: Sequence[int] = (0, 0),
) -> tuple[np.ndarray, int]:
    """A volume of levels, 0 outside the mask and in ``room`` added rows and columns, and the top level."""
    values = image if mask is None else image[mask]
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        raise InputError("The region holds NaN or infinite values. Leave them out of the mask.")
    if value_range is not None:
        low, high = map(float, value_range)
    # A flat region has no span, and any will put it in the first bin.
    bins, span = float(levels), (high - low if high > low else 1.0)
    if bin_width is not None:
        bins, span, levels = 1.0, float(bin_width), int((high - low) / bin_width) + 1
        if levels > MAX_LEVELS:
            raise InputError(
                f"Bins {bin_width:g} wide cut {low:g} to {high:g} into {levels} levels, and the limit is "
                f"{MAX_LEVELS}. Give a wider bin or a narrower value range."
            )
    slices, rows, columns = shape = (1, 1, *image.shape)[-3:]
    grid = np.zeros((slices, rows + room[0], columns + room[1]), np.uint16)
    inside = np.ones(shape, bool) if mask is None else mask.copy().reshape(shape)
    fill_grid(image.astype(np.float64, order="C").reshape(shape), inside, low, bins, span, int(levels), grid)
    return grid, int(levels)


class Pairs:
    """A region's levels laid flat, with zeros between its rows so that an offset is a single number."""

    def __init__(
        self,
        image: ArrayLike,
        mask: ArrayLike | None,
        levels: int,
        value_range: tuple[float, float] | None,
        bin_width: float | None = None,
        distances: Sequence[int] = (1,),
        directions: Sequence[Sequence[int]] | None = None,
    ) -> None:
        check_binning(levels, value_range, bin_width)
        image, mask = crop_to_region(image, mask)
        slices, rows, columns = (1, *image.shape)[-3:]
        steps = [
            (z, y, x)
            for z, y, x in pair_offsets(distances, directions, image.ndim)
            if abs(z) < slices and abs(y) < rows and abs(x) < columns
        ]
        room = max([abs(y) for _, y, _ in steps], default=0), max([abs(x) for _, _, x in steps], default=0)
        grid, self.levels = grey_levels(image, mask, levels, value_range, bin_width, room)
        self.offsets = [(z * grid.shape[1] + y) * grid.shape[2] + x for z, y, x in steps]
        self.flat = grid.ravel()
        self.shift = self.levels.bit_length()
        size = (self.levels + 1) << self.shift
        self.lanes = _LANES if self.flat.size > _MIN_VOXELS_PER_CELL_FOR_LANES * size else 1
        self.counts = np.zeros(self.lanes * size, np.uint32)
        self.cells = np.empty(self.levels**2 + 1, np.uint32)

    def features(self, merge: bool = False, symmetric: bool = True, log_base: float = 2) -> dict[str, float]:
        """As `glcm_features` gives them."""
        marginals = np.zeros((4, 2 * self.levels + 1))
        table = np.empty((len(self.offsets), len(_NAMES)))
        bit = 1 / math.log2(log_base)
        rows = 0
        for cells in self.matrices(merge, fold=bool(symmetric)):
            describe_matrix(self.counts, cells, self.shift, bool(symmetric), bit, marginals, table[rows])
            rows += 1
        values = (table[:rows].sum(axis=0) / rows).tolist() if rows else [math.nan] * len(_NAMES)
        return dict(zip(_NAMES, values, strict=True))

    def matrices(self, merge: bool, fold: bool) -> Iterator[np.ndarray]:
        """Count each matrix that has a pair, and yield its filled cells. The caller clears ``counts``."""
        used = 0
        chunk = np.empty(_CHUNK_PAIRS, np.uint32)
        for offset in self.offsets:
            early, late = self.flat[: -abs(offset)], self.flat[abs(offset) :]
            first, second = (early, late) if offset > 0 else (late, early)
            used = count_pairs(
                first, second, self.shift, fold, self.lanes, self.counts, self.cells, used, chunk
            )
            if used and not merge:
                yield self.cells[:used]
                used = 0
        if used:
            yield self.cells[:used]
