"""The whole job: from scans to classified nodules."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ctlung._types import checks_types
from ctlung.analysis.collection.making import analyze_collection
from ctlung.analysis.collection.result import CollectionAnalysis
from ctlung.analysis.collection.store import ScanJob
from ctlung.analysis.making import analyze_scan, analyze_source
from ctlung.analysis.result import Analysis
from ctlung.analysis.saving import RESULT_FILES
from ctlung.analysis.settings import AnalysisSettings
from ctlung.batch.runner import check_workers
from ctlung.errors import InputError
from ctlung.inputs.options import given, require_keywords
from ctlung.inputs.search import list_input, relative_path
from ctlung.io.files import PathLike
from ctlung.io.loading import choose_series, scan_from_image
from ctlung.io.options import LoadKeywords, LoadOptions
from ctlung.io.ownership import require_own
from ctlung.nodules.detection.detector import DEFAULT_MIN_SCORE
from ctlung.nodules.malignancy.scoring import ModelChoice
from ctlung.scan import Scan

if TYPE_CHECKING:
    import SimpleITK


@checks_types
def analyze(
    path: "PathLike | Scan | SimpleITK.Image",
    model: ModelChoice = None,
    *,
    output: PathLike | None = None,
    min_score: float | None = None,
    seg: bool = False,
    luna16: bool = False,
    series: str | None = None,
    workers: int | None = None,
    dask: str | None = None,
    **keywords: Unpack[LoadKeywords],
) -> Analysis | CollectionAnalysis:
    """Find, outline, measure and score the nodules of one scan, or of every scan under a folder.

    Either result has ``nodules``, a DataFrame with one row a nodule, and ``save(folder)``. One scan that
    cannot be used raises `InputError`; in a collection it becomes a row of ``failures``, and the rest finish.

    Parameters
    ----------
    path : path, Scan or SimpleITK.Image
        Whatever `ctlung.load_scan` takes, or a folder with any number of scans.
    model : str or path, optional
        The malignancy model, as in `ctlung.predict_malignancy`.
    output : path, optional
        A folder to save in. With it, a collection that was stopped resumes.
    min_score : float, optional
        As in `ctlung.detect_nodules`.
    seg, luna16 : bool
        Also save the nodules as DICOM SEG, or in LUNA16's CSV form.
    series, rescale, bridge_gaps, spacing_mm, orientation
        As in `ctlung.load_scan`.
    workers : int, optional
        Processes for a collection. By default one a core; 1 works in this process.
    dask : str, optional
        The address of a Dask scheduler for a collection. Its workers see the input at the same path.

    Returns
    -------
    Analysis or CollectionAnalysis
        The first for one scan, and the second for several.
    """
    require_keywords("analyze", keywords, LoadKeywords)
    check_workers(workers, dask)
    settings = AnalysisSettings(model, DEFAULT_MIN_SCORE if min_score is None else min_score, seg, luna16)
    loading = LoadOptions(**keywords)
    folder = None if output is None else Path(output).expanduser().absolute()
    if folder:
        require_own(folder, RESULT_FILES)

    result: Analysis | CollectionAnalysis
    if isinstance(path, Scan):
        if unused := [*given(loading), *([] if series is None else ["series"])]:
            raise InputError(f"{unused[0]} applies to loading, but a Scan is given. Pass it to load_scan.")
        result = analyze_scan(path, settings)
    elif not isinstance(path, str | os.PathLike):
        if series is not None:
            raise InputError("series chooses among files, but an image is given. Leave it out.")
        result = analyze_scan(scan_from_image(path, loading), settings)
    else:
        listing = list_input(path)
        sources = listing.require_scans()
        if series is not None:
            sources = [choose_series(sources, series, path)]
        jobs = [ScanJob(relative_path(source.path, path), source) for source in sources]
        if len(jobs) == 1:
            result = analyze_source(jobs[0].source, jobs[0].path, loading, settings)
        else:
            result = analyze_collection(jobs, listing, loading, settings, folder, workers=workers, dask=dask)
    if folder:
        result.save(folder)
    return result
