"""Rebuild the model that tells masses from normal anatomy: ``python -m training.masses``.

LIDC has almost no masses, so real nodules are enlarged and planted in the real scans.
"""

from functools import cache

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from ctlung.learning.steps import Average, Boosted
from ctlung.learning.trees import Trees
from ctlung.scan import Scan
from ctlung.segmentation.aerated import LEFT, RIGHT, find_aerated
from ctlung.segmentation.lungs import close_lung
from ctlung.segmentation.masses import find_bulges
from training.augment import coarsened, is_donor, plant, rescaled, thickened
from training.candidates import IGNORED, NEGATIVE, POSITIVE, annotated_scans, findings_of
from training.datasets import cubes, kept
from training.folds import FOLDS, fold_of
from training.networks import Steps, fit_network, ship

_COPIES = 70


def _warped(scan: Scan, rng: np.random.Generator) -> Scan:
    """Another patient, nearly: stretched unevenly along each axis, and sheared."""
    hu = scan.hu
    for axis, size in enumerate(hu.shape):
        index = np.arange(size)
        wave = rng.uniform(0, 0.025) * size * np.sin(index / size * rng.uniform(4, 11) + rng.uniform(0, 7))
        hu = hu.take(np.clip(np.rint(index + wave), 0, size - 1).astype(int), axis)
    return rescaled(Scan(hu, scan.spacing_mm), np.exp(rng.normal(0, 0.07, 3)))


def _scan_samples(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    rng, samples = np.random.default_rng(len(scan.hu)), []
    donors = [cube for cube in cubes() if is_donor(cube) and cube.fold == fold_of(scan.patient_id)]
    scan = coarsened(scan, tuple(max(round(2.2 / step), 1) for step in scan.spacing_mm))
    # Real nodules of some size are neither planted masses nor normal anatomy.
    real = np.zeros(scan.hu.shape, np.int16)
    for *point_mm, diameter_mm in findings_of(scan.series_uid):
        if diameter_mm > 10:
            reach = diameter_mm / 2 / np.array(scan.spacing_mm)
            centre = scan.to_index(point_mm)
            real[
                tuple(slice(max(int(c - r), 0), int(c + r) + 2) for c, r in zip(centre, reach, strict=True))
            ] = 1
    for copy in range(_COPIES):
        host, unsure = (
            _warped(Scan(hu, scan.spacing_mm), np.random.default_rng([copy, len(hu)]))
            for hu in (scan.hu, real)
        )
        aerated, masks = find_aerated(host), []
        for side in rng.permutation([RIGHT, LEFT])[: rng.choice([0, 1, 2], p=[0.1, 0.2, 0.7])]:
            lung = np.zeros(host.hu.shape, bool)
            lung[aerated.box] = close_lung(aerated, side)
            diameter_mm = np.exp(rng.uniform(np.log(22), np.log(125)))
            host, mask = plant(host, lung, rng.choice(donors), diameter_mm, rng)
            masks.append(mask)
        if rng.random() < 0.3:
            host = thickened(host, 5.0, rng.random())
        # Some scans cover only part of the chest.
        first, length = (
            (rng.integers(len(host.hu) // 2), rng.integers(3, len(host.hu)))
            if rng.random() < 0.25
            else (0, 999)
        )
        aerated = find_aerated(Scan(host.hu[first : first + length], host.spacing_mm))
        if aerated is None:
            continue
        bulges = find_bulges(aerated)
        index = aerated.to_scan_index(bulges.centres_mm / aerated.spacing_mm) + np.array([first, 0, 0])
        labels = np.where(unsure.hu[tuple(np.rint(index).astype(int).T)], IGNORED, NEGATIVE)
        for mask in masks:
            voxels = np.argwhere(mask)
            radius_mm = np.cbrt(len(voxels) * host.voxel_volume_mm3 / 4.19)
            away = np.linalg.norm((index - voxels.mean(axis=0)) * host.spacing_mm, axis=1) / radius_mm
            inside = mask[tuple(np.rint(index).astype(int).T)]
            labels[inside | (away < 1.2)] = IGNORED
            fits = np.abs(np.log(np.nanmedian(bulges.radii_mm, axis=1) / radius_mm)) < 0.5
            labels[inside & (away < 0.6) & fits & (radius_mm > 8)] = POSITIVE
        samples.append((bulges.features[labels != IGNORED], labels[labels != IGNORED] == POSITIVE))
    return tuple(map(np.concatenate, zip(*samples, strict=True)))


def samples(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    return kept(f"masses/{scan.patient_id}", lambda: _scan_samples(scan))


@cache
def mass_model(held_out: int) -> Steps:
    def fit() -> Steps:
        parts = [samples(scan) for scan in annotated_scans() if fold_of(scan.patient_id) != held_out]
        rows, is_mass = map(np.concatenate, zip(*parts, strict=True))
        trees = HistGradientBoostingClassifier(
            max_iter=200,
            learning_rate=0.06,
            max_leaf_nodes=15,
            max_features=0.3,
            l2_regularization=5,
            early_stopping=False,
            random_state=0,
        ).fit(rows, is_mass)
        network = fit_network(rows, is_mass, (64, 32), 20, alpha=0.05)
        return (Average(((Boosted(Trees.from_sklearn(trees)),), network)),)

    return kept(f"masses/model_{held_out}", fit)


def main() -> None:
    ship(
        "segmentation", "masses", mass_model(FOLDS), samples(annotated_scans()[0])[0].shape[1], ("log_odds",)
    )


if __name__ == "__main__":
    main()
