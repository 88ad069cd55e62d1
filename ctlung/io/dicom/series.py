"""Sort DICOM headers into stacks, setting aside copies and scouts and tracing damaged files."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ctlung.errors import InputError
from ctlung.io.dicom.header import STACK_LABELS, Frame, Header
from ctlung.io.dicom.pixels import stored_images
from ctlung.io.dicom.stack import Stack, heights_of, normal_of
from ctlung.io.files import File, Opener
from ctlung.io.spacing import usual_step

Item = TypeVar("Item")

NOT_DICOM = "does not begin like a DICOM file"
_SAME_PLACE_MM = 0.02
# A scout is one or two images; anything more is a stack of its own.
_MAX_STRAYS = 2


@dataclass
class Series:
    """A stack, or none if no slice is usable, with a header of one of its files."""

    header: Header
    stack: Stack | None
    problem: str = ""


def _group(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def sort_series(headers: Sequence[Header], passed_over: dict[File, str]) -> list[Series]:
    """The CT stacks among ``headers``. Files that belong to none are added to ``passed_over``."""
    passed_over.update({header.file: header.passed_over for header in headers if header.passed_over})
    whole = {header.uid for header in headers if header.frames} - {""}
    placed = [h for h in headers if h.frames or (h.fault and h.series_uid and h.is_ct)]
    set_aside = defaultdict(list)
    for header in headers:
        if header.passed_over and header.series_uid:
            set_aside[header.series_uid].append(header)
    found: list[Series] = []
    for members in _group(placed, lambda h: (h.patient_id, h.series_uid or h.file.folder)):
        found += _split_series(members, set_aside[members[0].series_uid], passed_over)
    _drop_lone_scouts(found, passed_over)
    nameless = [h for h in headers if h.fault and not (h.series_uid and h.is_ct)]
    passed_over.update({h.file: "damaged copy" for h in nameless if h.uid in whole})
    return found + _trace([h for h in nameless if h.uid not in whole], found, passed_over)


def _refusal(header: Header) -> str:
    return f"{header.file}: the slice {header.fault}. Download or export the series again."


def _split_series(members: list[Header], others: list[Header], passed_over: dict[File, str]) -> list[Series]:
    by_file = {header.file: header for header in members}
    usable = [header for header in members if header.frames]
    uids = {header.uid for header in usable}
    # Where all slices share one UID, it cannot show that a damaged file has a whole copy.
    copied = uids - {""} if len(uids) > 1 else set()
    passed_over.update({h.file: "damaged copy" for h in members if h.fault and h.uid in copied})
    problem = next((_refusal(h) for h in members if h.fault and h.uid not in copied), "")
    if not usable:
        return [Series(members[0], None, problem)]
    notes = [f"{header.file.name} was left out ({header.passed_over})." for header in others[:5]]

    frames = [frame for header in usable for frame in header.frames]
    copies = _group(frames, lambda frame: (frame.uid or frame.file, *frame[2:-1]))
    if repeats := len(frames) - len(copies):
        passed_over.update({frame.file: "second copy" for same in copies for frame in same[1:]})
        notes.append(f"{repeats} duplicate slice(s) were left out.")
    groups = sorted(_by_geometry([same[0] for same in copies]), key=len, reverse=True)
    main = groups[0]
    for strays in [group for group in groups[1:] if len(group) <= _MAX_STRAYS < len(main)]:
        groups.remove(strays)
        for frame in strays:
            if _continues(main, frame):
                problem = problem or (
                    f"{frame.file}: the slice differs from the rest of its series in matrix, pixel size, "
                    "orientation or kernel. Remove it, or export the series again."
                )
            passed_over[frame.file] = "scout or stray image"
            notes.append(f"{frame.file.name} was left out (a scout or stray image of another geometry).")

    found = []
    for part in itertools.chain.from_iterable(map(_by_label, groups)):
        header = by_file[part[0].file]
        name = f"{header.patient_id} ({part[0].file.folder})" if header.patient_id else part[0].file.folder
        places = _by_place(part)
        trouble, repeated = _judge_repeats(places, name)
        passed_over.update({frame.file: "repeated slice" for same in places for frame in same[1:]})
        stack = Stack(tuple(same[0] for same in places), name, (*notes, *repeated))
        found.append(Series(header, stack, problem or trouble))
    for series in found:
        for frame in series.stack.frames if series.stack else ():
            passed_over.pop(frame.file, None)
    return found


def _by_geometry(frames: list[Frame]) -> list[list[Frame]]:
    """Group by matrix and kernel, and by orientation and pixel size up to rounding."""
    groups: list[list[Frame]] = []
    for same in _group(
        frames, lambda f: (f.pixels.rows, f.pixels.columns, f.kernel, f.orientation, f.pixel_spacing)
    ):
        new = same[0]
        for group in groups:
            old = group[0]
            if (
                (old.pixels.rows, old.pixels.columns, old.kernel)
                == (new.pixels.rows, new.pixels.columns, new.kernel)
                and all(abs(a - b) < 1e-3 for a, b in zip(old.orientation, new.orientation, strict=True))
                and all(
                    abs(a / b - 1) < 1e-3 for a, b in zip(old.pixel_spacing, new.pixel_spacing, strict=True)
                )
            ):
                group += same
                break
        else:
            groups.append(same)
    return groups


def _continues(stack: list[Frame], frame: Frame) -> bool:
    """Whether an odd image lies where the stack lacks a slice, and so is one of its slices."""
    normal = normal_of(stack[0])
    heights = np.unique(heights_of(stack))
    if len(heights) < 2 or abs(normal @ normal_of(frame)) < 0.9:
        return False
    return 0.5 < np.abs(heights - normal @ frame.position).min() / usual_step(heights) < 2.5


def _by_place(frames: list[Frame]) -> list[list[Frame]]:
    """The frames at each position, in increasing order; within one, the lowest InstanceNumber is first."""
    heights = heights_of(frames)
    order = np.argsort(heights, kind="stable")
    starts = [0, *(np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1).tolist(), len(frames)]
    ordered = [frames[k] for k in order.tolist()]
    return [
        sorted(ordered[start:stop], key=lambda frame: (frame.instance, frame.frame, frame.uid))
        for start, stop in itertools.pairwise(starts)
    ]


def _by_label(frames: list[Frame]) -> Iterator[list[Frame]]:
    """Split frames of one geometry where a label shows several passes over the patient."""
    for k in range(len(STACK_LABELS)):
        parts = _group(frames, lambda frame, k=k: frame.labels[k])  # type: ignore[misc]
        if _are_separate_stacks(parts, may_be_apart=STACK_LABELS[k] in ("StackID", "AcquisitionNumber")):
            for part in sorted(parts, key=lambda part: part[0].labels[k]):
                yield from _by_label(part)
            return
    places = _by_place(frames)
    repeated = [same for same in places if len(same) > 1]
    if len(repeated) > _MAX_STRAYS and not _are_copies(repeated):
        ranks = range(max(map(len, places)))
        passes = [[same[rank] for same in places if len(same) > rank] for rank in ranks]
        numbers = [sorted((frame.instance, frame.frame) for frame in part) for part in passes]
        in_turn = all(first[-1] < second[0] for first, second in itertools.pairwise(numbers))
        for parts in (_group(frames, lambda frame: frame.file.folder), passes if in_turn else []):
            if _are_separate_stacks(parts, may_be_apart=False):
                yield from parts
                return
    yield frames


def _are_separate_stacks(parts: list[list[Frame]], may_be_apart: bool) -> bool:
    """Whether each part is a regular stack, and they overlap. Slabs that join end to end are one stack."""
    if len(parts) < 2 or min(map(len, parts)) <= _MAX_STRAYS:
        return False
    stacks = sorted((np.unique(heights_of(part)) for part in parts), key=lambda heights: heights[0])
    if min(map(len, stacks)) <= _MAX_STRAYS:
        return False
    step = max(map(usual_step, stacks))
    if any(np.isclose(np.diff(heights), usual_step(heights), rtol=0.2).mean() < 0.8 for heights in stacks):
        return False
    gaps = np.array([upper[0] - lower[-1] for lower, upper in itertools.pairwise(stacks)]) / step
    return bool((gaps < -1.25).any() or (may_be_apart and (gaps > 3.5).all()))


def _are_copies(repeated: list[list[Frame]]) -> bool:
    """Whether frames that share a position show the same image, judged at up to five positions."""
    with Opener() as opener:
        for same in repeated[:: len(repeated) // 5 + 1]:
            try:
                images = [next(stored_images([f], opener)) * f.rescale[0] + f.rescale[1] for f in same]
            except InputError:
                return False
            if not all(np.array_equal(images[0], image) for image in images[1:]):
                return False
    return True


def _judge_repeats(places: list[list[Frame]], name: str) -> tuple[str, list[str]]:
    """The problem, or the note, that repeated positions give."""
    repeated = [same for same in places if len(same) > 1]
    if not repeated:
        return "", []
    first, second = (frame.file.name for frame in repeated[0][:2])
    count = sum(len(same) - 1 for same in repeated)
    if _are_copies(repeated):
        return "", [f"{count} duplicate slice(s) at a repeated position were left out, such as {second}."]
    if count > max(_MAX_STRAYS, len(places) // 10) or len(places) == 1:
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
    scanned = {s.header.patient_id for s in found if s.stack and len(s.stack.frames) > _MAX_STRAYS}
    for series in list(found):
        frames = series.stack.frames if series.stack else ()
        is_upright = 0 < len(frames) <= _MAX_STRAYS and abs(normal_of(frames[0])[2]) < 0.1
        if is_upright and series.header.patient_id in scanned:
            found.remove(series)
            passed_over.update({frame.file: "scout" for frame in frames})


def _name_pattern(file: File) -> str:
    return re.sub(r"[0-9a-f]{8,}|\d+", "0", file.name)


def _trace(nameless: list[Header], found: list[Series], passed_over: dict[File, str]) -> list[Series]:
    """Lay files too damaged to name their series to the stacks in their folder. Returns the rest.

    One that does not even show that it is CT counts if it is named like the slices, or if a slice is missing.
    One that does not look like DICOM at all counts only if it has both their kind of name and their size.
    """
    folders = {header.file.folder for header in nameless}
    neighbours = defaultdict(list)
    for series in found if nameless else ():
        for frames in _group(series.stack.frames if series.stack else (), lambda frame: frame.file.folder):
            if frames[0].file.folder in folders:
                sizes = [frame.pixels.file_bytes for frame in frames]
                patterns = {_name_pattern(frame.file) for frame in frames}
                neighbours[frames[0].file.folder].append((series, patterns, min(sizes), max(sizes)))
    orphans: dict[str, Series] = {}
    for header in nameless:
        beside, pattern = neighbours[header.file.folder], _name_pattern(header.file)
        if header.fault == NOT_DICOM:
            blamed = [
                s
                for s, names, low, high in beside
                if pattern in names and 0.98 * low < header.size < 1.02 * high
            ]
        else:
            blamed = [s for s, *_ in beside if s.stack and _has_gap(s.stack)]
            blamed = blamed or [s for s, names, *_ in beside if header.is_ct or pattern in names]
        for series in blamed:
            series.problem = series.problem or _refusal(header)
        if header.is_ct and not beside:
            orphans.setdefault(header.file.folder, Series(header, None, _refusal(header)))
        elif not blamed:
            passed_over[header.file] = "not a scan" if header.fault == NOT_DICOM else "empty or unreadable"
    return list(orphans.values())


def _has_gap(stack: Stack) -> bool:
    heights = heights_of(stack.frames)
    return len(heights) > 2 and np.diff(heights).max() > 1.5 * usual_step(heights)
