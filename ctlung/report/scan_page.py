"""One scan's report: a single HTML page that needs nothing beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ctlung.nodules.nodule import Nodule
from ctlung.report.panels import WINDOWS_HU, close_up, projection, whole_slice
from ctlung.report.rendering import render
from ctlung.report.views import CORONAL, LUNG_COLOURS, PLANES, SAGITTAL
from ctlung.scan import Scan

_MAX_DRIVERS = 6
_MAX_FRAMES = 48
_MIN_PROJECTED_MM = 50  # a thinner slab would show as a line
# A whole ranking has hundreds of findings. Past this many, each gets only its three central views.
_MAX_IN_FULL = 20


@dataclass(frozen=True)
class Assessment:
    """What a malignancy model made of one nodule.

    Each of the ``drivers`` is a feature's name, its value, and how far it moved the log-odds of malignancy.
    """

    malignancy: float
    label: str
    drivers: Sequence[tuple[str, float, float]] = ()


def scan_page(
    scan: Scan,
    lungs: np.ndarray,
    nodules: Sequence[Nodule],
    assessments: Sequence[Assessment],
    about: Mapping[str, object] | None = None,
) -> str:
    """The report's HTML. ``assessments`` follow ``nodules``; ``about`` lists the settings that made them."""
    lungs = np.asarray(lungs, np.uint8)
    findings = []
    for number, (nodule, assessment) in enumerate(zip(nodules, assessments, strict=True), 1):
        in_full = number <= _MAX_IN_FULL
        panels = [close_up(scan, nodule, plane, _MAX_FRAMES if in_full else 1) for plane in PLANES]
        if in_full:
            panels.insert(0, whole_slice(scan, lungs, number, nodule))
        drivers = [driver for driver in assessment.drivers if abs(driver[2]) > 0]
        drivers.sort(key=lambda driver: -abs(driver[2]))
        findings.append((nodule, assessment, panels, drivers[:_MAX_DRIVERS]))

    overview = []
    if len(scan.hu) * scan.spacing_mm[0] >= _MIN_PROJECTED_MM:
        views = {"From the front": CORONAL, "From the left": SAGITTAL}
        overview = [projection(scan, lungs, nodules, plane, title) for title, plane in views.items()]
    if not (overview and findings):
        overview.append(whole_slice(scan, lungs))
    return render(
        "scan.html",
        scan=scan,
        litres=[_count(lungs, label) * scan.voxel_volume_mm3 / 1e6 for label in LUNG_COLOURS],
        colours=LUNG_COLOURS,
        windows=WINDOWS_HU,
        overview=overview,
        findings=findings,
        about=about or {},
    )


def _count(lungs: np.ndarray, label: int) -> int:
    return sum(int(np.count_nonzero(labels == label)) for labels in lungs)
