"""Find the scans at or under a path, from headers alone."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctlung.errors import InputError
from ctlung.io.dicom.header import NOT_DICOM, Header, read_header
from ctlung.io.dicom.series import sort_series
from ctlung.io.files import (
    READ_ERRORS,
    START_BYTES,
    File,
    Opener,
    PathLike,
    existing,
    is_blank,
    is_dicom,
    is_zip_archive,
    walk,
)
from ctlung.io.marks.formats import is_taken_beside_scans
from ctlung.io.marks.label_volume import is_label_volume
from ctlung.io.sources import ScanSource, dicom_source, volume_source
from ctlung.io.volumes.names import data_files, volume_suffix
from ctlung.io.volumes.reading import read_grid
from ctlung.scan import describe_grid

# What `Listing.passed_over` calls a mask that lies beside scans.
MASK = "mask"
_MAX_KINDS_IN_ERROR = 5
# macOS keeps a file's attributes beside it, under its name with this prefix.
_APPLE_DOUBLE_PREFIX = "._"


@dataclass(frozen=True)
class Listing:
    """The scans under ``path``, and for every other file what it is."""

    path: Path
    scans: list[ScanSource]
    passed_over: dict[File, str]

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
        kinds = Counter(self.passed_over.values()).most_common(_MAX_KINDS_IN_ERROR)
        found = "; ".join(f"{count} x {kind}" for kind, count in kinds) or "no files"
        raise InputError(
            f"{self.path}: no CT scan found ({found}). "
            "Give a folder, file or ZIP of DICOM CT, or a NIfTI, NRRD or MetaImage file."
        )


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
    sorter = _FileSorter(existing(path).absolute(), on_file)
    # pydicom warns of every oddity in a header.
    with warnings.catch_warnings(action="ignore"):
        for file in walk(sorter.root):
            with Opener() as opener:
                sorter.add(file, opener)
        series = sorter.dicom_sources()
    volumes = sorter.volume_sources(has_dicom=bool(series))
    return Listing(Path(path), [*series, *volumes, *sorter.refused], sorter.passed_over)


class _FileSorter:
    """Sorts files by name and first bytes, and then makes scan sources of them."""

    def __init__(self, root: Path, on_file: Callable[[], object]) -> None:
        self.root, self._on_file = root, on_file
        self.refused: list[ScanSource] = []
        self.passed_over: dict[File, str] = {}
        # Of DICOM files, and of all others that may be damaged slices.
        self._headers: list[Header] = []
        # Each volume file, and then the one that holds its voxels if that is another.
        self._volumes: list[tuple[File, ...]] = []

    def add(self, file: File, opener: Opener) -> None:
        try:
            if file.name.startswith(_APPLE_DOUBLE_PREFIX):
                self.passed_over[file] = "not a scan"
            elif volume_suffix(file) and not is_taken_beside_scans(file.name):
                self._volumes.append((file, *data_files(file, opener)))
            else:
                self._add_by_content(file, opener)
        except InputError as error:
            self.refused.append(ScanSource(self._key(file), Path(file.path), problem=str(error)))
        except READ_ERRORS as error:
            self._headers.append(Header(file, fault=f"cannot be read ({error})"))
        self._on_file()

    def _add_by_content(self, file: File, opener: Opener) -> None:
        with opener.open(file) as stream:
            start = stream.read(START_BYTES)
            header = read_header(file, stream, start, opener.size(file)) if is_dicom(start) else None
        is_ct = header is not None and header.is_ct
        if not is_ct and is_taken_beside_scans(file.name, start):
            self.passed_over[file] = MASK
        elif header is not None:
            self._headers.append(header)
        elif is_blank(start):
            self._headers.append(Header(file, fault="is empty or cut off"))
        elif not is_zip_archive(file.name, start):
            self._headers.append(Header(file, opener.size(file), fault=NOT_DICOM))
        elif file.member:
            raise InputError(f"{file}: is a ZIP archive inside another. Unpack the outer one.")
        else:
            for member in opener.members(file.path):
                self.add(member, opener)

    def dicom_sources(self) -> list[ScanSource]:
        sources = list(map(dicom_source, sort_series(self._headers, self.passed_over)))
        sources.sort(key=lambda source: (source.patient_id, source.path, source.series_uid))
        return list(_with_unique_keys(sources))

    def volume_sources(self, has_dicom: bool) -> list[ScanSource]:
        """Sources for the volume files, less the masks that lie beside scans."""
        scans: list[ScanSource] = []
        masks: dict[File, ScanSource] = {}
        is_alone = not has_dicom and len(self._volumes) == 1
        for file, *voxel_files in self._volumes:
            key, size, problem, is_mask = self._key(file), "", "", False
            try:
                grid, has_8_bits = read_grid(file)
                is_mask = not is_alone and is_label_volume(file, key, has_8_bits)
                axial = grid.axial()
                size = describe_grid(axial.shape, axial.spacing_mm)
            except InputError as error:
                problem = str(error)
            source = volume_source(key, (file, *voxel_files), size, problem)
            if is_mask:
                masks[file] = source
            else:
                scans.append(source)
            for voxel_file in voxel_files:
                self.passed_over.pop(voxel_file, None)
        # With nothing for them to be masks of, they are what the user meant.
        if not scans and not has_dicom:
            return list(masks.values())
        self.passed_over.update(dict.fromkeys(masks, MASK))
        return scans

    def _key(self, file: File) -> str:
        return Path(str(file)).relative_to(self.root if self.root.is_dir() else self.root.parent).as_posix()


def _with_unique_keys(sources: list[ScanSource]) -> Iterator[ScanSource]:
    totals = Counter(source.key for source in sources)
    seen: Counter[str] = Counter()
    for source in sources:
        seen[source.key] += 1
        yield replace(source, key=f"{source.key}#{seen[source.key]}") if totals[source.key] > 1 else source
