from typing import get_args

import numpy as np
import pytest

from ctlung import InputError
from ctlung.optimize import Breeding, genetic_algorithm
from ctlung.optimize.breeding import Breeder, Crossover, Mutation, Selection
from ctlung.optimize.search import remembering

OPTIONS = [
    {"progression": "steady_state"},
    {"weighting": "fitness"},
    *({"selection": name} for name in get_args(Selection)),
    *({"crossover": name} for name in get_args(Crossover)),
    *({"mutation": name} for name in get_args(Mutation)),
]


def breeder(genes=6, whole=False, **rules):
    return Breeder(
        Breeding(**rules),
        np.zeros(genes),
        np.full(genes, 10.0),
        np.full(genes, whole),
        np.random.default_rng(0),
    )


def crossed(kind, first=2.0, second=4.0, **rules):
    parents = np.full((2000, 6), first), np.full((2000, 6), second)
    rules = {"crossover": kind, "crossover_probability": 1} | rules
    return breeder(**rules).cross(*parents, np.zeros(2000, bool)).reshape(2, 2000, 6)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_solves_a_problem_of_real_integer_and_bit_genes(options):
    def cost(genes):
        assert np.all(genes[1:] % 1 == 0)
        assert np.all((genes.T >= [-5, 1, 0]) & (genes.T <= [5, 9, 1]))
        return np.abs(genes.T - [3.3, 7, 1]).sum(axis=1)

    bounds = [(-5, 5), (1, 9), (0, 1)]
    found = genetic_algorithm(
        cost,
        bounds,
        integrality=[False, True, True],
        maxiter=20,
        breeding=Breeding(**options),
        vectorized=True,
        seed=0,
    )
    assert found.fun < 0.3


@pytest.mark.parametrize(
    ("rules", "probabilities"),
    [
        ({"selection": "roulette"}, [0.2, 0.4, 0.1, 0.3]),
        ({"selection": "roulette", "weighting": "fitness"}, [0.25, 0.4, 0, 0.35]),
        ({"selection": "tournament"}, [3 / 16, 7 / 16, 1 / 16, 5 / 16]),
        ({"selection": "top_percent", "top_percent": 50}, [0, 0.5, 0, 0.5]),
        ({"selection": "best"}, [0, 1, 0, 0]),
        ({"selection": "random"}, [0.25] * 4),
    ],
)
def test_parents_are_drawn_with_the_stated_probabilities(rules, probabilities):
    drawn = breeder(**rules).select(np.array([4.0, 1, 9, 2]), 40_000)
    assert np.bincount(drawn, minlength=4) / 40_000 == pytest.approx(probabilities, abs=0.01)


@pytest.mark.parametrize(("kind", "cuts"), [("one_point", 1), ("two_point", 2)])
def test_point_crossovers_cut_that_often(kind, cuts):
    first, second = crossed(kind)
    assert np.all(first + second == 6)
    assert np.all(np.count_nonzero(np.diff(first), axis=1) == cuts)


def test_uniform_crossover_and_its_probabilities():
    assert np.mean(crossed("uniform", swap_probability=0.8)[0] == 4) == pytest.approx(0.8, abs=0.02)
    assert np.mean(
        crossed("uniform", swap_probability=1, crossover_probability=0.3)[0] == 4
    ) == pytest.approx(0.3, abs=0.03)


def test_arithmetic_crossover_blends_and_heuristic_steps_past_the_better():
    first, second = crossed("arithmetic")
    np.testing.assert_allclose(first + second, 6)
    assert (first.min(), first.max()) == pytest.approx((2, 4), abs=0.01)
    first, second = crossed("heuristic")
    assert (first.min(), first.max()) == pytest.approx((4, 6), abs=0.01)
    assert np.all(second == 4)
    assert np.all(crossed("heuristic", second=10.0)[0] == 2)


def test_mutations_do_what_their_names_say():
    def mutated(kind, progress=0.0):
        return breeder(mutation=kind, mutation_probability=1).mutate(np.full((2000, 6), 4.0), progress)

    assert mutated("uniform").mean() == pytest.approx(5, abs=0.1)
    assert set(mutated("boundary").ravel()) == {0, 10}
    assert mutated("gaussian").std() == pytest.approx(1, abs=0.03)
    assert mutated("non_uniform", 0).std() > 5 * mutated("non_uniform", 0.9).std() > 0
    assert np.all(mutated("flip") == 6)


@pytest.mark.parametrize(
    ("probability", "progress", "rate"), [(None, 0, 1 / 6), ((0.1, 0.5), 0, 0.1), ((0.1, 0.5), 1, 0.5)]
)
def test_mutation_rate(probability, progress, rate):
    changed = breeder(mutation="flip", mutation_probability=probability).mutate(np.zeros((4000, 6)), progress)
    assert np.mean(changed > 0) == pytest.approx(rate, abs=0.01)


def test_the_ends_of_an_integer_range_are_as_likely_as_the_rest():
    counts = np.bincount(breeder(whole=True).draw(5000).astype(int).ravel())
    assert counts / counts.mean() == pytest.approx(np.ones(11), abs=0.08)


def test_the_elite_survives_and_the_best_ever_is_returned_without_one():
    def run(elite):
        rules = Breeding(elite=elite, selection="random", mutation_probability=1)
        return genetic_algorithm(np.sum, [(0, 1)] * 4, population=4, breeding=rules, seed=0)

    assert run(1).fun == run(1).population_energies.min()
    assert run(0).fun < run(0).population_energies.min()


def test_time_limit_ends_the_search():
    found = genetic_algorithm(np.sum, [(0, 1)], max_seconds=0)
    assert (found.nit, found.message) == (0, "Reached the time limit.")


def test_a_remembered_point_is_evaluated_once():
    seen = []
    cost = remembering(lambda rows: seen.extend(map(tuple, rows)) or rows.sum(axis=1))
    assert genetic_algorithm(cost, [(0, 1)] * 3, integrality=True, vectorized=True, seed=0).fun == 0
    assert len(seen) == len(set(seen)) == 8


def test_bad_options_are_named():
    with pytest.raises(InputError, match="crossover is 'three_point'"):
        Breeding(crossover="three_point")
    with pytest.raises(InputError, match="holds no integer"):
        genetic_algorithm(np.sum, [(0.2, 0.8)], integrality=True)
