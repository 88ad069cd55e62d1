"""Sort DICOM headers into stacks, setting aside copies, scouts and what only looks like CT."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctlung.io.dicom.frames import Frame, heights_of, normal_of
from ctlung.io.dicom.header import Header
from ctlung.io.dicom.kinds import UNUSABLE_CAPTURE
from ctlung.io.dicom.stacks.splitting import (
    MAX_STRAYS,
    are_copies,
    by_geometry,
    by_pass,
    by_position,
    grouped,
)
from ctlung.io.dicom.stacks.stack import Stack
from ctlung.io.files import File
from ctlung.io.grids.spacing import usual_step

_MAX_NAMED_IN_NOTES = 5
# Of the angle between an image's normal and the stack's, or the patient's long axis.
_MIN_PARALLEL_COSINE = 0.9
_MAX_UPRIGHT_COSINE = 0.1
# A slice that a stack lacks lies one or two steps from the nearest one that it has.
_MISSING_SLICE_STEPS = (0.5, 2.5)
# Up to one position in so many may be repeated with other pixels before the series is refused.
_POSITIONS_PER_REPEAT = 10


@dataclass
class Series:
    """A stack, or none if no slice is usable, with a header of one of its files."""

    header: Header
    stack: Stack | None
    problem: str = ""

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.stack.frames if self.stack else ()


def sort_series(headers: Sequence[Header], passed_over: dict[File, str]) -> list[Series]:
    """The CT series among ``headers``. Files that are no slices of one are added to ``passed_over``.

    Files too damaged to name their series are left to `trace_damage`.
    """
    passed_over.update({header.file: header.passed_over for header in headers if header.passed_over})
    non_slices = defaultdict(list)
    for header in headers:
        if header.passed_over and header.series_uid:
            non_slices[header.series_uid].append(header)
    slices = [header for header in headers if header.frames or (header.fault and header.names_ct_series)]
    found: list[Series] = []
    for members in grouped(slices, _series_of):
        found += _split_series(members, non_slices[members[0].series_uid], passed_over)
    _drop_lone_scouts(found, passed_over)
    return found + _account_for([header for header in headers if header.resembles_scan], found)


def _series_of(header: Header) -> tuple[str, str]:
    return header.patient_id, header.series_uid or header.file.folder


def _account_for(lookalikes: list[Header], found: list[Series]) -> list[Series]:
    """Note series that only look like CT on the stacks of their study, or else return them as unusable."""

    def study_of(header: Header) -> tuple[str, str]:
        return header.patient_id, header.study_uid

    by_study = {study_of(same[0].header): same for same in grouped(found, lambda each: study_of(each.header))}
    patients = {patient for patient, _ in by_study}
    unusable = []
    for header, *others in grouped(lookalikes, _series_of):
        finding = f"{len(others) + 1} x {header.passed_over}"
        beside = by_study.get(study_of(header), [])
        # One or two captures beside a patient's scans are a report or a key image.
        if (
            header.passed_over == UNUSABLE_CAPTURE
            and len(others) < MAX_STRAYS
            and header.patient_id in patients
        ):
            continue
        if not beside:
            problem = f"{header.file.folder}: holds no CT to measure ({finding}). Export the original slices."
            unusable.append(Series(header, None, problem))
        for series in beside:
            if series.stack and series.header.series_uid != header.series_uid:
                note = f"Series {header.series_number or header.series_uid} was passed over ({finding})."
                series.stack = replace(series.stack, notes=(*series.stack.notes, note))
    return unusable


def _split_series(
    members: list[Header], non_slices: list[Header], passed_over: dict[File, str]
) -> list[Series]:
    """The stacks of one series UID. ``non_slices`` are its scouts, reports and the like."""
    problem = _damage_without_copy(members, passed_over)
    frames = [frame for header in members for frame in header.frames]
    if not frames:
        return [Series(members[0], None, problem)]
    notes = [f"{h.file.name} was left out ({h.passed_over})." for h in non_slices[:_MAX_NAMED_IN_NOTES]]

    copies = grouped(frames, lambda frame: frame.identity)
    if len(copies) < len(frames):
        passed_over.update({frame.file: "second copy" for same in copies for frame in same[1:]})
        notes.append(f"{len(frames) - len(copies)} duplicate slice(s) were left out.")

    groups, strays = _groups_and_strays([same[0] for same in copies])
    for frame in strays:
        if not problem and _fills_gap(frame, groups[0]):
            problem = (
                f"{frame.file}: the slice differs from the rest of its series in matrix, pixel size, "
                "orientation or kernel. Remove it, or export the series again."
            )
        passed_over[frame.file] = "scout or stray image"
        notes.append(f"{frame.file.name} was left out (a scout or stray image of another geometry).")

    header_of = {header.file: header for header in members}
    found = []
    for part in itertools.chain.from_iterable(map(by_pass, groups)):
        header = header_of[part[0].file]
        name = f"{header.patient_id} ({header.file.folder})" if header.patient_id else header.file.folder
        positions = by_position(part)
        repeat_problem, repeat_notes = _judge_repeats(positions, name)
        passed_over.update({frame.file: "repeated slice" for same in positions for frame in same[1:]})
        stack = Stack(tuple(same[0] for same in positions), name, (*header.notes, *notes, *repeat_notes))
        found.append(Series(header, stack, problem or repeat_problem))
    # A multi-frame file is in use if any of its frames is.
    for series in found:
        for frame in series.frames:
            passed_over.pop(frame.file, None)
    return found


def _damage_without_copy(members: list[Header], passed_over: dict[File, str]) -> str:
    """The refusal of the first damaged file that has no whole copy, or "". Those with one are passed over."""
    uids = {header.uid for header in members if header.frames}
    # Where all slices share one UID, it cannot show that a damaged file has a whole copy.
    whole_uids = uids - {""} if len(uids) > 1 else set()
    damaged = [header for header in members if header.fault]
    passed_over.update({header.file: "damaged copy" for header in damaged if header.uid in whole_uids})
    return next((header.refusal for header in damaged if header.uid not in whole_uids), "")


def _groups_and_strays(frames: list[Frame]) -> tuple[list[list[Frame]], list[Frame]]:
    """The frames of each geometry, the largest group first, and those too few to be a stack beside it."""
    groups = sorted(by_geometry(frames), key=len, reverse=True)
    if len(groups[0]) <= MAX_STRAYS:
        return groups, []
    strays = [frame for group in groups if len(group) <= MAX_STRAYS for frame in group]
    return [group for group in groups if len(group) > MAX_STRAYS], strays


def _fills_gap(stray: Frame, stack: list[Frame]) -> bool:
    """Whether an odd image lies where the stack lacks a slice, and so is one of its slices."""
    normal = normal_of(stack[0])
    heights_mm = np.unique(heights_of(stack))
    if len(heights_mm) < 2 or abs(normal @ normal_of(stray)) < _MIN_PARALLEL_COSINE:
        return False
    nearest, farthest = _MISSING_SLICE_STEPS
    return nearest < np.abs(heights_mm - normal @ stray.origin_mm).min() / usual_step(heights_mm) < farthest


def _judge_repeats(positions: list[list[Frame]], name: str) -> tuple[str, list[str]]:
    """The problem, or the note, that repeated positions give."""
    repeated = [same for same in positions if len(same) > 1]
    if not repeated:
        return "", []
    first, second = (frame.file.name for frame in repeated[0][:2])
    count = sum(len(same) - 1 for same in repeated)
    if are_copies(repeated):
        return "", [f"{count} duplicate slice(s) at a repeated position were left out, such as {second}."]
    if count > max(MAX_STRAYS, len(positions) // _POSITIONS_PER_REPEAT) or len(positions) == 1:
        return (
            f"{name}: {len(repeated)} position(s) hold different images, such as {first} and {second}, and "
            "no tag tells the stacks apart. Put each stack in a folder of its own."
        ), []
    return "", [
        f"{count} slice(s) repeat a position with other pixels, such as {second}; "
        "the one with the lowest InstanceNumber was kept."
    ]


def _drop_lone_scouts(found: list[Series], passed_over: dict[File, str]) -> None:
    """Set aside unlabelled scouts: one or two upright images of a patient who also has a stack."""
    scanned_patients = {series.header.patient_id for series in found if len(series.frames) > MAX_STRAYS}
    for series in [series for series in found if 0 < len(series.frames) <= MAX_STRAYS]:
        is_upright = abs(normal_of(series.frames[0])[2]) < _MAX_UPRIGHT_COSINE
        if is_upright and series.header.patient_id in scanned_patients:
            found.remove(series)
            passed_over.update({frame.file: "scout" for frame in series.frames})
