"""The result of a study, as data. `validation` makes it, `showing` presents it and `saving` writes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctlung.inputs.problems import Problem
from ctlung.io.files import PathLike
from ctlung.learning.model import Model
from ctlung.studies import saving, showing
from ctlung.studies.outcome import Outcome


@dataclass(frozen=True, eq=False)
class Run:
    """What is kept of one training run. `Fitted` describes the fields.

    Only the first fold has ``stages``, which are of its test rows.
    """

    details: Mapping[str, Any]
    histories: Mapping[tuple[str, str], np.ndarray]
    search: pd.DataFrame | None
    stages: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A method's out-of-fold results, and its model trained on all rows.

    Attributes
    ----------
    title : str
    model : ctlung.learning.Model
    metrics : dict
        The content of metrics.json.
    predictions : DataFrame
        Each row's fold, label and out-of-fold probabilities.
    tables : dict of DataFrame
    figures : dict of matplotlib.figure.Figure
    failures : tuple
        The (path, item, reason) of each input that could not be read.
    """

    title: str
    model: Model
    out_of_fold: Outcome
    test: Outcome | None
    # One for each fold, and last the final model's.
    runs: tuple[Run, ...]
    settings: Mapping[str, Any]

    @property
    def failures(self) -> tuple[Problem, ...]:
        return self.out_of_fold.cases.failures + (self.test.cases.failures if self.test else ())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.out_of_fold.predictions

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return saving.metrics_of(self)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return showing.tables_of(self)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        return showing.figures_of(self)

    def __repr__(self) -> str:
        return showing.summary_of(self)

    def save(self, folder: PathLike) -> None:
        """Write metrics.json, model.npz, predictions.csv, report.html and the figures as PNG.

        They replace an earlier study in the folder, and no other file. A check with shuffled labels writes no
        model, and refuses a folder that holds one.

        Returns
        -------
        None
        """
        saving.save_study(self, folder)
