import re

import numpy as np
import pytest

from ctlung.nodules import describe_nodule


@pytest.fixture
def with_filled(chest, warnings_with):
    """The warnings once a part of the lungs is filled, and so is no longer in their mask."""

    def run(where, hu=30, **more):
        filled = where & (chest.lungs > 0)
        return warnings_with(np.where(filled, hu, chest.scan.hu), chest.lungs * ~filled, **more)

    return run


@pytest.mark.parametrize(("label", "side"), [(1, "right"), (2, "left")])
def test_a_filled_apex_is_measured_and_placed(chest, with_filled, place_mm, label, side):
    apex = (chest.lungs == label) & (place_mm[2] > 60)
    (warning,) = with_filled(apex)
    volume_ml, *center_mm = re.search(
        rf"(\d+) ml .* {side}, around \((.+?), (.+?), (.+?)\)", warning
    ).groups()
    truth = describe_nodule(chest.scan, apex)
    assert 0.6 < 1000 * float(volume_ml) / truth.volume_mm3 <= 1
    assert np.array(center_mm, float) == pytest.approx(truth.center_mm, abs=6)


def test_a_tumour_that_was_found_is_not_unsearched(chest, with_filled, place_mm):
    apex = (chest.lungs == 1) & (place_mm[2] > 60)
    assert with_filled(apex, nodules=[describe_nodule(chest.scan, apex)]) == ()


def test_effusions_on_both_sides_are_measured_but_fat_is_none(chest, with_filled, place_mm):
    y = place_mm[1]
    layer = y > np.where(chest.lungs > 0, y, -np.inf).max(axis=1, keepdims=True) - 25
    (warning,) = with_filled(layer, hu=10)
    assert float(re.search(r"a layer of (\d+) mm", warning)[1]) == pytest.approx(25, abs=5)
    assert with_filled(layer, hu=-100) == ()


def test_a_collapsed_base_is_told_by_the_lungs_sizes(chest, with_filled, place_mm):
    (warning,) = with_filled((chest.lungs == 2) & (place_mm[2] < 10))
    ratio = np.count_nonzero((chest.lungs == 2) & (place_mm[2] >= 10)) / np.count_nonzero(chest.lungs == 1)
    assert float(re.search(r"left lung has only (\d+)%", warning)[1]) == pytest.approx(100 * ratio, abs=2)
    assert 70 < float(re.search(r"left lung ends (\d+) mm above", warning)[1]) < 110
