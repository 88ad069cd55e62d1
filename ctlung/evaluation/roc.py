"""The receiver operating characteristic, and its convex hull."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctlung.errors import InputError


@dataclass(frozen=True, eq=False)
class Roc:
    """A curve from (0, 0) to (1, 1). At each point, scores at or above the threshold are positive.

    ``hull`` indexes the corners of its convex hull: what mixing two thresholds at random can reach.
    """

    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray
    thresholds: np.ndarray
    auc: float
    hull: np.ndarray
    hull_auc: float


def roc_curve(truth: ArrayLike, scores: ArrayLike) -> Roc:
    """The ROC of ``scores``, which are higher where ``truth`` is true (or 1).

    Returns
    -------
    Roc
        The points of the curve with their thresholds, its convex hull, and the areas under both.

    Examples
    --------
    >>> curve = roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> curve.auc, curve.hull_auc
    (0.75, 0.875)
    """
    truth, scores = np.asarray(truth), np.asarray(scores, float)
    if scores.ndim != 1 or truth.shape != scores.shape or np.isnan(scores).any():
        raise InputError(f"scores must be one number for each of the {truth.size} truths, and not NaN.")
    if set(truth.tolist()) != {0, 1}:
        raise InputError("truth must hold both true and false, and nothing else. Try labels == 'malignant'.")
    thresholds, false, true = counts_above(truth.astype(bool), scores, np.ones((1, len(scores))))
    hull = _upper_hull(false[0], true[0])
    x, y = false[0] / false[0, -1], true[0] / true[0, -1]
    return Roc(x, y, thresholds, float(np.trapezoid(y, x)), hull, float(np.trapezoid(y[hull], x[hull])))


def counts_above(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The thresholds, and the false and true positives at each, for every row of ``weights``."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last_of_ties = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    weights = weights[:, order]
    counts = [np.cumsum(weights * side, axis=1)[:, last_of_ties] for side in (~truth[order], truth[order])]
    return np.append(np.inf, ranked[last_of_ties]), *(np.pad(count, ((0, 0), (1, 0))) for count in counts)


def _upper_hull(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    # A corner is reached by a rise, and left by a step to the right.
    turns = np.flatnonzero((np.diff(true)[:-1] > 0) & (np.diff(false)[1:] > 0)) + 1
    candidates, x, y = [0, *turns.tolist(), len(true) - 1], false.tolist(), true.tolist()
    corners: list[int] = []
    for new in candidates:
        while len(corners) > 1:
            old, last = corners[-2:]
            if (x[last] - x[old]) * (y[new] - y[old]) < (y[last] - y[old]) * (x[new] - x[old]):
                break
            corners.pop()
        corners.append(new)
    return np.array(corners)
