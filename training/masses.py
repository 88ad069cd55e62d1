"""Rebuild the model that tells masses from normal anatomy: ``python -m training.masses``.

LIDC has almost no masses, so real nodules are enlarged and planted in the real scans.
"""

from functools import cache

import numpy as np

from ctlung.evaluation.froc import within
from ctlung.learning.steps import Average
from ctlung.scan import Scan
from ctlung.segmentation.aerated import LEFT, RIGHT, find_aerated
from ctlung.segmentation.lungs import close_lung
from ctlung.segmentation.masses import Bulges, find_bulges
from training.augment import coarsened, is_donor, plant, rescaled, thickened
from training.candidates import IGNORED, NEGATIVE, POSITIVE, annotated_scans, findings_of
from training.datasets import Cube, cubes, equal_radius_mm, kept
from training.folds import FOLDS, fold_of
from training.networks import Steps, fit_network, line, ship

_PLANTED_COPIES = 50
_PLAIN_COPIES = 50
# Planting makes masses far commoner than they are.
_PRIOR_LOG_ODDS = -1.0


def _warped(scan: Scan, rng: np.random.Generator) -> tuple[Scan, list[np.ndarray]]:
    """Another patient, nearly: stretched unevenly along each axis. Also each index's original one."""
    sources = []
    for size in scan.hu.shape:
        index = np.arange(size)
        wave = rng.uniform(0, 0.04) * size * np.sin(index / size * rng.uniform(4, 13) + rng.uniform(0, 7))
        sources.append(np.clip(np.rint(index + wave), 0, size - 1).astype(int))
    hu = scan.hu[sources[0]][:, sources[1]].take(sources[2], axis=2)
    return rescaled(Scan(hu, scan.spacing_mm), np.exp(rng.normal(0, 0.1, 3))), sources


def _with_masses(host: Scan, donors: list[Cube], rng: np.random.Generator) -> tuple[Scan, list[np.ndarray]]:
    aerated, masks = find_aerated(host), []
    for side in (RIGHT, LEFT):
        lung = np.zeros(host.hu.shape, bool)
        lung[aerated.box] = close_lung(aerated, side)
        host, mask = plant(host, lung, rng.choice(donors), np.exp(rng.uniform(np.log(22), np.log(125))), rng)
        masks.append(mask)
    return host, masks


def _mark_mass(labels: np.ndarray, bulges: Bulges, index: np.ndarray, host: Scan, mask: np.ndarray) -> None:
    radius_mm = equal_radius_mm(host, mask)
    away = np.linalg.norm((index - np.argwhere(mask).mean(axis=0)) * host.spacing_mm, axis=1) / radius_mm
    inside = mask[tuple(np.rint(index).astype(int).T)]
    labels[inside | (away < 1.2)] = IGNORED
    fits = np.abs(np.log(np.nanmedian(bulges.radii_mm, axis=1) / radius_mm)) < 0.5
    # A broad mass with lung only above it cannot be told from a high diaphragm.
    meets_lung = ~np.isnan(bulges.radii_mm)
    upper, lower = (half.mean(axis=1) for half in np.split(meets_lung, 2, axis=1))
    is_dome = (lower < 0.35 * upper) & (radius_mm > 18)
    labels[inside & (away < 0.6) & fits & ~is_dome & (meets_lung.mean(axis=1) > 0.25) & (radius_mm > 8)] = (
        POSITIVE
    )


def _scan_samples(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    rng, samples = np.random.default_rng(len(scan.hu)), []
    donors = [cube for cube in cubes() if is_donor(cube) and cube.fold == fold_of(scan.patient_id)]
    scan = coarsened(scan, tuple(max(round(2.2 / step), 1) for step in scan.spacing_mm))
    # The readers marked lesions of over 30 mm with a point only. They are not normal anatomy.
    marked = findings_of(scan.series_uid).copy()
    marked[:, 3] = np.where(marked[:, 3] < 0, 36, marked[:, 3] + 6)
    for copy in range(_PLANTED_COPIES + _PLAIN_COPIES):
        host, sources = _warped(scan, rng)
        host, masks = _with_masses(host, donors, rng) if copy < _PLANTED_COPIES else (host, [])
        if rng.random() < 0.3:
            host = thickened(host, 5.0, rng.random())
        first, stop = 0, len(host.hu)
        if rng.random() < 0.25:
            first = rng.integers(stop // 2)
            stop = first + rng.integers(1, stop)
        if aerated := find_aerated(Scan(host.hu[first:stop], host.spacing_mm)):
            bulges = find_bulges(aerated)
            index = aerated.to_scan_index(bulges.centres_mm / aerated.spacing_mm) + np.array([first, 0, 0])
            original = [source[at] for source, at in zip(sources, np.rint(index).astype(int).T, strict=True)]
            labels = np.where(
                within(scan.to_world(np.transpose(original)), marked).any(axis=1), IGNORED, NEGATIVE
            )
            for mask in masks:
                _mark_mass(labels, bulges, index, host, mask)
            # Faint bulges are many and easy.
            labels[
                (labels == NEGATIVE) & (bulges.features[:, 1] < np.log(18)) & (rng.random(len(labels)) < 0.8)
            ] = IGNORED
            samples.append((bulges.features[labels != IGNORED], labels[labels != IGNORED] == POSITIVE))
    return tuple(map(np.concatenate, zip(*samples, strict=True)))


def samples(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    return kept(f"masses/{scan.patient_id}", lambda: _scan_samples(scan))


@cache
def mass_model(held_out: int) -> Steps:
    def fit() -> Steps:
        parts = [samples(scan) for scan in annotated_scans() if fold_of(scan.patient_id) != held_out]
        rows, is_mass = map(np.concatenate, zip(*parts, strict=True))
        members = [fit_network(rows, is_mass, (48, 16), 6, alpha=0.1, seed=seed) for seed in range(3)]
        return (Average(tuple(members)), line(1.0, _PRIOR_LOG_ODDS))

    return kept(f"masses/model_{held_out}", fit)


def main() -> None:
    ship(
        "segmentation", "masses", mass_model(FOLDS), samples(annotated_scans()[0])[0].shape[1], ("log_odds",)
    )


if __name__ == "__main__":
    main()
