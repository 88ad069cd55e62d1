"""The malignancy models against the readers' ratings and against clinical diagnoses."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from ctlung.evaluation.metrics import classification_scores
from ctlung.evaluation.splits import grouped_folds
from training.cache import cached
from training.models.malignancy import malignancy_model, out_of_fold
from training.models.papers import METHODS, paper_study
from training.models.rated_nodules import OWN, READERS, measured_nodules
from training.run import Run

_REPEATS = 5
_CALIBRATION_EDGES = np.linspace(0, 1, 6)
# In TCIA's table, 0 is unknown and higher values are primary and metastatic cancer.
_BENIGN_DIAGNOSIS = 1


def malignancy_scores(run: Run) -> Iterator[str]:
    areas = run.map(_crops_auc, range(run.size.scaled(_REPEATS)))
    yield f"The design: {malignancy_model(run).settings['design']}"
    yield f"Crops, {len(areas)} x {run.size.folds} folds: AUC {np.mean(areas):.4f}, from {np.round(areas, 4)}"
    rows = scored_nodules(run)
    yield from _by_variant(rows)
    yield from _against_diagnoses(run, rows)


def scored_nodules(run: Run) -> pd.DataFrame:
    """`measured_nodules`, each with its out-of-fold ``score``."""
    return measured_nodules(run).assign(score=np.nanmax(run.map(_fold_scores, run.folds), axis=0))


def paper_scores(run: Run) -> Iterator[str]:
    return (paper_study(run, method)[1] for method in METHODS)


@cached
def _crops_auc(run: Run, seed: int) -> float:
    """On the labelled crops with the readers' masks, in folds that are drawn anew for each seed."""
    rows = measured_nodules(run)
    crops = rows[(rows["kind"] == "crops") & rows["scored"] & (rows["variant"] == READERS)]
    splits = grouped_folds(crops["malignant"], crops["patient_id"], run.size.folds, seed)
    scores = out_of_fold(rows, (crops["patient_id"].to_numpy()[held] for _, held in splits))
    return float(roc_auc_score(crops["malignant"], scores[crops.index]))


@cached
def _fold_scores(run: Run, fold: int) -> np.ndarray:
    """The score of each row of a fold, and NaN for the others."""
    rows = measured_nodules(run)
    return out_of_fold(rows, [rows.patient_id[rows.patient_id.map(run.fold_of) == fold].unique()])


def _by_variant(rows: pd.DataFrame) -> Iterator[str]:
    for (kind, variant), part in rows[rows["scored"] & (rows["reference"] == READERS)].groupby(
        ["kind", "variant"], sort=False
    ):
        truth, patients = part["malignant"], part["patient_id"]
        scores = classification_scores(truth, part["score"], patients).overall
        yield (
            f"{len(part)} {kind}, {variant}: AUC {scores['auc']}, "
            f"sensitivity {scores['sensitivity'].value:.3f}, specificity {scores['specificity'].value:.3f}, "
            f"Brier {np.mean((part['score'] - truth) ** 2):.3f}; "
            f"that mask's diameter: AUC {roc_auc_score(truth, part['shape_diameter_mm']):.3f}"
        )
        if variant in (READERS, OWN):
            bins = part.groupby(pd.cut(part["score"], _CALIBRATION_EDGES, include_lowest=True), observed=True)
            table = bins.agg(count=("score", "size"), score=("score", "mean"), rate=("malignant", "mean"))
            yield table.round(3).to_string()
        if variant == READERS:
            yield f"The readers' diameter: AUC {_auc(truth, part['diameter_mm'], patients)}"


def _against_diagnoses(run: Run, rows: pd.DataFrame) -> Iterator[str]:
    diagnoses = pd.read_csv(run.data / "lidc/diagnoses.csv").set_index("patient_id")["diagnosis"]
    worst = rows[rows["variant"] == READERS].groupby("patient_id")[["score", "diameter_mm", "rating"]].max()
    worst = worst.join(diagnoses[diagnoses >= _BENIGN_DIAGNOSIS], how="inner")
    has_cancer = worst.pop("diagnosis") > _BENIGN_DIAGNOSIS
    yield f"{has_cancer.sum()} patients with cancer and {(~has_cancer).sum()} without, by their worst nodule"
    if has_cancer.nunique() == 2:
        for name, values in worst.items():
            yield f"  {name}: AUC {_auc(has_cancer, values, worst.index.to_series())}"
        is_labelled_malignant = worst["score"] >= malignancy_model(run).threshold
        yield f"  labelled malignant, by cancer: {is_labelled_malignant.groupby(has_cancer).sum().to_dict()}"


def _auc(truth: pd.Series, scores: pd.Series, patients: pd.Series) -> str:
    """With an interval. Ranks serve for a score that is no probability."""
    return str(classification_scores(truth, scores.rank(pct=True), patients).overall["auc"])
