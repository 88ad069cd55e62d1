import numpy as np
import pytest
from scipy import ndimage

from ctlung import InputError
from ctlung.segmentation import binary_closing, binary_dilation, binary_erosion, binary_opening, fill_holes


def random_case(seed):
    """A blotchy 2-D or 3-D mask, a radius, a spacing and SciPy's structuring element for them."""
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 14, rng.integers(1, 3)), rng.choice([3, 63, 64, 65, 130]))
    mask = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.3, 2)) > rng.normal(0, 0.05)
    spacing, radius = rng.uniform(0.6, 2.5, len(shape)), rng.uniform(0, 3.5)
    grid = np.meshgrid(*(np.arange(-6, 7) * step for step in spacing), indexing="ij")
    ball = np.linalg.norm(grid, axis=0) <= radius
    return mask, radius, spacing, ball[ndimage.find_objects(ball.astype(int))[0]]


@pytest.mark.parametrize("seed", range(30))
def test_equal_to_scipy(seed):
    mask, radius, spacing, ball = random_case(seed)
    before = mask.copy()
    eroded = ndimage.binary_erosion(mask, ball, border_value=1)
    closed = ndimage.binary_closing(np.pad(mask, 12, "edge"), ball)[(slice(12, -12),) * mask.ndim]
    assert np.array_equal(binary_dilation(mask, radius, spacing), ndimage.binary_dilation(mask, ball))
    assert np.array_equal(binary_erosion(mask, radius, spacing), eroded)
    assert np.array_equal(binary_opening(mask, radius, spacing), ndimage.binary_dilation(eroded, ball))
    assert np.array_equal(binary_closing(mask, radius, spacing), closed)
    assert np.array_equal(mask, before)


@pytest.mark.parametrize("shape", [(30, 41), (9, 12, 20)])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.75, 1])
def test_holes_equal_scipy(shape, fraction):
    mask = np.random.default_rng(0).random(shape) < fraction
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))
    assert np.array_equal(fill_holes(mask.T), ndimage.binary_fill_holes(mask.T))


def test_holes_per_slice():
    mask = np.random.default_rng(1).random((5, 20, 20)) < 0.6
    assert np.array_equal(fill_holes(mask, per_slice=True), [ndimage.binary_fill_holes(s) for s in mask])


def test_hole_size_is_in_millimetres():
    mask = np.ones((5, 9, 9), bool)
    mask[2, 2:6, 2:6] = False  # 8 mm3, as a ball of 2.48 mm; in its slice 4 mm2, as a disc of 2.26 mm
    spacing = (2, 0.5, 0.5)
    assert fill_holes(mask, 2.5, spacing).all()
    assert not fill_holes(mask, 2.4, spacing).all()
    assert fill_holes(mask, 2.3, spacing, per_slice=True).all()
    assert not fill_holes(mask, 2.2, spacing, per_slice=True).all()


def test_closing_neither_loses_the_edge_nor_sticks_to_it():
    mask = np.zeros((12, 12), bool)
    mask[:6, 1:8] = True
    assert np.array_equal(binary_closing(mask, 4), mask)


@pytest.mark.parametrize("operation", [binary_closing, binary_opening, fill_holes])
def test_one_slice_behaves_as_a_picture(operation):
    mask = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(40, 40)), 1.5) > -0.05
    assert np.array_equal(operation(mask[None], 3, 1)[0], operation(mask, 3, 1))
    assert not np.array_equal(operation(mask, 3, 1), mask)


def test_voxels_on_the_surface_belong_to_the_ball():
    assert binary_dilation([[1, 0, 0, 0, 0]], 0.3, 0.1).sum() == 4


@pytest.mark.parametrize(
    ("shape", "radius", "spacing", "word"),
    [
        ((4,), 1, 1, "mask"),
        ((4, 4), -1, 1, "radius"),
        ((4, 4), 1, (1, 1, 1), "spacing"),
        ((4, 4), 1, 0, "spacing"),
    ],
)
def test_bad_arguments_are_named(shape, radius, spacing, word):
    with pytest.raises(InputError, match=word):
        binary_opening(np.ones(shape), radius, spacing)
