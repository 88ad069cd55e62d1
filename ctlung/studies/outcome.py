"""Predictions for rows that their models did not learn from, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ctlung.evaluation.metrics import Estimate, Scores, classification_scores
from ctlung.evaluation.roc import Roc, roc_curve
from ctlung.inputs.cases import Cases
from ctlung.studies.rows.columns import probability_columns

# Where a model stands in the results: its table's heading, and its row's name.
TableRow = tuple[str, str]

METHOD = "The method"
BASELINES = "Baselines"
HEADLINE: TableRow = (METHOD, METHOD)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The ``probabilities`` that each model gave the ``cases``, shaped (rows, classes)."""

    cases: Cases
    probabilities: Mapping[TableRow, np.ndarray]
    classes: list[str]
    positive: str | None

    @cached_property
    def scores(self) -> dict[TableRow, Scores]:
        cases = self.cases
        return {
            key: classification_scores(
                cases.labels,
                probabilities,
                cases.groups,
                classes=self.classes,
                positive=self.positive,
                average=self.positive is None,
            )
            for key, probabilities in self.probabilities.items()
        }

    def estimates(self, *headings: str) -> dict[str, dict[str, Estimate]]:
        """Each overall metric of the models under some headings, by the model's name."""
        return {
            name: scores.overall for (heading, name), scores in self.scores.items() if heading in headings
        }

    @property
    def comparisons(self) -> list[str]:
        """The headings of the method's own tables."""
        headings = dict.fromkeys(heading for heading, _ in self.probabilities)
        return [heading for heading in headings if heading not in (METHOD, BASELINES)]

    @property
    def class_counts(self) -> dict[str, int]:
        labels = self.cases.labels
        return {name: int(np.sum(labels == name)) for name in self.classes}

    @cached_property
    def curves(self) -> dict[str, Roc]:
        """The method's and the baselines'; without a positive class, the method's for each class."""
        labels = self.cases.labels
        if len(set(labels)) < 2:
            return {}
        if self.positive is None:
            columns = zip(self.classes, self.probabilities[HEADLINE].T, strict=True)
            return {name: roc_curve(labels == name, column) for name, column in columns if name in labels}
        return {
            name: roc_curve(labels == self.positive, probabilities[:, self.classes.index(self.positive)])
            for (heading, name), probabilities in self.probabilities.items()
            if heading in (METHOD, BASELINES)
        }

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's identifiers, label, most probable class and probabilities, by the method."""
        probabilities = self.probabilities[HEADLINE]
        known = self.cases.table.filter(["path", "region", "patient_id", "group", "fold", "label"])
        return known.reset_index(drop=True).assign(
            predicted=np.array(self.classes)[probabilities.argmax(axis=1)],
            **probability_columns(self.classes, probabilities),
        )
