"""Fit scikit-learn's perceptrons, and turn them into the steps of a model file."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

import ctlung
from ctlung.learning.model import Model, unnamed_columns
from ctlung.learning.shipped import Predictor
from ctlung.learning.steps import Clip, Linear, Step, run_steps

Steps = tuple[Step, ...]

_RELU = Clip(np.zeros(1, np.float32), np.full(1, np.inf, np.float32))


def fit_network(
    rows: np.ndarray,
    targets: np.ndarray,
    hidden: tuple[int, ...],
    epochs: int,
    *,
    weights: np.ndarray | None = None,
    alpha: float = 1e-3,
    noise: float = 0.0,
    seed: int = 0,
) -> Steps:
    """A regression for float targets; otherwise log odds. The step size falls to zero along a cosine.

    ``noise`` is added to the inputs anew in each epoch, in units of their standard deviation.
    """
    centre, spread = rows[::7].mean(axis=0), rows[::7].std(axis=0) + 1e-3
    rows = (rows - centre) / spread
    regression = targets.dtype.kind == "f"
    network = (MLPRegressor if regression else MLPClassifier)(
        hidden_layer_sizes=hidden, alpha=alpha, batch_size=512, random_state=seed
    )
    classes = {} if regression else {"classes": np.unique(targets)}
    rng = np.random.default_rng(seed)
    parts = [part for _ in range(epochs) for part in np.array_split(rng.permutation(len(rows)), 4)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for done, part in enumerate(parts, 1):
            shaken = rows[part]
            if noise:
                shaken += rng.integers(-127, 128, shaken.shape, np.int8) * np.float32(noise / 73.6)
            network.partial_fit(shaken, targets[part], None if weights is None else weights[part], **classes)
            network._optimizer.learning_rate_init = 1.5e-3 * (1 + np.cos(np.pi * done / len(parts)))
    matrices, biases = network.coefs_, network.intercepts_
    matrices[0] = matrices[0] / spread[:, None]
    biases[0] = biases[0] - centre @ matrices[0]
    # Weight decay leaves denormal numbers, which are slow to multiply.
    layers = [
        Linear(np.where(np.abs(matrix) < 1e-7, 0, matrix).astype(np.float32), bias.astype(np.float32))
        for matrix, bias in zip(matrices, biases, strict=True)
    ]
    return tuple(step for layer in layers for step in (_RELU, layer))[1:]


def line(slope: float, intercept: float) -> Linear:
    """The step that calibrates log odds."""
    return Linear(np.float32([[slope]]), np.float32([intercept]))


def predictor(steps: Steps) -> Predictor:
    return partial(run_steps, steps)


def ship(subpackage: str, name: str, steps: Steps, inputs: int, outputs: tuple[str, ...]) -> None:
    path = Path(ctlung.__file__).parent / subpackage / "models" / f"{name}.npz"
    path.parent.mkdir(exist_ok=True)
    Model(unnamed_columns(inputs), outputs, steps).save(path)
