import re

import numpy as np
import pytest

from ctlung import Scan
from ctlung.scan import Acquisition
from ctlung.trust.image import check_slices


def figure_in(warning):
    return float(re.search(r"(-?\d+) HU", warning)[1])


def slices(step_mm, thickness_mm):
    return Scan(
        np.zeros((2, 2, 2)), (step_mm, 1, 1), acquisition=Acquisition(slice_thickness_mm=thickness_mm)
    )


@pytest.mark.parametrize(("step_mm", "thickness_mm"), [(5, 5), (5, None), (2.5, 1.25), (0.7, 5)])
def test_routine_slices_pass(step_mm, thickness_mm):
    assert check_slices(slices(step_mm, thickness_mm)) is None


@pytest.mark.parametrize(
    ("step_mm", "thickness_mm", "finding"),
    [
        (10, None, "are 10 mm apart"),
        (7.5, 7.5, "are 7.5 mm apart"),
        (5, 1.25, "are 1.25 mm thick but 5 mm apart"),
        (4, 8, "are 8 mm thick"),
    ],
)
def test_sparse_or_thick_slices(step_mm, thickness_mm, finding):
    assert finding in check_slices(slices(step_mm, thickness_mm))


def test_heavy_noise_is_measured(chest, warnings_with):
    noise = np.random.default_rng(0).normal(size=chest.scan.hu.shape)
    assert warnings_with(chest.scan.hu + 30 * noise) == ()
    (warning,) = warnings_with(chest.scan.hu + 100 * noise)
    assert "noise" in warning and figure_in(warning) == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize(
    ("air_shift_hu", "tissue_shift_hu", "start", "figure_hu"),
    [(120, 120, "Air", -880), (-100, -100, "Fat", -200), (0, 100, "The commonest tissue", 150)],
)
def test_wrong_values_are_measured(chest, warnings_with, air_shift_hu, tissue_shift_hu, start, figure_hu):
    hu = chest.scan.hu
    (warning,) = warnings_with(hu + np.where(hu > -500, tissue_shift_hu, air_shift_hu))
    assert warning.startswith(start) and figure_in(warning) == pytest.approx(figure_hu, abs=12)


def test_padding_does_not_pass_for_air(chest, warnings_with, place_mm):
    x, y, _ = place_mm
    (warning,) = warnings_with(np.where(np.hypot(x, y) > 160, -1024, chest.scan.hu + 120))
    assert warning.startswith("Air")


def test_a_field_without_room_air_passes(chest, warnings_with):
    inside = np.s_[:, 55:195, 25:230]
    assert warnings_with(chest.scan.hu[inside], chest.lungs[inside]) == ()
