import numpy as np
import skimage.segmentation
from scipy import ndimage

from ctlung.segmentation.watershed import watershed


def test_regions_meet_on_the_ridge_and_stay_in_the_mask():
    hu = np.array([[[-900, -900, -600, -880, -870, -880, -900, 0, -900]]])
    seeds = np.array([[[1, 0, 0, 0, 0, 0, 2, 0, 0]]])
    assert watershed(hu, seeds, hu < -500).ravel().tolist() == [1, 1, 1, 2, 2, 2, 2, 0, 0]


def test_it_agrees_with_scikit_image():
    rng = np.random.default_rng(0)
    hu = ndimage.gaussian_filter(rng.normal(-650, 900, (20, 30, 30)), 1.5)
    mask, seeds = hu < -550, np.zeros(hu.shape, np.uint8)
    seeds[tuple(rng.choice(np.argwhere(mask), 12).T)] = [1, 2, 3] * 4
    expected = skimage.segmentation.watershed((hu + 1024) // 12, seeds, mask=mask)
    # They may differ only in the order of voxels that tie.
    assert np.mean(watershed(hu, seeds, mask)[mask] == expected[mask]) > 0.99
