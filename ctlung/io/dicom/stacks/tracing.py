"""Find out what a file was that is too damaged to say so: a slice of a series, a lost scan, or neither."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from ctlung.io.dicom.frames import Frame, heights_of
from ctlung.io.dicom.header import NOT_DICOM, Header
from ctlung.io.dicom.stacks.series import Series
from ctlung.io.dicom.stacks.splitting import grouped
from ctlung.io.files import File
from ctlung.io.grids.spacing import usual_step

NOT_A_SCAN, UNREADABLE = "not a scan", "empty or unreadable"

_MIN_GAP_STEPS = 1.5
# The files of one series differ in size by less than this fraction.
_FILE_SIZE_TOLERANCE = 0.02
_HASH_OR_NUMBER = re.compile(r"[0-9a-f]{8,}|\d+")
_DICOM_NAME = re.compile(r"\.(dcm|dicom|ima)(\.gz)?$", re.IGNORECASE)
# Slices often have no ending, or end in part of a UID. This many such files that hold nothing were a series.
_MIN_BLANK_SLICES = 3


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


def trace_damage(
    headers: Sequence[Header], found: list[Series], passed_over: dict[File, str]
) -> list[Series]:
    """Mark the series that files too damaged to name theirs belong to, and add the others to ``passed_over``.

    Returns an unusable series for each folder that has no stack, but the remains of one.
    """
    nameless = [header for header in headers if header.fault and not header.names_ct_series]
    whole_uids = {header.uid for header in headers if header.frames and header.uid} if nameless else set()
    neighbors = _neighbors_by_folder(found, {header.file.folder for header in nameless})
    blank_counts = Counter(header.file.folder for header in nameless if _is_blank_without_ending(header))
    orphans: dict[str, Series] = {}
    for header in nameless:
        if header.uid in whole_uids:
            passed_over[header.file] = "damaged copy"
            continue
        beside = neighbors.get(header.file.folder, [])
        owners = _likely_owners(header, beside)
        for series in owners:
            series.problem = series.problem or header.refusal
        is_one_of_many = blank_counts[header.file.folder] >= _MIN_BLANK_SLICES and _is_blank_without_ending(
            header
        )
        if not beside and (header.is_ct or _DICOM_NAME.search(header.file.name) or is_one_of_many):
            orphans.setdefault(header.file.folder, Series(header, None, header.refusal))
        elif not owners:
            passed_over[header.file] = NOT_A_SCAN if header.fault == NOT_DICOM else UNREADABLE
    return list(orphans.values())


def _is_blank_without_ending(header: Header) -> bool:
    name = header.file.name
    return header.fault != NOT_DICOM and not name.startswith(".") and not PurePath(name).suffix[1:].isalpha()


def _neighbors_by_folder(found: list[Series], folders: set[str]) -> dict[str, list[_Neighbor]]:
    neighbors = defaultdict(list)
    for series in found if folders else ():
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
