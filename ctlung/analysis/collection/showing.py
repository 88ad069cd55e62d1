"""A collection's result as text and as a page."""

from typing import TYPE_CHECKING

from ctlung.analysis.collection.tables import scan_rows
from ctlung.analysis.showing import RESEARCH_ONLY, describe_counts, first_lines

if TYPE_CHECKING:
    from ctlung.analysis.collection.result import CollectionAnalysis

# The warnings stand beside the figures that they put in doubt.
_INDEX_COLUMNS = [
    *("patient_id", "nodules", "largest_mm", "highest_malignancy", "doubtful"),
    *("warnings", "series_uid", "notes", "report"),
]


def summary_of(result: "CollectionAnalysis") -> str:
    """A line or two of counts, and one for each of the first scans with warnings."""
    scans = result.scans
    reused = f" ({result.reused} already done)" if result.reused else ""
    counts = describe_counts(scans["nodules"].sum(), scans["doubtful"].sum())
    outcome = f"{len(result.done)} scan(s) analyzed{reused}, {len(result.problems)} failed"
    lines = [f"{outcome}: {counts}. {RESEARCH_ONLY}", *filter(None, [result.passed_over])]
    warned = [f"Warning: {row['path']}: {row['warnings']}" for row in scan_rows(result) if row["warnings"]]
    if warned:
        lines += [f"{len(warned)} scan(s) have warnings, which scans.csv lists too.", *first_lines(warned)]
    return "\n".join(lines)


def page_of(result: "CollectionAnalysis") -> str:
    """The HTML of the index. Its module is imported only now, since one scan does without pandas."""
    from ctlung.report.table_pages import index_page

    return index_page(result.scans[_INDEX_COLUMNS], result.failures)
