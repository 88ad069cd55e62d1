"""One scan's lungs, nodules, features and scores, and the files that hold them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctlung.analysis.layout import FACTS, feature_layout
from ctlung.errors import InputError
from ctlung.features.sets import GlcmSettings, Measurement, chosen_sets
from ctlung.inputs.regions import cut_out
from ctlung.io.atomic import own_files
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.io.marks.masks import save_mask
from ctlung.io.tables.writing import Layout, Row, as_frame, write_rows
from ctlung.nodules.detection.detector import DEFAULT_MIN_SCORE, Detector
from ctlung.nodules.malignancy.scoring import MalignancyModel
from ctlung.report.scan_page import Assessment, scan_page
from ctlung.scan import Scan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# Every file that a scan's or a collection's results can have.
RESULT_FILES = (
    "nodules.csv",
    "features.xlsx",
    "report.html",
    "lungs.nii.gz",
    "nodules.nii.gz",
    "notes.txt",
    "nodules.seg.dcm",
    "luna16.csv",
    "scans.csv",
    "failures.csv",
)
_OF_NODULE = (
    "diameter_mm",
    "volume_mm3",
    "long_axis_mm",
    "short_axis_mm",
    "mean_hu",
    "side",
    "type",
    "score",
)
_COLUMNS = (
    "patient_id",
    "nodule",
    "series_uid",
    "x_mm",
    "y_mm",
    "z_mm",
    *_OF_NODULE,
    "malignancy",
    "label",
    "path",
)
NODULES = Layout({name: FACTS[name][0] for name in _COLUMNS})
LUNA16 = Layout({"seriesuid": str} | dict.fromkeys(("coordX", "coordY", "coordZ", "probability"), float))
_MAX_PRINTED = 20


@dataclass(frozen=True)
class Settings:
    """Everything that decides a scan's results."""

    model: MalignancyModel
    min_score: float | None = None
    seg: bool = False
    luna16: bool = False
    rescale: Rescale | None = None
    bridge_gaps: bool = False

    @property
    def stated(self) -> dict[str, object]:
        return {
            "Malignancy model": self.model.name,
            "Malignant from": f"{self.model.threshold:.3g}",
            "Least detection score": DEFAULT_MIN_SCORE if self.min_score is None else self.min_score,
        }

    @property
    def layout(self) -> Layout:
        identifiers = (*_COLUMNS[:3], "path", "label")
        return feature_layout(
            "nodules", _COLUMNS, identifiers, chosen_sets(None), GlcmSettings(), self.stated
        )


class Analysis:
    """What `ctlung.analyze` found in one scan.

    Attributes
    ----------
    nodules : DataFrame
        One row a nodule, best first, as in ``nodules.csv``.
    features : DataFrame
        The same rows with every feature, as in ``features.xlsx``.
    scan : Scan
        With its ``notes`` of what loading repaired.
    lungs : ndarray
        0 outside, 1 in the right lung, 2 in the left.
    findings : list of Nodule
        The rows' outlines.
    """

    def __init__(self, scan: Scan, path: str, settings: Settings) -> None:
        if settings.seg and not (scan.source and scan.source.files):
            raise InputError(
                f"{path or 'The scan'}: is not DICOM, so no SEG can refer to it. Leave out --seg."
            )
        self.scan, self._settings = scan, settings
        self.lungs, self.findings = Detector.shipped().search(scan, None, settings.min_score)
        self._assessments: list[Assessment] = []
        self._rows: list[Row] = []
        for number, nodule in enumerate(self.findings, 1):
            near, mask = cut_out(scan, nodule.box, nodule.mask)
            measurement = Measurement(near, mask)
            features = measurement.features().values()
            empty_because = measurement.empty_because
            assessment = settings.model.assess(settings.model.measure(near, mask, measurement))
            malignancy, label = assessment.malignancy, assessment.label
            self._assessments.append(Assessment(malignancy, label, assessment.drivers))
            measured = [*nodule.center_mm, *(getattr(nodule, name) for name in _OF_NODULE), malignancy]
            cells = [cell if isinstance(cell, str) else float(cell) for cell in measured]
            self._rows.append(
                [scan.patient_id, number, scan.series_uid, *cells, label, path, empty_because, *features]
            )

    @cached_property
    def nodules(self) -> "pd.DataFrame":
        return as_frame(NODULES, map(nodule_row, self._rows))

    @cached_property
    def features(self) -> "pd.DataFrame":
        return as_frame(self._settings.layout, self._rows)

    @property
    def nodule_labels(self) -> np.ndarray:
        """Each nodule's number on the scan's grid. Where two overlap, the better one has the voxel."""
        labels = np.zeros(self.scan.hu.shape, np.min_scalar_type(len(self.findings)))
        for number, nodule in reversed(list(enumerate(self.findings, 1))):
            labels[nodule.box][nodule.mask] = number
        return labels

    def plot(self) -> "Figure":
        """The scan with its lungs and findings, as a Matplotlib figure."""
        from ctlung.report.figures import plot_scan

        return plot_scan(self.scan, self.lungs, self.findings)

    def save(self, folder: PathLike) -> None:
        """Write the tables, masks and report, all or none, and never over a file of someone else's."""
        with own_files(Path(folder).expanduser(), RESULT_FILES) as staging:
            write_files(self, staging)

    def __repr__(self) -> str:
        name = self.scan.patient_id or "Scan"
        lines = [f"{name}: {len(self.findings)} nodule(s). For research, not diagnosis."]
        if self.findings:
            lines.append("  #     x_mm    y_mm    z_mm  diameter_mm  side   type          score  malignancy")
        for number, found in enumerate(self.findings[:_MAX_PRINTED], 1):
            place = "".join(f"{value:8.1f}" for value in found.center_mm)
            assessment = self._assessments[number - 1]
            lines.append(
                f"{number:3} {place}{found.diameter_mm:13.1f}  {found.side:7}{found.type:14}"
                f"{found.score:5.2f}  {assessment.malignancy:.2f} {assessment.label}"
            )
        if len(self.findings) > _MAX_PRINTED:
            lines.append(f"and {len(self.findings) - _MAX_PRINTED} more")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.scan.notes)])


def nodule_row(row: Row) -> Row:
    return row[: len(_COLUMNS)]


def record_of(analysis: Analysis) -> dict[str, Any]:
    """What a collection's tables need of a scan, as plain data."""
    scan, marks = analysis.scan, []
    if analysis._settings.luna16:
        from ctlung.evaluation.froc import luna16_table

        table = luna16_table(analysis.findings, scan.series_uid or scan.patient_id)
        marks = table[list(LUNA16.columns)].astype(object).to_numpy().tolist()
    return {"rows": analysis._rows, "luna16": marks, "notes": " ".join(scan.notes)}


def write_files(analysis: Analysis, folder: Path) -> None:
    scan, settings, labels = analysis.scan, analysis._settings, analysis.nodule_labels
    write_rows(folder / "nodules.csv", NODULES, map(nodule_row, analysis._rows))
    write_rows(folder / "features.xlsx", settings.layout, analysis._rows)
    save_mask(analysis.lungs, scan, folder / "lungs.nii.gz")
    save_mask(labels, scan, folder / "nodules.nii.gz")
    notes = scan.notes or ("Loading repaired nothing and left nothing out.",)
    (folder / "notes.txt").write_text("\n".join([*notes, ""]), encoding="utf-8", errors="replace")
    page = scan_page(scan, analysis.lungs, analysis.findings, analysis._assessments, settings.stated)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    if settings.luna16:
        write_rows(folder / "luna16.csv", LUNA16, record_of(analysis)["luna16"])
    if settings.seg:
        from ctlung.io.marks.dicom_seg import save_seg

        save_seg(labels, scan, folder / "nodules.seg.dcm")
