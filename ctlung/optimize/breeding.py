"""Selection, crossover and mutation, each over a whole generation at once."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ctlung._checks import require_choice, require_range

Progression = Literal["generational", "steady_state"]
Selection = Literal["roulette", "tournament", "top_percent", "best", "random"]
Weighting = Literal["rank", "fitness"]
Crossover = Literal["one_point", "two_point", "uniform", "arithmetic", "heuristic"]
Mutation = Literal["uniform", "boundary", "gaussian", "non_uniform", "flip"]

_HEURISTIC_TRIES = 5
_NON_UNIFORM_SHAPE = 2
_ALL = slice(None)
# The worst member's roulette weight, as a fraction of the best one's.
_MIN_RELATIVE_WEIGHT = 1e-6


@dataclass(frozen=True)
class Breeding:
    """How one generation makes the next. The defaults are the choice of Agrawal et al.

    Attributes
    ----------
    progression : {"generational", "steady_state"}
        Children replace all but the ``elite``; or they come one by one, and each replaces the worst member.
    selection : {"roulette", "tournament", "top_percent", "best", "random"}
        A parent is drawn in proportion to its weight; as the best of ``tournament_size`` draws; from the
        best ``top_percent``; as the best member; or from all alike.
    weighting : {"rank", "fitness"}
        The roulette weight: N for the best down to 1, or the worst cost minus the member's.
    crossover : {"one_point", "two_point", "uniform", "arithmetic", "heuristic"}
        Swap the tails, a middle part, or each gene with ``swap_probability``; blend the parents; or step
        from the worse parent past the better. A pair is crossed with ``crossover_probability``.
    mutation : {"uniform", "boundary", "gaussian", "non_uniform", "flip"}
        Redraw the gene; set it to a bound; add noise of ``gaussian_scale`` times its range; move it toward
        a bound, less far as generations pass; or mirror it in its range, which flips a bit.
    mutation_probability : float or (float, float), optional
        For each gene; by default 1 / genes. A pair runs linearly from the first generation to the last.

    References
    ----------
    Agrawal VL et al. Genetically Optimized Modular Neural Networks for Precision Lung Cancer Diagnosis.
    Cancer Diagn Progn 2026;6(2):199-213. doi:10.21873/cdp.10519
    """

    progression: Progression = "generational"
    elite: int = 1
    selection: Selection = "roulette"
    weighting: Weighting = "rank"
    tournament_size: int = 2
    top_percent: float = 20.0
    crossover: Crossover = "two_point"
    crossover_probability: float = 0.9
    swap_probability: float = 0.5
    mutation: Mutation = "uniform"
    mutation_probability: float | tuple[float, float] | None = None
    gaussian_scale: float = 0.1

    def __post_init__(self) -> None:
        require_choice("progression", self.progression, get_args(Progression))
        require_choice("selection", self.selection, get_args(Selection))
        require_choice("weighting", self.weighting, get_args(Weighting))
        require_choice("crossover", self.crossover, get_args(Crossover))
        require_choice("mutation", self.mutation, get_args(Mutation))
        require_range("elite", self.elite, 0)
        require_range("tournament_size", self.tournament_size, 1)
        require_range("top_percent", self.top_percent, 0, 100)
        require_range("crossover_probability", self.crossover_probability, 0, 1)
        require_range("swap_probability", self.swap_probability, 0, 1)
        require_range("gaussian_scale", self.gaussian_scale, 0)
        if self.mutation_probability is not None:
            for probability in np.ravel(self.mutation_probability):
                require_range("mutation_probability", probability, 0, 1)


@dataclass(frozen=True)
class Breeder:
    """`Breeding` applied to genes between ``low`` and ``high``; those marked ``whole`` are integers."""

    rules: Breeding
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray
    rng: np.random.Generator

    def draw(self, count: int) -> np.ndarray:
        genes = np.tile(np.arange(len(self.low)), (count, 1))
        return self._legal(self._anywhere(genes), genes)

    def children(self, members: np.ndarray, costs: np.ndarray, count: int, progress: float) -> np.ndarray:
        """``count`` new members. ``progress`` is 0 in the first generation and 1 in the last."""
        first, second = self.select(costs, (count + 1) // 2 * 2).reshape(2, -1)
        crossed = self.cross(members[first], members[second], costs[first] <= costs[second])
        return self.mutate(crossed[:count], progress)

    def select(self, costs: np.ndarray, count: int) -> np.ndarray:
        """The indices of ``count`` parents."""
        size = len(costs)
        order = np.argsort(costs, kind="stable")
        match self.rules.selection:
            case "roulette":
                weights = self._weights(costs[order])
                ranks = self.rng.choice(size, count, p=weights / weights.sum())
            case "tournament":
                ranks = self.rng.integers(size, size=(count, self.rules.tournament_size)).min(axis=1)
            case "top_percent":
                ranks = self.rng.integers(max(1, round(size * self.rules.top_percent / 100)), size=count)
            case "best":
                ranks = np.zeros(count, int)
            case "random":
                ranks = self.rng.integers(size, size=count)
        return order[ranks]

    def _weights(self, ascending: np.ndarray) -> np.ndarray:
        finite = ascending[np.isfinite(ascending)]
        if self.rules.weighting == "rank" or not finite.size:
            return np.arange(len(ascending), 0, -1.0)
        gaps = finite[-1] - np.clip(ascending, finite[0], finite[-1])
        return gaps + _MIN_RELATIVE_WEIGHT * gaps[0] if gaps[0] > 0 else np.ones(len(gaps))

    def cross(self, first: np.ndarray, second: np.ndarray, first_is_better: np.ndarray) -> np.ndarray:
        """The first child of every pair of rows, then the second."""
        if self.rules.crossover == "heuristic":
            better = np.where(first_is_better[:, None], first, second)
            worse = np.where(first_is_better[:, None], second, first)
            children = np.concatenate([self._legal(self._beyond(better, worse)), better])
        elif self.rules.crossover == "arithmetic":
            shift = self.rng.random((len(first), 1)) * (second - first)
            children = self._legal(np.concatenate([first + shift, second - shift]))
        else:
            swapped = self._swapped_genes(*first.shape)
            children = np.concatenate([np.where(swapped, second, first), np.where(swapped, first, second)])
        copied = np.flatnonzero(self.rng.random(len(first)) >= self.rules.crossover_probability)
        children[copied], children[len(first) + copied] = first[copied], second[copied]
        return children

    def _swapped_genes(self, pairs: int, genes: int) -> np.ndarray:
        if self.rules.crossover == "uniform":
            return self.rng.random((pairs, genes)) < self.rules.swap_probability
        # Cuts fall between genes. With too few gaps for two, there is one.
        places, gaps = np.arange(genes), max(genes - 1, 1)
        cut = self.rng.integers(gaps, size=(pairs, 1))
        if self.rules.crossover == "one_point" or gaps < 2:
            return places > cut
        other = (cut + self.rng.integers(1, gaps, size=(pairs, 1))) % gaps
        return (places > cut) != (places > other)

    def _beyond(self, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
        child = worse
        for _ in range(_HEURISTIC_TRIES):
            trial = better + self.rng.random((len(better), 1)) * (better - worse)
            inside = ((trial >= self.low) & (trial <= self.high)).all(axis=1, keepdims=True)
            child = np.where(inside, trial, child)
        return child

    def mutate(self, members: np.ndarray, progress: float) -> np.ndarray:
        rate = self.rules.mutation_probability
        start, end = np.broadcast_to(1 / len(self.low) if rate is None else rate, 2)
        hit = np.flatnonzero(self.rng.random(members.shape) < start + (end - start) * progress)
        genes, values = hit % len(self.low), members.flat[hit]
        low, high = self.low[genes], self.high[genes]
        match self.rules.mutation:
            case "uniform":
                values = self._anywhere(genes)
            case "boundary":
                values = self._either_bound(genes)
            case "gaussian":
                values = self.rng.normal(values, self.rules.gaussian_scale * (high - low))
            case "non_uniform":
                fraction = 1 - self.rng.random(len(genes)) ** ((1 - progress) ** _NON_UNIFORM_SHAPE)
                values += fraction * (self._either_bound(genes) - values)
            case "flip":
                values = low + high - values
        mutants = members.copy()
        mutants.flat[hit] = self._legal(values, genes)
        return mutants

    def _anywhere(self, genes: np.ndarray) -> np.ndarray:
        # Half a step more at each end makes the end values of an integer as likely as the others.
        margin = np.where(self.whole[genes], 0.5, 0.0)
        return self.rng.uniform(self.low[genes] - margin, self.high[genes] + margin)

    def _either_bound(self, genes: np.ndarray) -> np.ndarray:
        return np.where(self.rng.random(len(genes)) < 0.5, self.low[genes], self.high[genes])

    def _legal(self, values: np.ndarray, genes: np.ndarray | slice = _ALL) -> np.ndarray:
        # Adding zero turns the -0.0 of rounding into 0.0, so that equal genes have equal bytes.
        return (
            np.where(self.whole[genes], np.rint(values), values).clip(self.low[genes], self.high[genes]) + 0.0
        )
