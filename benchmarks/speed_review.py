"""The viewer on a scan of 500 slices, timed at its server. None has a peer."""

import itertools
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

import ctlung
from benchmarks.timing import Row, measure
from training.run import data_folder

SLICES = 500
# A person looks at the first finding for at least so long, and meanwhile the viewer prepares.
FIRST_LOOK_SECONDS = 4


def write_result(folder: Path) -> ctlung.Analysis:
    """Of a real scan whose slices are repeated, as DICOM."""
    scan = ctlung.load_scan(data_folder() / "scans/LIDC-IDRI-0001")
    step_mm = scan.spacing_mm[0] * len(scan.hu) / SLICES
    hu = scan.hu[np.arange(SLICES) * len(scan.hu) // SLICES]
    ctlung.io.save_dicom(replace(scan, hu=hu, spacing_mm=(step_mm, *scan.spacing_mm[1:])), folder / "ct")
    return ctlung.analyze(folder / "ct", output=folder / "out")


def ask(url: str, body: dict[str, object] | None = None) -> bytes:
    headers = {"Origin": "/".join(url.split("/")[:3]), "Content-Type": "application/json"}
    return (
        build_opener(ProxyHandler({})).open(Request(url, body and json.dumps(body).encode(), headers)).read()
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        result = write_result(Path(folder))
        command = [sys.executable, "-m", "ctlung", "review", f"{folder}/out", "--no-browser"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                scan_url = process.stdout.readline().split()[-1] + "scans/0"
                for path in ("", "/0/250/0", "/1/250/0", "/2/250/0"):
                    ask(scan_url + path)
                yield Row(
                    "`ctlung review`, 500 slices: from the command to three pictures",
                    time.perf_counter() - start,
                )
                time.sleep(FIRST_LOOK_SECONDS)
                yield from picture_rows(scan_url)
                yield from decision_rows(scan_url, result)
            finally:
                process.send_signal(signal.SIGTERM)


def picture_rows(scan_url: str) -> Iterator[Row]:
    indices = itertools.count(150)
    for name, plane, slab_mm in (
        ("an axial slice", 0, 0),
        ("a sagittal slice", 2, 0),
        ("a sagittal slab", 2, 10),
    ):
        yield measure(
            f"The viewer serves {name}",
            lambda end=(plane, slab_mm): ask(f"{scan_url}/{end[0]}/{next(indices)}/{end[1]}"),
        )


def decision_rows(scan_url: str, result: ctlung.Analysis) -> Iterator[Row]:
    finding = result.findings[0]
    voxel = result.scan.to_index(finding.center_mm).tolist()
    decisions = {
        "rejects a finding": {"action": "reject", "number": finding.number},
        f"adds a nodule of {finding.diameter_mm:.0f} mm": {
            "action": "add",
            "voxel": voxel,
            "plane": 0,
            "slab_mm": 0,
        },
    }
    for revision, (name, body) in enumerate(decisions.items()):
        start = time.perf_counter()
        ask(scan_url, body | {"revision": revision})
        yield Row(f"The viewer {name}, and saves that", time.perf_counter() - start)
