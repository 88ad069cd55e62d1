"""The aortic arch, followed step by step from the descending aorta."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctlung.imaging.sampling import sample_around
from ctlung.segmentation.anatomy.blood import (
    BLOOD_FROM_HU,
    MIN_SECTION_SCORE,
    SMOOTHING_MM,
    Balls,
    ring_differences,
)

# The arch is followed in steps, along the best few of all courses so far.
_STEP_MM, _COURSES, _MAX_STEPS = 6, 12, 45
# Each step goes straight on or turns by this angle toward one of some sides, at a cost.
_TURN_RADIANS, _TURN_SIDES, _TURN_COST = 0.33, 6, 0.02
# The arch turns forward and to the right, so these are the costs of heading toward the back and the left,
# which may lead into a mass. It also costs to rise too near to the lungs' top, as the gullet does.
_WRONG_WAY_COSTS, _TOO_HIGH_COST, _BELOW_TOP_MM = (0.5, 0.15), 0.3, 25
# It may also widen or narrow, at a cost, within these multiples of the descending aorta's radius.
_RADIUS_CHANGES_MM, _RADIUS_COST = (0, -0.7, 0.7), 0.02
_RADIUS_RANGE = (0.85, 1.5)
_SECTION_ANGLES = np.arange(12) * np.pi / 6
# The middle, two rings inside the wall, and one outside it.
_SECTION_RADII = np.array([0.25, 0.55, 0.8, 1.25])
# Shaped (ring, angle, 3), where the first axis runs along the vessel.
_SECTION_OFFSETS = _SECTION_RADII[:, None, None] * np.column_stack(
    [np.zeros(len(_SECTION_ANGLES)), np.sin(_SECTION_ANGLES), np.cos(_SECTION_ANGLES)]
)
# This far below the top of the arch, the ascending part has entered the heart.
_ASCENDING_MM = 45


def follow_arch(
    hu: np.ndarray, spacing_mm: np.ndarray, start_zyx_mm: np.ndarray, start_radius_mm: float, top_mm: float
) -> Balls:
    """A beam search from a point of the descending part toward the head, and on wherever the vessel leads."""
    centers, radii, totals = start_zyx_mm[None], np.array([start_radius_mm]), np.zeros(1)
    # Each course's own axes: along it, and the two across.
    axes = np.eye(3)[None]
    turns, changes_mm, costs = _moves()
    history = []
    for _ in range(_MAX_STEPS):
        parents = np.repeat(np.arange(len(totals)), len(turns))
        new_axes = (turns @ axes[:, None]).reshape(-1, 3, 3)
        new_centers = centers[parents] + _STEP_MM * new_axes[:, 0]
        new_radii = (radii[:, None] + changes_mm).ravel().clip(*np.multiply(_RADIUS_RANGE, start_radius_mm))
        scores = _section_scores(hu, spacing_mm, new_centers, new_axes, new_radii)
        is_too_high = new_centers[:, 0] > top_mm - _BELOW_TOP_MM
        penalties = new_axes[:, 0, 1:].clip(0) @ _WRONG_WAY_COSTS + _TOO_HIGH_COST * is_too_high
        new_totals = (totals[:, None] - costs).ravel() + scores - penalties
        best = np.argsort(-new_totals, kind="stable")[:_COURSES]
        centers, axes, radii, totals = new_centers[best], new_axes[best], new_radii[best], new_totals[best]
        history.append((parents[best], np.column_stack([centers, radii, scores[best]])))

    return _until_lost(_best_course(history), len(hu) * spacing_mm[0])


def _best_course(history: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A row of (z, y, x, radius, score) for each step. Each step has its courses' parents and such rows."""
    course, rows = 0, []
    for parents, states in reversed(history):
        rows.append(states[course])
        course = parents[course]
    return np.array(rows[::-1])


def _until_lost(course: np.ndarray, height_mm: float) -> Balls:
    centers, radii, scores = course[:, :3], course[:, 3], course[:, 4]
    is_lost = ndimage.uniform_filter1d(scores, round(SMOOTHING_MM / _STEP_MM)) < MIN_SECTION_SCORE
    is_in_heart = centers[:, 0] < np.maximum.accumulate(centers[:, 0]) - _ASCENDING_MM
    is_outside = centers[:, 0] > height_mm
    is_kept = ~np.logical_or.accumulate(is_lost | is_in_heart | is_outside)
    return Balls(centers[is_kept], radii[is_kept])


def _moves() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each way to take a step: the rotation of a course's axes, its change of radius, and its cost."""
    sides = np.arange(_TURN_SIDES) * 2 * np.pi / _TURN_SIDES
    around = np.column_stack([np.zeros(_TURN_SIDES), np.sin(sides), np.cos(sides)])
    turns = Rotation.from_rotvec(np.vstack([np.zeros(3), _TURN_RADIANS * around])).as_matrix()
    is_turn = np.repeat(np.arange(len(turns)) > 0, len(_RADIUS_CHANGES_MM))
    changes_mm = np.tile(_RADIUS_CHANGES_MM, len(turns))
    return (
        np.repeat(turns, len(_RADIUS_CHANGES_MM), axis=0),
        changes_mm,
        _TURN_COST * is_turn + _RADIUS_COST * (changes_mm != 0),
    )


def _section_scores(
    hu: np.ndarray, spacing_mm: np.ndarray, centers_zyx_mm: np.ndarray, axes: np.ndarray, radii_mm: np.ndarray
) -> np.ndarray:
    """The score of each section, which lies across the first of its ``axes``."""
    sections = sample_around(
        hu, spacing_mm, centers_zyx_mm / spacing_mm, _SECTION_OFFSETS, radii_mm[:, None, None] * axes
    )
    rings = ring_differences(
        np.moveaxis(sections, 0, -1), np.maximum(sections[:, 0].mean(axis=1), BLOOD_FROM_HU)
    )
    return rings[-1] - rings[:-1].max(axis=0)
