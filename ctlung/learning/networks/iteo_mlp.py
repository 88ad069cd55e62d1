"""Shan and Rezaei's classifier: a sigmoid MLP whose weights ITEO fits."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ctlung._checks import require_range
from ctlung._threads import parts_of
from ctlung.learning.base import ChainClassifier, ClassWeight, Examples, RandomState, seed_of
from ctlung.learning.networks.wiring import Layout, SquaredError
from ctlung.learning.steps import Network, Shares
from ctlung.optimize.thermal import Form, iteo

# The hidden values of this many networks and rows stay in the processor's cache.
_CELLS_AT_ONCE = 2**18


class ITEOMLPClassifier(ChainClassifier):
    """One hidden layer of sigmoid units, fitted to targets of 0 and 1 by `ctlung.optimize.iteo`.

    It standardises its input. It has one output for two classes, and otherwise one for each.

    Parameters
    ----------
    hidden
        The number of hidden units.
    weight_limit
        Weights and biases lie within plus or minus this. It is all that restrains the network.
    population, max_iter, form
        For the optimiser.
    class_weight : "balanced" or dict, optional
        The weight of each class in the mean squared error.

    Attributes
    ----------
    weights_ : ndarray
        For each hidden unit and then each output: its weights, then its bias.
    history_ : ndarray
        The training error at the start and after each round.

    References
    ----------
    Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO Algorithm. Comput Intell
    Neurosci 2021:6078524. doi:10.1155/2021/6078524

    Examples
    --------
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> ITEOMLPClassifier(random_state=0).fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        hidden: int = 10,
        *,
        weight_limit: float = 3.0,
        population: int = 50,
        max_iter: int = 500,
        form: Form = "centered",
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
    ) -> None:
        self.hidden = hidden
        self.weight_limit = weight_limit
        self.population = population
        self.max_iter = max_iter
        self.form = form
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Search for the weights with the lowest training error.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_range("hidden", self.hidden, 1)
        require_range("weight_limit", self.weight_limit, 0)
        scaling, examples = self._examples(X, y)
        layout = Layout(
            examples.rows.shape[1], (self.hidden,), 1 if examples.classes == 2 else examples.classes
        )
        found = iteo(
            sigmoid_error(layout, examples),
            [(-self.weight_limit, self.weight_limit)] * layout.size,
            population=self.population,
            maxiter=self.max_iter,
            form=self.form,
            vectorized=True,
            seed=seed_of(self.random_state),
        )
        self.weights_, self.history_, self.n_iter_ = found.x, found.history, found.nit
        weights = _as_tanh(layout, found.x[None], np.float64)[0]
        self.steps_ = *scaling, Network("mlp", "tanh", layout.hidden, layout.outputs, weights), Shares()
        return self


def sigmoid_error(layout: Layout, examples: Examples) -> Callable[[np.ndarray], np.ndarray]:
    """The mean squared error of sigmoid networks, as an objective of weights shaped (weights, networks)."""
    targets = np.sign(examples.targets[:, -layout.outputs :])
    error = SquaredError.on(layout, "tanh", examples.rows, targets, examples.weights)
    at_once = max(1, _CELLS_AT_ONCE // (layout.hidden[0] * len(targets)))

    def objective(columns: np.ndarray) -> np.ndarray:
        weights = _as_tanh(layout, columns.T, np.float32)
        errors = [error(weights[part]) for part in parts_of(len(weights), at_once)]
        # A tanh output spans twice a sigmoid's range, so its squared error is four times as large.
        return np.concatenate(errors) / 4

    return objective


def _as_tanh(layout: Layout, weights: np.ndarray, dtype: type) -> np.ndarray:
    """The weights of tanh networks whose outputs are ``2 y - 1``, as sigmoid(z) = (1 + tanh(z / 2)) / 2."""
    halved: np.ndarray = weights.astype(dtype, order="C")
    halved /= 2
    output = layout.matrix(halved, layout.links[-1])
    output[:, :, :-1] /= 2
    output[:, :, -1] += output[:, :, :-1].sum(axis=2)
    return halved
