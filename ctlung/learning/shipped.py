"""The package's own image models, which work on bare rows of features at speed."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import as_file, files
from pathlib import Path

import numpy as np

from ctlung.learning.model import load_model
from ctlung.learning.steps import run_steps

Predictor = Callable[[np.ndarray], np.ndarray]


@cache
def shipped(subpackage: str, name: str) -> Predictor:
    """The model ``ctlung/<subpackage>/models/<name>.npz``, as a function from rows to its outputs."""
    with as_file(files("ctlung") / subpackage / "models" / f"{name}.npz") as path:
        return partial(run_steps, load_model(path).steps)


@cache
def shipped_models_digest() -> str:
    """A digest of every shipped model file, so that results are not reused once one has changed."""
    package = Path(__file__).parents[1]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(package.glob("**/models/*.npz"))))).hexdigest()
