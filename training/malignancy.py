"""Rebuild the best malignancy model, and score the procedure that makes it out of fold.

    CTLUNG_DATA=... python -m training.outline       # writes the out-of-fold outlines
    CTLUNG_DATA=... python -m training.malignancy

The model is P(not calcified) x P(suspicious if not calcified): two logistic regressions, fitted to the
readers' graded opinions and then calibrated. Its design is chosen inside each training fold.
"""

import argparse
import itertools
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.timing import data_folder
from ctlung.batch.progress import progress
from ctlung.evaluation.metrics import classification_scores
from ctlung.evaluation.splits import grouped_folds
from ctlung.learning import steps
from ctlung.learning.model import Model
from ctlung.nodules.malignancy.assembly import assemble_model, log_of_sizes
from ctlung.nodules.malignancy.features import COLUMNS, MASK_COLUMNS
from ctlung.nodules.malignancy.scoring import MODELS
from training.folds import FOLDS, fold_of
from training.malignancy_data import OWN, READERS, measured_variants

# Standardised inputs stop here, so that one strange feature cannot decide a score.
_MAX_DEVIATIONS = 3.0
_SHARE_OF_ALTERED = 0.1
_CALCIUM_C = 1.0
# Levels and edges only. Clipping makes calcium look even, and texture would take any even nodule for it.
_CALCIUM_SIGNS = r"intensity_(mean|median|p90|maximum)$|(calcified|solid|contact)_fraction|margin_|shape_diam"
_CALCIUM_COLUMNS = np.array([bool(re.search(_CALCIUM_SIGNS, name)) for name in COLUMNS])


class Design(NamedTuple):
    with_core: bool
    calcium_apart: bool
    c: float


DESIGNS = [Design(*each) for each in itertools.product((False, True), (False, True), (0.01, 0.03))]


def _inputs(rows: pd.DataFrame) -> np.ndarray:
    return log_of_sizes(COLUMNS)(rows[list(COLUMNS)].to_numpy())


def _opinion(rows: pd.DataFrame) -> np.ndarray:
    """The mean rating as a graded label, so that nodules rated near 3 teach too."""
    return expit(6 * (rows["rating"].to_numpy() - 3))


def _weights(rows: pd.DataFrame) -> np.ndarray:
    """More readers count for more, and so do crops, which are on the scanner's own grid."""
    return (rows["readings"].to_numpy().clip(max=4) / 4) ** 2 * np.where(rows["kind"] == "crops", 2, 1)


def _line(
    table: np.ndarray, used: np.ndarray, shares: np.ndarray, weights: np.ndarray, c: float
) -> np.ndarray:
    """The coefficients, and last the intercept, of a logistic regression on graded labels.

    ``c`` is the inverse of the penalty.
    """
    both = np.tile(table[:, used], (2, 1))
    fitted = LogisticRegression(solver="newton-cholesky", tol=1e-3).fit(
        both, np.repeat([1, 0], len(table)), c * np.concatenate([weights * shares, weights * (1 - shares)])
    )
    line = np.zeros(len(used) + 1)
    line[np.append(used, True)] = np.append(fitted.coef_, fitted.intercept_)
    return line


def _fit_designs(rows: pd.DataFrame, designs: Iterable[Design]) -> list[tuple[steps.Step, ...]]:
    """For each design, the steps from `_inputs` to the probabilities."""
    inputs = _inputs(rows)
    limit = np.array(_MAX_DEVIATIONS)
    scaling = (
        steps.Fill(np.nanmedian(inputs, axis=0)),
        steps.Scale(np.nanmean(inputs, axis=0), np.nanstd(inputs, axis=0)),
        steps.Clip(-limit, limit),
    )
    table, weights, opinion = steps.run_steps(scaling, inputs), _weights(rows), _opinion(rows)
    calcified = rows["calcified"].to_numpy()
    chains, calcium_lines = [], {}
    for design in designs:
        used = np.isin(COLUMNS, COLUMNS if design.with_core else MASK_COLUMNS)
        soft = calcified < 0.5 if design.calcium_apart else np.ones(len(rows), bool)
        suspicion = _line(table[soft], used, opinion[soft], weights[soft], design.c)
        lines = suspicion[:, None]
        ending: tuple[steps.Step, ...] = ()
        if design.calcium_apart:
            if design.with_core not in calcium_lines:
                line = _line(table, used & _CALCIUM_COLUMNS, calcified, weights, _CALCIUM_C)
                calcium_lines[design.with_core] = line
            calcium = calcium_lines[design.with_core]
            # A softmax over the four joint outcomes gives the product; the last is the malignant one.
            lines = np.column_stack([0 * calcium, calcium, calcium + suspicion, suspicion])
            ending = (steps.Linear(np.eye(2)[[0, 0, 0, 1]], np.zeros(2)),)
        chains.append((*scaling, steps.Linear(lines[:-1], lines[-1]), steps.Softmax(), *ending))
    return chains


def _training_data(rows: pd.DataFrame) -> str:
    counts = rows.drop_duplicates(["kind", "name"])["kind"].value_counts()
    kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.sort_index().items())
    return f"the readers' ratings of {kinds} from LIDC-IDRI"


def fit(rows: pd.DataFrame) -> Model:
    """Choose a design and a calibration by cross-validation within ``rows``, and fit it to them all."""
    draws = np.array([zlib.crc32(key.encode()) / 2**32 for key in rows["name"] + rows["variant"]])
    rows = rows[rows["variant"].isin([READERS, OWN]) | (draws < _SHARE_OF_ALTERED)]
    inner = np.empty((len(DESIGNS), len(rows)))
    for training, held in grouped_folds(rows["malignant"], rows["patient_id"], 3):
        chains = _fit_designs(rows.iloc[training], DESIGNS)
        inner[:, held] = [steps.run_steps(chain, _inputs(rows.iloc[held]))[:, 1] for chain in chains]
    # Ranks decide, since the scale is calibrated afterwards.
    agreed = (rows["readings"] >= 3).to_numpy()
    best = int(np.argmax([spearmanr(each[agreed], rows["rating"][agreed]).statistic for each in inner]))
    scored = rows["scored"].to_numpy()
    log_odds = logit(inner[best, scored, None].clip(1e-9, 1 - 1e-9))
    # Heavy rows leave next to no penalty.
    platt = LogisticRegression().fit(log_odds, rows["malignant"][scored], np.full(len(log_odds), 1e3))
    (chain,) = _fit_designs(rows, [DESIGNS[best]])
    calibrated = (*chain, steps.Calibrate(platt.coef_.item(), platt.intercept_.item()))
    return assemble_model(COLUMNS, calibrated, DESIGNS[best]._asdict(), _training_data(rows))


def out_of_fold(rows: pd.DataFrame, held_patients: Iterable[np.ndarray]) -> np.ndarray:
    """The scores of the given groups of patients, each by a model that saw none of them."""
    scores = np.full(len(rows), np.nan)
    for patients in held_patients:
        held = rows["patient_id"].isin(patients).to_numpy()
        scores[held] = fit(rows[~held]).predict_proba(rows[held])[:, 1]
    return scores


def _auc(truth: pd.Series, scores: pd.Series, patients: pd.Series) -> str:
    """With an interval. Ranks serve for a score that is no probability."""
    return str(classification_scores(truth, scores.rank(pct=True), patients).overall["auc"])


def report_crops(rows: pd.DataFrame, repeats: int) -> None:
    crops = rows[(rows["kind"] == "crops") & rows["scored"] & (rows["variant"] == READERS)]
    areas = []
    for seed in progress(range(repeats), "Repeats on the crops"):
        splits = grouped_folds(crops["malignant"], crops["patient_id"], FOLDS, seed)
        scores = out_of_fold(rows, (crops["patient_id"].to_numpy()[held] for _, held in splits))
        areas.append(roc_auc_score(crops["malignant"], scores[crops.index]))
    print(
        f"{len(crops)} crops, {repeats} x {FOLDS} folds: AUC {np.mean(areas):.4f}, from", np.round(areas, 4)
    )


def report_variants(rows: pd.DataFrame) -> None:
    for (kind, variant), part in rows[rows["scored"]].groupby(["kind", "variant"], sort=False):
        truth, patients = part["malignant"], part["patient_id"]
        scores = classification_scores(truth, part["score"], patients).overall
        bins = part.groupby(pd.cut(part["score"], np.linspace(0, 1, 6), include_lowest=True), observed=True)
        print(
            f"{len(part)} {kind}, {variant}: AUC {scores['auc']},",
            f"sensitivity {scores['sensitivity'].value:.3f}, specificity {scores['specificity'].value:.3f},",
            f"Brier {np.mean((part['score'] - truth) ** 2):.3f};",
            f"that mask's diameter: AUC {roc_auc_score(truth, part['shape_diameter_mm']):.3f}",
        )
        if variant in (READERS, OWN):
            print(bins.agg(count=("score", "size"), score=("score", "mean"), rate=("malignant", "mean")))
        if variant == READERS:
            print("The readers' diameter: AUC", _auc(truth, part["diameter_mm"], patients))


def report_diagnoses(rows: pd.DataFrame, data: Path) -> None:
    diagnoses = pd.read_csv(data / "lidc/diagnoses.csv").set_index("patient_id").query("diagnosis > 0")
    nodules = rows[rows["variant"] == READERS].groupby("patient_id")
    worst = nodules[["score", "diameter_mm", "rating"]].max().join(diagnoses["diagnosis"], how="inner")
    cancer = worst.pop("diagnosis") > 1
    print(f"{cancer.sum()} patients with cancer and {(~cancer).sum()} without, each by the worst nodule:")
    for name, values in worst.items():
        print(f"  {name}: AUC {_auc(cancer, values, worst.index.to_series())}")
    print("  labelled malignant:", (worst["score"] >= 0.5).groupby(cancer).sum().to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5, help="of the crops' folds; 0 only trains")
    parser.add_argument("--workers", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=MODELS / "malignancy_best.npz")
    options, data = parser.parse_args(), data_folder()
    rows = measured_variants(data, options.workers)
    if OWN not in set(rows["variant"]):
        raise SystemExit("There are no outlines in derived/outlines. Run `python -m training.outline` first.")
    model = fit(rows)
    model.save(options.output)
    print(f"Wrote {options.output}: {model.settings['design']}")
    if options.repeats:
        report_crops(rows, options.repeats)
        patients = rows["patient_id"].unique()
        folds = np.array(list(map(fold_of, patients)))
        rows["score"] = out_of_fold(rows, (patients[folds == fold] for fold in range(FOLDS)))
        report_variants(rows)
        report_diagnoses(rows, data)


if __name__ == "__main__":
    main()
