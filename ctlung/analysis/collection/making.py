"""Analyze the scans of a collection that are not done yet."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ctlung.analysis.collection.result import CollectionAnalysis
from ctlung.analysis.collection.store import ScanJob, ScanOutput, ScanStore, ScanTables
from ctlung.analysis.making import analyze_source
from ctlung.analysis.saving import write_files
from ctlung.analysis.settings import AnalysisSettings
from ctlung.analysis.tables import luna16_rows, nodule_rows, workbook_layout
from ctlung.batch.resuming import complete
from ctlung.inputs.problems import Roots
from ctlung.io.listing import Listing, describe_passed_over
from ctlung.io.options import LoadOptions


def analyze_collection(
    jobs: Sequence[ScanJob],
    listing: Listing,
    loading: LoadOptions,
    settings: AnalysisSettings,
    folder: Path | None,
    *,
    workers: int | None,
    dask: str | None,
) -> CollectionAnalysis:
    """Run a listing's jobs, storing their results under ``folder``, or without one in a temporary folder."""
    store = ScanStore(folder, _what_decides_results(loading, settings))
    reasons, reused = complete(
        partial(_run_job, loading, settings),
        jobs,
        store.journal,
        "Analyzing",
        workers=workers,
        dask=dask,
        is_whole=store.has_files,
        keep=store.put_files,
    )
    done = tuple(job for job in jobs if job.key not in reasons)
    roots = Roots(listing.path, store.folder)
    problems = tuple(
        roots.problem(job.path, job.source.series_uid, reasons[job.key]) for job in jobs if job.key in reasons
    )
    return CollectionAnalysis(
        store, done, settings, problems, reused, describe_passed_over(listing.passed_over.values())
    )


def _what_decides_results(loading: LoadOptions, settings: AnalysisSettings) -> dict[str, object]:
    """As data that JSON can hold. The journal itself adds the version and the shipped models."""
    layout = workbook_layout(settings)
    return {
        "loading": repr(loading),
        "model": settings.model.model.digest(),
        "stated": layout.settings,
        "files": {"seg": bool(settings.seg), "luna16": bool(settings.luna16)},
        "record": list(ScanTables.__annotations__),
        "columns": layout.definitions,
        "types": [kind.__name__ for kind in layout.columns.values()],
    }


def _run_job(loading: LoadOptions, settings: AnalysisSettings, job: ScanJob) -> ScanOutput:
    """In a worker, which need not see the output folder."""
    result = analyze_source(job.source, job.path, loading, settings)
    tables = ScanTables(
        nodules=nodule_rows(result),
        luna16=luna16_rows(result) if settings.luna16 else [],
        notes=" ".join(result.scan.notes),
        warnings=" ".join(result.warnings),
    )
    with tempfile.TemporaryDirectory() as folder:
        write_files(result, Path(folder))
        return ScanOutput(tables, {file.name: file.read_bytes() for file in Path(folder).iterdir()})
