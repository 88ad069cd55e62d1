import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ctlung import InputError, Scan, detect_nodules, load_scan, segment_lungs
from ctlung.nodules import DEFAULT_MIN_SCORE
from ctlung.nodules.describing import axial_axes_mm
from ctlung.synthetic import SyntheticNodule, make_chest


@pytest.fixture(scope="module")
def chest():
    return make_chest()


@pytest.fixture(scope="module")
def found(chest):
    return detect_nodules(chest.scan)


def on(nodules, centre_mm, diameter_mm):
    return [nodule for nodule in nodules if math.dist(nodule.center_mm, centre_mm) < diameter_mm / 2]


def test_each_planted_nodule_is_found_once_and_measured(chest, found):
    for truth in chest.nodules:
        [nodule] = on(found, truth.center_mm, truth.diameter_mm)
        assert nodule.diameter_mm == pytest.approx(truth.diameter_mm, rel=0.2)
        assert nodule.short_axis_mm <= nodule.long_axis_mm
        assert nodule.side == ("left" if truth.center_mm[0] > 0 else "right")
        assert nodule.type == ("solid" if truth.hu > 0 else "ground-glass")
        assert nodule.mean_hu == pytest.approx(chest.scan.hu[nodule.full_mask(chest.scan)].mean())
    assert sum(nodule.score > 0.5 for nodule in found) == len(chest.nodules)
    assert len(found) <= len(chest.nodules) + 3


def test_the_default_is_the_top_of_the_whole_ranking(chest, found):
    ranking = detect_nodules(chest.scan, min_score=0)
    scores = [nodule.score for nodule in ranking]
    assert scores == sorted(scores, reverse=True)
    assert len(ranking) > len(found)
    assert [nodule for nodule in ranking if nodule.score >= DEFAULT_MIN_SCORE] == found


def test_only_the_given_region_is_searched(chest):
    assert {nodule.side for nodule in detect_nodules(chest.scan, chest.lungs * (chest.lungs == 2))} == {
        "left"
    }


def test_a_mask_without_sides_still_gives_them(chest, found):
    assert [n.side for n in detect_nodules(chest.scan, segment_lungs(chest.scan) > 0)] == [
        n.side for n in found
    ]


def test_threads_and_value_types_change_nothing(chest, found, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    again = detect_nodules(replace(chest.scan, hu=np.asfortranarray(chest.scan.hu, np.float32)))
    assert [n.center_mm for n in again] == [n.center_mm for n in found]


@pytest.mark.parametrize(
    ("centre", "diameter"), [((-105, 10, 0), 60), ((75, 30, 10), 80), ((-45, 10, 10), 45)]
)
def test_a_mass_is_the_top_finding_and_one_only(centre, diameter, dice):
    chest = make_chest([SyntheticNodule(centre, diameter)], spacing_mm=(5, 1.25, 1.25))
    nodules, truth = detect_nodules(chest.scan), chest.nodule_labels == 1
    assert dice(nodules[0].full_mask(chest.scan), truth) > 0.7
    assert nodules[0].type == "solid"
    assert not any(truth[other.box][other.mask].mean() > 0.5 for other in nodules[1:])


def test_the_known_tumours_of_the_real_scans_come_first(real_scans):
    top = detect_nodules(real_scans["LIDC-IDRI-0001"])[0]
    assert math.dist(top.center_mm, (56.2, 86.3, -115.9)) < 3
    assert top.diameter_mm == pytest.approx(23.3, rel=0.2)
    top, *others = detect_nodules(real_scans["R_004"])
    assert all(other.diameter_mm < 20 for other in others), "the aorta is no mass"
    assert math.dist(top.center_mm, (71, 25, -164)) < 10
    assert 28 < top.diameter_mm < 45


def test_a_scan_stored_prone_and_feet_first_gives_the_same_findings(chest, found):
    import SimpleITK

    stored = load_scan(SimpleITK.DICOMOrient(chest.scan.to_sitk(), "RAI"))
    np.testing.assert_allclose(
        [n.center_mm for n in detect_nodules(stored)], [n.center_mm for n in found], atol=1e-3
    )


def test_most_real_nodules_are_found_in_their_cubes(data):
    # The shipped models have seen these, so this guards against breakage and is no measure of accuracy.
    hits = []
    for row in pd.read_csv(data / "cubes/cubes.csv").query("luna16_target == 1")[:60].itertuples():
        cube = load_scan(data / f"cubes/image/{row.cube}.nii.gz").crop(np.s_[7:, :59, 3:])
        nodules = detect_nodules(cube, np.ones(cube.hu.shape))
        hits.append(len(on(nodules, (row.x_mm, row.y_mm, row.z_mm), row.diameter_mm)) == 1)
    assert np.mean(hits) > 0.85


def test_one_slice_is_searched(chest):
    level = round(chest.scan.to_index(chest.nodules[0].center_mm)[0])
    one = chest.scan.crop(np.s_[level : level + 1, :, :])
    assert on(detect_nodules(one, segment_lungs(one)), chest.nodules[0].center_mm, 20)


@pytest.mark.parametrize("shape", [(20, 30, 30), (1, 1, 1)])
def test_plain_lung_has_no_findings(shape):
    assert detect_nodules(Scan(np.full(shape, -850, np.int16), (1, 1, 1)), np.ones(shape), 0) == []


def test_bad_arguments_are_named(chest):
    for arguments, message in [
        ({"min_score": 50}, "min_score is 50"),
        ({"lungs": np.ones((2, 2, 2))}, "shape"),
        ({"lungs": 0 * chest.lungs}, "empty"),
    ]:
        with pytest.raises(InputError, match=message):
            detect_nodules(chest.scan, **arguments)


@pytest.mark.parametrize("angle", [0, 0.5, 1.2])
def test_the_axes_of_an_ellipse_on_oblong_pixels(angle):
    y, x = (np.indices((80, 60)) - 30.3) * np.array([0.5, 0.8])[:, None, None]
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    mask = np.stack([np.hypot(u, v) < 7, np.hypot(u / 12, v / 5) < 1])
    assert axial_axes_mm(mask, (0.5, 0.8)) == pytest.approx((24, 10), abs=0.7)


@pytest.mark.parametrize("diameter_mm", [8, 14, 22])
def test_nodules_half_sunk_in_the_pleura_are_found(diameter_mm):
    # On the right and the left wall, and at the back.
    centers_mm = [(-125, 0, -30), (125, 0, -30), (60, 79, -20)]
    scan = make_chest([SyntheticNodule(center_mm, diameter_mm) for center_mm in centers_mm]).scan
    found_mm = np.array([found.center_mm for found in detect_nodules(scan)])
    for center_mm in centers_mm:
        assert np.linalg.norm(found_mm - center_mm, axis=1).min() < diameter_mm / 2
