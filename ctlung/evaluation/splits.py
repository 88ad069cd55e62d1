"""Splits that keep each patient on one side, and the classes in proportion."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ctlung.errors import InputError

Split = tuple[np.ndarray, np.ndarray]


def group_indices(groups: ArrayLike | None, rows: int) -> np.ndarray:
    """Each row's group as 0, 1, ...; without groups, each row is its own."""
    if groups is None:
        return np.arange(rows)
    if np.shape(groups) != (rows,):
        raise InputError(f"groups has shape {np.shape(groups)}, for {rows} rows. Give one for each row.")
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def grouped_folds(labels: ArrayLike, groups: ArrayLike | None, folds: int = 5, seed: int = 0) -> list[Split]:
    """The (training, test) row indices of each fold, usable as scikit-learn's ``cv``.

    No group is on both sides, and every training side holds every class. ``groups=None`` says that the
    rows are independent.

    Returns
    -------
    list of (ndarray, ndarray)
        The training and the test row indices of each fold. A fold that would test no row is left out.

    Examples
    --------
    >>> splits = grouped_folds([0, 0, 1, 1, 0, 1], ["a", "a", "b", "b", "c", "d"], folds=2)
    >>> [sorted(set(test) & {0, 1}) in ([], [0, 1]) for _, test in splits]
    [True, True]
    """
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    members = group_indices(groups, len(codes))
    count = len(np.unique(members))
    if not 2 <= folds <= count:
        raise InputError(f"{folds} folds cannot be made of {count} groups. Use from 2 folds to one a group.")
    if np.bincount(codes).max() < folds:
        raise InputError(f"No class has {folds} rows, one for each fold. Add data, or use fewer folds.")
    with warnings.catch_warnings():
        # A class may miss a test fold, as the folds' results are pooled.
        warnings.filterwarnings("ignore", "The least populated class")
        if count == len(codes):
            splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(codes, codes)
        else:
            splits = StratifiedGroupKFold(folds, shuffle=True, random_state=seed).split(codes, codes, members)
        filled = [(training, test) for training, test in splits if test.size]
    for training, _ in filled:
        if missing := np.setdiff1d(codes, codes[training]).tolist():
            absent = missing[0]
            raise InputError(
                f"All of class {classes[absent]} falls in one fold, as it comes from only "
                f"{len(np.unique(members[codes == absent]))} group(s). Add patients of it, or drop it."
            )
    return filled


def inner_folds(labels: np.ndarray, groups: ArrayLike | None, folds: int, seed: int) -> list[Split]:
    """Up to ``folds`` folds for tuning. If a class has only one group, all rows both train and test."""
    members = group_indices(groups, len(labels))
    fewest = min(len(np.unique(members[labels == label])) for label in np.unique(labels))
    if fewest < 2:
        return [(np.arange(len(labels)),) * 2]
    return grouped_folds(labels, members, min(folds, fewest), seed)


def holdout(labels: np.ndarray, groups: ArrayLike | None, fraction: float, seed: int) -> Split:
    """Training and held-out row indices, given class indices.

    About ``fraction`` of each class is held out, in whole groups. Every class stays in training, so with very
    few groups nothing may be held out.
    """
    members = group_indices(groups, len(labels))
    counts = np.zeros((members.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (members, labels), 1)
    totals = counts.sum(axis=0)
    # Unless nothing is asked for, every class should have a row held out.
    wanted = np.maximum(fraction * totals, 1 if fraction > 0 else 0)
    held = np.zeros_like(totals)
    chosen = np.zeros(len(counts), bool)
    for group in np.random.default_rng(seed).permutation(len(counts)):
        after = held + counts[group]
        closer = np.square((after - wanted) / totals).sum() < np.square((held - wanted) / totals).sum()
        if closer and (after < totals).all():
            held, chosen[group] = after, True
    return np.flatnonzero(~chosen[members]), np.flatnonzero(chosen[members])
