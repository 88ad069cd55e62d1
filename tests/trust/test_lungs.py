import re

import numpy as np
import pytest


def numbers_in(warning):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", warning)]


def volume_ml(chest, mask):
    return np.count_nonzero(mask) * chest.scan.voxel_volume_mm3 / 1000


def test_the_bases_alone_are_too_little(chest, warnings_with):
    (warning,) = warnings_with(chest.scan.hu[:25], chest.lungs[:25])
    height_mm = 2.5 * chest.lungs[:25].any(axis=(1, 2)).sum()
    assert "too little" in warning
    assert numbers_in(warning) == pytest.approx([volume_ml(chest, chest.lungs[:25]), height_mm], rel=0.07)


def test_a_slab_of_wide_lungs_is_too_little(chest, warnings_with):
    (warning,) = warnings_with(chest.scan.hu[25:61], chest.lungs[25:61])
    assert numbers_in(warning)[0] > 2000 and "over 90 mm" in warning


@pytest.mark.parametrize(("label", "side"), [(1, "right"), (2, "left")])
def test_a_missing_lung_is_named(chest, warnings_with, label, side):
    lungs = np.where(chest.lungs == label, 0, chest.lungs)
    (warning,) = warnings_with(np.where(chest.lungs == label, 40, chest.scan.hu), lungs)
    assert warning.startswith(f"The {side} lung is missing")
    assert numbers_in(warning) == pytest.approx([0, volume_ml(chest, lungs)], rel=0.02)


def test_a_very_dense_lung_is_named(chest, warnings_with):
    hu = np.where(chest.lungs == 2, chest.scan.hu // 2, chest.scan.hu)
    (warning,) = (warning for warning in warnings_with(hu) if "very dense" in warning)
    assert "the left lung" in warning and "right" not in warning
    assert numbers_in(warning)[0] == pytest.approx(np.median(hu[chest.lungs == 2]), abs=3)


def test_a_shallow_breath_and_gravity_pass(chest, warnings_with, place_mm):
    air_left = np.interp(place_mm[1], (-80, 80), (0.95, 0.7))
    assert warnings_with(np.where(chest.lungs > 0, chest.scan.hu * air_left, chest.scan.hu)) == ()


@pytest.fixture
def with_ground_glass(chest, warnings_with):
    return lambda where: warnings_with(np.where(where & (chest.lungs > 0), -450, chest.scan.hu))


def test_patches_are_widespread_in_both_lungs_but_not_in_one(with_ground_glass, place_mm):
    x, y, z = place_mm
    right, left = (np.sqrt((x - center) ** 2 + (y - 30) ** 2 + (z + 20) ** 2) < 22 for center in (-105, 105))
    assert with_ground_glass(right) == ()
    (warning,) = with_ground_glass(right | left)
    assert "widespread" in warning and all(1 < percent < 6 for percent in numbers_in(warning))


def test_a_whole_lobe_is_widespread(with_ground_glass, place_mm):
    x, _, z = place_mm
    (warning,) = with_ground_glass((x < 0) & (z > 20))
    right_percent, left_percent = numbers_in(warning)
    assert 20 < right_percent < 45 and left_percent < 1
