"""The detector's first stage, and the candidates that it leaves for the second to learn from."""

from functools import cache

import numpy as np
import pandas as pd

from ctlung.nodules.appearance import appearance_features
from ctlung.nodules.candidates import sieve_features
from training.candidates import NEGATIVE, POSITIVE, View, views
from training.datasets import kept
from training.folds import FOLDS
from training.networks import Steps, fit_network, predictor

SIEVE_LOG_ODDS = -2.5


def _jittered(blobs: np.ndarray, copies: int, rng: np.random.Generator) -> np.ndarray:
    blobs = np.tile(blobs, (copies, 1))
    blobs[:, :3] += rng.normal(0, 0.15, (len(blobs), 3)) * blobs[:, 3:4]
    return blobs


def _samples() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng, samples = np.random.default_rng(0), []
    for copy in (0, 1, 2):
        for view in views(copy, with_scans=copy < 2):
            # Large blobs are rare and look most like nodules, so more of them are kept.
            drawn = (view.labels == NEGATIVE) & (rng.random(len(view.blobs)) < 0.08 * view.blobs[:, 3] ** 2)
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


def _survivors(view: View) -> tuple[np.ndarray, pd.DataFrame]:
    rows = sieve_features(view.grid, view.blobs)
    odds = np.hstack([predictor(sieve(fold))(rows) for fold in range(FOLDS + 1)])
    chosen = (odds.max(axis=1) > SIEVE_LOG_ODDS) | (view.labels == POSITIVE)
    chosen[odds.max(axis=1).argmax()] = True
    table = pd.DataFrame(
        np.hstack([odds, view.points_mm, view.blobs[:, 3:4]])[chosen],
        columns=[*(f"sieve_{fold}" for fold in range(FOLDS + 1)), "x", "y", "z", "sigma"],
    ).assign(label=view.labels[chosen], fold=view.fold, readings=view.readings, name=view.name)
    return appearance_features(view.grid, view.blobs[chosen]).astype(np.float16), table


def survivors(copy: int) -> tuple[np.ndarray, pd.DataFrame]:
    """The rich features of one copy's candidates, and for each its label and every fold's sieve score."""

    def make() -> tuple[np.ndarray, pd.DataFrame]:
        rows, tables = zip(*(_survivors(view) for view in views(copy) if len(view.blobs)), strict=True)
        return np.vstack(rows), pd.concat(tables, ignore_index=True).assign(copy=copy)

    return kept(f"detector/survivors_{copy}", make)
