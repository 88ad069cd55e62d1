"""The rows of a collection's tables, read from its store one scan at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ctlung.analysis.stored.folders import review_of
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
        "review": str,
    }
)


def joined_rows(result: "CollectionAnalysis") -> Iterator[NamedRow]:
    """The rows of the findings of all scans."""
    for scan in result.done:
        yield from (entry["row"] for entry in result.store.header(scan)["findings"])


def scan_rows(result: "CollectionAnalysis") -> Iterator[NamedRow]:
    """The rows of ``scans.csv``. Doubtful findings have their own count, and enter no other column."""
    for scan in result.done:
        header = result.store.header(scan)
        nodules = [entry["row"] for entry in header["findings"] if entry["row"]["label"] != DOUBTFUL]
        yield {
            "patient_id": scan.listed.patient_id,
            "nodules": len(nodules),
            "largest_mm": max((row["diameter_mm"] for row in nodules), default=None),
            "highest_malignancy": max((row["malignancy"] for row in nodules), default=None),
            "series_uid": scan.listed.series_uid,
            "path": scan.listed.path,
            "notes": " ".join(header["scan"]["notes"]),
            "report": f"{scan.listed.folder}/report.html",
            "doubtful": len(header["findings"]) - len(nodules),
            "warnings": " ".join(header["warnings"]),
            "review": review_of(header),
        }
