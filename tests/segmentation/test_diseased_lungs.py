"""Lung that is dense, cut off by disease, or alone in the field."""

from dataclasses import replace

import numpy as np
import pytest

from ctlung import detect_nodules, load_mask, load_scan, segment_lungs
from ctlung.nodules import describe_nodule
from ctlung.synthetic import make_chest


@pytest.fixture(scope="module")
def real(data):
    scan = load_scan(data / "thinned/R01-001.nii.gz")
    return scan, segment_lungs(scan)


def with_median_hu(scan, lung, median_hu):
    """The scan with that lung's air scaled toward water, as by oedema."""
    air = lung & (scan.hu < -100)
    denser = scan.hu * (median_hu / np.median(scan.hu[air]))
    return replace(scan, hu=np.where(air, denser, scan.hu).astype(np.int16))


def test_real_lung_above_a_band_of_consolidation_is_lung(data):
    scan = load_scan(data / "thinned/LUNG1-001.nii.gz")
    lungs = segment_lungs(scan)
    # These places in the right apex are model-labelled.
    for point_mm in [(-57, -189, -390), (-54, -192, -378), (-44, -193, -366)]:
        assert lungs[tuple(np.rint(scan.to_index(point_mm)).astype(int))] == 1


def test_an_apex_that_a_band_cuts_off_is_lung():
    chest = make_chest([])
    top = np.flatnonzero((chest.lungs == 1).any(axis=(1, 2)))[-1]
    below_top_mm = (top - np.arange(len(chest.lungs)))[:, None, None] * chest.scan.spacing_mm[0]
    band = (chest.lungs == 1) & (below_top_mm > 22) & (below_top_mm < 62)
    apex = (chest.lungs == 1) & (below_top_mm <= 22)
    lungs = segment_lungs(replace(chest.scan, hu=np.where(band, np.int16(30), chest.scan.hu)))
    assert (lungs[apex] == 1).mean() > 0.9


@pytest.mark.parametrize(("median_hu", "sides"), [(-360, [2]), (-360, [1, 2]), (-520, [1]), (-280, [1])])
def test_a_dense_lung_is_still_lung(real, dice, median_hu, sides):
    scan, lungs = real
    found = segment_lungs(with_median_hu(scan, np.isin(lungs, sides), median_hu))
    assert min(dice(found == side, lungs == side) for side in (1, 2)) > 0.9


@pytest.mark.parametrize("past_midline_mm", [-25, 0, 20])
@pytest.mark.parametrize("side", [1, 2])
def test_one_lung_alone_in_the_field_has_its_own_side(real, dice, side, past_midline_mm):
    scan, lungs = real
    midline = np.mean([np.nonzero(lungs == each)[2].mean() for each in (1, 2)])
    past = past_midline_mm / scan.spacing_mm[2]
    columns = slice(round(midline + past)) if side == 1 else slice(round(midline - past), None)
    box = np.s_[:, :, columns]
    assert dice(segment_lungs(scan.crop(box)) == side, lungs[box] == side) > 0.9


def test_a_nodule_in_a_field_of_the_right_lung_is_on_the_right(real):
    scan, _ = real
    half = scan.crop(np.s_[:, :, : round(scan.to_index((0, 0, 0))[2])])
    tumour = detect_nodules(half)[0]
    assert tumour.center_mm == pytest.approx((-96, -145, -67), abs=5)
    assert tumour.side == "right"
    # Most of the field's own left half is right lung.
    near_midline = np.zeros(half.hu.shape, bool)
    near_midline[tuple(np.rint(half.to_index((-45, -145, -67))).astype(int))] = True
    assert describe_nodule(half, near_midline).side == "right"


@pytest.mark.parametrize("name", ["LCTSC-Case_003", "LCTSC-Case_007"])
def test_the_lungs_match_clinical_contours(data, dice, name):
    folder = data / "chests" / name
    if not folder.exists():
        pytest.skip(f"needs chests/{name} of the full data (see docs/data.md)")
    scan = load_scan(folder / "ct")
    assert dice(segment_lungs(scan) > 0, load_mask(folder / "marks/lungs.nii.gz", scan)) > 0.975
