import numpy as np
from scipy import ndimage

from ctlung.imaging.resampling import resample


def test_the_blur_equals_scipys_away_from_the_faces():
    volume = np.random.default_rng(0).normal(size=(30, 40, 50)).astype(np.float32)
    inner = np.s_[6:-6, 6:-6, 6:-6]
    expected = ndimage.gaussian_filter(volume, 1.6, radius=5)
    np.testing.assert_allclose(resample(volume, 1.0, 1.0, 1.6).values[inner], expected[inner], atol=1e-5)


def test_resampling_commutes_with_mirroring():
    volume = np.random.default_rng(0).normal(size=(9, 21, 33))
    straight, mirrored = (resample(one, (2.5, 0.7, 0.6), 1.0).values for one in (volume, np.flip(volume)))
    np.testing.assert_allclose(straight, np.flip(mirrored), atol=1e-5)
