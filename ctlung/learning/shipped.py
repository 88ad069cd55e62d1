"""The package's own models, and a quick way to run one on thousands of rows."""

import hashlib
import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from ctlung.learning.blocks import FeatureRows
from ctlung.learning.model import Model, find_columns, load_model
from ctlung.learning.steps import Softmax, Step, run_steps

PACKAGE_FOLDER = Path(__file__).parents[1]
_MODEL_FILES = "**/models/*.npz"


@dataclass(frozen=True, eq=False)
class Predictor:
    """Runs a model in single precision, and stops before a last `Softmax`, since log odds can be averaged."""

    model: Model

    def __call__(self, rows: FeatureRows) -> np.ndarray:
        """One value a row: the log odds of the second class, or a regression's output."""
        return self.outputs(rows)[:, 0]

    def outputs(self, rows: FeatureRows) -> np.ndarray:
        """All outputs, shaped (rows, outputs). The model's inputs are picked by name."""
        values = rows.values
        if rows.columns != self.model.columns:
            place_of = {name: place for place, name in enumerate(rows.columns)}
            values = values[:, [place_of[name] for name in find_columns(self.model.columns, [*place_of])]]
        return run_steps(self._steps, values)

    @property
    def threshold(self) -> float:
        """The probability from which the second class is given."""
        if self.model.threshold is None:
            raise ValueError(f"{self.model} has no threshold")
        return self.model.threshold

    @property
    def threshold_log_odds(self) -> float:
        return math.log(self.threshold / (1 - self.threshold))

    @cached_property
    def _steps(self) -> tuple[Step, ...]:
        steps = self.model.steps
        return steps[:-1] if isinstance(steps[-1], Softmax) else steps


@cache
def shipped(subpackage: str, name: str) -> Predictor:
    """The model ``ctlung/<subpackage>/models/<name>.npz``."""
    return Predictor(load_model(PACKAGE_FOLDER / subpackage / "models" / f"{name}.npz"))


def shipped_files() -> list[Path]:
    """Every model file in the package."""
    return sorted(PACKAGE_FOLDER.glob(_MODEL_FILES))


@cache
def shipped_models_digest() -> str:
    """A digest of every shipped model file, so that results are not reused once one has changed."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in shipped_files())).hexdigest()
