"""Many scans: a folder of results for each, and tables and an index over them all."""

import hashlib
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlung.analysis.layout import FAILURES
from ctlung.analysis.result import (
    LUNA16,
    NODULES,
    RESULT_FILES,
    Analysis,
    Settings,
    nodule_row,
    record_of,
    write_files,
)
from ctlung.batch.journal import Journal, file_stamps
from ctlung.batch.resuming import complete
from ctlung.batch.runner import Failure
from ctlung.errors import InputError
from ctlung.inputs.regions import Problem
from ctlung.io.atomic import STATE_FOLDER, checksum, own_files
from ctlung.io.files import PathLike
from ctlung.io.listing import ScanSource
from ctlung.io.tables.writing import Layout, Row, as_frame, write_rows

if TYPE_CHECKING:
    import pandas as pd

_SCANS = Layout(
    {
        "patient_id": str,
        "nodules": int,
        "largest_mm": float,
        "highest_malignancy": float,
        "series_uid": str,
        "path": str,
        "notes": str,
        "report": str,
    }
)


@dataclass(eq=False)
class ScanJob:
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
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", self.source.patient_id)[:64].strip("_-") or "scan"
        return f"scans/{name}-{hashlib.sha256(ascii(self.key).encode()).hexdigest()[:8]}"

    def analyze(self, settings: Settings) -> Analysis:
        scan = self.source.load(rescale=settings.rescale, bridge_gaps=settings.bridge_gaps)
        return Analysis(scan, self.path, settings)


class CollectionAnalysis:
    """What `ctlung.analyze` found in several scans. Masks and reports wait on disk, not in memory.

    Attributes
    ----------
    nodules, features : DataFrame
        As for one scan, over all scans that succeeded.
    scans : DataFrame
        One row for each of those, also if it has no nodule.
    failures : DataFrame
        ``path``, ``item`` (the series UID) and ``reason`` of each of the others.
    reused : int
        Scans whose results came from an earlier run.
    """

    def __init__(
        self,
        jobs: list[ScanJob],
        settings: Settings,
        folder: Path | None,
        workers: int | None,
        dask: str | None,
    ) -> None:
        import joblib

        if folder is None:
            folder = Path(tempfile.mkdtemp(prefix="ctlung-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._folder, self._settings = folder, settings
        self._journal = Journal(folder / STATE_FOLDER / "scans", joblib.hash(settings))
        failed, self.reused = complete(
            partial(_analyze_job, settings),
            jobs,
            self._journal,
            "Analyzing",
            workers=workers,
            dask=dask,
            is_whole=self._is_whole,
            keep=self._keep,
        )
        self._done = [job for job in jobs if job.key not in failed]
        self.problems = [Problem(j.path, j.source.series_uid, failed[j.key]) for j in jobs if j.key in failed]

    def _is_whole(self, job: ScanJob, record: dict[str, Any]) -> bool:
        files = {self._folder / job.folder / name: digest for name, digest in record["files"].items()}
        return all(file.is_file() and checksum(file) == digest for file, digest in files.items())

    def _keep(
        self, job: ScanJob, result: tuple[dict[str, Any], dict[str, bytes]]
    ) -> dict[str, Any] | Failure:
        record, files = result
        try:
            with own_files(self._folder / job.folder, RESULT_FILES) as staging:
                for name, content in files.items():
                    (staging / name).write_bytes(content)
                return record | {"files": {name: checksum(staging / name) for name in files}}
        except InputError as error:
            return Failure(str(error))

    def _records(self) -> Iterator[dict[str, Any]]:
        return (self._journal.read(job.key, job.stamp) for job in self._done)

    def _rows(self, kind: str = "rows") -> Iterator[Row]:
        return (row for record in self._records() for row in record[kind])

    @cached_property
    def _scan_rows(self) -> list[Row]:
        places = [list(NODULES.columns).index(name) for name in ("diameter_mm", "malignancy")]
        return [
            [
                job.source.patient_id,
                len(record["rows"]),
                *(max((row[place] for row in record["rows"]), default=None) for place in places),
                job.source.series_uid,
                job.path,
                record["notes"],
                f"{job.folder}/report.html",
            ]
            for job, record in zip(self._done, self._records(), strict=True)
        ]

    @cached_property
    def nodules(self) -> "pd.DataFrame":
        return as_frame(NODULES, map(nodule_row, self._rows()))

    @cached_property
    def features(self) -> "pd.DataFrame":
        return as_frame(self._settings.layout, self._rows())

    @property
    def scans(self) -> "pd.DataFrame":
        return as_frame(_SCANS, self._scan_rows)

    @property
    def failures(self) -> "pd.DataFrame":
        return as_frame(FAILURES, self.problems)

    def save(self, folder: PathLike) -> None:
        """Write the tables, the index ``report.html``, and under ``scans/`` each scan's own results."""
        folder = Path(folder).expanduser()
        if folder.resolve() != self._folder.resolve():
            for job, record in zip(self._done, self._records(), strict=True):
                with own_files(folder / job.folder, RESULT_FILES) as staging:
                    for name in record["files"]:
                        shutil.copyfile(self._folder / job.folder / name, staging / name)
        # A run in which everything failed must not replace earlier tables by empty ones.
        with own_files(folder, RESULT_FILES if self._done else ["failures.csv"]) as staging:
            write_rows(staging / "failures.csv", FAILURES, self.problems)
            if self._done:
                self._write_tables(staging)

    def _write_tables(self, folder: Path) -> None:
        from ctlung.report.table_pages import index_page

        write_rows(folder / "nodules.csv", NODULES, map(nodule_row, self._rows()))
        write_rows(folder / "features.xlsx", self._settings.layout, self._rows())
        write_rows(folder / "scans.csv", _SCANS, self._scan_rows)
        if self._settings.luna16:
            write_rows(folder / "luna16.csv", LUNA16, self._rows("luna16"))
        page = index_page(self.scans.drop(columns="path"), self.failures)
        (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        nodules = sum(row[1] for row in self._scan_rows)
        reused = f" ({self.reused} already done)" if self.reused else ""
        return (
            f"{len(self._done)} scan(s) analyzed{reused}, {len(self.problems)} failed: {nodules} nodule(s). "
            "For research, not diagnosis."
        )


def _analyze_job(settings: Settings, job: ScanJob) -> tuple[dict[str, Any], dict[str, bytes]]:
    analysis = job.analyze(settings)
    with tempfile.TemporaryDirectory() as folder:
        write_files(analysis, Path(folder))
        return record_of(analysis), {file.name: file.read_bytes() for file in Path(folder).iterdir()}
