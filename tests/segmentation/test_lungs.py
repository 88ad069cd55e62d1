from dataclasses import replace

import numpy as np
import pytest

from ctlung import InputError, Scan, segment_lungs
from ctlung.segmentation import segment_body
from ctlung.synthetic import SyntheticNodule, make_chest


@pytest.fixture(scope="module")
def chest():
    return make_chest()


@pytest.fixture(scope="module")
def real(real_scans):
    scan = real_scans["LIDC-IDRI-0001"]
    return scan, segment_lungs(scan)


def at(labels, scan, point_mm):
    return labels[tuple(np.rint(scan.to_index(point_mm)).astype(int))]


def test_each_lung_matches_the_truth(chest, dice):
    lungs = segment_lungs(chest.scan)
    assert lungs.dtype == np.uint8
    assert min(dice(lungs == side, chest.lungs == side) for side in (1, 2)) > 0.97


def test_airways_bowel_and_outside_air_stay_out(chest):
    other_air = (chest.scan.hu < -900) & (chest.lungs == 0)
    assert (segment_lungs(chest.scan)[other_air] > 0).sum() * chest.scan.voxel_volume_mm3 < 5000


def test_nodules_are_inside_also_on_the_pleura(chest):
    lungs = segment_lungs(chest.scan)
    assert min((lungs[chest.nodule_labels == n + 1] > 0).mean() for n in range(len(chest.nodules))) > 0.85


@pytest.mark.parametrize(
    ("centre", "diameter"), [((-105, 10, 0), 60), ((75, 30, 10), 80), ((-45, 10, 10), 45)]
)
def test_a_mass_on_the_wall_or_the_hilum_is_inside(centre, diameter):
    chest = make_chest([SyntheticNodule(centre, diameter)])
    assert (segment_lungs(chest.scan)[chest.nodule_labels == 1] > 0).mean() > 0.8


@pytest.mark.parametrize(
    "box",
    [np.s_[:55, :, :], np.s_[100:, :, :], np.s_[70:71, :, :], np.s_[:, 150:370, 140:370], np.s_[:, :, :250]],
    ids=["bases", "apices", "one slice", "field inside the chest", "one lung"],
)
def test_part_of_a_real_scan_gives_that_part_of_the_mask(real, box, dice):
    scan, lungs = real
    assert dice(segment_lungs(scan.crop(box)) == 1, lungs[box] == 1) > 0.95


def test_a_round_field_that_cuts_the_lungs(real, dice):
    scan, lungs = real
    rows, columns = np.ogrid[:512, :512]
    field = np.hypot(rows - 270, columns - 256) < 175
    cut = segment_lungs(replace(scan, hu=np.where(field, scan.hu, np.int16(-1024))))
    assert dice(cut > 0, (lungs > 0) & field) > 0.96


@pytest.mark.parametrize("foam_hu", [-960, -890])
def test_a_mattress_in_a_thick_couch_is_no_lung(real, dice, foam_hu):
    scan, lungs = real
    hu = np.pad(scan.hu, [(0, 0), (0, 60), (30, 30)], constant_values=-1000)
    couch = np.full((142, 560), 100)
    couch[14:-14, 14:-14] = foam_hu
    behind = hu[:, 430:, 6:-6]
    behind[:] = np.where(behind > -300, behind, couch)
    found = segment_lungs(replace(scan, hu=hu))
    assert dice(found > 0, np.pad(lungs, [(0, 0), (0, 60), (30, 30)]) > 0) > 0.98


def test_severe_emphysema_is_still_lung(real, dice):
    scan, lungs = real
    darker = np.where((lungs > 0) & (scan.hu < -700), np.maximum(scan.hu - 80, -1024), scan.hu)
    assert dice(segment_lungs(replace(scan, hu=darker)) > 0, lungs > 0) > 0.97


def test_real_tumours_are_in_the_left_lung_and_the_trachea_is_not(real, real_scans):
    scan, lungs = real
    assert at(lungs, scan, (56.2, 86.3, -115.9)) == 2
    assert at(segment_lungs(real_scans["R_004"]), real_scans["R_004"], (71, 25, -164)) == 2
    around_it = np.s_[109:112, 225:245, 225:243]
    trachea = scan.hu[around_it] < -950
    assert trachea.sum() > 300
    assert not lungs[around_it][trachea].any()


def test_a_real_abdomen_has_no_lungs(real):
    with pytest.raises(InputError, match="LIDC-IDRI-0001: no lungs"):
        segment_lungs(real[0].crop(np.s_[:15, :, :]))


@pytest.mark.parametrize("hu", [-1000, 40])
@pytest.mark.parametrize("shape", [(10, 64, 64), (1, 1, 1)])
def test_an_empty_scan_has_no_lungs(hu, shape):
    with pytest.raises(InputError, match="no lungs"):
        segment_lungs(Scan(np.full(shape, hu, np.int16), (2, 1, 1)))


def test_the_body_holds_the_lungs_and_not_the_table(real):
    scan, lungs = real
    body = segment_body(scan.hu[70], scan.spacing_mm[1:])
    assert body[lungs[70] > 0].all()
    table = np.flatnonzero(scan.hu[70, :, 256] > -500)[-1]
    assert np.flatnonzero(body.any(axis=1))[-1] < table - 8


def test_a_scan_that_ends_in_the_dome_of_the_diaphragm_shows_no_mass_there(real):
    scan, lungs = real
    lowest = np.flatnonzero(lungs.any(axis=(1, 2)))[0]
    for stop in range(lowest + 24, lowest + 48, 4):
        part = segment_lungs(scan.crop(np.s_[:stop, :, :]))
        assert np.count_nonzero(part) < 1.05 * np.count_nonzero(lungs[:stop])
