"""Score the detector, the outlines and the types out of fold: ``python -m training.evaluate``.

It fits whatever model is missing under ``derived``, prints the tables of docs/detection.md, and draws the
FROC. Name parts to run only those: ``detection``, ``masses``, ``outlines``, ``types``.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from ctlung.evaluation.froc import FALSE_POSITIVE_RATES, Froc, froc_curve, luna16_table
from ctlung.nodules.density import nodule_type
from ctlung.nodules.detection.detector import DEFAULT_MIN_SCORE, Detector
from ctlung.report import plot_froc
from ctlung.scan import Scan
from training.augment import coarsened, is_donor, plant, sharpened
from training.candidates import annotated_scans, like_a_cube, lungs_of, trimmed
from training.datasets import Cube, cubes, derived, equal_radius_mm, kept, luna16
from training.detector import appearance
from training.folds import fold_of
from training.masses import mass_model
from training.networks import predictor
from training.outline import agreement, cube_scores, outliner
from training.sieve import sieve
from training.types import outlined, rated_type, type_model

_LOWEST_SCORE = 0.001
_MASSES_PER_SCAN = 8


@cache
def detector(fold: int) -> Detector:
    chains = (sieve(fold), appearance(fold), mass_model(fold), type_model(fold))
    return Detector(*map(predictor, chains), outliner(fold))


def search_scan(scan: Scan, min_score: float = _LOWEST_SCORE) -> tuple[np.ndarray, list]:
    return detector(fold_of(scan.patient_id)).search(scan, None, min_score)


def scans_froc(name: str, scans: Iterable[Scan]) -> Froc:
    marks = kept(
        f"scores/{name}", lambda: pd.concat(luna16_table(search_scan(s)[1], s.series_uid) for s in scans)
    )
    uids = [scan.series_uid for scan in annotated_scans()]
    return froc_curve(marks, luna16("annotations"), luna16("annotations_excluded"), uids)


def cube_score(cube: Cube) -> float:
    """The best score that hits the cube's target, which is the LUNA16 target nearest to its centre."""
    scan, uid = trimmed(cube, np.random.default_rng([99, cube.row.name])), cube.row.series_uid
    marks = luna16_table(
        detector(cube.fold).search(scan, np.ones(scan.hu.shape, np.uint8), _LOWEST_SCORE)[1], uid
    )
    targets = luna16("annotations").query("seriesuid == @uid")
    away = targets[["coordX", "coordY", "coordZ"]].to_numpy() - cube.row[["x_mm", "y_mm", "z_mm"]].to_numpy(
        float
    )
    return froc_curve(
        marks, targets.iloc[[np.linalg.norm(away, axis=1).argmin()]], None, [uid]
    ).target_scores[0][0]


def interval(values: Iterable[float]) -> str:
    return "{:.3f} to {:.3f}".format(*np.percentile(list(values), [2.5, 97.5]))


def redrawn(items: list, rng: np.random.Generator) -> list:
    return [items[n] for n in rng.integers(len(items), size=len(items))]


def by_patient(table: pd.DataFrame, column: str) -> list[np.ndarray]:
    return [values.to_numpy() for _, values in table.groupby("patient_id")[column]]


def size_band(diameter_mm: pd.Series, edges: tuple[float, ...] = (0, 5, 8, 15, 40)) -> pd.Series:
    return pd.cut(diameter_mm, edges, right=False)


def detection() -> None:
    targets = [cube for cube in cubes() if cube.row.luna16_target]
    table = pd.DataFrame([cube.row for cube in targets]).assign(
        type=[rated_type(cube) for cube in targets],
        score=kept("scores/cubes", lambda: [*map(cube_score, targets)]),
    )
    hits, rng = by_patient(table, "score"), np.random.default_rng(0)
    plain = scans_froc("scans", annotated_scans())
    print("rates", FALSE_POSITIVE_RATES)
    for name, scans in [
        ("as they are", plain),
        ("like cubes", scans_froc("like_cubes", map(like_a_cube, annotated_scans()))),
    ]:
        froc = Froc(hits, scans.false_scores)
        spread = interval(Froc(redrawn(hits, rng), redrawn(scans.false_scores, rng)).cpm for _ in range(1000))
        print(f"cubes, by scans {name}: {froc.sensitivity_at().round(3)} CPM {froc.cpm:.3f} ({spread})")
    print(f"whole scans: {plain.sensitivity_at().round(3)} {plain!r} {np.round(plain.cpm_interval(), 3)}")
    false = [(scores >= DEFAULT_MIN_SCORE).sum() for scores in plain.false_scores]
    table["found"] = table.score >= DEFAULT_MIN_SCORE
    print(
        f"at the default: {np.mean(false):.2f} false positives a scan, sensitivity {table.found.mean():.3f}"
    )
    print(f"score at one false positive a scan: {np.interp(1, *plain.curve()[::2]):.3f}")
    for group in (size_band(table.diameter_mm), table.type):
        print(table.groupby(group).found.agg(["size", "mean"]).round(3))
    in_scans = pd.concat(
        [
            luna16("annotations").query("seriesuid == @s.series_uid", local_dict={"s": s})
            for s in annotated_scans()
        ]
    )
    pairs = in_scans.assign(in_scan=np.concatenate(plain.target_scores)).merge(
        table, left_on="seriesuid", right_on="series_uid"
    )
    pairs = pairs[np.hypot(pairs.coordX - pairs.x_mm, pairs.coordZ - pairs.z_mm) < 3]
    print(f"score in a cube less that in its scan: {np.sort(pairs.score - pairs.in_scan).round(2)}")
    plot_froc(plain).savefig(derived("scores/froc.png"))


def _planted(scan: Scan) -> list[dict]:
    """New masses, which training has not drawn: half in 5 mm slices, and a quarter with more noise."""
    rng, rows = np.random.default_rng([7, len(scan.hu)]), []
    donors = [cube for cube in cubes() if is_donor(cube) and cube.fold == fold_of(scan.patient_id)]
    for count in range(_MASSES_PER_SCAN):
        step = max(round((5.0 if count % 2 else 2.5) / scan.spacing_mm[0]), 1)
        host = replace(coarsened(scan, (step, 2, 2)), patient_id=scan.patient_id)
        lung = lungs_of(scan)[step // 2 :: step, ::2, ::2][: len(host.hu)] == rng.integers(1, 3)
        host, mask = plant(host, lung, rng.choice(donors), rng.uniform(35, 125), rng)
        lungs, nodules = search_scan(
            sharpened(host, 0.5, 25, rng) if count % 4 == 0 else host, DEFAULT_MIN_SCORE
        )
        on_it = [
            nodule for nodule in nodules if mask[tuple(np.rint(host.to_index(nodule.center_mm)).astype(int))]
        ]
        rows.append(
            {
                "diameter_mm": 2 * equal_radius_mm(host, mask),
                "found": bool(on_it),
                "twice": len(on_it) > 1,
                "share_in_lungs": (lungs[mask] > 0).mean(),
                "dice": agreement(host, on_it[0].full_mask(host), mask)["dice"] if on_it else np.nan,
            }
        )
    return rows


def masses() -> None:
    table = pd.DataFrame(
        [
            row
            for scan in annotated_scans()
            for row in kept(f"scores/masses_{scan.patient_id}", lambda scan=scan: _planted(scan))
        ]
    )
    bands = table.groupby(size_band(table.diameter_mm, (0, 30, 50, 70, 130)))
    print(bands.mean().assign(count=bands.size()).round(2), table.mean().round(3), sep="\n")


def outlines() -> None:
    table, rng = kept("scores/outlines", cube_scores).query("readings >= 3"), np.random.default_rng(0)
    for column, summary in [
        ("dice", np.mean),
        ("dice_from_any_voxel", np.mean),
        ("diameter_error_mm", np.median),
    ]:
        groups = by_patient(table, column)
        spread = interval(summary(np.concatenate(redrawn(groups, rng))) for _ in range(1000))
        print(f"{column}: {summary(table[column]):.3f} ({spread}) on {len(table)} nodules")
    types = pd.Series([rated_type(cube) for cube in cubes()], [cube.row.cube for cube in cubes()])
    for group in (size_band(table.diameter_mm), table.cube.map(types)):
        print(table.groupby(group).dice.agg(["size", "mean"]).round(3))


def types() -> None:
    rated = [cube for cube in cubes() if cube.row.readings >= 3]
    ours = [nodule_type(*outlined(cube), predictor(type_model(cube.fold))) for cube in rated]
    print(pd.crosstab(pd.Series(map(rated_type, rated), name="readers"), pd.Series(ours, name="ctlung")))


if __name__ == "__main__":
    for part in (detection, masses, outlines, types):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
