"""The default malignancy model.

It is P(not calcified) x P(suspicious if not calcified): two logistic regressions, fitted to the readers'
graded opinions and then calibrated. Its design is chosen inside each training fold.
"""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

from ctlung.evaluation.splits import grouped_folds
from ctlung.learning import steps
from ctlung.learning.model import Model
from ctlung.nodules.malignancy.assembly import assemble_model, log_of_sizes
from ctlung.nodules.malignancy.features import COLUMNS, MASK_COLUMNS
from training.cache import cached
from training.datasets import AGREEING_READERS
from training.models.rated_nodules import OWN, READERS, UNDECIDED_RATING, measured_nodules
from training.run import Run, random_for

# Standardised inputs stop here, so that one strange feature cannot decide a score.
_MAX_DEVIATIONS = 3.0
# For a column that is constant.
_MIN_SPREAD = 1e-12
# Altered variants are many and alike, so only this fraction of them is used.
_ALTERED_FRACTION = 0.1
# A mean rating half a point from the middle counts as 95% sure.
_LOG_ODDS_PER_RATING = 6
_MAX_READERS = 4
# Crops count more, since they are on the scanner's own grid.
_CROP_WEIGHT = 2
_INNER_FOLDS = 3
# Heavy rows leave the calibration next to no penalty. Its inputs are kept off 0 and 1.
_CALIBRATION_WEIGHT, _MIN_PROBABILITY = 1e3, 1e-9
# The inverse of the penalty: of the calcium model, and those that are tried for suspicion.
_CALCIUM_C, _SUSPICION_CS = 1.0, (0.01, 0.03)
# Levels and edges only. Clipping makes calcium look even, and texture would take any even nodule for it.
_CALCIUM_SIGNS = r"intensity_(mean|median|p90|maximum)$|(calcified|solid|contact)_fraction|margin_|shape_diam"
_CALCIUM_COLUMNS = np.array([bool(re.search(_CALCIUM_SIGNS, name)) for name in COLUMNS])


class Design(NamedTuple):
    """Whether the core's features are used, whether calcium has its own regression, and the other's C."""

    with_core: bool
    calcium_apart: bool
    c: float


DESIGNS = [Design(*each) for each in itertools.product((False, True), (False, True), _SUSPICION_CS)]


@cached
def malignancy_model(run: Run) -> Model:
    return fit(measured_nodules(run))


def _inputs(rows: pd.DataFrame) -> np.ndarray:
    return log_of_sizes(COLUMNS)(rows[list(COLUMNS)].to_numpy())


def _opinion(rows: pd.DataFrame) -> np.ndarray:
    """The mean rating as a graded label, so that nodules rated near 3 teach too."""
    return expit(_LOG_ODDS_PER_RATING * (rows["rating"].to_numpy() - UNDECIDED_RATING))


def _weights(rows: pd.DataFrame) -> np.ndarray:
    """A nodule counts by the square of the fraction of the readers who rated it."""
    reader_fraction = rows["readings"].to_numpy().clip(max=_MAX_READERS) / _MAX_READERS
    return reader_fraction**2 * np.where(rows["kind"] == "crops", _CROP_WEIGHT, 1)


def _line(
    table: np.ndarray, used: np.ndarray, targets: np.ndarray, weights: np.ndarray, c: float
) -> np.ndarray:
    """The coefficients, and last the intercept, of a logistic regression on graded labels.

    Each row enters once as a positive and once as a negative. ``c`` is the inverse of the penalty.
    """
    both = np.tile(table[:, used], (2, 1))
    fitted = LogisticRegression(solver="newton-cholesky", tol=1e-3).fit(
        both, np.repeat([1, 0], len(table)), c * np.concatenate([weights * targets, weights * (1 - targets)])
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
        steps.Scale(np.nanmean(inputs, axis=0), np.maximum(np.nanstd(inputs, axis=0), _MIN_SPREAD)),
        steps.Clip(-limit, limit),
    )
    table, weights, opinion = steps.run_steps(scaling, inputs), _weights(rows), _opinion(rows)
    calcified = rows["calcified"].to_numpy()
    chains: list[tuple[steps.Step, ...]] = []
    calcium_lines = {}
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
    draws = np.array([random_for(key).random() for key in rows["name"] + rows["variant"]])
    rows = rows[rows["variant"].isin([READERS, OWN]) | (draws < _ALTERED_FRACTION)]
    inner = np.empty((len(DESIGNS), len(rows)))
    for training, held in grouped_folds(rows["malignant"], rows["patient_id"], _INNER_FOLDS):
        chains = _fit_designs(rows.iloc[training], DESIGNS)
        inner[:, held] = [steps.run_steps(chain, _inputs(rows.iloc[held]))[:, 1] for chain in chains]
    # Ranks decide, since the scale is calibrated afterwards.
    agreed = (rows["readings"] >= AGREEING_READERS).to_numpy()
    best = int(np.argmax([spearmanr(each[agreed], rows["rating"][agreed]).statistic for each in inner]))
    scored = rows["scored"].to_numpy()
    log_odds = logit(inner[best, scored, None].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    platt = LogisticRegression().fit(
        log_odds, rows["malignant"][scored], np.full(len(log_odds), _CALIBRATION_WEIGHT)
    )
    (chain,) = _fit_designs(rows, [DESIGNS[best]])
    calibrated: tuple[steps.Step, ...] = (
        *chain,
        steps.Calibrate(platt.coef_.item(), platt.intercept_.item()),
    )
    return assemble_model(COLUMNS, calibrated, DESIGNS[best]._asdict(), _training_data(rows))


def out_of_fold(rows: pd.DataFrame, held_patients: Iterable[np.ndarray]) -> np.ndarray:
    """The scores of the given groups of patients, each by a model that saw none of them."""
    scores = np.full(len(rows), np.nan)
    for patients in held_patients:
        held = rows["patient_id"].isin(patients).to_numpy()
        scores[held] = fit(rows[~held]).predict_proba(rows[held])[:, 1]
    return scores
