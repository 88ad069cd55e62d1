"""The pixels inside closed outlines."""

import numpy as np


def enclosed(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centre a closed polygon of fractional (row, column) goes round, by the even-odd rule.

    A centre on the polygon is inside at its top and left, so polygons that share an edge share no pixel.
    """
    starts, ends = points, np.concatenate([points[1:], points[:1]])
    # An edge crosses the rows from its top to just before its bottom.
    start_rows, end_rows = (np.ceil(each[:, 0]).clip(0, shape[0]).astype(int) for each in (starts, ends))
    heights = np.abs(end_rows - start_rows)
    # From here on, an item is one crossing.
    edges = np.repeat(np.arange(len(points)), heights)
    first_crossings = heights.cumsum() - heights
    rows = (np.minimum(start_rows, end_rows) - first_crossings)[edges] + np.arange(len(edges))
    starts, ends = starts[edges], ends[edges]
    slopes = (ends[:, 1] - starts[:, 1]) / (ends[:, 0] - starts[:, 0])
    columns = np.ceil(starts[:, 1] + slopes * (rows - starts[:, 0])).clip(0, shape[1]).astype(int)
    # Each row is crossed an even number of times, so in the flat image, runs are outside and inside in turn.
    borders = np.sort(rows * shape[1] + columns)
    run_lengths = np.diff(borders, prepend=0, append=shape[0] * shape[1])
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths).reshape(shape)
