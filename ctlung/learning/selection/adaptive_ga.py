"""The adaptive GA feature selector of Roy et al.: bit strings scored by a filter, not by a classifier."""

from collections.abc import Callable
from itertools import combinations
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from ctlung._checks import require_choice, require_range
from ctlung.learning.base import seed_of
from ctlung.learning.selection.mrmr import ClassMoments, FilterSelector, feature_count
from ctlung.optimize.breeding import Breeding
from ctlung.optimize.genetic import genetic_algorithm

Fitness = Literal["subset", "published"]
Merit = Callable[[np.ndarray], np.ndarray]

_TINY = 1e-6


def _mean_score(scores: np.ndarray) -> Merit:
    scaled = scores / max(scores.max(), _TINY)
    return lambda subsets: subsets @ scaled / subsets.sum(axis=1)


def _separation(moments: ClassMoments) -> Merit:
    """How far apart a subset holds the classes, from 0 to 1.

    For two classes, d is the distance between their means over the spread along the line that joins them.
    Relevant features lengthen the distance; redundant ones add to the spread as fast. The harmonic mean over
    the pairs lets the hardest pair decide.
    """
    spread = np.sqrt(moments.within.diagonal().clip(_TINY))
    correlation = moments.within / np.outer(spread, spread)
    gaps = [(first - second) / spread for first, second in combinations(moments.means, 2)]

    def merit(subsets: np.ndarray) -> np.ndarray:
        inverse = np.zeros(len(subsets))
        for gap in gaps:
            lines = subsets * gap
            variance = (lines @ correlation * lines).sum(axis=1)
            inverse += np.sqrt(variance.clip(_TINY)) / (lines @ gap).clip(_TINY**2)
        return 1 / (1 + inverse / len(gaps))

    return merit


class AdaptiveGASelector(FilterSelector):
    """Select features with a genetic algorithm whose mutation rate rises, and whose fitness is a filter.

    The fitness is ``alpha * merit + (1 - alpha) * fraction of the features dropped``. The table is read once,
    so the search takes the same time for any number of rows.

    Parameters
    ----------
    fitness : {"subset", "published"}
        The merit: how well the subset as a whole separates the classes, or its mean mRMR score.
    max_features : int or float
        The most features to keep; a float up to 1.0 is their fraction.
        A string with more stands for those that mRMR picks first.
    alpha : float
    population, generations : int
    swap_probability : float
        The probability that a pair of parents swaps a gene.
    min_mutation, max_mutation : float
        The probability that a bit flips, in the first and in the last generation.
    random_state : int, RandomState or None

    Attributes
    ----------
    support_ : ndarray of bool
    scores_ : ndarray
        The features' mRMR scores.
    history_ : ndarray
        The best fitness so far, from the first, random generation on.

    References
    ----------
    Roy A et al. Adaptive genetic algorithm based deep feature selector for cancer detection in lung
    histopathological images. Sci Rep 2025. doi:10.1038/s41598-025-86362-8

    Examples
    --------
    >>> labels = np.arange(300) % 3
    >>> table = np.random.default_rng(0).normal(size=(300, 12))
    >>> table[:, 2] += 3 * (labels == 0)
    >>> table[:, 7] += 3 * (labels == 1)
    >>> AdaptiveGASelector(max_features=2, random_state=0).fit(table, labels).get_support(True).tolist()
    [2, 7]
    """

    def __init__(
        self,
        fitness: Fitness = "subset",
        *,
        max_features: float = 1.0,
        alpha: float = 0.99,
        population: int = 20,
        generations: int = 50,
        swap_probability: float = 0.8,
        min_mutation: float = 0.01,
        max_mutation: float = 0.04,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.fitness = fitness
        self.max_features = max_features
        self.alpha = alpha
        self.population = population
        self.generations = generations
        self.swap_probability = swap_probability
        self.min_mutation = min_mutation
        self.max_mutation = max_mutation
        self.random_state = random_state

    def check_settings(self) -> None:
        """Raise `InputError` for a setting that `fit` would refuse, before any data is at hand."""
        feature_count("max_features", self.max_features, 1)
        require_choice("fitness", self.fitness, get_args(Fitness))
        require_range("alpha", self.alpha, 0, 1)
        require_range("generations", self.generations, 0)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Search for the best subset of the columns of ``X``.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.check_settings()
        moments = self._moments(X, y)
        order, self.scores_ = moments.mrmr()
        max_count = feature_count("max_features", self.max_features, len(order))
        merit = _separation(moments) if self.fitness == "subset" else _mean_score(self.scores_)

        def subsets_of(strings: np.ndarray) -> np.ndarray:
            """Rows of bits as subsets: without constants, never empty, and cut off in mRMR's order."""
            ranked = ((strings > 0) & moments.varies)[:, order]
            ranked[:, 0] |= ~ranked.any(axis=1)
            return (ranked & (ranked.cumsum(axis=1) <= max_count))[:, order.argsort()]

        def fitness_of(strings: np.ndarray) -> np.ndarray:
            subsets = subsets_of(strings)
            return self.alpha * merit(subsets) + (1 - self.alpha) * (1 - subsets.mean(axis=1))

        best, self.history_ = self._search(fitness_of, len(order))
        self.support_ = subsets_of(best[None])[0]
        return self

    def _search(self, fitness_of: Merit, genes: int) -> tuple[np.ndarray, np.ndarray]:
        found = genetic_algorithm(
            lambda strings: -fitness_of(strings.T),
            [(0, 1)] * genes,
            integrality=True,
            vectorized=True,
            population=self.population,
            maxiter=self.generations,
            seed=seed_of(self.random_state),
            breeding=Breeding(
                elite=0,
                selection="roulette",
                weighting="fitness",
                crossover="uniform",
                crossover_probability=1,
                swap_probability=self.swap_probability,
                mutation="flip",
                mutation_probability=(self.min_mutation, self.max_mutation),
            ),
        )
        return found.x, -found.history
