"""One scan's result as text, as a figure and as a page."""

import math
from typing import TYPE_CHECKING

from ctlung.nodules.finding import Finding, is_doubtful
from ctlung.report.scan_page import scan_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ctlung.analysis.result import Analysis

RESEARCH_ONLY = "For research, not diagnosis."

_MAX_PRINTED = 20
_HEADER = "  #     x_mm    y_mm    z_mm  diameter_mm  side   type          score  malignancy"


def summary_of(result: "Analysis") -> str:
    """A line for each of the first findings, the loader's notes, and the warnings."""
    findings = result.findings
    doubtful = sum(map(is_doubtful, findings))
    counts = describe_counts(len(findings) - doubtful, doubtful)
    lines = [f"{result.scan.patient_id or 'Scan'}: {counts}. {RESEARCH_ONLY}"]
    if findings:
        lines += [_HEADER, *first_lines([_line(finding) for finding in findings])]
    return "\n".join([*lines, *(f"Note: {note}" for note in result.scan.notes), *warning_lines(result)])


def describe_counts(nodules: int, doubtful: int) -> str:
    """How many nodules there are, and how many doubtful findings besides."""
    return f"{nodules} nodule(s)" + (f" and {doubtful} doubtful finding(s)" if doubtful else "")


def first_lines(lines: list[str]) -> list[str]:
    """As many as a console shows at once, and a count of the rest."""
    rest = len(lines) - _MAX_PRINTED
    return lines if rest <= 0 else [*lines[:_MAX_PRINTED], f"and {rest} more"]


def warning_lines(result: "Analysis") -> list[str]:
    """The warnings, marked as such."""
    return [f"Warning: {warning}" for warning in result.warnings]


def _line(finding: Finding) -> str:
    place = "".join(f"{value:8.1f}" for value in finding.center_mm)
    score = "-" if math.isnan(finding.score) else f"{finding.score:.2f}"
    malignancy = f"{finding.assessment.malignancy:.2f}"
    malignancy = f"({malignancy})" if is_doubtful(finding) else f" {malignancy} "
    return (
        f"{finding.number:3} {place}{finding.diameter_mm:13.1f}  {finding.side:7}{finding.type:14}"
        f"{score:>5} {malignancy} {finding.label}"
    )


def figure_of(result: "Analysis") -> "Figure":
    """The figure of `Analysis.plot`. Matplotlib is imported only now, since the command does without it."""
    from ctlung.report.figures import plot_scan

    return plot_scan(result.scan, result.lungs, result.findings)


def page_of(result: "Analysis") -> str:
    """The HTML of ``report.html``."""
    assessments = [finding.assessment for finding in result.findings]
    return scan_page(
        result.scan,
        result.lungs,
        result.findings,
        assessments,
        result.settings.stated,
        searched=result.settings.min_score is not None,
        warnings=result.warnings,
    )
