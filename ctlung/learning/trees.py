"""scikit-learn's boosted trees as plain arrays, so that they load as data and predict without it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from ctlung._compiling import compiled
from ctlung.errors import InputError


@compiled()
def _sum_leaves(
    rows: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    value: np.ndarray,
    children: np.ndarray,
    missing_goes_right: np.ndarray,
    total: np.ndarray,
) -> None:
    for root in roots:
        for row in range(len(rows)):
            node = root
            while feature[node] >= 0:
                x = rows[row, feature[node]]
                right = x > value[node] or (np.isnan(x) and missing_goes_right[node])
                node = children[node, int(right)]
            total[row] += value[node]


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of all trees in one table. A leaf has feature -1; ``value`` is its output, or a threshold."""

    baseline: np.ndarray
    roots: np.ndarray
    feature: np.ndarray
    value: np.ndarray
    children: np.ndarray
    missing_goes_right: np.ndarray

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """From a fitted two-class ``HistGradientBoostingClassifier``, or such a regressor."""
        if model.n_trees_per_iteration_ != 1:
            raise InputError("Only boosted trees with one output can be exported: fit two classes.")
        trees = [round_[0].nodes for round_ in model._predictors]
        sizes = [len(tree) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = np.concatenate(trees)
        leaf = nodes["is_leaf"].astype(bool)
        children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
        return cls(
            baseline=np.asarray(model._baseline_prediction, float).reshape(()),
            roots=roots.astype(np.int32),
            feature=np.where(leaf, -1, nodes["feature_idx"]).astype(np.int32),
            value=np.where(leaf, nodes["value"], nodes["num_threshold"]),
            children=np.where(leaf[:, None], 0, children).astype(np.int32),
            missing_goes_right=nodes["missing_go_to_left"] == 0,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return asdict(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_arrays`. The evaluator does not check indices, so they are checked here."""
        trees = cls(*(arrays[field.name] for field in fields(cls)))
        count = trees.feature.size
        split = np.flatnonzero(trees.feature >= 0)
        sound = (
            trees.feature.shape == trees.value.shape == trees.missing_goes_right.shape == (count,)
            and trees.children.shape == (count, 2)
            and all(array.dtype.kind == "i" for array in (trees.roots, trees.feature, trees.children))
            and np.all((trees.roots >= 0) & (trees.roots < count))
            and np.all((trees.children[split] > split[:, None]) & (trees.children[split] < count))
        )
        if not sound:
            raise InputError("The model's trees are damaged. Train or download the model again.")
        return trees

    def decision(self, rows: np.ndarray) -> np.ndarray:
        """The log-odds of the second class (or the regressor's prediction) for each row."""
        rows = np.ascontiguousarray(rows, float)
        if rows.ndim != 2 or rows.shape[1] <= self.feature.max():
            raise InputError(f"The trees need {self.feature.max() + 1} columns, but got shape {rows.shape}.")
        total = np.full(len(rows), float(self.baseline))
        _sum_leaves(rows, self.roots, self.feature, self.value, self.children, self.missing_goes_right, total)
        return total
