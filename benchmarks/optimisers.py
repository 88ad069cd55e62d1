"""Shan and Rezaei's comparison of optimisers, with the optimum where it usually is, and moved.

``python -m benchmarks.optimisers [--runs 40] [METHOD ...]`` prints a Markdown table for each function.
The rivals need ``pip install cma tqdm dill`` and ``pip install --no-deps mealpy opytimizer``; one that is
not installed is left out.
"""

import argparse
import contextlib
import io
import logging
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution, rosen

from ctlung.optimize import genetic_algorithm, iteo, teo

VARIABLES, POPULATION, ROUNDS = 30, 50, 500

Cost = Callable[[np.ndarray], np.ndarray]


def sphere(x: np.ndarray) -> np.ndarray:
    return (x * x).sum(axis=0)


def rastrigin(x: np.ndarray) -> np.ndarray:
    return (x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=0)


def ackley(x: np.ndarray) -> np.ndarray:
    return (
        20
        + np.e
        - 20 * np.exp(-0.2 * np.sqrt((x * x).mean(axis=0)))
        - np.exp(np.cos(2 * np.pi * x).mean(axis=0))
    )


class Function(NamedTuple):
    cost: Cost
    reach: float
    optimum: float = 0.0

    def moved(self, seed: int) -> Cost:
        """With the optimum at a random point within 80% of the box."""
        shift = np.random.default_rng([seed, 1]).uniform(-0.8, 0.8, VARIABLES) * self.reach - self.optimum
        return lambda x: self.cost((x.T - shift).T)


FUNCTIONS = {
    "Sphere": Function(sphere, 512),
    "Rastrigin": Function(rastrigin, 5.12),
    "Ackley": Function(ackley, 10),
    "Rosenbrock": Function(rosen, 2.045, 1),
}


def ours(minimise: Callable, cost: Cost, reach: float, seed: int, **options: str) -> float:
    box = [(-reach, reach)] * VARIABLES
    return minimise(
        cost, box, population=POPULATION, maxiter=ROUNDS, vectorized=True, seed=seed, **options
    ).fun


def scipy_de(cost: Cost, reach: float, seed: int) -> float:
    start = np.random.default_rng(seed).uniform(-reach, reach, (POPULATION, VARIABLES))
    options = {"tol": 0, "polish": False, "vectorized": True, "updating": "deferred"}
    return differential_evolution(
        cost, [(-reach, reach)] * VARIABLES, maxiter=ROUNDS, init=start, seed=seed, **options
    ).fun


def cma_es(cost: Cost, reach: float, seed: int) -> float:
    import cma

    start = np.random.default_rng(seed).uniform(-reach, reach, VARIABLES)
    strategy = cma.CMAEvolutionStrategy(
        start, 0.5 * reach, {"popsize": POPULATION, "seed": seed + 1, "verbose": -9}
    )
    while strategy.countiter < ROUNDS and not strategy.stop():
        points = np.array(strategy.ask())
        # Its own handling of bounds takes several times as long as the search.
        inside = points.clip(-reach, reach)
        strategy.tell(list(points), (cost(inside.T) + sphere((points - inside).T)).tolist())
    return strategy.best.f


def with_mealpy(name: str, cost: Cost, reach: float, seed: int) -> float:
    import mealpy

    # Search and rescue evaluates its population twice a round.
    optimiser = (
        mealpy.MVO.OriginalMVO(ROUNDS, POPULATION)
        if name == "MVO"
        else mealpy.SARO.OriginalSARO(ROUNDS // 2, POPULATION, se=0.5, mu=20)
    )
    box = mealpy.FloatVar([-reach] * VARIABLES, [reach] * VARIABLES)
    return optimiser.solve(
        {"obj_func": cost, "bounds": box, "minmax": "min", "log_to": None}, seed=seed
    ).target.fitness


def crow_search(cost: Cost, reach: float, seed: int) -> float:
    from opytimizer import Opytimizer
    from opytimizer.core import Function as Objective
    from opytimizer.core.stopping import MaxIterations
    from opytimizer.optimizers.single_objective.swarm.csa import CSA
    from opytimizer.spaces import SearchSpace

    np.random.seed(seed)  # noqa: NPY002 (Opytimizer draws from the global generator)
    space = SearchSpace(POPULATION, VARIABLES, 1, [-reach] * VARIABLES, [reach] * VARIABLES)
    with contextlib.redirect_stderr(io.StringIO()):
        Opytimizer(space, CSA({"fl": 2.0}), Objective(lambda x: cost(x[:, 0]))).start(MaxIterations(ROUNDS))
    return float(space.best_agent.fit)


METHODS: dict[str, Callable[[Cost, float, int], float]] = {
    "ITEO": partial(ours, iteo),
    "ITEO, published": partial(ours, iteo, form="published"),
    "TEO": partial(ours, teo),
    "TEO, published": partial(ours, teo, form="published"),
    "Genetic algorithm": partial(ours, genetic_algorithm),
    "Differential evolution": scipy_de,
    "CMA-ES": cma_es,
    "Crow search": crow_search,
    "Multi-verse": partial(with_mealpy, "MVO"),
    "Search and rescue": partial(with_mealpy, "SARO"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS), metavar="METHOD")
    parser.add_argument("--runs", type=int, default=40)
    arguments = parser.parse_args()
    logging.disable()
    for title, function in FUNCTIONS.items():
        print(
            f"\n### {title}\n\n| Method | Runs | Min | Max | Mean | SD | Moved: min | Max | Mean | SD |\n"
            f"|---{'|--:' * 9}|"
        )
        for name in arguments.methods:
            run = METHODS[name]
            try:
                usual = [run(function.cost, function.reach, seed) for seed in range(arguments.runs)]
            except ModuleNotFoundError as error:
                print(f"{name} is left out: {error}", file=sys.stderr)
                continue
            moved = [run(function.moved(seed), function.reach, seed) for seed in range(arguments.runs)]
            figures = [
                summary(costs) for costs in (usual, moved) for summary in (np.min, np.max, np.mean, np.std)
            ]
            print(
                f"| {name} | {arguments.runs} | " + " | ".join(f"{figure:.3g}" for figure in figures) + " |",
                flush=True,
            )


if __name__ == "__main__":
    main()
