"""The rows of a collection's tables, read from its store one scan at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from ctlung.analysis.tables import NamedRow
from ctlung.io.tables.writing import Layout

if TYPE_CHECKING:
    from ctlung.analysis.collection.result import CollectionAnalysis

SCANS = Layout(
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


def joined_rows(result: "CollectionAnalysis", table: Literal["nodules", "luna16"]) -> Iterator[NamedRow]:
    """The rows of one table of each scan, over all scans."""
    for job in result.done:
        yield from result.store.tables(job)[table]


def scan_rows(result: "CollectionAnalysis") -> Iterator[NamedRow]:
    """The rows of ``scans.csv``."""
    for job in result.done:
        tables = result.store.tables(job)
        nodules = tables["nodules"]
        yield {
            "patient_id": job.source.patient_id,
            "nodules": len(nodules),
            "largest_mm": max((row["diameter_mm"] for row in nodules), default=None),
            "highest_malignancy": max((row["malignancy"] for row in nodules), default=None),
            "series_uid": job.source.series_uid,
            "path": job.path,
            "notes": tables["notes"],
            "report": f"{job.folder}/report.html",
        }
