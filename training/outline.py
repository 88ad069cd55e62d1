"""Rebuild the outline networks: ``python -m training.outline``.

It also writes each cube's out-of-fold outline to ``derived/outlines``, for the models that build on them.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

import ctlung
from ctlung.boxes import bounding_box
from ctlung.imaging.rays import probe, ray_offsets
from ctlung.nodules.outline.outliner import Outliner, shell_of, voxel_features
from ctlung.nodules.outline.surface import DIRECTIONS, fit_surface, ray_features
from ctlung.scan import Scan
from training.augment import coarsened, is_donor, on_another_scanner, plant, rescaled
from training.datasets import Cube, cubes, derived, equal_radius_mm, kept, whole_scans
from training.folds import FOLDS, fold_of
from training.networks import Steps, fit_network, predictor, ship

_MASSES_PER_SCAN = 24


def planted_masses() -> list[tuple[Scan, np.ndarray, int]]:
    """Masses with their surroundings and their fold, which scan and donor share."""

    def make() -> list:
        rng, masses = np.random.default_rng(0), []
        for scan in whole_scans():
            fold = fold_of(scan.patient_id)
            donors = [cube for cube in cubes() if is_donor(cube) and cube.fold == fold]
            scan = coarsened(scan, (max(round(2 / scan.spacing_mm[0]), 1), 2, 2))
            lungs = ctlung.segment_lungs(scan)
            for _ in range(_MASSES_PER_SCAN):
                diameter_mm = np.exp(rng.uniform(np.log(25), np.log(120)))
                host, mask = plant(scan, lungs == rng.integers(1, 3), rng.choice(donors), diameter_mm, rng)
                if (radius_mm := equal_radius_mm(host, mask)) > 8:
                    box = bounding_box(mask, np.ceil(2.2 * radius_mm / np.array(host.spacing_mm)).astype(int))
                    part = host.crop(box)
                    masses.append((Scan(part.hu.copy(), part.spacing_mm), mask[box].copy(), fold))
        return masses

    return [
        (Scan(np.asarray(scan.hu), scan.spacing_mm), np.asarray(mask), fold)
        for scan, mask, fold in kept("outline/masses", make)
    ]


def examples(rng: np.random.Generator) -> Iterator[tuple[Scan, np.ndarray, int]]:
    """A nodule that three readers drew, whose consensus is surer, also comes in altered copies."""
    for cube in cubes():
        if cube.mask.any():
            yield cube.scan, cube.mask, cube.fold
            for _ in range(4 * (cube.row.readings >= 3)):
                zoom = rng.uniform(1.3, 3) if is_donor(cube) and rng.random() < 0.3 else 1
                scan = on_another_scanner(cube.scan, rng) if rng.random() < 0.2 else cube.scan
                yield rescaled(scan, zoom * np.exp(rng.normal(0, 0.05, 3))), cube.mask, cube.fold
    yield from planted_masses()


def true_radii_mm(
    scan: Scan, solid: np.ndarray, centre: np.ndarray, rays: np.ndarray, reach_mm: float
) -> np.ndarray:
    """The radius that holds as much volume as each ray's cone shares with a mask of 0 and 100."""
    stops = (np.arange(96) + 0.5) * reach_mm / 96
    inside = probe(solid, scan.spacing_mm, centre, ray_offsets(DIRECTIONS[rays], stops))[0] >= 50
    return np.cbrt(3 * stops**2 @ inside * reach_mm / 96)


def ray_samples() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rays from rough starts and from nearly settled ones, their log radii, and their folds."""
    rng, samples = np.random.default_rng(1), []
    for scan, mask, fold in examples(np.random.default_rng(2)):
        voxels, radius_mm = np.argwhere(mask), equal_radius_mm(scan, mask)
        solid, middle = mask * np.int16(100), voxels.mean(axis=0)
        for state in range(8):
            if state < 3:
                centre = middle + (rng.choice(voxels) - middle) * rng.uniform(0.5, 1)
                guess_mm = np.exp(rng.uniform(*sorted(np.log([4 * np.exp(rng.normal(0, 0.3)), radius_mm]))))
            else:
                centre = middle + rng.normal(0, 0.12 * radius_mm, 3) / scan.spacing_mm
                guess_mm = radius_mm * np.exp(rng.normal(0, 0.25))
            if not mask[tuple(np.clip(np.rint(centre), 0, np.subtract(mask.shape, 1)).astype(int))]:
                centre = voxels[np.linalg.norm(voxels - centre, axis=1).argmin()]
            rays = rng.choice(len(DIRECTIONS), 16, replace=False)
            radii_mm = true_radii_mm(scan, solid, centre, rays, min(3.2 * guess_mm, 4 * radius_mm))
            rows = ray_features(scan, centre, guess_mm)[0][rays]
            samples.append(
                (rows, np.log(np.maximum(radii_mm / guess_mm, 0.2), dtype="f4"), np.full(16, fold))
            )
    return tuple(map(np.concatenate, zip(*samples, strict=True)))


def voxel_samples(rays: Steps, held_out: int) -> tuple[np.ndarray, np.ndarray]:
    rng, samples = np.random.default_rng(3), []
    for scan, mask, fold in examples(np.random.default_rng(4)):
        if fold == held_out:
            continue
        surface = fit_surface(scan, off_centre(scan, mask, rng), equal_radius_mm(scan, mask), predictor(rays))
        shell = shell_of(scan, surface)
        # Most of a shell is easy, so draw mostly from near the surface. Its distance is a feature, so the
        # odds stay true.
        outside = np.abs(shell.outside_mm[shell.doubtful]) / (0.6 + 0.15 * surface.radius_mm)
        chosen = np.zeros(len(outside), bool)
        chosen[np.argsort(outside + rng.gumbel(size=len(outside)) * -0.7)[:160]] = True
        shell.doubtful[shell.doubtful] = chosen
        shell = type(shell)(shell.box, shell.outside_mm, shell.doubtful, shell.offsets_mm[chosen])
        samples.append((voxel_features(scan, surface, shell), mask[shell.box][shell.doubtful]))
    return tuple(map(np.concatenate, zip(*samples, strict=True)))


@cache
def networks(held_out: int) -> tuple[Steps, Steps]:
    """The ray and voxel networks, fitted without one fold. No fold has the number FOLDS."""

    def fit_rays() -> Steps:
        rows, targets, folds = kept("outline/ray_samples", ray_samples)
        return fit_network(rows[folds != held_out], targets[folds != held_out], (128, 64), 6, alpha=0.05)

    rays = kept(f"outline/rays_{held_out}", fit_rays)
    voxels = kept(
        f"outline/voxels_{held_out}",
        lambda: fit_network(*voxel_samples(rays, held_out), (128, 48), 6, alpha=0.02),
    )
    return rays, voxels


def outliner(held_out: int) -> Outliner:
    return Outliner(*map(predictor, networks(held_out)))


def off_centre(scan: Scan, mask: np.ndarray, rng: np.random.Generator, share: float = 0.3) -> np.ndarray:
    """An index that lies ``share`` of the radius from the centroid, in a random direction."""
    direction = rng.normal(size=3)
    shift_mm = share * equal_radius_mm(scan, mask) * direction / np.linalg.norm(direction)
    return np.argwhere(mask).mean(axis=0) + shift_mm / scan.spacing_mm


def outline_from(scan: Scan, index: np.ndarray, fold: int) -> np.ndarray:
    return scan.paste(*outliner(fold).outline(scan, index))


def agreement(scan: Scan, ours: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    return {
        "dice": 2 * (ours & truth).sum() / (ours.sum() + truth.sum()),
        "diameter_error_mm": 2 * abs(equal_radius_mm(scan, ours) - equal_radius_mm(scan, truth)),
    }


def score_cube(cube: Cube, rng: np.random.Generator) -> dict:
    ours = outline_from(cube.scan, off_centre(cube.scan, cube.mask, rng), cube.fold)
    ctlung.save_mask(ours, cube.scan, derived(f"outlines/{cube.row.cube}.nii.gz"))
    anywhere = outline_from(cube.scan, rng.choice(np.argwhere(cube.mask)).astype(float), cube.fold)
    from_anywhere = agreement(cube.scan, anywhere, cube.mask)["dice"]
    return {**cube.row, **agreement(cube.scan, ours, cube.mask), "dice_from_any_voxel": from_anywhere}


def cube_scores() -> pd.DataFrame:
    rng = np.random.default_rng(5)
    return pd.DataFrame([score_cube(cube, rng) for cube in cubes() if cube.mask.any()])


def main() -> None:
    for name, steps, output in zip(
        ("rays", "voxels"), networks(FOLDS), ("log_radius", "log_odds"), strict=True
    ):
        ship("nodules/outline", f"outline_{name}", steps, len(steps[0].weights), (output,))
    kept("scores/outlines", cube_scores)


if __name__ == "__main__":
    main()
