"""Score a whole training procedure out of fold, beside simple baselines, and run it once on all rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from ctlung._checks import require_range
from ctlung.batch.progress import progress
from ctlung.batch.runner import check_workers
from ctlung.errors import InputError
from ctlung.evaluation.splits import grouped_folds, inner_folds
from ctlung.inputs.cases import Cases, classes_of
from ctlung.learning.export import export_model
from ctlung.learning.model import Model
from ctlung.studies.result import Outcome, Study

# Rows in, probabilities out, with the classes sorted.
Predictor = Callable[[Cases], np.ndarray]

_POSITIVE_WORDS = ("malignant", "cancer", "cancerous", "tumor", "tumour", "nodule", "abnormal", "positive")
_NEGATIVE_WORDS = ("benign", "healthy", "normal", "negative", "control")
# Weighting every row by C is logistic regression's C, which scikit-learn names differently by version.
_ROW_WEIGHTS = (0.001, 0.01, 0.1, 1.0, 10.0)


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
    """

    model: Model
    predict: Predictor | None = None
    others: Mapping[str, Mapping[str, Predictor]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    histories: Mapping[tuple[str, str], np.ndarray] = field(default_factory=dict)
    search: pd.DataFrame | None = None


def predictor_of(model: Model) -> Predictor:
    return lambda cases: model.predict_proba(cases.table)


def run_study(
    method: str,
    title: str,
    cases: Cases,
    train: Callable[[Cases], Fitted],
    *,
    test: Cases | None = None,
    folds: int = 5,
    seed: int = 0,
    positive: str | None = None,
    shuffle_labels: bool = False,
    workers: int | None = 1,
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """Call ``train`` on the training side of each fold, and last on all ``cases``.

    ``train`` sees no other row, so whatever it tunes or chooses stays out of the test fold.
    """
    check_workers(workers, None)
    require_range("seed", seed, 0, 2**32 - 1)
    classes = classes_of(cases)
    positive = positive_class(classes, positive)
    if shuffle_labels:
        cases = cases.assign(label=np.random.default_rng(seed).permutation(cases.labels))
        cases = cases.noting("The labels were shuffled, so every result should be at chance.")
    test = test and _unseen(test, cases)
    splits = grouped_folds(cases.labels, cases.groups, folds, seed)
    jobs = [(cases.take(training), cases.take(held)) for training, held in splits]
    calls = (delayed(_run_once)(train, *job, _sizes_known(cases), seed) for job in [*jobs, (cases, test)])
    results = Parallel(workers or -1, return_as="generator")(calls)
    runs, predictions = zip(*progress(results, "Training", total=len(jobs) + 1), strict=True)

    held_out = np.argsort(np.concatenate([held for _, held in splits]))
    pooled = {
        key: np.concatenate([part[key] for part in predictions[:-1]])[held_out] for key in predictions[0]
    }
    fold_of = np.repeat(np.arange(len(splits)), [len(held) for _, held in splits])[held_out]
    model = runs[-1].model
    described = {
        "method": method,
        **({"positive": positive} if positive else {}),
        **cases.settings,
        **model.settings,
    }
    return Study(
        title,
        replace(model, settings=described),
        Outcome(cases.assign(fold=fold_of + 1), pooled, classes, positive),
        Outcome(test, predictions[-1], classes, positive) if test else None,
        [run.details for run in runs],
        {labels: [run.histories[labels] for run in runs] for labels in runs[-1].histories},
        {"folds": len(splits), "seed": seed, "shuffle_labels": shuffle_labels, **(settings or {})},
        runs[-1].search,
    )


def _run_once(
    train: Callable[[Cases], Fitted], training: Cases, held: Cases | None, with_size: bool, seed: int
) -> tuple[Fitted, dict[tuple[str, str], np.ndarray]]:
    fitted = train(training)
    predictions = {}
    if held:
        predictions[Outcome.HEADLINE] = (fitted.predict or predictor_of(fitted.model))(held)
        baselines = {}
        if training.features:
            baselines["Logistic regression"] = predictor_of(logistic_model(training, training.features, seed))
        if with_size and _sizes_known(held):
            baselines["Diameter alone"] = _by_diameter(training)
        for heading, rows in [(Outcome.BASELINES, baselines), *fitted.others.items()]:
            predictions |= {(heading, name): predict(held) for name, predict in rows.items()}
    return replace(fitted, predict=None, others={}), predictions


def positive_class(classes: list[str], wanted: str | None) -> str | None:
    """The class that sensitivity is about. With more than two there is none."""
    by_key = {name.casefold(): name for name in classes}
    if wanted is not None:
        if len(classes) > 2 or wanted.casefold() not in by_key:
            raise InputError(
                f"positive is {wanted}, but it must be one of two classes. There are {', '.join(classes)}."
            )
        return by_key[wanted.casefold()]

    def suspicion(key: str) -> int:
        words = key.replace("_", " ").replace("-", " ").split()
        negated = key.startswith(("non", "no ", "no_", "no-", "not ", "not_"))
        return -1 if negated or set(words) & set(_NEGATIVE_WORDS) else bool(set(words) & set(_POSITIVE_WORDS))

    return by_key[max(sorted(by_key, reverse=True), key=suspicion)] if len(classes) == 2 else None


def _unseen(test: Cases, cases: Cases) -> Cases:
    """A second collection, less what the first also holds."""
    patients = {patient.casefold() for patient in cases.table["patient_id"]} - {""}
    if len(patients) > 1:
        shared = np.array([patient.casefold() in patients for patient in test.table["patient_id"]])
        test = test.without(shared, "of the test collection whose patient is in the training one")
    rows = cases.rows
    # Among a few coarse features, equal rows are no sign of a copy.
    if rows.shape[1] >= 5 and np.any(rows % 1 > 0):
        seen = {row.tobytes() for row in np.nan_to_num(rows)}
        copied = [row.tobytes() in seen for row in np.nan_to_num(test.rows)]
        test = test.without(np.array(copied, bool), "of the test collection that repeat a training row")
    if test.table.empty:
        raise InputError(f"{test.root}: all its patients are also in {cases.root}. Test on other patients.")
    return test


def filled(*steps: Any) -> Pipeline:
    """A pipeline that first puts the training median in empty cells."""
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), *steps)


def logistic_model(cases: Cases, columns: tuple[str, ...], seed: int) -> Model:
    """Logistic regression, with its penalty chosen by cross-validation within ``cases``."""
    rows, labels = cases.table[list(columns)].to_numpy(float), cases.labels
    scaled = filled(StandardScaler()).fit_transform(rows)
    regression = LogisticRegression(class_weight="balanced", max_iter=2000, warm_start=True)
    losses = np.zeros(len(_ROW_WEIGHTS))
    for training, held in inner_folds(labels, cases.groups, 3, seed):
        attempt = clone(regression)
        weights = compute_sample_weight("balanced", labels[held])
        for index, trust in enumerate(_ROW_WEIGHTS):
            attempt.fit(scaled[training], labels[training], sample_weight=np.full(len(training), trust))
            chances = attempt.predict_proba(scaled[held])
            losses[index] += log_loss(labels[held], chances, sample_weight=weights, labels=attempt.classes_)
    best = {"logisticregression__sample_weight": np.full(len(rows), _ROW_WEIGHTS[losses.argmin()])}
    return export_model(filled(StandardScaler(), regression).fit(rows, labels, **best), columns)


def _sizes_known(cases: Cases) -> bool:
    return "diameter_mm" in cases.table and bool((cases.table["diameter_mm"] > 0).all())


def _by_diameter(training: Cases) -> Predictor:
    def log_size(cases: Cases) -> np.ndarray:
        return np.log(cases.table[["diameter_mm"]].to_numpy(float))

    fitted = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    fitted.fit(log_size(training), training.labels)
    return lambda cases: fitted.predict_proba(log_size(cases))
