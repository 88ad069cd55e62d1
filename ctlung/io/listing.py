"""Find the scans at or under a path, from headers alone."""

import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ctlung.errors import InputError
from ctlung.io.dicom.header import Header, read_header
from ctlung.io.dicom.series import NOT_DICOM, Series, sort_series
from ctlung.io.dicom.stack import Stack
from ctlung.io.files import READ_ERRORS, File, Opener, PathLike, existing, is_dicom, walk
from ctlung.io.hounsfield import Rescale
from ctlung.io.volumes.reading import data_files, identify, load_volume, read_grid, read_volume, volume_suffix
from ctlung.scan import Scan, describe_grid

_FIRST_BYTES = 8192
_MASK_WORDS = re.compile(r"mask|seg|label|roi|gtv", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ScanSource:
    """One scan that was found. It can be pickled, and loads without a second search.

    Attributes
    ----------
    key : str
        What ``load_scan`` takes as ``series``, and unique in a listing: the series UID, with ``#1``, ``#2``
        for stacks that share one, or a volume file's path below the folder searched.
    path : Path
        The volume file, the ZIP archive, or the folder that holds the slices.
    files : tuple of Path
        The files on disk that it is read from.
    grid : str
        Its size and voxel size, in words.
    problem : str
        Why it cannot be loaded as it is, or "".
    """

    key: str
    path: Path
    patient_id: str = ""
    series_uid: str = ""
    series_number: str = ""
    description: str = ""
    grid: str = ""
    problem: str = ""
    _stack: Stack | None = field(default=None, repr=False)
    _volume: tuple[File, ...] = field(default=(), repr=False)

    @property
    def files(self) -> tuple[Path, ...]:
        files = self._stack.planes.files if self._stack else self._volume
        return tuple(map(Path, dict.fromkeys(path for path, _ in files)))

    @property
    def is_dicom(self) -> bool:
        return bool(self._stack or (self.series_uid and not self._volume))

    @property
    def notes(self) -> tuple[str, ...]:
        """What loading will repair or leave out, as far as the headers tell."""
        return self._stack.repairs() if self._stack and not self.problem else ()

    def load(self, *, rescale: Rescale | None = None, bridge_gaps: bool = False) -> Scan:
        """Read the scan. The options are those of `load_scan`."""
        if self._stack:
            return self._stack.load(self.patient_id, self.series_uid, rescale, bridge_gaps)
        if self.problem:
            raise InputError(self.problem)
        return load_volume(self._volume[0], rescale)

    def __str__(self) -> str:
        number = self.series_number and f"series {self.series_number}"
        details = ", ".join(filter(None, (self.patient_id, number, self.description, self.grid)))
        return f"{self.key} ({details})" if details else self.key


@dataclass(frozen=True)
class Listing:
    """The scans under ``path``, and for every other file what it is."""

    path: Path
    scans: list[ScanSource]
    passed_over: dict[File, str]

    def describe(self, all_files: bool = False) -> str:
        """The text of ``ctlung info``."""
        lines = []
        for scan in self.scans:
            fields = {
                "patient": scan.patient_id,
                "series": " ".join(filter(None, (scan.series_number, scan.description))),
                "grid": scan.grid,
                "path": f"{scan.path} ({len(scan.files)} files)" if len(scan.files) > 1 else str(scan.path),
                "UNUSABLE": scan.problem,
            }
            rows = [*fields.items(), *(("note", note) for note in scan.notes)]
            lines += [scan.key, *(f"  {title:9}{text}" for title, text in rows if text), ""]
        unusable = sum(bool(scan.problem) for scan in self.scans)
        lines.append(f"{len(self.scans) - unusable} usable CT scan(s), {unusable} unusable.")
        if self.passed_over:
            lines.append(f"Passed over {len(self.passed_over)} file(s):")
        for kind, count in Counter(self.passed_over.values()).most_common():
            lines.append(f"  {count} x {kind}")
            lines += [f"    {file}" for file, its in self.passed_over.items() if all_files and its == kind]
        # Names and tags may hold control characters, or bytes that are not text.
        return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)

    def require_scans(self) -> list[ScanSource]:
        if self.scans:
            return self.scans
        kinds = Counter(self.passed_over.values()).most_common(5)
        found = "; ".join(f"{count} x {kind}" for kind, count in kinds) or "no files"
        raise InputError(
            f"{self.path}: no CT scan found ({found}). "
            "Give a folder, file or ZIP of DICOM CT, or a NIfTI, NRRD or MetaImage file."
        )


def find_scans(path: PathLike) -> list[ScanSource]:
    """The CT scans at or under a path: DICOM series, also in ZIP archives, and volume files.

    Those that cannot be used are listed too, each with its ``problem``. Finding none raises `InputError`.
    """
    return survey(path).require_scans()


def survey(path: PathLike, on_file: Callable[[], object] = lambda: None) -> Listing:
    """Sort every file at or under ``path``, calling ``on_file`` after each."""
    root = existing(path).absolute()
    headers: list[Header] = []
    volumes: list[tuple[File, ...]] = []
    broken: list[ScanSource] = []
    passed_over: dict[File, str] = {}

    def visit(file: File, opener: Opener) -> None:
        try:
            if file.name.startswith("._"):
                passed_over[file] = "not a scan"
            elif volume_suffix(file):
                volumes.append((file, *data_files(file, opener)))
            else:
                read(file, opener)
        except InputError as error:
            broken.append(ScanSource(_key(file, root), Path(file.path), problem=str(error)))
        except READ_ERRORS as error:
            headers.append(Header(file, fault=f"cannot be read ({error})"))
        on_file()

    def read(file: File, opener: Opener) -> None:
        with opener.open(file) as stream:
            start = stream.read(_FIRST_BYTES)
            if is_dicom(start):
                headers.append(read_header(file, stream, start, opener.size(file)))
            elif not start[:128].strip(b"\0") and (len(start) < 132 or not start.strip(b"\0")):
                headers.append(Header(file, fault="is empty or cut off"))
            elif start[:4] != b"PK\3\4" or file.name.lower().endswith((".xlsx", ".docx", ".npz")):
                headers.append(Header(file, opener.size(file), fault=NOT_DICOM))
            elif file.member:
                raise InputError(f"{file}: is a ZIP archive inside another. Unpack the outer one.")
            else:
                for member in opener.members(file.path):
                    visit(member, opener)

    with warnings.catch_warnings(action="ignore"):
        for file in walk(root):
            with Opener() as opener:
                visit(file, opener)
        scans = list(map(_dicom_source, sort_series(headers, passed_over)))
    scans = sorted(scans, key=lambda scan: (scan.patient_id, scan.path, scan.series_uid))
    scans = [*_with_unique_keys(scans), *_volume_sources(volumes, root, bool(scans), passed_over), *broken]
    return Listing(Path(path), scans, passed_over)


def _key(file: File, root: Path) -> str:
    return Path(str(file)).relative_to(root if root.is_dir() else root.parent).as_posix()


def _dicom_source(series: Series) -> ScanSource:
    header, stack, problem, grid = series.header, series.stack, series.problem, ""
    paths = {frame.file.path for frame in stack.frames} if stack else {header.file.path}
    path = Path(os.path.commonpath(list(paths)))
    if stack:
        try:
            axial = stack.grid.axial()
            grid = describe_grid(axial.shape, axial.spacing_mm)
            stack.check()
        except InputError as error:
            problem = problem or str(error)
    return ScanSource(
        header.series_uid or path.name,
        path,
        header.patient_id,
        header.series_uid,
        header.series_number,
        header.description,
        grid,
        problem,
        None if series.problem else stack,
    )


def _with_unique_keys(scans: list[ScanSource]) -> Iterator[ScanSource]:
    counters = {key: itertools.count(1) for key, n in Counter(scan.key for scan in scans).items() if n > 1}
    for scan in scans:
        yield replace(scan, key=f"{scan.key}#{next(counters[scan.key])}") if scan.key in counters else scan


def _volume_sources(
    volumes: list[tuple[File, ...]], root: Path, has_dicom: bool, passed_over: dict[File, str]
) -> list[ScanSource]:
    """Sources for the volume files, less the masks that lie beside scans."""
    scans: list[ScanSource] = []
    masks: list[ScanSource] = []
    for parts in volumes:
        file, grid, problem, is_mask = parts[0], "", "", False
        key = _key(file, root)
        try:
            grid, is_mask = _inspect_volume(file, key, alone=not has_dicom and len(volumes) == 1)
        except InputError as error:
            problem = str(error)
        source = ScanSource(key, Path(file.path), *identify(file), grid=grid, problem=problem, _volume=parts)
        (masks if is_mask else scans).append(source)
        for part in parts[1:]:
            passed_over.pop(part, None)
    if not (scans or has_dicom):
        return masks
    passed_over.update({mask._volume[0]: "mask" for mask in masks})
    return scans


def _inspect_volume(file: File, key: str, alone: bool) -> tuple[str, bool]:
    """A volume's grid in words, and whether it is a mask. Only a name or type that hints so has it read."""
    grid, has_8_bits = read_grid(file)
    axial, is_mask = grid.axial(), False
    if not alone and (has_8_bits or _MASK_WORDS.search(key)):
        stored = read_volume(file).stored
        sample = stored.ravel()[:: stored.size // 100_000 + 1]
        is_mask = bool(sample.min() >= 0) and len(np.unique(sample)) <= 128
    return describe_grid(axial.shape, axial.spacing_mm), is_mask
