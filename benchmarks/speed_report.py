"""The pages and figures. None has a peer."""

import io
import subprocess
import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ctlung
from benchmarks.timing import Row, measure
from ctlung import report
from ctlung.evaluation.froc import Froc
from ctlung.report.scan_page import Assessment, scan_page
from ctlung.report.table_pages import index_page
from training.run import data_folder

# What the page imports beyond the analysis, and a first page's compiling of its templates.
FIRST_USE = """
import time, numpy, ctlung.nodules.nodule
start = time.perf_counter()
from ctlung.report.scan_page import scan_page
scan_page(ctlung.Scan(numpy.zeros((1, 8, 8)), (1, 1, 1)), numpy.ones((1, 8, 8)), [], [])
print(time.perf_counter() - start)
"""


def page_row(scan: ctlung.Scan, findings: int) -> Row:
    lungs = ctlung.segment_lungs(scan)
    nodules = ctlung.detect_nodules(scan, lungs, min_score=0)[:findings]
    assessments = [Assessment(0.5, "benign")] * len(nodules)
    job = f"Scan report, {len(scan.hu)} slices, {len(nodules)} findings"
    return measure(job, lambda: scan_page(scan, lungs, nodules, assessments), repeats=3)


def figure_row(job: str, draw: Callable[[], Figure]) -> Row:
    return measure(f"{job}, saved as PNG", lambda: draw().savefig(io.BytesIO()), repeats=2)


def rows() -> Iterator[Row]:
    yield Row("Scan report, imports", float(subprocess.check_output([sys.executable, "-c", FIRST_USE])))
    yield page_row(ctlung.load_scan(ctlung.synthetic.sample_path()), 4)
    scan = ctlung.load_scan(data_folder() / "scans/LIDC-IDRI-0001")
    yield page_row(scan, 4)
    yield page_row(scan, 20)

    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1000, 6))).assign(report="report.html")
    yield measure("Index of 1,000 scans", lambda: index_page(table))
    lungs, image = ctlung.segment_lungs(scan), scan.hu[60]
    roc = ctlung.evaluation.roc_curve(rng.random(10_000) < 0.5, rng.random(10_000))
    froc = Froc(list(rng.random((888, 2))), list(rng.random((888, 50))))
    yield figure_row("plot_scan", lambda: report.plot_scan(scan, lungs))
    yield figure_row("plot_kapur_steps", lambda: report.plot_kapur_steps(image, 0, image > 0, image > 0))
    yield figure_row("plot_glcm, 256 levels", lambda: report.plot_glcm(rng.random((256, 256))))
    yield figure_row("plot_roc, 10,000 cases", lambda: report.plot_roc(roc))
    yield figure_row("plot_froc, 888 scans", lambda: report.plot_froc(froc))
