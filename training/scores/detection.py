"""The cube CPM: thresholds from the whole scans, and the sensitivity at each from the cubes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctlung.evaluation.froc import FALSE_POSITIVE_RATES, Froc, froc_curve, luna16_table
from ctlung.report.figures import plot_froc
from training.augment import like_a_cube
from training.cache import cached
from training.datasets import Cube, WholeScan, cubes, luna16_tables, whole_scans
from training.models.candidates import trimmed
from training.models.detector import detector
from training.models.nodule_types import rated_type
from training.run import NO_FOLD, Run, random_for
from training.scores.intervals import RESAMPLES, by_patient, interval, mean_by, resampled, size_band

# Low enough for well over eight false positives a scan.
_MIN_SCORE = 0.001
_POSITION = ["coordX", "coordY", "coordZ"]
_SAME_NODULE_MM = 3


def detection_scores(run: Run) -> Iterator[str]:
    targets = pd.concat(run.map(_scored_cubes, run.folds), ignore_index=True)
    scans = [whole for whole in whole_scans(run) if whole.in_luna16]
    uids = [whole.source.series_uid for whole in scans]
    plain, like_cubes = (
        froc_curve(pd.concat(marks), *luna16_tables(run), uids)
        for marks in zip(*run.map(_scan_marks, scans), strict=True)
    )
    yield f"False positives a scan: {FALSE_POSITIVE_RATES}"
    hits, rng = by_patient(targets, "score"), np.random.default_rng(0)
    for name, of_scans in (("as they are", plain), ("like cubes", like_cubes)):
        froc = Froc(hits, of_scans.false_scores)
        spread = interval(
            Froc(resampled(hits, rng), resampled(of_scans.false_scores, rng)).cpm for _ in range(RESAMPLES)
        )
        sensitivities = froc.sensitivity_at().round(3)
        yield f"{len(targets)} cubes, by the scans {name}: {sensitivities}, CPM {froc.cpm:.3f} ({spread})"
    yield f"Whole scans: {plain.sensitivity_at().round(3)}, {plain!r}, {np.round(plain.cpm_interval(), 3)}"

    threshold = detector(run, NO_FOLD).appearance.threshold
    false_positives = np.mean([(scores >= threshold).sum() for scores in plain.false_scores])
    is_found = (targets.score >= threshold).rename("found")
    yield f"At {threshold}: {false_positives:.2f} false positives a scan, sensitivity {is_found.mean():.3f}"
    rates, _, thresholds = plain.curve()
    yield f"The score at one false positive a scan: {np.interp(1, rates, thresholds):.3f}"
    yield mean_by(is_found, size_band(targets.diameter_mm))
    yield mean_by(is_found, targets.type)
    yield f"A nodule's score in its cube less that in its scan: {_cube_less_scan(run, targets, plain, uids)}"
    plot_froc(plain).savefig(run.cache_folder / "froc.png")
    yield f"The FROC of the whole scans is in {run.cache_folder / 'froc.png'}"


@cached
def _scan_marks(run: Run, whole: WholeScan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The findings in LUNA16's form: of the scan as it is, and made like a cube."""
    scan, search = whole.load(run), detector(run, whole.fold).search
    plain, like_cube = (search(copy, None, _MIN_SCORE)[1] for copy in (scan, like_a_cube(scan)))
    return luna16_table(plain, scan.series_uid), luna16_table(like_cube, scan.series_uid)


@cached
def _scored_cubes(run: Run, fold: int) -> pd.DataFrame:
    """The rows of the fold's cubes that are LUNA16's targets, with their ``type`` and ``score``."""
    return pd.DataFrame(
        {**cube.row, "type": rated_type(run, cube), "score": _cube_score(run, cube)}
        for cube in cubes(run)
        if cube.fold == fold and cube.row.luna16_target
    )


def _cube_score(run: Run, cube: Cube) -> float:
    """The best score that hits the cube's target, which is the LUNA16 target nearest to its centre."""
    scan, uid = trimmed(cube, random_for("score", cube.name)), cube.row.series_uid
    _, findings = detector(run, cube.fold).search(scan, np.ones(scan.hu.shape, np.uint8), _MIN_SCORE)
    targets = _targets_in(run, uid)
    nearest = np.linalg.norm(targets[_POSITION].to_numpy() - cube.center_mm, axis=1).argmin()
    froc = froc_curve(luna16_table(findings, uid), targets.iloc[[nearest]], None, [uid])
    return float(froc.target_scores[0][0])


def _targets_in(run: Run, series_uid: str) -> pd.DataFrame:
    targets, _ = luna16_tables(run)
    return targets[targets.seriesuid == series_uid]


def _cube_less_scan(run: Run, scored_cubes: pd.DataFrame, of_scans: Froc, uids: list[str]) -> np.ndarray:
    """Large differences would show that the models tell cubes from scans."""
    targets = pd.concat(_targets_in(run, uid) for uid in uids)
    targets["score_in_scan"] = np.concatenate(of_scans.target_scores)
    pairs = targets.merge(scored_cubes, left_on="seriesuid", right_on="series_uid")
    offsets_mm = pairs[_POSITION].to_numpy() - pairs[["x_mm", "y_mm", "z_mm"]].to_numpy()
    pairs = pairs[np.linalg.norm(offsets_mm, axis=1) < _SAME_NODULE_MM]
    return np.sort(pairs.score - pairs.score_in_scan).round(2)
