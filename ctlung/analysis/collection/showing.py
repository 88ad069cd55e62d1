"""A collection's result as text and as a page."""

from typing import TYPE_CHECKING

from ctlung.analysis.showing import RESEARCH_ONLY

if TYPE_CHECKING:
    from ctlung.analysis.collection.result import CollectionAnalysis


def summary_of(result: "CollectionAnalysis") -> str:
    """One line of counts."""
    reused = f" ({result.reused} already done)" if result.reused else ""
    return (
        f"{len(result.done)} scan(s) analyzed{reused}, {len(result.problems)} failed: "
        f"{result.scans['nodules'].sum()} nodule(s). {RESEARCH_ONLY}"
    )


def page_of(result: "CollectionAnalysis") -> str:
    """The HTML of the index. Its module is imported only now, since one scan does without pandas."""
    from ctlung.report.table_pages import index_page

    return index_page(result.scans.drop(columns="path"), result.failures)
