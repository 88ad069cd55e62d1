"""The detector's first stage, and the candidates that it leaves for the second to learn from."""

from functools import cache

import numpy as np
import pandas as pd

from ctlung.nodules.detection.appearance import NUDGES, appearance_features
from ctlung.nodules.detection.candidates import sieve_features
from ctlung.nodules.detection.detector import SIEVE_LOG_ODDS
from training.candidates import IGNORED, NEGATIVE, POSITIVE, View, views
from training.datasets import kept
from training.folds import FOLDS
from training.networks import Steps, fit_network, predictor

# The second stage also learns from candidates a little less likely than those it will be given.
_LEARNING_LOG_ODDS = SIEVE_LOG_ODDS - 0.7


def _jittered(blobs: np.ndarray, copies: int, rng: np.random.Generator) -> np.ndarray:
    blobs = np.tile(blobs, (copies, 1))
    blobs[:, :3] += rng.normal(0, 0.15, (len(blobs), 3)) * blobs[:, 3:4]
    return blobs


def _samples() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng, samples = np.random.default_rng(0), []
    for copy in (0, 1):
        for view in views(copy):
            # Large blobs are rare and look most like nodules, so more of them are kept.
            drawn = (view.labels == NEGATIVE) & (rng.random(len(view.blobs)) < 0.1 * view.blobs[:, 3] ** 2)
            positives = _jittered(view.blobs[view.labels == POSITIVE], 3 if view.readings >= 3 else 1, rng)
            blobs = np.vstack([positives, view.blobs[drawn]])
            if len(blobs):
                is_nodule = np.arange(len(blobs)) < len(positives)
                samples.append((sieve_features(view.grid, blobs), is_nodule, np.full(len(blobs), view.fold)))
    return tuple(map(np.concatenate, zip(*samples, strict=True)))


@cache
def sieve(held_out: int) -> Steps:
    def fit() -> Steps:
        rows, is_nodule, folds = kept("detector/sieve_samples", _samples)
        return fit_network(rows[folds != held_out], is_nodule[folds != held_out], (64, 32), 20, alpha=0.01)

    return kept(f"detector/sieve_{held_out}", fit)


def _survivors(view: View, copy: int, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    rows = sieve_features(view.grid, view.blobs)
    odds = np.hstack([predictor(sieve(fold))(rows) for fold in range(FOLDS + 1)])
    chosen = (odds.max(axis=1) > _LEARNING_LOG_ODDS) | (view.labels == POSITIVE)
    chosen &= (view.labels != IGNORED) | (copy == 0)
    chosen[odds.max(axis=1).argmax()] = True
    passed = (odds > _LEARNING_LOG_ODDS) | (view.labels == POSITIVE)[:, None]
    table = pd.DataFrame(view.points_mm[chosen], columns=["x", "y", "z"]).assign(
        **{f"passed_{fold}": passed[chosen, fold] for fold in range(FOLDS + 1)},
        sigma=view.blobs[chosen, 3],
        sieve=odds[chosen, view.fold],
        label=view.labels[chosen],
        fold=view.fold,
        readings=view.readings,
        name=view.name,
    )
    blobs = view.blobs[chosen]
    nudges = [np.zeros(4), *NUDGES] if copy == 0 else [rng.normal(0, 0.12, (len(blobs), 4)).clip(-0.3, 0.3)]
    looks = [appearance_features(view.grid, blobs, nudge).astype(np.float16) for nudge in nudges]
    return np.vstack(looks), pd.concat(table.assign(look=look) for look in range(len(looks)))


def survivors(copy: int) -> tuple[np.ndarray, pd.DataFrame]:
    """The rich features of one copy's candidates, with their labels and which folds' sieves pass them."""

    def make() -> tuple[np.ndarray, pd.DataFrame]:
        rng = np.random.default_rng(copy)
        rows, tables = zip(
            *(_survivors(view, copy, rng) for view in views(copy) if len(view.blobs)), strict=True
        )
        return np.vstack(rows), pd.concat(tables, ignore_index=True).assign(copy=copy)

    return kept(f"detector/survivors_{copy}", make)
