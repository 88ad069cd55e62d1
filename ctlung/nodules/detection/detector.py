"""Find nodules: sift blobs with a cheap model, score them with a rich one, add the masses, and outline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from ctlung._threads import map_threads, parts_of
from ctlung.boxes import Box
from ctlung.errors import InputError
from ctlung.imaging.blobs import Grid
from ctlung.learning.shipped import Predictor, shipped
from ctlung.nodules.density import nodule_type
from ctlung.nodules.detection.appearance import NUDGES, appearance_features
from ctlung.nodules.detection.candidates import find_candidates, label_near, sieve_features
from ctlung.nodules.detection.merging import are_one, covers, is_mass, union
from ctlung.nodules.nodule import Nodule, measure_nodule
from ctlung.nodules.outline.outliner import Outliner
from ctlung.scan import Scan
from ctlung.segmentation.aerated import LEFT, find_aerated
from ctlung.segmentation.lungs import lungs_and_masses
from ctlung.segmentation.masses import Mass, find_masses, is_wide_enough

Describer = Callable[[Grid, np.ndarray], np.ndarray]

DEFAULT_MIN_SCORE = 0.06
SIEVE_LOG_ODDS = -2.5

_SECOND_LOOK_LOG_ODDS = -6.0
_CREDIBLE_SCORE = 0.3
_MAX_CANDIDATES = 2000
_MAX_FINDINGS = 300
_SMALLEST_MASS_RADIUS_MM = 11.0


@dataclass(frozen=True, eq=False)
class Detector:
    """All the models that detection uses. Training puts each fold's own here, to score out of fold."""

    sieve: Predictor
    appearance: Predictor
    masses: Predictor
    types: Predictor
    outliner: Outliner

    @classmethod
    def shipped(cls) -> "Detector":
        sieve, appearance = (shipped("nodules/detection", name) for name in ("sieve", "appearance"))
        types = shipped("nodules", "types")
        return cls(sieve, appearance, shipped("segmentation", "masses"), types, Outliner.shipped())

    def search(
        self, scan: Scan, lungs: np.ndarray | None, min_score: float | None
    ) -> tuple[np.ndarray, list[Nodule]]:
        """The lungs and their nodules, as in `detect_nodules`. Finding both at once shares the masses."""
        check_min_score(min_score)
        scan.require_hu()
        if lungs is None:
            lungs, masses = lungs_and_masses(scan, self.masses)
        else:
            lungs = scan.as_labels(lungs)
            if not lungs.any():
                raise InputError("lungs: the mask is empty. Leave it out to have the lungs segmented.")
            aerated = find_aerated(scan) if is_wide_enough(scan) else None
            masses = find_masses(scan, aerated, self.masses) if aerated else []
        seeds = np.vstack([self._blob_seeds(scan, lungs), _mass_seeds(masses, lungs)])
        lowest = DEFAULT_MIN_SCORE if min_score is None else min_score
        return lungs, self._outline_all(scan, lungs, seeds[seeds[:, 4] >= lowest])

    def _outline_all(self, scan: Scan, lungs: np.ndarray, seeds: np.ndarray) -> list[Nodule]:
        nodules: list[Nodule] = []
        for *index, radius_mm, score in seeds[np.argsort(-seeds[:, 4], kind="stable")].tolist():
            point = np.array(index)
            if len(nodules) == _MAX_FINDINGS or any(covers(scan, nodule, point) for nodule in nodules):
                continue
            found = self._measure(
                scan, self.outliner.outline(scan, point, radius_mm), score, _side(scan, lungs, point)
            )
            # A doubtful seed at the mask's edge can grow into the aorta or the heart.
            if score < _CREDIBLE_SCORE and is_mass(found) and np.mean(lungs[found.box][found.mask] > 0) < 0.6:
                continue
            same = [nodule for nodule in nodules if are_one(scan, nodule, found)]
            if not same:
                nodules.append(found)
            elif score >= _CREDIBLE_SCORE and (
                is_mass(same[0]) or is_mass(found) or found.volume_mm3 > 2 * same[0].volume_mm3
            ):
                # A lobe can outscore the whole lesion, which must not be lost for that.
                whole = self._measure(scan, union([*same, found]), same[0].score, same[0].side)
                nodules = [whole if old is same[0] else old for old in nodules if old not in same[1:]]
        return nodules

    def _measure(self, scan: Scan, outline: tuple[Box, np.ndarray], score: float, side: str) -> Nodule:
        return measure_nodule(scan, *outline, score, side, nodule_type(scan, *outline, self.types))

    def _blob_seeds(self, scan: Scan, lungs: np.ndarray) -> np.ndarray:
        """Rows of (slice, row, column, radius in mm, score)."""
        grid, blobs = find_candidates(scan, lungs)
        odds = _log_odds(self.sieve, sieve_features, grid, blobs, 2000)
        best = np.argsort(-odds, kind="stable")[:_MAX_CANDIDATES]
        blobs = blobs[best[odds[best] > SIEVE_LOG_ODDS]]
        odds = _log_odds(self.appearance, appearance_features, grid, blobs, 100)
        likely = odds > _SECOND_LOOK_LOG_ODDS
        looks = [
            _log_odds(self.appearance, partial(appearance_features, nudge=nudge), grid, blobs[likely], 50)
            for nudge in NUDGES
        ]
        odds[likely] = np.mean([odds[likely], *looks], axis=0)
        return np.column_stack([blobs[:, :3] / scan.spacing_mm, 2.2 * blobs[:, 3], expit(odds)])


def _mass_seeds(masses: list[Mass], lungs: np.ndarray) -> np.ndarray:
    """Small bulges are left to the blobs' models, unless the mass model is fairly sure of them."""
    seeds = [
        [*mass.index, mass.radius_mm, mass.score]
        for mass in masses
        if (mass.radius_mm >= _SMALLEST_MASS_RADIUS_MM or mass.score >= _CREDIBLE_SCORE)
        and lungs[tuple(np.rint(mass.index).astype(int))]
    ]
    return np.reshape(seeds, (-1, 5))


def _log_odds(
    model: Predictor, describe: Describer, grid: Grid, blobs: np.ndarray, at_once: int
) -> np.ndarray:
    parts = map_threads(lambda part: model(describe(grid, blobs[part]))[:, 0], parts_of(len(blobs), at_once))
    return np.concatenate([np.empty(0), *parts])


def _side(scan: Scan, lungs: np.ndarray, index: np.ndarray) -> str:
    """By the mask if it tells the lungs apart; else by the middle of the field, or in a crop by x = 0."""
    label = label_near(scan, lungs, index[None])[0]
    if label == LEFT or (lungs[::4, ::4, ::4] == LEFT).any():
        is_left = label == LEFT
    else:
        is_left = index[2] > scan.hu.shape[2] / 2 if is_wide_enough(scan) else scan.to_world(index)[0] > 0
    return "left" if is_left else "right"


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"min_score is {min_score}. Give a detection score from 0 to 1.")


def detect_nodules(
    scan: Scan, lungs: np.ndarray | None = None, min_score: float | None = None
) -> list[Nodule]:
    """Find and outline nodules of 3 to 30 mm, and masses of up to 10 cm. The best comes first.

    Parameters
    ----------
    lungs : ndarray, optional
        The search covers its non-zero voxels, by default those of `segment_lungs`.
    min_score : float, optional
        The lowest score kept. The default, 0.06, gives about one false positive a scan; 0 gives the whole
        ranking, of at most 300 findings.
    """
    return Detector.shipped().search(scan, lungs, min_score)[1]
