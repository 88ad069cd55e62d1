import numpy as np
import pytest

from ctlung.imaging.blobs import find_blobs
from ctlung.imaging.resampling import resample


@pytest.mark.parametrize("radius_mm", [2, 5, 12])
def test_a_ball_is_found_at_its_place_and_scale(radius_mm):
    spacing, center = np.array([1.25, 0.7, 0.7]), np.array([30.3, 33.6, 28.1])
    distance = np.linalg.norm(np.moveaxis(np.indices((50, 90, 90)), 0, -1) * spacing - center, axis=-1)
    grid = resample(800 * np.clip(radius_mm + 0.5 - distance, 0, 1), spacing, 1.0)
    blobs = find_blobs(grid, (1, 1.6, 2.5, 3.9, 6, 9.3, 14), 9)
    highest = blobs.height.argmax()
    assert blobs.position_zyx_mm[highest] == pytest.approx(center, abs=0.25)
    assert 2.2 * blobs.sigma_mm[highest] == pytest.approx(radius_mm, rel=0.3)
