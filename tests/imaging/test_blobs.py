import numpy as np
import pytest
from scipy import ndimage

from ctlung.imaging.blobs import find_blobs, resample
from ctlung.imaging.rays import probe
from ctlung.segmentation.watershed import watershed


def test_the_blur_equals_scipys_away_from_the_faces():
    volume = np.random.default_rng(0).normal(size=(30, 40, 50)).astype(np.float32)
    inner = np.s_[6:-6, 6:-6, 6:-6]
    expected = ndimage.gaussian_filter(volume, 1.6, radius=5)
    np.testing.assert_allclose(resample(volume, 1.0, 1.0, 1.6).values[inner], expected[inner], atol=1e-5)


def test_resampling_commutes_with_mirroring():
    volume = np.random.default_rng(0).normal(size=(9, 21, 33))
    straight, mirrored = (resample(one, (2.5, 0.7, 0.6), 1.0).values for one in (volume, np.flip(volume)))
    np.testing.assert_allclose(straight, np.flip(mirrored), atol=1e-5)


@pytest.mark.parametrize("radius_mm", [2, 5, 12])
def test_a_ball_is_found_at_its_place_and_scale(radius_mm):
    spacing, centre = np.array([1.25, 0.7, 0.7]), np.array([30.3, 33.6, 28.1])
    distance = np.linalg.norm(np.moveaxis(np.indices((50, 90, 90)), 0, -1) * spacing - centre, axis=-1)
    grid = resample(800 * np.clip(radius_mm + 0.5 - distance, 0, 1), spacing, 1.0)
    blobs = find_blobs(grid, (1, 1.6, 2.5, 3.9, 6, 9.3, 14), 9)
    *place, sigma, _ = blobs[blobs[:, 4].argmax()]
    assert place == pytest.approx(centre, abs=0.25)
    assert 2.2 * sigma == pytest.approx(radius_mm, rel=0.3)


def test_probing_equals_scipys_interpolation_of_clipped_values():
    rng = np.random.default_rng(0)
    volume, spacing = rng.integers(-1100, 900, (6, 7, 8), np.int16), np.array([2.5, 0.7, 0.8])
    centres, offsets, frames = rng.uniform(0, 5, (4, 3)), rng.normal(size=(9, 3)), rng.normal(size=(4, 3, 3))
    points = np.moveaxis(centres[:, None] + offsets @ frames / spacing, -1, 0)
    expected = ndimage.map_coordinates(np.clip(volume, -1000, 300), points, float, order=1, mode="nearest")
    np.testing.assert_allclose(probe(volume, spacing, centres, offsets, frames), expected, atol=0.01)


def test_regions_meet_on_the_ridge_and_stay_in_the_mask():
    hu = np.array([[[-900, -900, -600, -880, -870, -880, -900, 0, -900]]])
    seeds = np.array([[[1, 0, 0, 0, 0, 0, 2, 0, 0]]])
    assert watershed(hu, seeds, hu < -500).ravel().tolist() == [1, 1, 1, 2, 2, 2, 2, 0, 0]
