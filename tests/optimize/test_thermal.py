import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult, rosen

from benchmarks.optimisers import FUNCTIONS, ours, sphere
from ctlung import InputError
from ctlung.optimize import genetic_algorithm, iteo, teo
from ctlung.optimize.thermal_moves import cool, levy_steps, singer

every_minimiser = pytest.mark.parametrize("minimise", [teo, iteo, genetic_algorithm])


def test_singer_map_gives_the_known_orbit():
    orbit = [0.7]
    for _ in range(3):
        orbit.append(singer(orbit[-1]))
    assert orbit[1:] == pytest.approx([0.7996427924, 0.6861594164, 0.8105473696], abs=1e-9)


def test_levy_steps_have_mantegnas_scale_and_a_tail_of_index_one_and_a_half():
    steps = np.abs(levy_steps(400_000, np.random.default_rng(0)))
    u, v = np.random.default_rng(1).normal(size=(2, 400_000))
    assert np.median(steps) == pytest.approx(
        0.6965745 * np.median(np.abs(u) / np.abs(v) ** (2 / 3)), rel=0.01
    )
    assert np.mean(steps > 5) / np.mean(steps > 20) == pytest.approx(4**1.5, rel=0.1)


def test_a_round_follows_the_published_equations():
    rng = np.random.default_rng(0)
    x, r, flight = rng.random((3, 4, 3))
    best, retained, moved = x[0].copy(), rng.random(4), np.empty((4, 3))
    environment = (1 - 0.8 * r) * x[[2, 3, 0, 1]]
    expected = environment + (x - environment) * retained[:, None] + flight * (x - best)
    expected[3, 1] = 4.5
    redraws = np.array([[0.9, 0, 0]] * 3 + [[0.1, 0.5, 0.75]])
    box = np.full(3, -9.0), np.full(3, 9.0)
    cool(x, np.arange(4), np.zeros(3), best, 0.8, r, retained, flight, *box, redraws, 0.3, moved)
    np.testing.assert_allclose(moved, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_default_beats_the_published_form_tenfold_on_moved_optima(name):
    function = FUNCTIONS[name]
    default, published = (
        np.mean([ours(iteo, function.moved(seed), function.reach, seed, form=form) for seed in range(8)])
        for form in ("centered", "published")
    )
    assert 10 * default < published


def test_only_the_published_form_depends_on_where_the_origin_is():
    def best(form, shift):
        box = [(shift - 5, shift + 5)] * 10
        return iteo(lambda x: sphere(x - shift), box, maxiter=60, form=form, vectorized=True, seed=0).fun

    assert best("centered", 100) == pytest.approx(best("centered", 0), rel=1e-4)
    assert best("published", 100) > 1000 * best("published", 0)


@every_minimiser
def test_one_point_at_a_time_equals_the_whole_population(minimise):
    single = minimise(rosen, [(-2, 2)] * 3, maxiter=10, seed=1)
    whole = minimise(rosen, Bounds([-2] * 3, [2] * 3), maxiter=10, seed=1, vectorized=True)
    assert isinstance(single, OptimizeResult)
    np.testing.assert_array_equal(single.x, whole.x)
    assert single.fun != minimise(rosen, [(-2, 2)] * 3, maxiter=10, seed=2).fun


@every_minimiser
def test_result_describes_what_was_evaluated(minimise):
    seen = []

    def cost(x, target):
        seen.append(x.copy())
        x -= target
        return sphere(x) - 50

    found = minimise(cost, [(1, 2), (-3, 9), (4, 4)], (5,), population=11, maxiter=30, seed=0)
    assert (found.nit, found.nfev, len(found.history)) == (30, len(seen), 31)
    assert np.all((np.array(seen) >= [1, -3, 4]) & (np.array(seen) <= [2, 9, 4]))
    assert (
        found.fun == found.history[-1] == sphere(found.x - 5) - 50 == sphere(np.array(seen).T - 5).min() - 50
    )
    assert np.all(np.diff(found.history) <= 0)
    assert found.x == pytest.approx([2, 5, 4], abs=0.3)


@every_minimiser
def test_callback_stops_the_search(minimise):
    def raise_at_two(result):
        if result.nit == 2:
            raise StopIteration

    assert minimise(sphere, [(-1, 1)], callback=lambda result: result.nit == 3).nit == 3
    assert minimise(sphere, [(-1, 1)], callback=raise_at_two).nit == 2


@pytest.mark.parametrize("form", ["centered", "published"])
def test_undefined_flat_and_negative_costs_do_no_harm(form):
    def holed(x):
        return np.where(x[0] < 0.5, np.nan, -x[0])

    assert iteo(holed, [(0, 1)], form=form, vectorized=True, seed=0).fun < -0.99
    assert iteo(lambda x: 0, [(0, 1)], form=form, maxiter=3).fun == 0
    assert not iteo(lambda x: np.nan, [(0, 1)], form=form, maxiter=3).success


@pytest.mark.parametrize(
    ("bounds", "options", "message"),
    [
        ([0, 1], {}, "pair for each variable"),
        ([(0, 1), (2, 1)], {}, r"bounds\[1\]"),
        ([(0, np.inf)], {}, "finite"),
        ([(0, 1)], {"form": "paper"}, "centered, published"),
        ([(0, 1)], {"memory": 51}, "memory is 51"),
        ([(0, 1)] * 2, {"vectorized": True}, "1 values for 50 points"),
    ],
)
def test_bad_arguments_are_named(bounds, options, message):
    with pytest.raises(InputError, match=message):
        iteo(np.sum, bounds, **options)
