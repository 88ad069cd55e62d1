"""The default malignancy model.

It is P(not calcified) x P(suspicious if not calcified): two logistic regressions, fitted to the readers'
graded opinions and then calibrated. Both pay a penalty for scoring two variants of one nodule differently.
The strength of the usual penalty is chosen inside each training fold.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

from ctlung.evaluation.splits import grouped_folds
from ctlung.learning import steps
from ctlung.learning.model import Model
from ctlung.nodules.malignancy.assembly import assemble_model, log_of_sizes
from ctlung.nodules.malignancy.features import COLUMNS
from training.cache import cached
from training.datasets import AGREEING_READERS
from training.models.rated_nodules import (
    ENHANCEMENT,
    MASK,
    MEASUREMENT,
    OWN,
    PIXELS,
    READERS,
    RECONSTRUCTION,
    UNDECIDED_RATING,
    measured_nodules,
    reference_rows,
)
from training.run import Run

# Standardised inputs stop here, so that one strange feature cannot decide a score.
_MAX_DEVIATIONS = 2.0
# For a column that is constant.
_MIN_SPREAD = 1e-12
# Altered variants are many and alike, so only this fraction of them is fitted to the ratings.
_ALTERED_FRACTION = 0.05
# A mean rating half a point from the middle counts as 95% sure.
_LOG_ODDS_PER_RATING = 6
_MAX_READERS = 4
# Crops count more, since they are on the scanner's own grid.
_CROP_WEIGHT = 2
_INNER_FOLDS = 3
# The solver stops at this gradient. The penalties shrink the inputs, and with them the gradients.
_TOLERANCE = 1e-5
# Heavy rows leave the calibration next to no penalty. Its inputs are kept off 0 and 1.
_CALIBRATION_WEIGHT, _MIN_PROBABILITY = 1e3, 1e-9
# The inverse of the penalty: of the calcium model, and those that are tried for suspicion.
_CALCIUM_C, _SUSPICION_CS = 1.0, (0.01, 0.03)
# The cost of a squared change of log odds between variants, against the mean loss of a row. That for calcium
# is light, since a small calcified nodule differs from an enhanced one by little more than the enhancement.
_CALCIUM_CHANGE_COST, _SUSPICION_CHANGE_COST = 0.3, 4.3
# How that cost is divided. Enhancement takes most, because density is also a true sign.
_CHANGE_WEIGHTS = {ENHANCEMENT: 0.923, PIXELS: 0.07, RECONSTRUCTION: 0.005, MASK: 0.002}
# The histogram and the edge: contrast raises all of a nodule, and calcium only a part. Texture is left out,
# since clipping makes calcium look even, and it would take any even nodule for it.
_CALCIUM_SIGNS = r"intensity_|density_|margin_|shape_diameter"
_CALCIUM_COLUMNS = np.array([bool(re.search(_CALCIUM_SIGNS, name)) for name in COLUMNS])
_ALL_COLUMNS = np.ones(len(COLUMNS), bool)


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


def _is_fitted(rows: pd.DataFrame) -> np.ndarray:
    return (rows["variant"].isin([READERS, OWN]) | (rows["draw"] < _ALTERED_FRACTION)).to_numpy()


def _change_moments(rows: pd.DataFrame, table: np.ndarray) -> np.ndarray:
    """The matrix M for which ``w @ M @ w`` is the mean squared change of ``table @ w`` between variants."""
    differences = table - table[reference_rows(rows)]
    return np.sum(
        [
            _CHANGE_WEIGHTS[change] * differences[members].T @ differences[members] / len(members)
            for change, members in rows.groupby("change").indices.items()
        ],
        axis=0,
    )


def _line(
    table: np.ndarray, used: np.ndarray, targets: np.ndarray, weights: np.ndarray, c: float, costs: np.ndarray
) -> np.ndarray:
    """The coefficients, and last the intercept, of a logistic regression on graded labels.

    Each row enters once as a positive and once as a negative. ``c`` is the inverse of the usual penalty on
    the coefficients w, and ``w @ costs @ w / 2`` is a further one, for each unit of the rows' weights.
    """
    penalty = np.eye(used.sum()) / c + weights.sum() * costs[np.ix_(used, used)]
    # In this basis the whole penalty is the sum of squares that scikit-learn applies.
    basis = np.linalg.inv(np.linalg.cholesky(penalty)).T
    fitted = LogisticRegression(solver="newton-cholesky", tol=_TOLERANCE).fit(
        np.tile(table[:, used] @ basis, (2, 1)),
        np.repeat([1, 0], len(table)),
        np.concatenate([weights * targets, weights * (1 - targets)]),
    )
    line = np.zeros(len(used) + 1)
    line[np.append(used, True)] = np.append(basis @ fitted.coef_[0], fitted.intercept_)
    return line


def _fit_chains(rows: pd.DataFrame, suspicion_cs: Iterable[float]) -> list[tuple[steps.Step, ...]]:
    """For each inverse penalty on suspicion, the steps from `_inputs` to the probabilities."""
    inputs, is_fitted = _inputs(rows), _is_fitted(rows)
    sample, limit = inputs[is_fitted], np.array(_MAX_DEVIATIONS)
    scaling = (
        steps.Fill(np.nanmedian(sample, axis=0)),
        steps.Scale(np.nanmean(sample, axis=0), np.maximum(np.nanstd(sample, axis=0), _MIN_SPREAD)),
        steps.Clip(-limit, limit),
    )
    table = steps.run_steps(scaling, inputs)
    moments = _change_moments(rows, table)
    calcium_costs, suspicion_costs = _CALCIUM_CHANGE_COST * moments, _SUSPICION_CHANGE_COST * moments
    rows, table = rows[is_fitted], table[is_fitted]
    weights, opinion, calcified = _weights(rows), _opinion(rows), rows["calcified"].to_numpy()
    calcium = _line(table, _CALCIUM_COLUMNS, calcified, weights, _CALCIUM_C, calcium_costs)
    chains: list[tuple[steps.Step, ...]] = []
    for c in suspicion_cs:
        suspicion = _line(table, _ALL_COLUMNS, opinion, weights * (1 - calcified), c, suspicion_costs)
        # A softmax over the four joint outcomes gives the product; the last is the malignant one.
        lines = np.column_stack([0 * calcium, calcium, calcium + suspicion, suspicion])
        ending = steps.Linear(np.eye(2)[[0, 0, 0, 1]], np.zeros(2))
        chains.append((*scaling, steps.Linear(lines[:-1], lines[-1]), steps.Softmax(), ending))
    return chains


def _training_data(rows: pd.DataFrame) -> str:
    counts = rows.drop_duplicates(["kind", "name"])["kind"].value_counts()
    kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.sort_index().items())
    return f"the readers' ratings of {kinds} from LIDC-IDRI"


def fit(rows: pd.DataFrame) -> Model:
    """Choose a penalty and a calibration by cross-validation within ``rows``, and fit it to them all."""
    sample = rows[_is_fitted(rows)]
    inner = np.empty((len(_SUSPICION_CS), len(sample)))
    for training, held in grouped_folds(sample["malignant"], sample["patient_id"], _INNER_FOLDS):
        chains = _fit_chains(
            rows[rows["patient_id"].isin(sample["patient_id"].iloc[training])], _SUSPICION_CS
        )
        inner[:, held] = [steps.run_steps(chain, _inputs(sample.iloc[held]))[:, 1] for chain in chains]
    # Ranks decide, since the scale is calibrated afterwards.
    agreed = (sample["readings"] >= AGREEING_READERS).to_numpy()
    best = int(np.argmax([spearmanr(each[agreed], sample["rating"][agreed]).statistic for each in inner]))
    scored = sample["scored"].to_numpy()
    log_odds = logit(inner[best, scored, None].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    platt = LogisticRegression().fit(
        log_odds, sample["malignant"][scored], np.full(len(log_odds), _CALIBRATION_WEIGHT)
    )
    (chain,) = _fit_chains(rows, [_SUSPICION_CS[best]])
    calibrated: tuple[steps.Step, ...] = (
        *chain,
        steps.Calibrate(platt.coef_.item(), platt.intercept_.item()),
    )
    return assemble_model(COLUMNS, calibrated, {"c": _SUSPICION_CS[best]}, _training_data(rows), MEASUREMENT)


def out_of_fold(rows: pd.DataFrame, held_patients: Iterable[np.ndarray]) -> np.ndarray:
    """The scores of the given groups of patients, each by a model that saw none of them."""
    scores = np.full(len(rows), np.nan)
    for patients in held_patients:
        held = rows["patient_id"].isin(patients).to_numpy()
        scores[held] = fit(rows[~held]).predict_proba(rows[held])[:, 1]
    return scores
