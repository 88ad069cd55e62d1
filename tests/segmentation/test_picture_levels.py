import numpy as np
import pytest

import ctlung
from ctlung.segmentation.picture_levels import guess_hu


@pytest.mark.parametrize(
    ("low_hu", "high_hu", "brightest"),
    [(-1350, 150, 255), (-1000, 400, 255), (-1024, 3071, 255), (-1350, 150, 60), (-160, 240, 255)],
)
def test_lung_is_dark_and_tissue_is_not_in_any_window(low_hu, high_hu, brightest, real_scans):
    for scan in real_scans.values():
        middle = len(scan.hu) // 2
        hu, lungs = scan.hu[middle], ctlung.segment_lungs(scan)[middle] > 0
        guessed = guess_hu(np.interp(hu, (low_hu, high_hu), (0, brightest)).astype(np.uint8))
        assert np.mean(guessed[lungs & (hu < -700)] < -500) > 0.97
        assert np.mean(guessed[hu > 0] > -500) > 0.99


def test_a_picture_of_one_value_is_air():
    assert (guess_hu(np.full((20, 30), 7, np.uint8)) == -1000).all()
