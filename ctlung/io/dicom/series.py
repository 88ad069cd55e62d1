"""Sort DICOM headers into stacks, setting aside copies and scouts and tracing damaged files."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctlung.io.dicom.frames import Frame, heights_of, normal_of
from ctlung.io.dicom.header import NOT_DICOM, Header
from ctlung.io.dicom.splitting import MAX_STRAYS, are_copies, by_geometry, by_pass, by_position, grouped
from ctlung.io.dicom.stack import Stack
from ctlung.io.files import File
from ctlung.io.spacing import usual_step

_MAX_NAMED_IN_NOTES = 5
# Of the angle between an image's normal and the stack's, or the patient's long axis.
_MIN_PARALLEL_COSINE = 0.9
_MAX_UPRIGHT_COSINE = 0.1
# A slice that a stack lacks lies one or two steps from the nearest one that it has.
_MISSING_SLICE_STEPS = (0.5, 2.5)
_MIN_GAP_STEPS = 1.5
# Up to one position in so many may be repeated with other pixels before the series is refused.
_POSITIONS_PER_REPEAT = 10
# The files of one series differ in size by less than this fraction.
_FILE_SIZE_TOLERANCE = 0.02
_HASH_OR_NUMBER = re.compile(r"[0-9a-f]{8,}|\d+")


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
    """The CT stacks among ``headers``. Files that belong to none are added to ``passed_over``."""
    passed_over.update({header.file: header.passed_over for header in headers if header.passed_over})
    non_slices = defaultdict(list)
    for header in headers:
        if header.passed_over and header.series_uid:
            non_slices[header.series_uid].append(header)
    slices = [header for header in headers if header.frames or (header.fault and header.names_ct_series)]
    found: list[Series] = []
    for members in grouped(
        slices, lambda header: (header.patient_id, header.series_uid or header.file.folder)
    ):
        found += _split_series(members, non_slices[members[0].series_uid], passed_over)
    _drop_lone_scouts(found, passed_over)

    nameless = [header for header in headers if header.fault and not header.names_ct_series]
    whole_uids = {header.uid for header in headers if header.frames and header.uid}
    passed_over.update({header.file: "damaged copy" for header in nameless if header.uid in whole_uids})
    return found + _trace([header for header in nameless if header.uid not in whole_uids], found, passed_over)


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
        stack = Stack(tuple(same[0] for same in positions), name, (*notes, *repeat_notes))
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


class _Neighbor(NamedTuple):
    """A series, and what its files in one folder look like."""

    series: Series
    name_patterns: set[str]
    min_file_bytes: int
    max_file_bytes: int

    def has_name_like(self, header: Header) -> bool:
        return _name_pattern(header.file) in self.name_patterns

    def has_size_like(self, header: Header) -> bool:
        low, high = 1 - _FILE_SIZE_TOLERANCE, 1 + _FILE_SIZE_TOLERANCE
        return low * self.min_file_bytes < header.file_bytes < high * self.max_file_bytes


def _name_pattern(file: File) -> str:
    return _HASH_OR_NUMBER.sub("0", file.name)


def _trace(nameless: list[Header], found: list[Series], passed_over: dict[File, str]) -> list[Series]:
    """Mark the series that files too damaged to name theirs belong to.

    Returns an unusable series for each folder that has damaged CT files and no stack.
    """
    if not nameless:
        return []
    neighbors = _neighbors_by_folder(found, {header.file.folder for header in nameless})
    orphans: dict[str, Series] = {}
    for header in nameless:
        beside = neighbors.get(header.file.folder, [])
        owners = _likely_owners(header, beside)
        for series in owners:
            series.problem = series.problem or header.refusal
        if header.is_ct and not beside:
            orphans.setdefault(header.file.folder, Series(header, None, header.refusal))
        elif not owners:
            passed_over[header.file] = "not a scan" if header.fault == NOT_DICOM else "empty or unreadable"
    return list(orphans.values())


def _neighbors_by_folder(found: list[Series], folders: set[str]) -> dict[str, list[_Neighbor]]:
    neighbors = defaultdict(list)
    for series in found:
        for frames in grouped(series.frames, lambda frame: frame.file.folder):
            if (folder := frames[0].file.folder) in folders:
                sizes = [frame.layout.file_bytes for frame in frames]
                patterns = {_name_pattern(frame.file) for frame in frames}
                neighbors[folder].append(_Neighbor(series, patterns, min(sizes), max(sizes)))
    return neighbors


def _likely_owners(header: Header, beside: list[_Neighbor]) -> list[Series]:
    """The series in its folder that a damaged file is taken to be a slice of.

    One that does not even show that it is CT counts if it is named like the slices, or if a slice is missing.
    One that does not look like DICOM at all counts only if it has both their kind of name and their size.
    """
    if header.fault == NOT_DICOM:
        return [near.series for near in beside if near.has_name_like(header) and near.has_size_like(header)]
    with_gap = [near.series for near in beside if _has_gap(near.series.frames)]
    return with_gap or [near.series for near in beside if header.is_ct or near.has_name_like(header)]


def _has_gap(frames: Sequence[Frame]) -> bool:
    heights_mm = heights_of(frames)
    return len(heights_mm) > 2 and np.diff(heights_mm).max() > _MIN_GAP_STEPS * usual_step(heights_mm)
