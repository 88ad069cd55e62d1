import numpy as np
from scipy import ndimage

from ctlung.imaging.sampling import sample_around, sample_hu


def test_sampling_equals_scipys_interpolation_of_clipped_values():
    rng = np.random.default_rng(0)
    volume, spacing = rng.integers(-1100, 900, (6, 7, 8), np.int16), np.array([2.5, 0.7, 0.8])
    centers, offsets, frames = rng.uniform(0, 5, (4, 3)), rng.normal(size=(9, 3)), rng.normal(size=(4, 3, 3))
    points = np.moveaxis(centers[:, None] + offsets @ frames / spacing, -1, 0)
    expected = ndimage.map_coordinates(np.clip(volume, -1000, 300), points, float, order=1, mode="nearest")
    np.testing.assert_allclose(sample_hu(volume, spacing, centers, offsets, frames), expected, atol=0.01)


def test_nothing_is_clipped_unasked():
    volume = np.array([[[-3000, 5000]]], np.int16)
    assert sample_around(volume, 1.0, (0, 0, 0), np.array([[0, 0, 0], [0, 0, 0.5]])).tolist() == [
        [-3000, 1000]
    ]
