"""Shan and Rezaei's feature selection: ITEO searches for the subset with the best Matthews correlation."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import cross_val_predict

from ctlung._checks import require_range
from ctlung.evaluation.metrics import matthews
from ctlung.evaluation.splits import Split, inner_folds
from ctlung.learning.base import RandomState, checked_data, scaling_of, seed_of
from ctlung.learning.selection.base import SupervisedSelector
from ctlung.learning.steps import run_steps
from ctlung.optimize.search import remembering
from ctlung.optimize.thermal import Form, iteo

_EMPTY_COST = 2.0
# Too small to outweigh one prediction; it only makes the smaller of two equal subsets win.
_SIZE_COST = 1e-9
_RIDGE = 1e-3


class ITEOSelector(SupervisedSelector):
    """Keep the features that minimise 1 - MCC of out-of-fold predictions within the training rows.

    ITEO searches [-1, 1] for each feature, and a feature is kept where its value is above 0.

    Parameters
    ----------
    estimator : classifier, optional
        Judges each subset. By default a linear discriminant with equal priors, whose sums are made once
        for all subsets.
    folds
        Of the inner cross-validation; fewer if the data is too small. If a class comes from a single
        group, subsets are judged on the training rows themselves.
    population, max_iter, form
        For `ctlung.optimize.iteo`.

    Attributes
    ----------
    support_ : ndarray of bool
    mcc_ : float
        Of the chosen subset. It made the choice, so it is no estimate for new data.
    history_ : ndarray
        The lowest cost at the start and after each round.

    References
    ----------
    Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO Algorithm. Comput Intell
    Neurosci 2021:6078524. doi:10.1155/2021/6078524

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> ITEOSelector(random_state=0).fit(X, X[:, 1] > X[:, 4]).get_support()[[1, 4]].tolist()
    [True, True]
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        folds: int = 5,
        population: int = 50,
        max_iter: int = 100,
        form: Form = "centered",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.folds = folds
        self.population = population
        self.max_iter = max_iter
        self.form = form
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search for the best subset of the columns of ``X``.

        ``groups`` keeps each patient within one inner fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_range("folds", self.folds, 2)
        rows, _, labels = checked_data(self, X, y)
        seed = seed_of(self.random_state)
        cost = subset_cost(rows, labels, inner_folds(labels, groups, self.folds, seed), self.estimator)
        costs = remembering(lambda subsets: list(map(cost, subsets)))
        found = iteo(
            lambda points: costs(points > 0),
            [(-1, 1)] * rows.shape[1],
            population=self.population,
            maxiter=self.max_iter,
            form=self.form,
            vectorized=True,
            seed=seed,
        )
        self.support_, self.history_, self.n_iter_ = found.x > 0, found.history, found.nit
        self.mcc_ = 1 - found.fun + _SIZE_COST * self.support_.sum()
        return self


def subset_cost(
    rows: np.ndarray, labels: np.ndarray, splits: list[Split], estimator: Any
) -> Callable[[np.ndarray], float]:
    """The cost of a subset, given as one bool for each feature."""
    classes = labels.max() + 1
    predict = _discriminant(run_steps(scaling_of(rows), rows), labels, splits)

    def cost(subset: np.ndarray) -> float:
        if not subset.any():
            return _EMPTY_COST
        if estimator is None:
            predicted = predict(np.flatnonzero(subset))
        else:
            predicted = cross_val_predict(estimator, rows[:, subset], labels, cv=splits)
        confusion = np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)
        return float(1 - matthews(confusion) + _SIZE_COST * subset.sum())

    return cost


def _discriminant(
    rows: np.ndarray, labels: np.ndarray, splits: list[Split]
) -> Callable[[np.ndarray], np.ndarray]:
    """The function from columns to the out-of-fold predictions of a linear discriminant on them."""
    classes, width = labels.max() + 1, rows.shape[1]
    means, scatters = np.empty((len(splits), width, classes)), np.empty((len(splits), width, width))
    for fold, (training, _) in enumerate(splits):
        by_class = [rows[training][labels[training] == label] for label in range(classes)]
        means[fold] = np.column_stack([part.mean(axis=0) for part in by_class])
        residuals = rows[training] - means[fold].T[labels[training]]
        scatters[fold] = residuals.T @ residuals / len(training) + _RIDGE * np.eye(width)
    order = np.argsort(np.concatenate([test for _, test in splits]))
    tested = [rows[test] for _, test in splits]

    def predict(columns: np.ndarray) -> np.ndarray:
        weights = np.zeros_like(means)
        weights[:, columns] = np.linalg.solve(scatters[:, columns[:, None], columns], means[:, columns])
        bias = -(weights * means).sum(axis=1) / 2
        scores = [part @ own + offset for part, own, offset in zip(tested, weights, bias, strict=True)]
        return np.concatenate(scores).argmax(axis=1)[order]

    return predict
