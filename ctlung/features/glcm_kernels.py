"""The compiled loops of the co-occurrence features. They visit only the cells that are not zero."""

from enum import IntEnum

import numpy as np

from ctlung._compiling import compiled

# Most cells hold few pairs, and a look-up is several times quicker than a logarithm.
_TABLE_SIZE = 1024
_COUNTS = np.arange(_TABLE_SIZE)
_COUNT_LOG_COUNT = _COUNTS * np.log2(np.maximum(_COUNTS, 1))
# Rounding must not turn independent levels into a trace of information: IMC 2 takes its root.
_MIN_INFORMATION_BITS = 1e-13


class Slot(IntEnum):
    """Where `describe_matrix` writes each feature. In lower case, these are the features' names."""

    AUTOCORRELATION = 0
    CLUSTER_PROMINENCE = 1
    CLUSTER_SHADE = 2
    CONTRAST = 3
    CORRELATION = 4
    DIFFERENCE_ENTROPY = 5
    DIFFERENCE_VARIANCE = 6
    DISSIMILARITY = 7
    ENERGY = 8
    ENTROPY = 9
    HOMOGENEITY = 10
    IMC1 = 11
    IMC2 = 12
    INVERSE_DIFFERENCE = 13
    HIGHEST_PROBABILITY = 14
    SUM_AVERAGE = 15
    SUM_ENTROPY = 16
    SUM_OF_SQUARES_VARIANCE = 17
    SUM_VARIANCE = 18


@compiled(error_model="numpy")
def fill_grid(
    image: np.ndarray, mask: np.ndarray, low: float, bins: float, span: float, levels: int, grid: np.ndarray
) -> None:
    """Put each voxel's level, from 1, in the corner of ``grid``; what is outside the mask stays 0.

    From ``low`` on, every ``span`` of values is cut into ``bins`` bins.
    """
    for z in range(image.shape[0]):
        for y in range(image.shape[1]):
            for x in range(image.shape[2]):
                level = (image[z, y, x] - low) * bins / span
                level = level if level > 0.0 else 0.0
                level = level if level < levels - 1.0 else levels - 1.0
                grid[z, y, x] = np.int32(level) + 1 if mask[z, y, x] else 0


@compiled()
def count_pairs(
    first: np.ndarray,
    second: np.ndarray,
    shift: int,
    fold: bool,
    lanes: int,
    counts: np.ndarray,
    cells: np.ndarray,
    used: int,
    chunk: np.ndarray,
) -> int:
    """Add the pairs of two rows of levels to ``counts[i << shift | j]``; with ``fold``, as i <= j.

    ``cells[:used]`` lists the cells that are not zero; its new length is returned. ``chunk`` is room to work.
    ``counts`` may be a power of two ``lanes`` long: neighbours mostly share a cell, and in copies of it
    they need not wait for each other. The sum ends up in the first.
    """
    # Two habits keep these loops fast. Unsigned indices spare Numba's check for negative ones, and
    # ``shift & 15``, which changes nothing, gives the compiler a bound on the shift.
    # With many more pairs than cells it is cheaper to look for the filled cells afterwards.
    dense = first.size > counts.size
    lane = counts.size // lanes
    for start in range(0, first.size, chunk.size):
        size = chunk.size if chunk.size < first.size - start else first.size - start
        for at in range(size):
            i, j = first[np.uint64(start + at)], second[np.uint64(start + at)]
            low, high = (i, j) if i < j else (j, i)
            cell = np.uint32(low << (shift & 15) | high) if fold else np.uint32(i << (shift & 15) | j)
            chunk[at] = cell if low != 0 else np.uint32(0)
        if dense:
            for at in range(size):
                if chunk[at] != 0:
                    counts[np.uint32(chunk[at] + (at & (lanes - 1)) * lane)] += 1
        else:
            for at in range(size):
                one = chunk[at]
                if one != 0:
                    before = counts[one]
                    counts[one] = before + 1
                    # Written always and counted only if new, since a branch here is mispredicted.
                    cells[np.uint32(used)] = one
                    used += before == 0
    if dense:
        for start in range(lane, counts.size, lane):
            for at in range(lane):
                counts[at] += counts[np.uint64(start + at)]
                counts[np.uint64(start + at)] = 0
        used = 0
        for at in range(lane):
            cells[np.uint32(used)] = at
            used += counts[at] != 0
    return used


@compiled(error_model="numpy")
def describe_matrix(
    counts: np.ndarray,
    cells: np.ndarray,
    shift: int,
    symmetric: bool,
    bit: float,
    marginals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each feature to its `Slot` of ``out``, and clear ``counts``, which are folded if ``symmetric``.

    ``marginals`` is zeroed room for the distributions of i, j, i + j and |i - j|, and is left so.
    ``bit`` is the logarithm of 2 in the wanted base.
    """
    total = squares = logs = highest = products = 0.0
    for at in range(cells.size):
        cell = np.int64(cells[at])
        i = cell >> shift
        j = cell - (i << shift)
        count = np.int64(counts[cell])
        counts[cell] = 0
        count += count if symmetric and i == j else 0
        copies = 2.0 if symmetric and i != j else 1.0
        weight = copies * count
        total += weight
        squares += weight * count
        products += weight * (i * j)
        logs += copies * (
            _COUNT_LOG_COUNT[count] if count < _TABLE_SIZE else count * np.log2(np.float64(count))
        )
        highest = float(count) if count > highest else highest
        marginals[0, np.uint32(i)] += weight
        marginals[1, np.uint32(j)] += weight
        marginals[2, np.uint32(i + j)] += weight
        marginals[3, np.uint32(abs(i - j))] += weight

    size = marginals.shape[1]
    mean_i = mean_j = mean_gap = 0.0
    for k in range(size):
        if symmetric:
            marginals[0, k] = marginals[1, k] = (marginals[0, k] + marginals[1, k]) / 2.0
        mean_i += k * marginals[0, k]
        mean_j += k * marginals[1, k]
        mean_gap += k * marginals[3, k]
    mean_i /= total
    mean_j /= total
    mean_gap /= total

    variance_i = variance_j = entropy_i = entropy_j = 0.0
    sum_variance = shade = prominence = sum_entropy = 0.0
    gap_variance = contrast = gap_entropy = homogeneity = inverse_difference = 0.0
    for k in range(size):
        p = marginals[0, k] / total
        if p > 0.0:
            variance_i += p * (k - mean_i) * (k - mean_i)
            entropy_i -= p * np.log2(p)
        p = marginals[1, k] / total
        if p > 0.0:
            variance_j += p * (k - mean_j) * (k - mean_j)
            entropy_j -= p * np.log2(p)
        p = marginals[2, k] / total
        if p > 0.0:
            away = k - mean_i - mean_j
            sum_variance += p * away * away
            shade += p * away * away * away
            prominence += p * away * away * away * away
            sum_entropy -= p * np.log2(p)
        p = marginals[3, k] / total
        if p > 0.0:
            gap_variance += p * (k - mean_gap) * (k - mean_gap)
            contrast += p * k * k
            gap_entropy -= p * np.log2(p)
            homogeneity += p / (1 + k * k)
            inverse_difference += p / (1 + k)
        marginals[0, k] = marginals[1, k] = marginals[2, k] = marginals[3, k] = 0.0

    entropy = np.log2(total) - logs / total if highest < total else 0.0
    information = entropy_i + entropy_j - entropy
    information = information if information > _MIN_INFORMATION_BITS else 0.0
    spread = np.sqrt(variance_i * variance_j)
    out[Slot.AUTOCORRELATION.value] = products / total
    out[Slot.CLUSTER_PROMINENCE.value] = prominence
    out[Slot.CLUSTER_SHADE.value] = shade
    out[Slot.CONTRAST.value] = contrast
    out[Slot.CORRELATION.value] = (
        (sum_variance - variance_i - variance_j) / (2.0 * spread) if spread > 0.0 else 1.0
    )
    out[Slot.DIFFERENCE_ENTROPY.value] = gap_entropy * bit
    out[Slot.DIFFERENCE_VARIANCE.value] = gap_variance
    out[Slot.DISSIMILARITY.value] = mean_gap
    out[Slot.ENERGY.value] = squares / (total * total)
    out[Slot.ENTROPY.value] = entropy * bit
    out[Slot.HOMOGENEITY.value] = homogeneity
    out[Slot.IMC1.value] = (
        -information / (entropy_i if entropy_i > entropy_j else entropy_j) if information > 0.0 else 0.0
    )
    out[Slot.IMC2.value] = np.sqrt(1.0 - np.exp(-2.0 * information * bit))
    out[Slot.INVERSE_DIFFERENCE.value] = inverse_difference
    out[Slot.HIGHEST_PROBABILITY.value] = highest / total
    out[Slot.SUM_AVERAGE.value] = mean_i + mean_j
    out[Slot.SUM_ENTROPY.value] = sum_entropy * bit
    out[Slot.SUM_OF_SQUARES_VARIANCE.value] = variance_i
    out[Slot.SUM_VARIANCE.value] = sum_variance
