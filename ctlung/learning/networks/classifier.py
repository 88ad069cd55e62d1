"""MLP, generalised feed-forward and modular networks, trained by a learning rule."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ctlung._checks import require_range
from ctlung.learning.base import ChainClassifier, ClassWeight, RandomState, seed_of
from ctlung.learning.networks.rules import RuleName
from ctlung.learning.networks.training import Candidate, Trained, Trainer
from ctlung.learning.networks.wiring import Activation, Wiring
from ctlung.learning.steps import Shares, Step


class TrainedByRule(ChainClassifier):
    """What a plain and a genetically tuned network share."""

    __metadata_request__fit: ClassVar = {"groups": True}

    wiring: Wiring
    activation: Activation
    rule: RuleName
    max_epochs: int
    patience: int
    tol: float
    validation_share: float
    random_state: RandomState

    def _trainer(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None
    ) -> tuple[tuple[Step, ...], Trainer]:
        scaling, examples = self._examples(X, y)
        seed = seed_of(self.random_state)
        parts = examples.split(self.validation_share, groups, seed)
        stopping = self.max_epochs, self.patience, self.tol
        return scaling, Trainer(self.wiring, self.activation, self.rule, *stopping, *parts, seed)

    def _keep(self, scaling: tuple[Step, ...], trainer: Trainer, trained: Trained) -> Self:
        self.n_weights_, self.n_epochs_ = len(trained.network.weights), len(trained.curve) - 1
        self.validation_curve_, self.validation_mse_ = trained.curve, trained.error
        self.training_mse_ = trainer.training.error_of(trained.network(trainer.training.rows))
        self.epoch_ms_per_row_ = trained.epoch_ms_per_row
        self.steps_ = *scaling, trained.network, Shares()
        return self


class NetworkClassifier(TrainedByRule):
    """A network with one output for each class, fitted to targets of ±0.9 by mean squared error.

    It standardises its input, and keeps the weights of the epoch with the lowest validation error.

    Parameters
    ----------
    hidden : int or tuple of int
        The units of each hidden layer. A modular wiring shares them evenly between its two modules.
    wiring : {"mlp", "generalized", "parallel", "input_skip", "cross_linked"}
        Each layer is fed by the one before; or by all before. The last three are modular: two separate
        stacks, each with its own output biases (our reading of Agrawal et al.'s Topology II); the same
        with the input also feeding the output; or with the first stack feeding the second in each layer.
    activation : {"tanh", "linear_tanh"}
        The second is ``clip(z, -1, 1)``.
    rule : str
        "step", "momentum", "conjugate_gradient", "levenberg_marquardt", "quickprop" or "delta_bar_delta".
    max_epochs, patience, tol
        Training stops when the validation error has not fallen by ``tol`` for ``patience`` epochs.
    validation_share
        The fraction of the groups' rows that is held out for that. With 0, the training error decides.
    class_weight : "balanced" or dict, optional
        The weight of each class in both errors.

    Attributes
    ----------
    n_weights_ : int
        Weights and biases.
    training_mse_, validation_mse_ : float
    validation_curve_ : ndarray
        The validation error at the start and after each epoch.
    n_epochs_ : int
    epoch_ms_per_row_ : float
        Training time for one epoch and one training row.

    References
    ----------
    Agrawal VL et al. Genetically Optimized Modular Neural Networks for Precision Lung Cancer Diagnosis.
    Cancer Diagn Progn 2026;6(2):199-213. doi:10.21873/cdp.10519

    Examples
    --------
    >>> xor = NetworkClassifier(8, wiring="parallel", validation_share=0, random_state=0)
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> xor.fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        hidden: int | tuple[int, ...] = 20,
        *,
        wiring: Wiring = "mlp",
        activation: Activation = "tanh",
        rule: RuleName = "momentum",
        step_size: float = 0.1,
        momentum: float = 0.7,
        max_epochs: int = 1000,
        patience: int = 100,
        tol: float = 1e-4,
        validation_share: float = 0.2,
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
    ) -> None:
        self.hidden = hidden
        self.wiring = wiring
        self.activation = activation
        self.rule = rule
        self.step_size = step_size
        self.momentum = momentum
        self.max_epochs = max_epochs
        self.patience = patience
        self.tol = tol
        self.validation_share = validation_share
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the network.

        ``groups`` keeps each patient on one side of the validation split.

        Returns
        -------
        self
            The fitted estimator.
        """
        hidden = tuple(np.ravel(self.hidden).tolist())
        require_range("hidden", min(hidden, default=0), 1)
        require_range("step_size", self.step_size, 0)
        require_range("momentum", self.momentum, 0, 1)
        scaling, trainer = self._trainer(X, y, groups)
        return self._keep(
            scaling, trainer, *trainer.train([Candidate(hidden, self.step_size, self.momentum)])
        )
