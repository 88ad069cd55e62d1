"""Find the scans at or under a path, from headers alone."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ctlung._types import checks_types
from ctlung.errors import InputError
from ctlung.io.files import File, Opener, PathLike, existing, walk
from ctlung.io.sorting import FileSorter
from ctlung.io.sources import ScanSource
from ctlung.io.volumes.names import header_file

_MAX_KINDS_COUNTED = 5


@dataclass(frozen=True)
class Listing:
    """The scans under ``path``, and for every other file what it is. ``masks`` are among those others."""

    path: Path
    scans: list[ScanSource]
    passed_over: dict[File, str]
    masks: list[File]

    def describe(self, all_files: bool = False) -> str:
        """The text of ``ctlung info``."""
        lines = [line for scan in self.scans for line in _describe_source(scan)]
        unusable = len([scan for scan in self.scans if scan.problem])
        lines.append(f"{len(self.scans) - unusable} usable CT scan(s), {unusable} unusable.")
        if self.passed_over:
            lines.append(f"Passed over {len(self.passed_over)} file(s):")
        for kind, count in Counter(self.passed_over.values()).most_common():
            lines.append(f"  {count} x {kind}")
            if all_files:
                lines += [f"    {file}" for file, its_kind in self.passed_over.items() if its_kind == kind]
        return "\n".join(map(_printable, lines))

    def require_scans(self) -> list[ScanSource]:
        """The scans. If there are none, `InputError` says what was there."""
        if self.scans:
            return self.scans
        found = count_kinds(self.passed_over.values()) or "no files"
        raise InputError(
            f"{self.path}: no CT scan found ({found}). "
            "Give a folder, file or ZIP of DICOM CT, or a NIfTI, NRRD or MetaImage file."
        )


def count_kinds(kinds: Iterable[str]) -> str:
    """How many files there are of each of the commonest kinds, in one line."""
    counts = Counter(kinds).most_common()
    named = [f"{count} x {kind}" for kind, count in counts[:_MAX_KINDS_COUNTED]]
    rest = sum(count for _, count in counts[_MAX_KINDS_COUNTED:])
    return "; ".join([*named, f"{rest} of other kinds"] if rest else named)


def describe_passed_over(kinds: Iterable[str]) -> str:
    """A sentence that counts what a job did not use, or "" if it used everything."""
    counted = count_kinds(kinds)
    return counted and f"Passed over: {counted}. `ctlung info --all-files` names them."


def _describe_source(scan: ScanSource) -> list[str]:
    rows = [
        ("patient", scan.patient_id),
        ("series", " ".join(filter(None, (scan.series_number, scan.description)))),
        ("grid", scan.grid),
        ("path", f"{scan.path} ({len(scan.files)} files)" if len(scan.files) > 1 else str(scan.path)),
        ("UNUSABLE", scan.problem),
        *(("note", note) for note in scan.notes),
    ]
    return [scan.key, *(f"  {title:9}{text}" for title, text in rows if text), ""]


def _printable(line: str) -> str:
    """Escape the control characters, and the bytes that are not text, which names and tags may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


@checks_types
def find_scans(path: PathLike) -> list[ScanSource]:
    """Find the CT scans at or under a path: DICOM series, also in ZIP archives, and volume files.

    Returns
    -------
    list of ScanSource
        DICOM series by patient, and then volume files. Those that cannot be used are listed too, each with
        its ``problem``.

    Raises
    ------
    InputError
        If there is none.
    """
    return survey(path).require_scans()


def survey(path: PathLike, on_file: Callable[[], object] = lambda: None) -> Listing:
    """Sort every file at or under ``path``, calling ``on_file`` after each."""
    sorter = FileSorter(header_file(existing(path)).absolute(), on_file)
    # pydicom warns of every oddity in a header.
    with warnings.catch_warnings(action="ignore"):
        for file in walk(sorter.root):
            with Opener() as opener:
                sorter.add(file, opener)
        scans = sorter.sources()
    return Listing(Path(path), scans, sorter.passed_over, sorter.masks)
