"""The detector's second stage: an ensemble of networks, calibrated out of fold."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from ctlung._threads import parts_of
from ctlung.learning.model import Model
from ctlung.learning.shipped import Predictor
from ctlung.learning.steps import Average, Softmax
from ctlung.nodules.detection.scoring import SECOND_LOOK_LOG_ODDS
from training.cache import cached
from training.datasets import (
    AGREEING_READERS,
    SOLID_FROM_TEXTURE,
    cubes,
    luna16_series,
    luna16_tables,
    marked_scans,
)
from training.models import survivors
from training.models.candidates import CUBE, PLAIN, SCAN, TUMOUR
from training.models.labels import NEGATIVE, POSITIVE
from training.models.sieve import candidates_source
from training.networks import Perceptron, Samples, Steps, calibration
from training.run import Run, random_for

# Out of fold, this gives about one false positive a scan. The scores report the exact value.
_THRESHOLD = 0.03
_CLASSES = ("normal", "nodule")
_NETWORK = Perceptron((128, 32), epochs=8, penalty=0.4)
# Members that learn under different amounts of noise make different mistakes.
_NOISE_OF_MEMBERS = (0.1, 0.15, 0.2, 0.2, 0.25, 0.3)
# Nodules that were laid into a scan count less, and those that few readers accepted count little.
_GRAFT_WEIGHT, _DISPUTED_WEIGHT = 0.5, 0.05
# Subsolid nodules are rare, and readers overlook them, so they count more and disputed ones do too.
_SUBSOLID_WEIGHT, _DISPUTED_SUBSOLID_WEIGHT = 3, 0.6
# Proven cancers are few, and matter most.
_TUMOUR_WEIGHT = 3
# Most negatives are easy. A small network finds them, and from these log odds down ever fewer are kept.
_SCOUT = Perceptron((64,), epochs=1, penalty=0.4)
_EASY_BELOW_LOG_ODDS, _MIN_KEPT_FRACTION = -3.5, 0.12
_ROWS_AT_ONCE = 50_000
# The plain copy's further looks would outweigh the altered copies.
_LOOKS_LEARNED = 2
# Candidates within this many sigmas, and at least this many mm, are one finding.
_CLUSTER_SIGMAS, _MIN_CLUSTER_MM = 2.5, 4
# Heavy rows leave the calibration next to no penalty.
_CALIBRATION_WEIGHT = 100


def prepare(run: Run) -> None:
    survivors.prepare(run)
    run.map(_ensemble, run.folds_and_final)
    _calibration_line(run)


@cache
def appearance_model(run: Run, held_out: int) -> Model:
    """Every fold has the same calibration, which leaves the order of the findings as it is."""
    ensemble = _ensemble(run, held_out)
    steps: Steps = (*ensemble.steps, calibration(*_calibration_line(run)), Softmax())
    return replace(ensemble, steps=steps, threshold=_THRESHOLD, trained_on=candidates_source(run, held_out))


@cached
def _ensemble(run: Run, held_out: int) -> Model:
    candidates = survivors.survivors(run)
    table, weights = candidates.table, _weights(run, candidates.table)
    is_used = ((weights > 0) & (table.fold != held_out) & table[f"passes_without_{held_out}"]).to_numpy()
    table = table[is_used]
    samples = Samples(candidates.rows[is_used], (table.label == POSITIVE).to_numpy(), table.fold.to_numpy())
    samples, weights = _without_easy_negatives(run, samples, weights[is_used])
    members = tuple(
        replace(_NETWORK, noise=noise, seed=seed).fit(run, samples, weights)
        for seed, noise in enumerate(_NOISE_OF_MEMBERS)
    )
    return Model(samples.rows.columns, _CLASSES, (Average(members),))


def _weights(run: Run, table: pd.DataFrame) -> np.ndarray:
    subsolid = [cube.name for cube in cubes(run) if cube.row.texture_median < SOLID_FROM_TEXTURE]
    is_subsolid = table.name.isin(subsolid)
    of_cubes = np.where(
        table.readings >= AGREEING_READERS,
        np.where(is_subsolid, _SUBSOLID_WEIGHT, 1),
        np.where(is_subsolid, _DISPUTED_SUBSOLID_WEIGHT, _DISPUTED_WEIGHT),
    )
    of_positives = np.select(
        [table.source == CUBE, table.source == TUMOUR], [of_cubes, _TUMOUR_WEIGHT], _GRAFT_WEIGHT
    )
    weights = np.select([table.label == POSITIVE, table.label == NEGATIVE], [of_positives, 1], 0)
    return np.where(table.look < _LOOKS_LEARNED, weights, 0).astype(np.float32)


def _without_easy_negatives(run: Run, samples: Samples, weights: np.ndarray) -> tuple[Samples, np.ndarray]:
    """A third as many rows, and their weights, which make up in part for the rows left out."""
    scout = Predictor(Model(samples.rows.columns, _CLASSES, _SCOUT.fit(run, samples, weights)))
    log_odds = np.concatenate(
        [scout(samples.rows[part].astype(np.float32)) for part in parts_of(len(weights), _ROWS_AT_ONCE)]
    )
    fraction = np.exp(np.minimum(log_odds - _EASY_BELOW_LOG_ODDS, 0)).clip(min=_MIN_KEPT_FRACTION)
    fraction[samples.targets] = 1
    is_kept = random_for("easy negatives").random(len(fraction)) < fraction
    return samples[is_kept], (weights / np.sqrt(fraction))[is_kept].astype(np.float32)


@cache
@cached
def _calibration_line(run: Run) -> tuple[float, float]:
    """Platt's slope and intercept, from the cubes' nodules, made as common as in LUNA16, and the scans."""
    candidates = survivors.survivors(run)
    scored = []
    for fold in run.folds:
        is_held = ((candidates.table.fold == fold) & (candidates.table["copy"] == PLAIN)).to_numpy()
        log_odds = Predictor(_ensemble(run, fold))(candidates.rows[is_held].astype(np.float32))
        scored.append(candidates.table[is_held].assign(log_odds=log_odds))
    identity = ["name", "x", "y", "z", "sigma_mm", "label", "readings", "source"]
    table = pd.concat(scored).groupby(identity, as_index=False).log_odds.mean()

    nodules = table[(table.label == POSITIVE) & (table.readings >= AGREEING_READERS)]
    hits = nodules.groupby("name").log_odds.max().to_numpy()
    in_scans = table[(table.source == SCAN) & (table.log_odds > SECOND_LOOK_LOG_ODDS)]
    findings = pd.concat([_best_of_clusters(of_scan) for _, of_scan in in_scans.groupby("name")])
    false_findings = findings[findings.label == NEGATIVE].log_odds.to_numpy()

    nodules_per_scan = len(luna16_tables(run)[0]) / len(luna16_series(run))
    hit_weight = nodules_per_scan * len(marked_scans(run)) / len(hits)
    is_hit = np.repeat([True, False], [len(hits), len(false_findings)])
    fitted = LogisticRegression().fit(
        np.concatenate([hits, false_findings])[:, None],
        is_hit,
        _CALIBRATION_WEIGHT * np.where(is_hit, hit_weight, 1),
    )
    return float(fitted.coef_[0, 0]), float(fitted.intercept_[0])


def _best_of_clusters(table: pd.DataFrame) -> pd.DataFrame:
    """The best of each cluster of one scan's candidates, as detection keeps one finding for each."""
    points, log_odds = table[["x", "y", "z"]].to_numpy(), table.log_odds.to_numpy()
    reach_mm = np.maximum(_CLUSTER_SIGMAS * table.sigma_mm.to_numpy(), _MIN_CLUSTER_MM)
    is_near = np.linalg.norm(points[:, None] - points, axis=2) < reach_mm
    return table[~(is_near & (log_odds > log_odds[:, None])).any(axis=1)]
