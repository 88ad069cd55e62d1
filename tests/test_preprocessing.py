import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.exposure import rescale_intensity

from ctlung import InputError
from ctlung.preprocessing import apply_window, mean_filter, normalize_min_max, resize


def noise(*shape):
    return np.random.default_rng(0).integers(-1500, 1500, shape).astype(np.int16)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_window_equals_scikit_image(dtype):
    hu = noise(3, 200, 150).astype(dtype).T
    expected = rescale_intensity(hu, (-1000, 400), (0.0, 1.0))
    np.testing.assert_allclose(apply_window(hu, (-1000, 400)), expected, atol=1e-6)
    assert np.array_equal(hu, noise(3, 200, 150).T)


@pytest.mark.parametrize(
    "image", [np.int16([-32768, 32767]), [1e9, 1e9 + 1], np.float32([0.1, 0.7]), [False, True]]
)
def test_min_max_reaches_exactly_zero_and_one(image):
    assert normalize_min_max(image).tolist() == [0, 1]


def test_constant_image_scales_to_zero():
    assert not normalize_min_max(np.full((3, 3), 7)).any()


@pytest.mark.parametrize("shape", [(250, 250), (7, 300), (90, 61), (1, 1)])
def test_resize_equals_pillow(shape):
    image = noise(90, 400)
    expected = Image.fromarray(image.astype(np.float32)).resize(shape[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(image, shape), expected, atol=0.01)


def test_a_constant_image_stays_constant():
    assert np.all(resize(np.full((512, 512), 40)) == 40)


def test_resize_stays_within_the_range_and_can_be_written_to():
    resized = resize(noise(37, 53) > 0, (64, 64))
    assert (resized.min(), resized.max()) == (0, 1)
    assert resized.flags.writeable


def test_a_missing_value_spoils_only_the_means_around_it():
    image = noise(9, 9).astype(float)
    image[4, 2] = np.nan
    assert np.isnan(mean_filter(image)).sum() == 9


def test_resize_volume():
    volume = noise(4, 10, 12)
    expected = ndimage.zoom(volume.astype(float), (2, 1.5, 3), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(resize(volume, (8, 15, 36)), expected, atol=0.01)
    assert np.array_equal(resize(volume, (5, 6)), [resize(picture, (5, 6)) for picture in volume])


@pytest.mark.parametrize(
    ("shape", "size_mm", "spacing_mm", "voxels"),
    [
        ((20, 30), 3, 1, 3),
        ((4, 30), (15, 7), 1, (15, 7)),
        ((6, 9, 9), 5, (2, 1, 0.5), (3, 5, 11)),
        ((2, 5, 5), 1, 2, 1),
    ],
)
def test_mean_filter_equals_scipy(shape, size_mm, spacing_mm, voxels):
    image = noise(*shape)
    expected = ndimage.uniform_filter(image.astype(float), voxels)
    np.testing.assert_allclose(mean_filter(image, size_mm, spacing_mm), expected, atol=0.001)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: apply_window([0], (400, -1000)), "window_hu"),
        (lambda: normalize_min_max([0, np.nan]), "NaN"),
        (lambda: resize([[0, np.inf]]), "infinity"),
        (lambda: resize(noise(4, 4), (0, 3)), "shape"),
        (lambda: resize(noise(4, 4), (2, 2, 2)), "shape"),
        (lambda: mean_filter(noise(4, 4), -1), "size_mm"),
        (lambda: mean_filter(noise(4)), "2-D or 3-D"),
    ],
)
def test_refusals(call, word):
    with pytest.raises(InputError, match=word):
        call()
