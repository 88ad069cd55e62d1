"""What is found in whole real scans, and how much else.

The shipped models learned from most of them, so these tests guard against breakage and measure no accuracy.
The limits on unmarked findings are ceilings: they say nothing for the findings under them.
"""

import math
from functools import cache

import pandas as pd
import pytest

from ctlung import detect_nodules, load_scan
from ctlung.io import load_annotations

# For each LIDC scan, the findings that no reader marked in any way may number this many.
MAX_UNMARKED = {
    "LIDC-IDRI-0001": 0,
    "LIDC-IDRI-0002": 0,
    "LIDC-IDRI-0003": 1,
    "LIDC-IDRI-0004": 0,
    "LIDC-IDRI-0005": 0,
    "LIDC-IDRI-0006": 2,
    "LIDC-IDRI-0007": 0,
    "LIDC-IDRI-0008": 0,
    "LIDC-IDRI-0009": 0,
    "LIDC-IDRI-0010": 0,
    "LIDC-IDRI-0295": 0,
    "LIDC-IDRI-0350": 0,
}
# LUNA16 gives this diameter to the findings that readers marked with a point.
POINT_MARK_MM = 10
# Model-labelled disease that nobody marked, as (center_mm, diameter_mm): two patches of consolidation.
DISEASED = {"thinned/LUNG1-001.nii.gz": [((-52, -180, -398), 80), ((65, -288, -489), 20)]}


@pytest.fixture(scope="module")
def findings(data):
    """The findings of a scan, by its path in the data folder."""

    @cache
    def find(path):
        if not (data / path).exists():
            pytest.skip(f"needs {path} of the full data (see docs/data.md)")
        scan = load_scan(data / path)
        return scan.series_uid, detect_nodules(scan)

    return find


@pytest.fixture(scope="module")
def luna16(data):
    """LUNA16's targets, and the other findings that some reader marked."""
    return [pd.read_csv(data / "luna16" / name) for name in ("annotations.csv", "annotations_excluded.csv")]


def marks_of(table, series_uid):
    """Pairs of (center_mm, diameter_mm)."""
    return [
        ((row.coordX, row.coordY, row.coordZ), row.diameter_mm if row.diameter_mm > 0 else POINT_MARK_MM)
        for row in table[table.seriesuid == series_uid].itertuples()
    ]


def hits(nodule, center_mm, diameter_mm):
    return math.dist(nodule.center_mm, center_mm) < diameter_mm / 2


@pytest.mark.parametrize("name", MAX_UNMARKED)
def test_luna16s_targets_are_found_once_and_little_that_nobody_marked(findings, luna16, name):
    series_uid, nodules = findings(f"scans/{name}")
    targets, others = (marks_of(table, series_uid) for table in luna16)
    assert targets or others
    for center_mm, diameter_mm in targets:
        [found] = [nodule for nodule in nodules if hits(nodule, center_mm, diameter_mm)]
        assert found.diameter_mm == pytest.approx(diameter_mm, rel=0.25)
    unmarked = [nodule for nodule in nodules if not any(hits(nodule, *mark) for mark in targets + others)]
    assert len(unmarked) <= MAX_UNMARKED[name]


@pytest.mark.parametrize("name", [f"LIDC-IDRI-{number:04}" for number in (1, 3, 4, 5, 6, 7, 8, 10, 350)])
def test_what_most_readers_outlined_is_outlined_alike(data, findings, dice, name):
    _, nodules = findings(f"scans/{name}")
    scan = load_scan(data / "scans" / name)
    agreed = [nodule for nodule in load_annotations(scan).nodules if nodule.readers >= 3]
    assert agreed
    for truth in agreed:
        [found] = [nodule for nodule in nodules if hits(nodule, truth.center_mm, truth.diameter_mm)]
        assert dice(found.full_mask(scan), truth.full_mask(scan)) > 0.7


# LUNG1-001's tumour is the GTV of its RTSTRUCT. The other three are model-labelled; R_004's size is that of
# its voxels above -400 HU.
@pytest.mark.parametrize(
    ("path", "center_mm", "diameter_mm", "max_others", "max_large_others"),
    [
        ("scans/R_004", (71, 25, -164), 41, 2, 0),
        ("thinned/LUNG1-001.nii.gz", (82, -201, -457), 67, 3, 0),
        ("thinned/R01-001.nii.gz", (-96, -145, -67), 14, 4, 0),
        ("thinned/LCTSC-Case_008.nii.gz", (98, -144, -505), 15, 4, 0),
    ],
)
def test_the_tumour_of_another_collections_chest_comes_first(
    findings, path, center_mm, diameter_mm, max_others, max_large_others
):
    _, (first, *others) = findings(path)
    assert hits(first, center_mm, diameter_mm)
    assert first.diameter_mm == pytest.approx(diameter_mm, rel=0.25)
    others = [other for other in others if not any(hits(other, *area) for area in DISEASED.get(path, []))]
    assert len(others) <= max_others
    assert sum(other.diameter_mm >= 15 for other in others) <= max_large_others
