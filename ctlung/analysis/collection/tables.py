"""The rows of a collection's tables, read from its store one scan at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from ctlung.analysis.tables import NamedRow
from ctlung.io.tables.writing import Layout
from ctlung.nodules.finding import DOUBTFUL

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
        "doubtful": int,
        "warnings": str,
    }
)


def joined_rows(result: "CollectionAnalysis", table: Literal["nodules", "luna16"]) -> Iterator[NamedRow]:
    """The rows of one table of each scan, over all scans."""
    for job in result.done:
        yield from result.store.tables(job)[table]


def scan_rows(result: "CollectionAnalysis") -> Iterator[NamedRow]:
    """The rows of ``scans.csv``. Doubtful findings have their own count, and enter no other column."""
    for job in result.done:
        tables = result.store.tables(job)
        nodules = [row for row in tables["nodules"] if row["label"] != DOUBTFUL]
        yield {
            "patient_id": job.source.patient_id,
            "nodules": len(nodules),
            "largest_mm": max((row["diameter_mm"] for row in nodules), default=None),
            "highest_malignancy": max((row["malignancy"] for row in nodules), default=None),
            "series_uid": job.source.series_uid,
            "path": job.path,
            "notes": tables["notes"],
            "report": f"{job.folder}/report.html",
            "doubtful": len(tables["nodules"]) - len(nodules),
            "warnings": tables["warnings"],
        }
