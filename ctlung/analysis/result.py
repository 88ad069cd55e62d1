"""One scan's result, as data that cannot be changed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctlung.analysis.given import labels_on_grid, require_in_scan, require_numbers, require_scan
from ctlung.analysis.read_only import lock, read_only
from ctlung.analysis.saving import save_analysis
from ctlung.analysis.settings import AnalysisSettings, require_savable
from ctlung.analysis.showing import figure_of, summary_of
from ctlung.analysis.tables import NODULES, in_order, nodule_rows, workbook_layout
from ctlung.errors import InputError
from ctlung.io.files import PathLike
from ctlung.io.tables.writing import as_frame
from ctlung.nodules.finding import Finding
from ctlung.scan import Scan
from ctlung.segmentation.seeds import LEFT
from ctlung.trust.checks import warnings_for

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A scan with its lungs and findings. `analyze` and `analyze_outlines` make one, and so can a script.

    It cannot be changed. Its arrays are read-only, and are copies of any that the caller can still write to.
    Each table that it gives is a copy too.

    Attributes
    ----------
    scan : Scan
        With its ``notes`` of what loading repaired.
    lungs : ndarray
        0 outside, 1 in the right lung, 2 in the left.
    findings : tuple of Finding
        As `assess_nodules` gives them: each a `Nodule` with its outline, number, features and score.
    settings : AnalysisSettings
        Its model is the one that scored the findings.
    path : str
        The scan's place below the input, for the column of that name.
    """

    scan: Scan
    lungs: np.ndarray
    findings: tuple[Finding, ...]
    settings: AnalysisSettings = field(default_factory=AnalysisSettings)
    path: str = ""

    def __post_init__(self) -> None:
        require_scan(self.scan)
        require_savable(self.scan, self.settings, self.path)
        lungs, findings = _checked_lungs(self.scan, self.lungs), tuple(self.findings)
        _check_findings(self.scan, findings, self.settings)
        for name, value in {"scan": self.scan, "lungs": lungs, "findings": findings}.items():
            object.__setattr__(self, name, read_only(value))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling and copying go through the constructor, or they would give writable arrays.
        return Analysis, (self.scan, self.lungs, self.findings, self.settings, self.path)

    def __repr__(self) -> str:
        return summary_of(self)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Why this result may be wrong, each with its figure and what to do. Empty for an ordinary chest."""
        return warnings_for(self.scan, self.lungs, self.findings)

    @property
    def nodules(self) -> "pd.DataFrame":
        """A DataFrame with one row a finding, as in ``nodules.csv``."""
        return as_frame(NODULES, in_order(NODULES, nodule_rows(self)))

    @property
    def features(self) -> "pd.DataFrame":
        """A DataFrame of the same rows with every feature, as in ``features.xlsx``."""
        return self._features.copy()

    @cached_property
    def _features(self) -> "pd.DataFrame":
        layout = workbook_layout(self.settings)
        return as_frame(layout, in_order(layout, nodule_rows(self)))

    @property
    def nodule_labels(self) -> np.ndarray:
        """Each finding's number on the scan's grid. Where two overlap, the earlier one has the voxel."""
        highest = max((finding.number for finding in self.findings), default=0)
        labels = np.zeros(self.scan.hu.shape, np.min_scalar_type(highest))
        for finding in reversed(self.findings):
            labels[finding.box][finding.mask] = finding.number
        return lock(labels)

    def plot(self) -> "Figure":
        """Draw three slices through the first finding, with the lungs and the findings outlined.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return figure_of(self)

    def save(self, folder: PathLike) -> None:
        """Write the tables, masks and report, all or none, and never over a file of someone else's.

        Returns
        -------
        None
        """
        save_analysis(self, folder)


def _checked_lungs(scan: Scan, lungs: np.ndarray) -> np.ndarray:
    labels = labels_on_grid(scan, lungs, "lungs")
    if np.asarray(lungs).dtype == bool or labels.max() > LEFT:
        raise InputError(
            "lungs: must be 1 in the right lung and 2 in the left. ctlung.analyze_outlines takes any mask."
        )
    return labels


def _check_findings(scan: Scan, findings: tuple[Finding, ...], settings: AnalysisSettings) -> None:
    for finding in findings:
        if not isinstance(finding, Finding):
            raise InputError(
                f"findings: holds a {type(finding).__name__}. Give what ctlung.assess_nodules returns."
            )
        require_in_scan(scan, finding, finding.number)
        if finding.assessment.model_name != settings.model.name:
            raise InputError(
                f"Finding {finding.number}: was scored by {finding.assessment.model_name}, but the settings "
                f"name {settings.model.name}. Give AnalysisSettings the model that assess_nodules had."
            )
    require_numbers([finding.number for finding in findings])
