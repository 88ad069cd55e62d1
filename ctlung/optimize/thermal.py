"""Thermal exchange optimisation (Kaveh and Dadras), and Shan and Rezaei's improvement of it."""

from dataclasses import dataclass
from itertools import repeat
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from ctlung._checks import require_choice, require_range
from ctlung.optimize.search import Callback, Objective, Search, Seed, box_of
from ctlung.optimize.thermal_moves import cool, flights

Form = Literal["centered", "published"]

# The memory as a fraction of the population, c1, and the probability of a redraw.
_DEFAULTS = {"centered": (0.5, 2.0, 0.6), "published": (0.56, 0.0, 0.3)}


def iteo(
    func: Objective,
    bounds: Bounds | ArrayLike,
    args: tuple = (),
    *,
    population: int = 50,
    maxiter: int = 500,
    form: Form = "centered",
    memory: int | None = None,
    c1: float | None = None,
    c2: float = 1.0,
    redraw_probability: float | None = None,
    vectorized: bool = False,
    seed: Seed = None,
    callback: Callback | None = None,
) -> OptimizeResult:
    """Minimise ``func`` within ``bounds`` by thermal exchange, with Lévy flights and the Singer map.

    Parameters
    ----------
    func
        ``func(x, *args)`` gives the cost of one point. With ``vectorized``, ``x`` is shaped (variables,
        points), as in SciPy, and it gives the cost of each. NaN counts as infinitely bad.
    bounds
        A finite (low, high) for each variable.
    population, maxiter
        Objects, and rounds.
    form : {"centered", "published"}
        The published update shrinks every point toward the origin, and fails if the optimum is elsewhere.
        The centered one shrinks toward the best point so far, and uses only the order of the costs.
    memory
        How many of the best points ever seen replace the worst objects. By default half the population,
        or 56% in the published form.
    c1, c2
        An object's environment is its partner, shrunk by up to ``c1 + c2 * (1 - time)``. By default ``c1``
        is 2, or 0 in the published form.
    redraw_probability
        The probability that one variable of an object is drawn anew in a round. By default 0.6, or 0.3 in the
        published form.
    callback
        Gets the result so far after each round. To stop, it returns True or raises StopIteration.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With ``x``, ``fun``, ``nit``, ``nfev``, ``success``, ``message``, the last ``population`` and its
        ``population_energies``, and ``history``: the best cost at the start and after each round.

    References
    ----------
    Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO Algorithm. Comput Intell
    Neurosci 2021:6078524. doi:10.1155/2021/6078524

    Kaveh and Dadras. Adv Eng Softw 2017;110:69.

    Examples
    --------
    >>> found = iteo(lambda x: ((x - 3) ** 2).sum(axis=0), [(-10, 10)] * 2, vectorized=True, seed=0)
    >>> found.x.round(3).tolist()
    [3.0, 3.0]
    """
    exchange = _Exchange(population, maxiter, form, memory, c1, c2, redraw_probability, improved=True)
    return exchange.run(
        Search(func, args, vectorized, callback), *box_of(bounds), np.random.default_rng(seed)
    )


def teo(
    func: Objective,
    bounds: Bounds | ArrayLike,
    args: tuple = (),
    *,
    population: int = 50,
    maxiter: int = 500,
    form: Form = "centered",
    memory: int | None = None,
    c1: float | None = None,
    c2: float = 1.0,
    redraw_probability: float | None = None,
    vectorized: bool = False,
    seed: Seed = None,
    callback: Callback | None = None,
) -> OptimizeResult:
    """As `iteo`, but with no Lévy flights, and uniform numbers in place of the Singer map.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With the same fields as that of `iteo`.

    References
    ----------
    Kaveh and Dadras. Adv Eng Softw 2017;110:69.

    We follow its account in Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO
    Algorithm. Comput Intell Neurosci 2021:6078524. doi:10.1155/2021/6078524
    """
    exchange = _Exchange(population, maxiter, form, memory, c1, c2, redraw_probability, improved=False)
    return exchange.run(
        Search(func, args, vectorized, callback), *box_of(bounds), np.random.default_rng(seed)
    )


@dataclass(frozen=True)
class _Exchange:
    population: int
    rounds: int
    form: Form
    memory: int | None
    c1: float | None
    c2: float
    redraw_probability: float | None
    improved: bool

    def __post_init__(self) -> None:
        require_range("population", self.population, 2)
        require_range("maxiter", self.rounds, 0)
        require_choice("form", self.form, get_args(Form))
        require_range("memory", self.memory or 0, 0, self.population)
        require_range("redraw_probability", self.redraw_probability or 0, 0, 1)

    def run(
        self, search: Search, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
    ) -> OptimizeResult:
        size, shape = self.population, (self.population, len(low))
        centered = self.form == "centered"
        memory_fraction, c1, redraw = _DEFAULTS[self.form]
        remembered = round(memory_fraction * size) if self.memory is None else self.memory
        c1 = c1 if self.c1 is None else self.c1
        redraw = redraw if self.redraw_probability is None else self.redraw_probability
        beta_by_rank = np.linspace(0.5, 1, size)
        pool = points = rng.uniform(low, high, shape)
        pool_costs = costs = search.evaluate(points)
        noise = rng.uniform(0.1, 0.9, shape)
        flight = flights(shape, rng) if self.improved else repeat(np.zeros(shape))
        for round_ in range(1, self.rounds + 1):
            # The pool is the memory, followed by the objects. The memory holds no cost twice.
            best = np.unique(pool_costs, return_index=True)[1][:remembered]
            ranked = np.concatenate(
                [best, len(pool) - size + costs.argsort(kind="stable")[: size - len(best)]]
            )
            ranked = ranked[pool_costs[ranked].argsort(kind="stable")]
            time = round_ / self.rounds
            beta = beta_by_rank if centered else _cost_over_worst(pool_costs[ranked])
            following = np.empty((len(best) + size, len(low)))
            following[: len(best)], points = pool[best], following[len(best) :]
            cool(
                pool,
                ranked,
                search.best if centered else np.zeros(len(low)),
                search.best,
                c1 + self.c2 * (1 - time),
                noise if self.improved else rng.random(shape),
                np.exp(-time * beta),
                next(flight),
                low,
                high,
                rng.random((size, 3)),
                float(redraw),
                points,
            )
            costs = search.evaluate(points)
            pool, pool_costs = following, np.concatenate([pool_costs[best], costs])
            if search.end_round(points, costs):
                return search.result(points, costs, "Stopped by the callback.")
        return search.result(points, costs, "Reached the last round.")


def _cost_over_worst(ascending: np.ndarray) -> np.ndarray:
    """The published beta. Costs below zero are first raised to start at zero."""
    finite = ascending[np.isfinite(ascending)]
    floor = finite.min(initial=0)
    span = finite.max(initial=floor) - floor
    return np.clip((ascending - floor) / span, 0, 1) if span else np.ones(len(ascending))
