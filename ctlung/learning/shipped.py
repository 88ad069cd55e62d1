"""The package's own image models, which work on bare rows of features at speed."""

from collections.abc import Callable
from functools import cache, partial
from importlib.resources import as_file, files

import numpy as np

from ctlung.learning.model import load_model
from ctlung.learning.steps import run_steps

Predictor = Callable[[np.ndarray], np.ndarray]


@cache
def shipped(subpackage: str, name: str) -> Predictor:
    """The model ``ctlung/<subpackage>/models/<name>.npz``, as a function from rows to its outputs."""
    with as_file(files("ctlung") / subpackage / "models" / f"{name}.npz") as path:
        return partial(run_steps, load_model(path).steps)
