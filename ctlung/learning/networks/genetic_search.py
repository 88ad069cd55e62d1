"""Agrawal et al.'s genetic search for a classifier's settings. Fitness is the lowest validation error."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.svm import SVC

from ctlung._checks import require_range
from ctlung.learning.base import ChainClassifier, ClassWeight, Examples, RandomState, seed_of
from ctlung.learning.networks.classifier import TrainedByRule
from ctlung.learning.networks.rules import RULES, RuleName
from ctlung.learning.networks.training import Candidate, Trained
from ctlung.learning.networks.wiring import Activation, Wiring
from ctlung.learning.steps import Kernel, Shares, Tanh, squared_distances
from ctlung.optimize.breeding import Breeding
from ctlung.optimize.genetic import genetic_algorithm
from ctlung.optimize.search import remembering

# Up to this many rows, the distances between them are computed once for the whole search.
_MAX_ROWS_TO_CACHE = 4000
# At 1 a change never dies away.
_SETTING_BOUNDS = {"step_size": (0.0, 1.0), "momentum": (0.0, 0.99)}


class _GeneticSearch(ChainClassifier):
    __metadata_request__fit: ClassVar = {"groups": True}

    population: int
    generations: int
    max_seconds: float
    breeding: Breeding | None

    def _evolve(
        self, errors: Callable[[np.ndarray], ArrayLike], bounds: ArrayLike, whole: ArrayLike, seed: int
    ) -> np.ndarray:
        """The best genes. ``errors`` gets the new members of a generation as rows."""
        require_range("generations", self.generations, 1)
        found = genetic_algorithm(
            remembering(errors),
            bounds,
            integrality=whole,
            population=self.population,
            maxiter=self.generations - 1,
            max_seconds=self.max_seconds,
            breeding=self.breeding,
            vectorized=True,
            seed=seed,
        )
        self.fitness_, self.history_ = found.fun, found.history
        return found.x


class GeneticNetworkClassifier(_GeneticSearch, TrainedByRule):
    """A `NetworkClassifier` whose units, step size and momentum a genetic algorithm chose.

    The defaults are the settings of Agrawal et al. A generation's networks train together.

    Parameters
    ----------
    wiring, activation, rule, max_epochs, patience, tol, validation_share, class_weight
        As for `NetworkClassifier`. Only the settings that ``rule`` uses are searched.
    layers, max_units
        Each hidden layer has a gene, from 1 to ``max_units``.
    population, generations, max_seconds, breeding
        For `ctlung.optimize.genetic_algorithm`. The first, random generation counts.

    Attributes
    ----------
    best_params_ : dict
    fitness_ : float
        The winner's validation error. It chose the winner, so it is no estimate of the test error.
    history_ : ndarray
        The best fitness after each generation.
    n_weights_, training_mse_, validation_mse_, validation_curve_, n_epochs_, epoch_ms_per_row_
        The winner's, as for `NetworkClassifier`. The time is its part of its batch's.

    References
    ----------
    Agrawal VL et al. Genetically Optimized Modular Neural Networks for Precision Lung Cancer Diagnosis.
    Cancer Diagn Progn 2026;6(2):199-213. doi:10.21873/cdp.10519
    """

    def __init__(
        self,
        wiring: Wiring = "parallel",
        *,
        activation: Activation = "tanh",
        rule: RuleName = "momentum",
        layers: int = 1,
        max_units: int = 50,
        population: int = 50,
        generations: int = 100,
        max_seconds: float = 3600,
        breeding: Breeding | None = None,
        max_epochs: int = 10_000,
        patience: int = 100,
        tol: float = 1e-4,
        validation_share: float = 0.2,
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
    ) -> None:
        self.wiring = wiring
        self.activation = activation
        self.rule = rule
        self.layers = layers
        self.max_units = max_units
        self.population = population
        self.generations = generations
        self.max_seconds = max_seconds
        self.breeding = breeding
        self.max_epochs = max_epochs
        self.patience = patience
        self.tol = tol
        self.validation_share = validation_share
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search for the settings, and keep the best classifier.

        ``groups`` keeps each patient on one side of the validation split.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_range("layers", self.layers, 1)
        require_range("max_units", self.max_units, 1)
        scaling, trainer = self._trainer(X, y, groups)
        settings = RULES[self.rule].settings
        leader: list[Trained] = []

        def decode(genes: np.ndarray) -> Candidate:
            hidden = tuple(genes[: self.layers].astype(int).tolist())
            return Candidate(hidden, *genes[self.layers :].tolist())

        def errors(members: np.ndarray) -> list[float]:
            generation = trainer.train(list(map(decode, members)))
            leader[:] = [min([*leader, *generation], key=lambda trained: trained.error)]
            return [trained.error for trained in generation]

        bounds = [(1.0, self.max_units)] * self.layers + [_SETTING_BOUNDS[name] for name in settings]
        self._evolve(errors, bounds, np.arange(len(bounds)) < self.layers, trainer.seed)
        self.best_params_ = {name: getattr(leader[0].candidate, name) for name in ("hidden", *settings)}
        return self._keep(scaling, trainer, leader[0])


class GeneticSVMClassifier(_GeneticSearch):
    """scikit-learn's RBF support vector machine, with log C and log gamma as its genes.

    Each class's output is the tanh of its score against the rest, so that the validation error can be set
    beside a network's.

    Parameters
    ----------
    log_c, log_gamma : (float, float)
        The ranges, as logarithms to base 10.
    population, generations, max_seconds, breeding, validation_share, class_weight
        As for `GeneticNetworkClassifier`.

    Attributes
    ----------
    best_params_ : dict
        ``C`` and ``gamma``, for standardised features.
    n_weights_ : int
        The coefficients of the support vectors, and the biases.
    training_mse_, fitness_, history_
        As for `GeneticNetworkClassifier`.

    References
    ----------
    Agrawal VL et al. Genetically Optimized Modular Neural Networks for Precision Lung Cancer Diagnosis.
    Cancer Diagn Progn 2026;6(2):199-213. doi:10.21873/cdp.10519
    """

    def __init__(
        self,
        *,
        log_c: tuple[float, float] = (-2, 3),
        log_gamma: tuple[float, float] = (-5, 1),
        population: int = 50,
        generations: int = 100,
        max_seconds: float = 3600,
        breeding: Breeding | None = None,
        validation_share: float = 0.2,
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
    ) -> None:
        self.log_c = log_c
        self.log_gamma = log_gamma
        self.population = population
        self.generations = generations
        self.max_seconds = max_seconds
        self.breeding = breeding
        self.validation_share = validation_share
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search for the settings, and keep the best classifier.

        ``groups`` keeps each patient on one side of the validation split.

        Returns
        -------
        self
            The fitted estimator.
        """
        scaling, examples = self._examples(X, y)
        seed = seed_of(self.random_state)
        training, validation = examples.split(self.validation_share, groups, seed)
        small = len(training.rows) <= _MAX_ROWS_TO_CACHE
        distances = squared_distances(training.rows, training.rows).astype(np.float32) if small else None

        def error(genes: np.ndarray) -> float:
            return validation.error_of(np.tanh(_machine(training, distances, *10**genes)(validation.rows)))

        best = self._evolve(
            lambda members: list(map(error, members)), [self.log_c, self.log_gamma], False, seed
        )
        self.best_params_ = dict(zip(["C", "gamma"], (10**best).tolist(), strict=True))
        machine = _machine(training, distances, *10**best)
        self.n_weights_ = (len(machine.points) + 1) * (1 if training.classes == 2 else training.classes)
        self.training_mse_ = training.error_of(np.tanh(machine(training.rows)))
        self.steps_ = *scaling, machine, Tanh(), Shares()
        return self


def _machine(training: Examples, distances: np.ndarray | None, c: float, gamma: float) -> Kernel:
    svc, inputs = SVC(C=c, gamma=gamma), training.rows
    if distances is not None:
        svc, inputs = SVC(C=c, kernel="precomputed"), np.exp(-float(gamma) * distances).astype(float)
    weights, bias = np.zeros((len(inputs), training.classes)), np.zeros(training.classes)
    # With two classes one machine is enough: the first class's is its negative.
    for index in [1] if training.classes == 2 else range(training.classes):
        svc.fit(inputs, training.labels == index, training.weights)
        weights[svc.support_, index], bias[index] = svc.dual_coef_[0], svc.intercept_[0]
    if training.classes == 2:
        weights[:, 0], bias[0] = -weights[:, 1], -bias[1]
    used = weights.any(axis=1)
    return Kernel(training.rows[used], float(gamma), weights[used], bias)
