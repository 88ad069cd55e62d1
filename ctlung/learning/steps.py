"""The steps of a saved model. Each is plain data, and turns a table of rows into another.

A chain of steps ends in one probability for each class. Nothing here imports scikit-learn.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ctlung.learning.networks.wiring import Activation, Layout, Wiring, forward, input_block
from ctlung.learning.trees import Trees

Step = Callable[[np.ndarray], np.ndarray]

_DISTANCES_AT_ONCE = 2**22
# Keeps a logarithm finite, and a sum above zero.
MIN_PROBABILITY = 1e-12


def run_steps(steps: Iterable[Step], rows: np.ndarray) -> np.ndarray:
    """Pass ``rows``, shaped (rows, columns), through the steps in turn."""
    # One memory order, so that the last bit of a result does not depend on how the table was built.
    for step in steps:
        rows = step(np.ascontiguousarray(rows))
    return rows


@dataclass(frozen=True, eq=False)
class Fill:
    """Put ``values`` in the empty cells of each column."""

    values: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(rows), self.values, rows)


@dataclass(frozen=True, eq=False)
class Log:
    """``log(1 + |x|)`` in the columns at ``indices``. The others pass unchanged."""

    indices: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        result = rows.astype(float)
        result[:, self.indices] = np.log1p(np.abs(rows[:, self.indices]))
        return result


@dataclass(frozen=True, eq=False)
class Scale:
    """``(x - center) / spread``."""

    center: np.ndarray
    spread: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.center) / self.spread


@dataclass(frozen=True, eq=False)
class Clip:
    """Hold each column between ``low`` and ``high``."""

    low: np.ndarray
    high: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.clip(rows, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Select:
    """Keep the columns at ``indices``, in that order."""

    indices: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.indices]


@dataclass(frozen=True, eq=False)
class Linear:
    """``x @ weights + bias``."""

    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class Softmax:
    """Scores to probabilities. A single score is the log odds of the second of two classes."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if rows.shape[1] == 1:
            rows = np.column_stack([np.zeros(len(rows)), rows])
        powers = np.exp(rows - rows.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Tanh:
    """``tanh(x)``."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.tanh(rows)


@dataclass(frozen=True, eq=False)
class Shares:
    """Outputs in [-1, 1] to probabilities: ``1 + y``, over its sum. A single output is the second class's."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if rows.shape[1] == 1:
            rows = np.column_stack([-rows, rows])
        raised = 1 + rows + MIN_PROBABILITY
        return raised / raised.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Network:
    """The outputs of one network, in [-1, 1]."""

    wiring: Wiring
    activation: Activation
    hidden: tuple[int, ...]
    outputs: int
    weights: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        layout = Layout(rows.shape[1], self.hidden, self.outputs, self.wiring)
        if layout.size != len(self.weights):
            raise ValueError(f"the network needs {layout.size} weights, and has {len(self.weights)}")
        return forward(layout, self.activation, self.weights[None], input_block(rows))[-1][0, :-1].T


def squared_distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Between each row and each point."""
    center = points.mean(axis=0)
    rows, points = rows - center, points - center
    return np.maximum(
        np.square(rows).sum(axis=1)[:, None] + np.square(points).sum(axis=1) - 2 * rows @ points.T, 0
    )


def _by_distances(rows: np.ndarray, points: np.ndarray, finish: Step) -> np.ndarray:
    """``finish`` of the squared distances, shaped (rows, points), in parts that bound the memory."""
    parts = np.array_split(rows, 1 + len(rows) * len(points) // _DISTANCES_AT_ONCE)
    return np.concatenate([finish(squared_distances(part, points)) for part in parts])


@dataclass(frozen=True, eq=False)
class Kernel:
    """A support vector machine's scores: ``exp(-gamma |x - points|²) @ weights + bias``."""

    points: np.ndarray
    gamma: float
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (
            _by_distances(rows, self.points, lambda squares: np.exp(-self.gamma * squares) @ self.weights)
            + self.bias
        )


@dataclass(frozen=True, eq=False)
class Duels:
    """Each class's wins, from scores for the pairs (0, 1), (0, 2), ..., positive if the first wins."""

    classes: int

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        first, second = np.eye(self.classes)[np.array(np.triu_indices(self.classes, 1))]
        return np.heaviside(rows, 0) @ first + np.heaviside(-rows, 1) @ second


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Each class's fraction of the ``count`` nearest points. ``labels`` are class indices."""

    points: np.ndarray
    labels: np.ndarray
    count: int

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        votes = self.labels[:, None] == np.arange(self.labels.max() + 1)

        def vote(squares: np.ndarray) -> np.ndarray:
            nearest = np.argpartition(squares, self.count - 1, axis=1)[:, : self.count]
            return np.where(np.isnan(squares[:, :1]), np.nan, votes[nearest].mean(axis=1))

        return _by_distances(rows, self.points, vote)


@dataclass(frozen=True, eq=False)
class Boosted:
    """The scores of boosted trees."""

    trees: Trees

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.trees.decision(rows).reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class Average:
    """The mean result of several chains of steps."""

    members: tuple[tuple[Step, ...], ...]
    weights: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        results = [run_steps(member, rows) for member in self.members]
        # Without weights, np.average fails on a table of no rows.
        return np.mean(results, axis=0) if self.weights is None else np.average(results, 0, self.weights)


@dataclass(frozen=True, eq=False)
class Calibrate:
    """The probabilities of two classes, with their log odds changed to ``slope * log odds + intercept``."""

    slope: float
    intercept: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        log_odds = np.diff(np.log(np.maximum(rows, MIN_PROBABILITY)), axis=1)
        return Softmax()(self.slope * log_odds + self.intercept)


@dataclass(frozen=True, eq=False)
class Floor:
    """The two probabilities that ``steps`` give, with the second raised to a least value.

    That value is a logistic function of the input column at ``index``. It rises from 0 to ``height``, is
    half way at ``midpoint``, and gains one in log odds with each ``width``.
    """

    steps: tuple[Step, ...]
    index: int
    height: float
    midpoint: float
    width: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        probabilities = run_steps(self.steps, rows)
        least = self.height / (1 + np.exp((self.midpoint - rows[:, self.index]) / self.width))
        first, second = probabilities.T
        return np.column_stack([np.minimum(first, 1 - least), np.maximum(second, least)])


STEPS: dict[str, type] = {
    "average": Average,
    "boosted": Boosted,
    "calibrate": Calibrate,
    "clip": Clip,
    "duels": Duels,
    "fill": Fill,
    "floor": Floor,
    "kernel": Kernel,
    "linear": Linear,
    "log": Log,
    "neighbors": Neighbors,
    "network": Network,
    "scale": Scale,
    "select": Select,
    "shares": Shares,
    "softmax": Softmax,
    "tanh": Tanh,
}
