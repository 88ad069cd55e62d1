"""Rebuild the detector's two stages: ``python -m training.detector``."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from ctlung.learning.steps import Average
from training.candidates import NEGATIVE, POSITIVE, TINY, annotated_scans
from training.datasets import kept, luna16
from training.folds import FOLDS
from training.networks import Steps, fit_network, line, predictor, ship
from training.sieve import sieve, survivors

_COPIES = 14
_MEMBERS_NOISE = (0.0, 0.15, 0.3, 0.3)


@cache
def _samples() -> tuple[np.ndarray, pd.DataFrame]:
    rows, tables = zip(*map(survivors, range(_COPIES)), strict=True)
    return np.vstack(rows), pd.concat(tables, ignore_index=True)


def _weights(table: pd.DataFrame) -> np.ndarray:
    """Nodules that fewer than three readers accepted count little, and so do those laid into a scan."""
    positive = np.select([table.readings >= 3, table.readings == 0], [1, 0.5], 0.05)
    weights = np.select([table.label == POSITIVE, table.label.isin([NEGATIVE, TINY])], [positive, 1], 0)
    return (weights * (table.look < 2)).to_numpy(np.float32)


@cache
def _ensemble(held_out: int) -> Steps:
    def fit() -> Steps:
        rows, table = _samples()
        weights = _weights(table)
        used = (weights > 0) & (table.fold != held_out).to_numpy() & table[f"passed_{held_out}"].to_numpy()
        rows, is_nodule = rows[used].astype(np.float32), (table.label == POSITIVE).to_numpy()[used]
        members = [
            fit_network(
                rows, is_nodule, (128, 32), 8, weights=weights[used], alpha=0.4, noise=noise, seed=seed
            )
            for seed, noise in enumerate(_MEMBERS_NOISE)
        ]
        return (Average(tuple(members)),)

    return kept(f"detector/ensemble_{held_out}", fit)


def _peaks(table: pd.DataFrame) -> pd.DataFrame:
    """The best of each cluster of one scan's candidates, as detection keeps one finding for each."""
    points = table[["x", "y", "z"]].to_numpy()
    near = np.linalg.norm(points[:, None] - points, axis=2) < np.maximum(2.5 * table.sigma.to_numpy(), 4)
    return table[~(near & (table.odds.to_numpy() > table.odds.to_numpy()[:, None])).any(axis=1)]


@cache
def _calibration() -> tuple[float, float]:
    """Platt's line, from out-of-fold scores of the cubes' nodules (as common as in LUNA16) and the scans."""
    rows, table = survivors(0)
    table = table.assign(odds=0.0)
    for fold in range(FOLDS):
        held = (table.fold == fold).to_numpy()
        table.loc[held, "odds"] = predictor(_ensemble(fold))(rows[held].astype(np.float32))[:, 0]
    looks = table.groupby(["name", "x", "y", "z", "sigma", "label", "readings"], as_index=False).odds.mean()
    hits = looks[(looks.label == POSITIVE) & (looks.readings >= 3)].groupby("name").odds.max()
    in_scans = looks[(looks.readings == 0) & (looks.odds > -6)]
    false = pd.concat(_peaks(one) for _, one in in_scans.groupby("name")).query("label == @NEGATIVE").odds
    per_scan = len(luna16("annotations")) / 888
    weights = np.r_[np.full(len(hits), per_scan * len(annotated_scans()) / len(hits)), np.ones(len(false))]
    fitted = LogisticRegression().fit(
        np.r_[hits, false][:, None], np.arange(len(weights)) < len(hits), 100 * weights
    )
    return float(fitted.coef_[0, 0]), float(fitted.intercept_[0])


def appearance(held_out: int) -> Steps:
    """Every fold has the same calibration, which leaves the order of the findings as it is."""
    return (*_ensemble(held_out), line(*_calibration()))


def main() -> None:
    ship("nodules/detection", "sieve", sieve(FOLDS), len(sieve(FOLDS)[0].weights), ("log_odds",))
    ship("nodules/detection", "appearance", appearance(FOLDS), survivors(0)[0].shape[1], ("log_odds",))


if __name__ == "__main__":
    main()
