"""Sort the files under a path into scans, masks, what looks like a scan but cannot be used, and the rest."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ctlung.errors import InputError
from ctlung.io.dicom.header import NOT_DICOM, Header, read_header
from ctlung.io.dicom.stacks.series import sort_series
from ctlung.io.dicom.stacks.tracing import NOT_A_SCAN, UNREADABLE, trace_damage
from ctlung.io.files import READ_ERRORS, START_BYTES, File, Opener, is_blank, is_dicom, is_zip_archive
from ctlung.io.marks.formats import format_beside_scans
from ctlung.io.marks.label_volume import is_label_volume
from ctlung.io.sources import ScanSource, dicom_source, volume_source
from ctlung.io.volumes.names import data_files, volume_suffix

# macOS keeps a file's attributes beside it, under its name with this prefix.
_APPLE_DOUBLE_PREFIX = "._"
# Endings of files that probably hold a scan that is not read, with the reason and the remedy.
_UNREAD_FORMATS = {
    (
        ".tar",
        ".tar.gz",
        ".tgz",
        ".tar.bz2",
        ".tar.xz",
        ".tar.zst",
        ".7z",
        ".rar",
        ".iso",
        ".nii.bz2",
        ".nii.zst",
    ): ("is an archive of a kind that is not read. Unpack it first"),
    (".zip",): "is not a whole ZIP archive. Download it again",
    (
        ".img",
        ".img.gz",
        ".raw",
        ".zraw",
    ): "has no header that names it. Put its .hdr, .mhd or .nhdr beside it",
    (
        ".mgh",
        ".mgz",
        ".mnc",
        ".gipl",
        ".gipl.gz",
        ".vti",
    ): "is a volume in a format that is not read. Save it as NIfTI",
}


class FileSorter:
    """Sorts files by name and first bytes, and then makes scan sources of them."""

    def __init__(self, root: Path, on_file: Callable[[], object]) -> None:
        self.root, self._on_file = root, on_file
        self.passed_over: dict[File, str] = {}
        self.masks: list[File] = []
        self._refused: list[ScanSource] = []
        # Of DICOM files, and of all others that may be damaged slices.
        self._headers: list[Header] = []
        self._unreadable: dict[File, Exception] = {}
        # Each volume file, and then the one that holds its voxels if that is another.
        self._volumes: list[tuple[File, ...]] = []

    def add(self, file: File, opener: Opener) -> None:
        try:
            if file.name.startswith(_APPLE_DOUBLE_PREFIX):
                self.passed_over[file] = NOT_A_SCAN
            elif volume_suffix(file) and not format_beside_scans(file.name):
                self._add_volume(file, opener)
            else:
                self._add_by_content(file, opener)
        except InputError as error:
            self._refuse(file, str(error))
        except READ_ERRORS as error:
            self._unreadable[file] = error
            self._headers.append(Header(file, fault=_fault_of(file, error)))
        self._on_file()

    def sources(self) -> list[ScanSource]:
        """Once all files are added: DICOM series by patient, volume files, and other would-be scans."""
        voxel_files = {file for _, *others in self._volumes for file in others}
        headers = [header for header in self._headers if header.file not in voxel_files]
        series = sort_series(headers, self.passed_over)
        series += trace_damage(headers, series, self.passed_over)
        dicom = sorted(
            map(dicom_source, series), key=lambda each: (each.patient_id, each.path, each.series_uid)
        )
        volumes = self._volume_sources(has_dicom=bool(dicom))
        self._refuse_lookalikes()
        return [*_with_unique_keys(dicom), *volumes, *self._refused]

    def _add_volume(self, file: File, opener: Opener) -> None:
        try:
            self._volumes.append((file, *data_files(file, opener)))
        except READ_ERRORS as error:
            self._refuse(file, f"{file}: {_fault_of(file, error)}. Copy it again.")

    def _add_by_content(self, file: File, opener: Opener) -> None:
        with opener.open(file) as stream:
            start = stream.read(START_BYTES)
            if mask_format := format_beside_scans(file.name, start):
                self._add_mask(file, f"mask ({mask_format.name})")
            elif is_dicom(start):
                self._headers.append(read_header(file, stream, start, opener.size(file)))
            elif is_blank(start):
                self._headers.append(Header(file, fault="is empty or cut off"))
            elif not is_zip_archive(file.name, start):
                self._headers.append(Header(file, opener.size(file), fault=NOT_DICOM))
            elif file.member:
                raise InputError(f"{file}: is a ZIP archive inside another. Unpack the outer one.")
            else:
                for member in opener.members(file.path):
                    self.add(member, opener)

    def _add_mask(self, file: File, kind: str) -> None:
        self.passed_over[file] = kind
        self.masks.append(file)

    def _refuse(self, file: File, problem: str) -> None:
        self.passed_over.pop(file, None)
        self._refused.append(ScanSource(self._key(file), Path(file.path), problem=problem))

    def _volume_sources(self, has_dicom: bool) -> list[ScanSource]:
        """Sources for the volume files, less the masks that lie beside scans."""
        is_alone = not has_dicom and len(self._volumes) == 1
        masks = [] if is_alone else [files for files in self._volumes if self._is_mask(files[0])]
        # With nothing for them to be masks of, they are what the user meant.
        if len(masks) == len(self._volumes) and not has_dicom:
            masks = []
        for file, *_ in masks:
            self._add_mask(file, "mask")
        return [
            volume_source(self._key(files[0]), files)
            for files in self._volumes
            if files[0] not in self.passed_over
        ]

    def _is_mask(self, file: File) -> bool:
        """A damaged file counts as a scan, whose source then says what is wrong."""
        try:
            return is_label_volume(file, self._key(file))
        except (InputError, *READ_ERRORS):
            return False

    def _refuse_lookalikes(self) -> None:
        """List with a reason those of the remaining files that may well be a patient."""
        for file in [file for file, kind in self.passed_over.items() if kind in (NOT_A_SCAN, UNREADABLE)]:
            name = file.name.lower()
            if name.startswith("."):
                continue
            reason = next((text for endings, text in _UNREAD_FORMATS.items() if name.endswith(endings)), "")
            # Without an ending in letters, it may be a folder or the link to one.
            if file in self._unreadable and (reason or not Path(name).suffix[1:].isalpha()):
                reason = f"{_fault_of(file, self._unreadable[file])}. Restore it, or remove it"
            if reason:
                self._refuse(file, f"{file}: {reason}.")

    def _key(self, file: File) -> str:
        return Path(str(file)).relative_to(self.root if self.root.is_dir() else self.root.parent).as_posix()


def _fault_of(file: File, error: Exception) -> str:
    path = Path(file.path)
    if path.is_symlink() and not path.exists():
        return "is a broken link"
    return f"cannot be read ({getattr(error, 'strerror', None) or error})"


def _with_unique_keys(sources: list[ScanSource]) -> Iterator[ScanSource]:
    totals = Counter(source.key for source in sources)
    seen: Counter[str] = Counter()
    for source in sources:
        seen[source.key] += 1
        yield replace(source, key=f"{source.key}#{seen[source.key]}") if totals[source.key] > 1 else source
