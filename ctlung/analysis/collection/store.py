"""Where a collection's results wait: each scan's files in a folder, and its rows in a journal."""

import hashlib
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypedDict

from ctlung.analysis.saving import RESULT_FILES
from ctlung.analysis.tables import NamedRow
from ctlung.batch.journal import Journal, file_stamps
from ctlung.batch.runner import Failure
from ctlung.errors import InputError
from ctlung.io.ownership import STATE_FOLDER, checksum, own_files
from ctlung.io.sources import ScanSource

# Released folders bear these names, so the two lengths cannot change.
_MAX_NAME_LENGTH = 64
_CODE_LENGTH = 8


@dataclass(frozen=True, eq=False)
class ScanJob:
    """A scan of a collection, at ``path`` below the input."""

    path: str
    source: ScanSource

    @property
    def key(self) -> str:
        return self.source.key

    @cached_property
    def stamp(self) -> object:
        return [file_stamps(self.source.files), self.path, self.source.problem]

    @property
    def folder(self) -> str:
        """Below the output. A PatientID can hold anything, and one patient can have several scans."""
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", self.source.patient_id)[:_MAX_NAME_LENGTH].strip("_-")
        code = hashlib.sha256(ascii(self.key).encode()).hexdigest()[:_CODE_LENGTH]
        return f"scans/{name or 'scan'}-{code}"


class ScanTables(TypedDict):
    """What the collection's tables need of one scan."""

    nodules: list[NamedRow]
    luna16: list[NamedRow]
    notes: str
    warnings: str


class ScanOutput(NamedTuple):
    """What a worker sends back: the rows, and the content of each file by its name."""

    tables: ScanTables
    files: dict[str, bytes]


class ScanRecord(TypedDict):
    """What the journal holds of one scan: the rows, and the checksum of each file by its name."""

    tables: ScanTables
    checksums: dict[str, str]


class ScanStore:
    """The results in ``folder`` that were made with ``settings``, which is data that JSON can hold.

    Without a folder, a temporary one lasts as long as the store.
    """

    def __init__(self, folder: Path | None, settings: object) -> None:
        if folder is None:
            folder = Path(tempfile.mkdtemp(prefix="ctlung-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.folder = folder
        self.journal = Journal(folder / STATE_FOLDER / "scans", settings)

    def put_files(self, job: ScanJob, output: ScanOutput) -> ScanRecord | Failure:
        """Write a scan's files, and return its record for the journal, or why they cannot be written."""
        try:
            with own_files(self.folder / job.folder, RESULT_FILES) as staging:
                for name, content in output.files.items():
                    (staging / name).write_bytes(content)
                checksums = {name: checksum(staging / name) for name in output.files}
        except InputError as error:
            return Failure(str(error))
        return ScanRecord(tables=output.tables, checksums=checksums)

    def has_files(self, job: ScanJob, record: ScanRecord) -> bool:
        """Whether the scan's files are all there, as they were written."""
        files = {self.folder / job.folder / name: digest for name, digest in record["checksums"].items()}
        return all(file.is_file() and checksum(file) == digest for file, digest in files.items())

    def tables(self, job: ScanJob) -> ScanTables:
        """The rows of a scan that is done."""
        return self.journal.read(job.key, job.stamp)["tables"]

    def files(self, job: ScanJob) -> Iterator[Path]:
        """The files of a scan that is done. Raises `InputError` if they no longer belong to its rows."""
        record = self.journal.read(job.key, job.stamp)
        if not self.has_files(job, record):
            raise InputError(
                f"{self.folder / job.folder}: a file was changed or removed since the analysis. "
                "Run it again, or copy the folder yourself."
            )
        return (self.folder / job.folder / name for name in record["checksums"])
