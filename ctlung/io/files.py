"""Files in folders and in ZIP archives, which are read in place."""

# Building a Path for each of thousands of slices takes as long as parsing their headers.
# ruff: noqa: PTH110, PTH113, PTH116, PTH119, PTH120, PTH123

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock
from typing import IO, NamedTuple, cast

from isal import isal_zlib

from ctlung.errors import InputError
from ctlung.io.limits import GIB, MAX_ARCHIVE_BYTES, MAX_FILE_BYTES

PathLike = str | os.PathLike[str]
# How much of a file is read to tell what it is. The header of most CT slices fits in it.
START_BYTES = 8192
DICOM_PREAMBLE_BYTES = 128
DICOM_PREFIX = b"DICM"
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_ENCRYPTED_FLAG = 0x1
# These are ZIP archives too, but never hold scans.
_ZIP_DOCUMENTS = (".xlsx", ".docx", ".npz")
_INFLATE_ERRORS = (zlib.error, cast(type[Exception], isal_zlib.error))
# RuntimeError is how SimpleITK reports any fault, and zipfile an unknown compression.
READ_ERRORS = (OSError, EOFError, KeyError, RuntimeError, UnicodeError, zipfile.BadZipFile, *_INFLATE_ERRORS)


class File(NamedTuple):
    """A file on disk, or ``member`` of the ZIP archive at ``path``."""

    path: str
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def name(self) -> str:
        return os.path.basename(self.member or self.path)

    @property
    def folder(self) -> str:
        return os.path.dirname(str(self))


class Opener(ExitStack):
    """Opens files, and keeps their archives open so that each index is read once."""

    def __init__(self) -> None:
        super().__init__()
        self._archives: dict[str, zipfile.ZipFile] = {}
        self._lock = Lock()

    def archive(self, path: str) -> zipfile.ZipFile:
        with self._lock:
            if path not in self._archives:
                self._archives[path] = self.enter_context(zipfile.ZipFile(path))
                self.callback(self._archives.pop, path)
            return self._archives[path]

    def open(self, file: File, buffered: bool = False) -> IO[bytes]:
        """Without a buffer, reading the start of a file is quicker, but a huge read may stop short."""
        if file.member:
            return self.archive(file.path).open(file.member)
        return open(file.path, "rb", buffering=-1 if buffered else 0)

    def exists(self, file: File) -> bool:
        if file.member:
            return file.member in self.archive(file.path).NameToInfo
        return os.path.isfile(file.path)

    def size(self, file: File) -> int:
        if file.member:
            return self.archive(file.path).getinfo(file.member).file_size
        return os.stat(file.path).st_size

    def members(self, path: str) -> list[File]:
        """The files in a ZIP archive."""
        try:
            entries = [entry for entry in self.archive(path).infolist() if not entry.is_dir()]
        except READ_ERRORS as error:
            raise InputError(f"{path}: the ZIP archive is cut off or damaged. Download it again.") from error
        sizes = [entry.file_size for entry in entries]
        if sum(sizes) > MAX_ARCHIVE_BYTES or max(sizes, default=0) > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: unpacks to {sum(sizes) // GIB} GiB, past the limit of {MAX_ARCHIVE_BYTES // GIB} "
                f"GiB in all and {MAX_FILE_BYTES // GIB} GiB a file. Unpack the series you need."
            )
        if any(entry.flag_bits & _ZIP_ENCRYPTED_FLAG for entry in entries):
            raise InputError(f"{path}: the ZIP archive needs a password. Unpack it first.")
        return sorted(File(path, entry.filename) for entry in entries)


def has_dicom_preamble(start: bytes) -> bool:
    return start.startswith(DICOM_PREFIX, DICOM_PREAMBLE_BYTES)


def is_dicom(start: bytes) -> bool:
    """Whether a file's first bytes are DICOM's, with or without the preamble."""
    # Without it, a file begins with the little-endian tag of a low element of group 2 or 8.
    return has_dicom_preamble(start) or (start[:2] in (b"\x02\0", b"\x08\0") and start[3:4] == b"\0")


def is_blank(start: bytes) -> bool:
    """Whether a file's first bytes are all zeros, or it ends before a DICOM preamble and its prefix do."""
    ends_early = len(start) < DICOM_PREAMBLE_BYTES + len(DICOM_PREFIX)
    return not any(start[:DICOM_PREAMBLE_BYTES] if ends_early else start)


def is_zip_archive(name: str, start: bytes) -> bool:
    return start.startswith(_ZIP_MAGIC) and not name.lower().endswith(_ZIP_DOCUMENTS)


def existing(path: PathLike) -> Path:
    """The path with ``~`` expanded. Raises `InputError` if nothing is there."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return path


def walk(path: Path) -> Iterator[File]:
    """The plain files at or under a path, in order of name. A folder linked twice is entered once.

    A broken link counts as a file, so that it is reported when it cannot be read.
    """
    if path.is_file():
        yield File(str(path))
    seen = set()
    pending = [str(path)] if path.is_dir() else []
    while pending:
        folder = pending.pop()
        real = os.path.realpath(folder)
        if real in seen:
            continue
        seen.add(real)
        if not os.access(folder, os.R_OK | os.X_OK):
            yield File(folder)  # so that it is reported as unreadable
            continue
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        broken = {entry for entry in entries if entry.is_symlink() and not os.path.exists(entry)}
        yield from (File(entry.path) for entry in entries if entry in broken or entry.is_file())
        pending += [entry.path for entry in reversed(entries) if entry not in broken and entry.is_dir()]


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """One file as a buffered stream."""
    with Opener() as opener, opener.open(file, buffered=True) as stream:
        yield stream
