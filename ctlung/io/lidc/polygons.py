"""The pixels inside a reader's outline."""

import numpy as np


def enclosed(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels that a closed polygon of (row, column) goes round, by the even-odd rule, less its points."""
    starts, ends = points, np.roll(points, -1, axis=0)
    # An edge crosses the rows from its top to just before its bottom. From here on, a row is one crossing.
    heights = np.abs(ends[:, 0] - starts[:, 0])
    edges = np.repeat(np.arange(len(points)), heights)
    first_crossings = heights.cumsum() - heights
    (start_rows, start_columns), (end_rows, end_columns) = starts[edges].T, ends[edges].T
    rows = np.minimum(start_rows, end_rows) + np.arange(len(edges)) - first_crossings[edges]
    slopes = (end_columns - start_columns) / (end_rows - start_rows)
    columns = np.ceil(start_columns + slopes * (rows - start_rows)).astype(int)
    # Each crossing flips the pixels to its right between outside and inside.
    flips = np.zeros(shape, bool)
    np.logical_xor.at(flips, (rows, columns), True)
    inside = np.logical_xor.accumulate(flips, axis=1)
    inside[tuple(points.T)] = False
    return inside
