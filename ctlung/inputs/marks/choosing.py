"""The regions that a scan's mask files hold, and those among them that the user wants."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from ctlung._text import fits, folded
from ctlung.errors import InputError
from ctlung.inputs.marks.names import stem
from ctlung.inputs.marks.results import holds_findings
from ctlung.io.files import File
from ctlung.io.marks.masks import listed, read_segments
from ctlung.io.marks.segments import Boxed, Segment, Titled, titled
from ctlung.io.volumes.names import NRRD_SUFFIXES, volume_suffix
from ctlung.scan import Scan

_MAX_LABELS = 1000
# Such a pattern can fit a label's value, as in `2` or `mask.nii#2`.
_OF_A_VALUE = re.compile(r"[\d*]+|.*#.*")


@dataclass(frozen=True)
class RegionChoice:
    """The names to take, or none for all. With ``one_kind``, a file of unlike regions needs such a choice.

    Regions are alike if their names differ only in their numbers. A study must not take a lung for a nodule.
    """

    patterns: tuple[str, ...] = ()
    one_kind: bool = False

    def takes(self, *names: str) -> bool:
        return not self.patterns or any(_fits_any(names, pattern) for pattern in self.patterns)


class DrawnRegion(NamedTuple):
    """A region that is not empty, with the name of the file that holds it and its number there."""

    title: str
    file: str
    mask: Boxed
    number: int


@dataclass
class ChosenRegions:
    """``failures`` has the reason for each file or region that cannot be used, by its name.

    ``empty`` names the wanted ones without a voxel. That is a failure only if the scan has no other region.
    """

    regions: list[DrawnRegion] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require_readable(self) -> list[DrawnRegion]:
        """The regions, or `InputError` for the first failure. An empty mask is none: it says "no nodule"."""
        if reasons := [reason for name, reason in self.failures.items() if name not in self.empty]:
            raise InputError(reasons[0])
        return self.regions


def choose_regions(files: Mapping[str, File], scan: Scan, choice: RegionChoice) -> ChosenRegions:
    """Read and draw the wanted regions of a scan's mask files, which are given by name."""
    chosen = ChosenRegions()
    segments: dict[str, list[Segment]] = {}
    for name, file in files.items():
        if _may_hold(choice, name, file):
            try:
                segments[name] = _segments_of(file, scan, choice)
            except InputError as error:
                chosen.failures[name] = str(error)

    every = titled(segments)
    wanted = [region for region in every if choice.takes(*_names_of(region))]
    bare = [name for name, own in segments.items() if not own]
    # A scan in which `analyze` found nothing has nothing to measure, and no fault.
    has_no_findings = any(holds_findings(files[name]) for name in bare)
    empty = chosen.empty = [name for name in bare if choice.takes(*_names_of_file(name))]
    for region in wanted:
        try:
            if mask := region.segment.draw():
                chosen.regions.append(DrawnRegion(region.title, region.file, mask, region.segment.number))
            else:
                empty.append(region.title)
        except InputError as error:
            chosen.failures[region.title] = str(error)

    if chosen.regions:
        chosen.notes = _notes(empty, wanted, choice)
    elif has_no_findings:
        return chosen
    elif empty:
        others = f" So are {len(empty) - 1} other(s)." if len(empty) > 1 else ""
        chosen.failures[empty[0]] = (
            f"{empty[0]}: the mask is empty.{others} Mark a voxel, or remove the file."
        )
    elif choice.patterns and not chosen.failures:
        held = [region.title for region in every] + [name for name in files if name not in segments]
        chosen.failures[""] = (
            f"No region is named {listed(choice.patterns)}. There are: {listed(held)}. Correct --regions."
        )
    return chosen


def _may_hold(choice: RegionChoice, name: str, file: File) -> bool:
    """Whether a file is worth reading. Of the volume files, only NRRD has names inside."""
    is_nameless = volume_suffix(name) not in ("", *NRRD_SUFFIXES) and not holds_findings(file)
    fits_value = any(
        _OF_A_VALUE.fullmatch(each.strip()) for pattern in choice.patterns for each in pattern.split(",")
    )
    return not is_nameless or choice.takes(*_names_of_file(name)) or fits_value


def _segments_of(file: File, scan: Scan, choice: RegionChoice) -> list[Segment]:
    segments = read_segments(file, scan)
    if holds_findings(file):
        return [replace(segment, names=(f"nodule {segment.number}",)) for segment in segments]
    if len(segments) > _MAX_LABELS:
        raise InputError(f"{file}: holds grey values, not up to {_MAX_LABELS} labels. Threshold it first.")
    names = [segment.names[0] for segment in segments if segment.names]
    kinds = {folded(re.sub(r"[\W\d_]", "", name)) for name in names}
    if choice.one_kind and not choice.patterns and len(kinds) > 1:
        raise InputError(f"{file}: holds regions of several kinds: {listed(names)}. Choose with --regions.")
    return segments


def _names_of(region: Titled) -> list[str]:
    """Whatever the user may call a region."""
    return [
        region.title,
        *(region.segment.names or [str(region.segment.number)]),
        *_names_of_file(region.file),
    ]


def _names_of_file(name: str) -> list[str]:
    own = PurePosixPath(name).name
    return [name, own, stem(own)]


def _fits_any(names: Sequence[str], pattern: str) -> bool:
    """A pattern may list several with commas between, but a name may hold a comma too."""
    return any(fits(name, each) for each in {pattern, *pattern.split(",")} for name in names)


def _notes(empty: list[str], wanted: list[Titled], choice: RegionChoice) -> list[str]:
    notes = [f"{len(empty)} empty mask(s) were left out, such as {empty[0]}."] if empty else []
    names = [name for region in wanted for name in _names_of(region)]
    names += [name for title in empty for name in _names_of_file(title)]
    return notes + [f"No region is named {each}." for each in choice.patterns if not _fits_any(names, each)]
