from typing import get_args

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from ctlung.learning.base import Examples
from ctlung.learning.networks.rules import RULES, gauss_newton
from ctlung.learning.networks.training import Candidate, Trainer
from ctlung.learning.networks.wiring import Activation, Layout, SquaredError, Wiring, forward, input_block

every_wiring = pytest.mark.parametrize("wiring", get_args(Wiring))


def problem(layout, activation="tanh", rows=12):
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(rows, layout.inputs)),
        rng.uniform(-1, 1, (rows, layout.outputs)),
        rng.uniform(1, 2, rows),
    )
    return SquaredError.on(layout, activation, *data, np.float64), rng.normal(0, 0.5, (2, layout.size))


@pytest.mark.parametrize(
    ("wiring", "units", "weights"),
    [("mlp", 46, 3406), ("parallel", 27, 2002), ("parallel", 48, 3556), ("generalized", 10, 884)],
)
def test_weight_counts_are_the_papers(wiring, units, weights):
    assert Layout(71, (units,), 2, wiring).size == weights


def test_topology_two_follows_its_formula():
    layout = Layout(3, (5,), 2, "parallel")
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(7, 3)), rng.normal(size=(1, layout.size))
    first, second, from_first, from_second = (layout.matrix(weights, link)[0] for link in layout.links)

    def affine(matrix, values):
        return values @ matrix[:, :-1].T + matrix[:, -1]

    expected = np.tanh(
        affine(from_first, np.tanh(affine(first, x))) + affine(from_second, np.tanh(affine(second, x)))
    )
    np.testing.assert_allclose(forward(layout, "tanh", weights, input_block(x))[-1][0, :-1].T, expected)


@every_wiring
@pytest.mark.parametrize("activation", get_args(Activation))
@pytest.mark.parametrize("hidden", [(1,), (5,), (4, 3)])
def test_gradients_equal_finite_differences(wiring, activation, hidden):
    error, weights = problem(Layout(4, hidden, 3, wiring), activation)
    expected = [approx_fprime(own, lambda point: error(point[None])[0]) for own in weights]
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(error.gradient(weights), expected, atol=1e-6)


@every_wiring
@pytest.mark.parametrize("rows", [5, 60], ids=["more weights", "more residuals"])
def test_levenberg_marquardt_step_equals_that_of_a_numerical_jacobian(wiring, rows):
    error, weights = problem(Layout(3, (4, 3), 2, wiring), rows=rows)

    def residuals(point):
        return (error.run(point[None])[1] * np.sqrt(error.row_fractions * 2 * rows)).ravel()

    jacobian = approx_fprime(weights[0], residuals)
    expected = np.linalg.solve(
        jacobian.T @ jacobian + 0.1 * np.eye(len(weights[0])), jacobian.T @ residuals(weights[0])
    )
    np.testing.assert_allclose(gauss_newton(weights[:1], error)(0.1)[0], expected, atol=1e-5)


class Bowl:
    """The error w² / 2, whose gradient is w."""

    def gradient(self, weights, times=1):
        return weights * times


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ("step", [0.9, 0.81, 0.729]),
        ("momentum", [0.9, 0.76, 0.614]),
        # The secant asks for more than 1.75 times the last change, and the gradient keeps its sign.
        ("quickprop", [0.9, 0.635, 0.635 - 1.75 * 0.265 - 0.0635]),
        ("delta_bar_delta", [0.9, 0.9 * 0.89, 0.9 * 0.89 * 0.88]),
    ],
)
def test_rules_take_the_steps_worked_by_hand(rule, path):
    weights, state = np.ones((1, 1)), {"step_size": np.array([[0.1]]), "momentum": np.array([[0.5]])}
    for expected in path:
        RULES[rule].epoch(weights, state, Bowl())
        assert weights.item() == pytest.approx(expected)


def trainer(wiring="mlp", rule="momentum", epochs=8, patience=100):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 5))
    examples = Examples(rows, (rows[:, 0] + rng.normal(size=60) > 0).astype(int), np.ones(60), 2)
    return Trainer(wiring, "tanh", rule, epochs, patience, 0, *examples.split(0.3, None, 0), seed=0)


@every_wiring
@pytest.mark.parametrize("rule", RULES)
def test_networks_trained_together_equal_those_trained_alone(wiring, rule):
    candidates = [Candidate((6, 1), 0.2, 0.5), Candidate((1, 4), 0.05, 0.9), Candidate((3, 3), 0.1, 0)]
    coach = trainer(wiring, rule, epochs=3)
    for candidate, together in zip(candidates, coach.train(candidates), strict=True):
        np.testing.assert_allclose(together.curve, coach.train([candidate])[0].curve, atol=2e-3)


def test_each_network_stops_by_itself_and_keeps_its_best_epoch():
    coach = trainer(epochs=5000, patience=20)
    results = coach.train(
        [Candidate((20,), 0.5, 0.5), Candidate((20,), 0.01, 0), Candidate((20,), 1e30, 0.9)]
    )
    assert len({len(result.curve) for result in results}) == 3
    for result in results:
        assert len(result.curve) - 1 == result.curve.argmin() + 20
        assert coach.validation.error_of(result.network(coach.validation.rows)) == pytest.approx(
            result.error, abs=1e-5
        )
