"""The result of a study: its scores, tables and figures, and the files that hold them."""

import itertools
import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctlung import __version__
from ctlung.evaluation.metrics import Estimate, Scores, classification_scores
from ctlung.evaluation.roc import Roc, roc_curve
from ctlung.inputs.cases import Cases
from ctlung.io.atomic import own_files
from ctlung.io.files import PathLike
from ctlung.io.tables.writing import save_table
from ctlung.learning.model import Model
from ctlung.report.figures import plot_roc
from ctlung.report.study_figures import plot_confusion, plot_convergence, plot_scatter
from ctlung.report.table_pages import study_page

STUDY_FILES = (
    *("metrics.json", "model.npz", "report.html", "predictions.csv", "test_predictions.csv", "search.csv"),
    *("roc.png", "confusion_matrix.png", "convergence.png", "feature_scatter.png", "t-sne.png"),
    *("test_roc.png", "test_confusion_matrix.png"),
)

_HEADINGS = {"f1": "F1", "mcc": "MCC", "auc": "AUC"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Predictions for rows that their models did not learn from, by (table heading, row name)."""

    HEADLINE: ClassVar = ("", "The method")
    BASELINES: ClassVar = "Baselines"

    cases: Cases
    probabilities: Mapping[tuple[str, str], np.ndarray]
    classes: list[str]
    positive: str | None

    @cached_property
    def scores(self) -> dict[tuple[str, str], Scores]:
        cases = self.cases
        return {
            key: classification_scores(
                cases.labels, chances, cases.groups, classes=self.classes, positive=self.positive
            )
            for key, chances in self.probabilities.items()
        }

    def rows(self, *headings: str) -> dict[str, Scores]:
        return {name: scores for (heading, name), scores in self.scores.items() if heading in headings}

    @property
    def comparisons(self) -> list[str]:
        return list(
            dict.fromkeys(heading for heading, _ in self.scores if heading not in ("", self.BASELINES))
        )

    @cached_property
    def curves(self) -> dict[str, Roc]:
        """The method's and the baselines'; with more than two classes, the method's for each class."""
        labels = self.cases.labels
        if len(set(labels)) < 2:
            return {}
        if self.positive is None:
            columns = zip(self.classes, self.probabilities[self.HEADLINE].T, strict=True)
            return {name: roc_curve(labels == name, chances) for name, chances in columns if name in labels}
        return {
            name: roc_curve(labels == self.positive, chances[:, self.classes.index(self.positive)])
            for (heading, name), chances in self.probabilities.items()
            if heading in ("", self.BASELINES)
        }

    @property
    def predictions(self) -> pd.DataFrame:
        chances = self.probabilities[self.HEADLINE]
        known = self.cases.table.filter(["path", "region", "patient_id", "group", "fold", "label"])
        columns = {
            f"probability_{name}": column for name, column in zip(self.classes, chances.T, strict=True)
        }
        return known.assign(predicted=np.array(self.classes)[chances.argmax(axis=1)], **columns).reset_index(
            drop=True
        )

    def summary(self) -> dict[str, Any]:
        headline = self.scores[self.HEADLINE]
        curve = self.curves.get(self.HEADLINE[1]) if self.positive else None
        return {
            "rows": len(self.cases.table),
            "groups": len(set(self.cases.groups)),
            "class_counts": dict(zip(self.classes, headline.confusion.sum(axis=1), strict=True)),
            "metrics": headline.overall,
            **({"hull_auc": curve.hull_auc} if curve else {}),
            "per_class": headline.per_class,
            "confusion": headline.confusion,
            "baselines": _overall(self.rows(self.BASELINES)),
            "comparisons": {heading: _overall(self.rows(heading)) for heading in self.comparisons},
            "notes": self.cases.notes,
            "failures": [problem._asdict() for problem in self.cases.failures],
        }

    def describe(self) -> str:
        summary = self.summary()
        counts = ", ".join(f"{name}: {count}" for name, count in summary["class_counts"].items())
        return f"{summary['rows']} rows ({counts}) in {summary['groups']} groups"


class Study:
    """A method's out-of-fold results, and its model trained on all rows.

    Attributes
    ----------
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

    def __init__(
        self,
        title: str,
        model: Model,
        outcome: Outcome,
        test: Outcome | None,
        details: list[Mapping[str, Any]],
        histories: Mapping[tuple[str, str], list[np.ndarray]],
        settings: Mapping[str, Any],
        search: pd.DataFrame | None,
    ) -> None:
        self._search = search
        self.title, self.model, self.predictions = title, model, outcome.predictions
        self.failures = outcome.cases.failures + (test.cases.failures if test else ())
        self._outcome, self._test, self._details, self._histories = outcome, test, details, histories
        self.metrics = _as_json(
            {
                "ctlung_version": __version__,
                "method": model.settings["method"],
                "classes": outcome.classes,
                "positive": outcome.positive,
                **outcome.summary(),
                **({"test": test.summary()} if test else {}),
                "folds": details[:-1],
                "final_model": details[-1],
                "settings": settings,
            }
        )

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        outcome, test = self._outcome, self._test
        tables = {"Out of fold": _table(_overall(outcome.rows("", outcome.BASELINES)))}
        if test:
            tables["Second collection"] = _table(_overall(test.rows("", test.BASELINES)))
        by_class = _table(outcome.scores[outcome.HEADLINE].per_class)
        tables["Each class, out of fold"] = by_class.rename(columns={"Sensitivity": "Recall"})
        for heading in outcome.comparisons:
            tables[f"{heading}, out of fold"] = _table(_overall(outcome.rows(heading)))
        if self._details[-1]:
            runs = [*(f"Fold {fold}" for fold in range(1, len(self._details))), "Final model"]
            tables["What each training run chose"] = _headed(pd.DataFrame(self._details, index=runs))
        if self._search is not None:
            tables["The final model's search"] = _headed(self._search)
        if self.failures:
            tables["Failures"] = pd.DataFrame(self.failures)
        return tables

    @cached_property
    def figures(self) -> dict[str, Figure]:
        figures = {}
        for prefix, outcome in (("", self._outcome), ("Test ", self._test)):
            if outcome and outcome.curves:
                figures[f"{prefix}ROC"] = plot_roc(outcome.curves)
            if outcome:
                confusion = outcome.scores[outcome.HEADLINE].confusion
                figures[f"{prefix}confusion matrix".capitalize()] = plot_confusion(confusion, outcome.classes)
        if self._histories:
            figures["Convergence"] = plot_convergence(self._histories)
        cases = self._outcome.cases
        if shown := [name for name in self.model.columns if name in cases.features]:
            figures["Feature scatter"] = _scatter(cases, shown)
        return figures

    def _paragraphs(self) -> list[str]:
        outcome, test = self._outcome, self._test
        averaged = "Sensitivity, specificity, precision, F1 and AUC are means over the classes."
        lines = [
            f"{outcome.describe()}, scored in {len(self._details) - 1} folds that keep each group whole. "
            "The intervals are 95%, from resampling the groups. "
            + (f"The positive class is {outcome.positive}." if outcome.positive else averaged)
        ]
        if test:
            lines.append(f"The final model was also scored on a second collection: {test.describe()}.")
        notes = [*outcome.cases.notes, *(test.cases.notes if test else ())]
        return [*lines, *notes] + [f"{len(self.failures)} input(s) could not be read."] * bool(self.failures)

    def __repr__(self) -> str:
        shown = [name for name in ("Out of fold", "Second collection") if name in self.tables]
        tables = [f"{name}:\n{self.tables[name].T.to_string()}" for name in shown]
        return "\n\n".join([self.title, "\n".join(self._paragraphs()), *tables])

    def save(self, folder: PathLike) -> None:
        """Write metrics.json, model.npz, predictions.csv, report.html and the figures as PNG.

        They replace an earlier study in the folder, and no other file.
        """
        pictures = {f"{name.lower().replace(' ', '_')}.png": figure for name, figure in self.figures.items()}
        sheets = {"predictions.csv": self.predictions}
        if self._test:
            sheets["test_predictions.csv"] = self._test.predictions
        if self._search is not None:
            sheets["search.csv"] = _flattened(self._search)
        with (
            own_files(Path(folder).expanduser(), {*STUDY_FILES, *pictures}) as staging,
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.model.save(staging / "model.npz")
            for name, sheet in sheets.items():
                save_table(sheet, staging / name)
            for name, figure in pictures.items():
                figure.savefig(staging / name)
            caution = ["The best row of a comparison was picked after the test, so quote the first table."]
            paragraphs = self._paragraphs() + caution * bool(self._outcome.comparisons)
            page = study_page(self.title, paragraphs, self.tables, self.figures)
            (staging / "report.html").write_text(page, encoding="utf-8", errors="replace")
            (staging / "metrics.json").write_text(json.dumps(_as_json(self.metrics), indent=2) + "\n")


def _scatter(cases: Cases, columns: list[str]) -> Figure:
    """Pairs of the three features that best part the classes, passing over near copies."""
    ranks = cases.table[columns].rank(pct=True)
    order = ranks.groupby(cases.labels).mean().std().sort_values(ascending=False).index
    chosen: list[str] = []
    for name in order[ranks[order].std() > 0]:
        if len(chosen) < 3 and all(abs(ranks[name].corr(ranks[other])) < 0.9 for other in chosen):
            chosen.append(name)
    chosen = chosen if len(chosen) > 1 else [*order, *order][:2]
    panels = [("", x, y, cases.table[[x, y]]) for x, y in itertools.combinations(chosen, 2)]
    return plot_scatter(panels, cases.labels)


def _overall(rows: Mapping[str, Scores]) -> dict[str, dict[str, Estimate]]:
    return {name: scores.overall for name, scores in rows.items()}


def _table(rows: Mapping[str, Mapping[str, Estimate]]) -> pd.DataFrame:
    cells = {
        name: {_HEADINGS.get(metric, metric.capitalize()): str(estimate) for metric, estimate in row.items()}
        for name, row in rows.items()
    }
    return pd.DataFrame.from_dict(cells, orient="index")


def _flattened(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda cell: _readable(cell) if isinstance(cell, Mapping | list | tuple) else cell)


def _headed(table: pd.DataFrame) -> pd.DataFrame:
    return _flattened(table).rename(columns=lambda name: name.replace("_", " "))


def _readable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_readable(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(str(_readable(item)) for item in value)
    return f"{value:.3g}" if isinstance(value, float) else value


def _as_json(value: Any) -> Any:
    match value:
        case Estimate():
            return _as_json(value._asdict())
        case Mapping():
            return {key: _as_json(item) for key, item in value.items()}
        case np.ndarray() | np.generic():
            return _as_json(value.tolist())
        case list() | tuple():
            return list(map(_as_json, value))
        case float() if not math.isfinite(value):
            return None
    return value
