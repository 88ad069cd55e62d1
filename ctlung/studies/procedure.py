"""What a method hands to a study: a training procedure, and what one run of it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline

from ctlung.inputs.cases import Cases
from ctlung.learning.model import Model

# Rows in, probabilities out, with the classes sorted.
Predictor = Callable[[Cases], np.ndarray]


@dataclass(frozen=True, eq=False)
class Fitted:
    """What one run of a method's training gives.

    Attributes
    ----------
    model : Model
    predict : callable, optional
        By default ``model`` on the table's columns.
    others : dict
        The rows of comparison tables, as ``{heading: {row: predictor}}``.
    details : dict
        What the run chose or measured, as numbers and text.
    histories : dict
        Convergence curves, as ``{(x label, y label): values}``.
    search : DataFrame, optional
        A row for each candidate that was tried.
    stages : callable, optional
        Gives some rows' features at each stage of the method, by its title, for the t-SNE figure.
    """

    model: Model
    predict: Predictor | None = None
    others: Mapping[str, Mapping[str, Predictor]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    histories: Mapping[tuple[str, str], np.ndarray] = field(default_factory=dict)
    search: pd.DataFrame | None = None
    stages: Callable[[Cases], Mapping[str, np.ndarray]] | None = None


@dataclass(frozen=True)
class Method:
    """A training procedure. ``settings`` go into metrics.json, and ``workers`` folds train at a time."""

    name: str
    title: str
    train: Callable[[Cases], Fitted]
    settings: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = 1


def predictor_of(model: Model) -> Predictor:
    return lambda cases: model.predict_proba(cases.table)


def filled(*steps: Any) -> Pipeline:
    """A pipeline that first puts the training median in empty cells."""
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), *steps)
