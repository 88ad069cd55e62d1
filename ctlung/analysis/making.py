"""Make one scan's result, by detection or from given outlines."""

import numpy as np

from ctlung._types import checks_types
from ctlung.analysis.assessing import assess_nodules
from ctlung.analysis.given import Outlines, lungs_by_side, nodules_by_number
from ctlung.analysis.read_only import lock
from ctlung.analysis.result import Analysis
from ctlung.analysis.settings import AnalysisSettings, require_savable
from ctlung.io.options import LoadOptions
from ctlung.io.sources import ScanSource
from ctlung.nodules.detection.detector import Detector
from ctlung.nodules.finding import Finding
from ctlung.nodules.malignancy.scoring import ModelChoice
from ctlung.scan import Scan


def analyze_scan(scan: Scan, settings: AnalysisSettings) -> Analysis:
    """Detect and assess the nodules of a caller's scan."""
    lungs, findings = _detect_and_assess(scan, settings, "")
    return Analysis(scan, lungs, findings, settings)


def analyze_source(
    source: ScanSource, path: str, loading: LoadOptions, settings: AnalysisSettings
) -> Analysis:
    """Load the scan that lies at ``path`` below the input, and detect and assess its nodules."""
    scan = source.load_with(loading)
    lungs, findings = _detect_and_assess(scan, settings, path)
    lock(scan.hu)
    return Analysis(scan, lungs, findings, settings, path)


def _detect_and_assess(
    scan: Scan, settings: AnalysisSettings, path: str
) -> tuple[np.ndarray, tuple[Finding, ...]]:
    require_savable(scan, settings, path)
    lungs, nodules = Detector.shipped().search(scan, None, settings.min_score)
    return lock(lungs), assess_nodules(scan, nodules, settings.model)


@checks_types
def analyze_outlines(
    scan: Scan,
    lungs: np.ndarray | None,
    outlines: Outlines,
    model: ModelChoice = None,
    *,
    seg: bool = False,
    luna16: bool = False,
) -> Analysis:
    """Measure and score your own outlines, with your own lungs. Nothing is detected, and no voxel changes.

    Parameters
    ----------
    scan : Scan
    lungs : ndarray or None
        1 in the right lung and 2 in the left; or one mask of both, whose sides are then found. With None,
        `segment_lungs` gives them.
    outlines
        Masks, a label volume or Nodules, as in `assess_nodules`.
    model : optional
        The malignancy model, as in `predict_malignancy`.
    seg, luna16 : bool
        Also save the nodules as DICOM SEG, or in LUNA16's CSV form.

    Returns
    -------
    Analysis
        With the same tables, report and files as `analyze` gives.

    Examples
    --------
    >>> from ctlung.synthetic import make_chest
    >>> chest = make_chest(spacing_mm=(5, 2.5, 2.5))
    >>> result = analyze_outlines(chest.scan, chest.lungs, {7: chest.nodule_labels == 1})
    >>> result.nodules[["nodule", "side", "label"]].to_numpy().tolist()
    [[7, 'right', 'malignant']]
    """
    settings = AnalysisSettings(model, seg=seg, luna16=luna16)
    require_savable(scan, settings, "")
    scan.require_calibration()
    lungs = lungs_by_side(scan, lungs)
    nodules = nodules_by_number(scan, outlines, lungs)
    return Analysis(scan, lungs, assess_nodules(scan, nodules, settings.model), settings)
