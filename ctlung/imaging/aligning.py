"""How alike two small, square pictures are in their fine detail, once one is laid over the other.

A move is a 2 x 3 matrix. It takes a pixel's (row, column, 1) to a place in the other picture. Both are
counted from the middle, in fractions of the side, so that one move serves every size of a picture.
"""

import numpy as np

from ctlung._compiling import compiled

_STEPS_PER_BAND = 5
# Keeps the equations solvable where a picture is flat.
_DAMPING = 1e-3
# The bands are smooth, so every other row and column serves.
_BAND_STRIDE = 2
# Pictures whose bands agree less than this cannot be copies, and their detail is not looked at.
_MIN_BAND_CORRELATION = 0.7
# Neighbouring slices of a chest differ only in the lungs, so detail is also compared block by block. A few
# blocks may differ in a copy, as under an arrow or a caption.
_BLOCK_PIXELS, _WORST_BLOCKS_FRACTION = 8, 0.15
_MIN_BLOCKS = 8


@compiled(fastmath=True)
def agreements(
    bands: np.ndarray, details: np.ndarray, pairs: np.ndarray, moves: np.ndarray, min_energy: float
) -> np.ndarray:
    """For each pair of pictures, the correlation of all their detail, and that of one of the worst blocks.

    ``bands`` are indexed (picture, band from coarse to fine, row, column). The pair's move is a first guess,
    which is refined until the bands agree best. Blocks with a mean square below ``min_energy`` are flat.
    """
    result = np.zeros((len(pairs), 2))
    for index in range(len(pairs)):
        fixed, moving = pairs[index, 0], pairs[index, 1]
        move, correlation = moves[index].copy(), 0.0
        for band in range(bands.shape[1]):
            for _ in range(_STEPS_PER_BAND):
                correlation = _improve(bands[fixed, band], bands[moving, band], move)
        if correlation >= _MIN_BAND_CORRELATION:
            result[index, 0], result[index, 1] = _compare(details[fixed], details[moving], move, min_energy)
    return result


@compiled(fastmath=True, inline="always")
def _sample(
    image: np.ndarray, move: np.ndarray, down: float, across: float
) -> tuple[bool, float, float, float]:
    """Whether a moved place lies in the image; and the value there, with its slopes for a whole side."""
    side = len(image)
    y = (move[0, 0] * down + move[0, 1] * across + move[0, 2]) * side + (side - 1) / 2
    x = (move[1, 0] * down + move[1, 1] * across + move[1, 2]) * side + (side - 1) / 2
    if not (0 <= y < side - 1 and 0 <= x < side - 1):
        return False, 0.0, 0.0, 0.0
    top, left = int(y), int(x)
    y, x = y - top, x - left
    upper_slope = float(image[top, left + 1]) - image[top, left]
    lower_slope = float(image[top + 1, left + 1]) - image[top + 1, left]
    upper, lower = image[top, left] + x * upper_slope, image[top + 1, left] + x * lower_slope
    slope_across = upper_slope + y * (lower_slope - upper_slope)
    return True, upper + y * (lower - upper), (lower - upper) * side, slope_across * side


@compiled(fastmath=True, inline="always")
def _place(pixel: int, side: int) -> float:
    return (pixel - (side - 1) / 2) / side


@compiled(fastmath=True)
def _improve(fixed: np.ndarray, moving: np.ndarray, move: np.ndarray) -> float:
    """One Gauss-Newton step on the squared difference, in place. Returns the correlation before it."""
    side = len(fixed)
    # The normal equations of the move's six numbers, with their right side as the last column.
    equations, slopes = np.zeros((6, 7)), np.zeros(7)
    product = fixed_energy = moving_energy = _DAMPING
    for row in range(1, side, _BAND_STRIDE):
        for column in range(1, side, _BAND_STRIDE):
            down, across = _place(row, side), _place(column, side)
            is_inside, value, slope_down, slope_across = _sample(moving, move, down, across)
            if is_inside:
                own = float(fixed[row, column])
                slopes[0], slopes[1], slopes[2] = slope_down * down, slope_down * across, slope_down
                slopes[3], slopes[4], slopes[5] = slope_across * down, slope_across * across, slope_across
                slopes[6] = own - value
                for i in range(6):
                    for j in range(i, 7):
                        equations[i, j] += slopes[i] * slopes[j]
                product += own * value
                fixed_energy += own * own
                moving_energy += value * value
    _add_solution(equations, move)
    return product / np.sqrt(fixed_energy * moving_energy)


@compiled(fastmath=True)
def _add_solution(equations: np.ndarray, move: np.ndarray) -> None:
    """Gaussian elimination on the upper half of symmetric equations. NumPy's solver is slow to compile."""
    for pivot in range(6):
        equations[pivot, pivot] = abs(equations[pivot, pivot]) + _DAMPING
        for i in range(pivot + 1, 6):
            factor = equations[pivot, i] / equations[pivot, pivot]
            for j in range(i, 7):
                equations[i, j] -= factor * equations[pivot, j]
    for i in range(5, -1, -1):
        for j in range(i + 1, 6):
            equations[i, 6] -= equations[i, j] * equations[j, 6]
        equations[i, 6] /= equations[i, i]
        move[i // 3, i % 3] += equations[i, 6]


@compiled(fastmath=True)
def _compare(
    fixed: np.ndarray, moving: np.ndarray, move: np.ndarray, min_energy: float
) -> tuple[float, float]:
    side = len(fixed)
    correlations, blocks = np.empty((side // _BLOCK_PIXELS) ** 2), 0
    all_product = all_fixed = all_moving = 0.0
    for top in range(0, side, _BLOCK_PIXELS):
        for left in range(0, side, _BLOCK_PIXELS):
            count, product, fixed_energy, moving_energy = 0, 0.0, 0.0, 0.0
            for row in range(top, top + _BLOCK_PIXELS):
                for column in range(left, left + _BLOCK_PIXELS):
                    is_inside, value, _, _ = _sample(moving, move, _place(row, side), _place(column, side))
                    if is_inside:
                        own = float(fixed[row, column])
                        count += 1
                        product += own * value
                        fixed_energy += own * own
                        moving_energy += value * value
            all_product += product
            all_fixed += fixed_energy
            all_moving += moving_energy
            if count > _BLOCK_PIXELS**2 / 2 and min(fixed_energy, moving_energy) > min_energy * count:
                _insert_sorted(correlations, blocks, product / np.sqrt(fixed_energy * moving_energy))
                blocks += 1
    if blocks < _MIN_BLOCKS:
        return 0.0, 0.0
    return all_product / np.sqrt(all_fixed * all_moving), correlations[int(_WORST_BLOCKS_FRACTION * blocks)]


@compiled(inline="always")
def _insert_sorted(values: np.ndarray, count: int, new: float) -> None:
    """Add to the first ``count`` values, which are sorted. NumPy's sort takes seconds to compile."""
    while count > 0 and values[count - 1] > new:
        values[count] = values[count - 1]
        count -= 1
    values[count] = new
