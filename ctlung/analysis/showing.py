"""One scan's result as text, as a figure and as a page."""

import math
from typing import TYPE_CHECKING

from ctlung.nodules.finding import Finding
from ctlung.report.scan_page import scan_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ctlung.analysis.result import Analysis

RESEARCH_ONLY = "For research, not diagnosis."

_MAX_PRINTED = 20
_HEADER = "  #     x_mm    y_mm    z_mm  diameter_mm  side   type          score  malignancy"


def summary_of(result: "Analysis") -> str:
    """A line for each of the first findings, and the loader's notes."""
    findings = result.findings
    lines = [f"{result.scan.patient_id or 'Scan'}: {len(findings)} nodule(s). {RESEARCH_ONLY}"]
    if findings:
        lines += [_HEADER, *map(_line, findings[:_MAX_PRINTED])]
    if len(findings) > _MAX_PRINTED:
        lines.append(f"and {len(findings) - _MAX_PRINTED} more")
    return "\n".join([*lines, *(f"Note: {note}" for note in result.scan.notes)])


def _line(finding: Finding) -> str:
    place = "".join(f"{value:8.1f}" for value in finding.center_mm)
    score = "-" if math.isnan(finding.score) else f"{finding.score:.2f}"
    return (
        f"{finding.number:3} {place}{finding.diameter_mm:13.1f}  {finding.side:7}{finding.type:14}"
        f"{score:>5}  {finding.assessment.malignancy:.2f} {finding.assessment.label}"
    )


def figure_of(result: "Analysis") -> "Figure":
    """The figure of `Analysis.plot`. Matplotlib is imported only now, since the command does without it."""
    from ctlung.report.figures import plot_scan

    return plot_scan(result.scan, result.lungs, result.findings)


def page_of(result: "Analysis") -> str:
    """The HTML of ``report.html``."""
    assessments = [finding.assessment for finding in result.findings]
    searched = result.settings.min_score is not None
    return scan_page(
        result.scan, result.lungs, result.findings, assessments, result.settings.stated, searched=searched
    )
