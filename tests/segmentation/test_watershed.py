import numpy as np

from ctlung.segmentation.watershed import watershed


def test_regions_meet_on_the_ridge_and_stay_in_the_mask():
    hu = np.array([[[-900, -900, -600, -880, -870, -880, -900, 0, -900]]])
    seeds = np.array([[[1, 0, 0, 0, 0, 0, 2, 0, 0]]])
    assert watershed(hu, seeds, hu < -500).ravel().tolist() == [1, 1, 1, 2, 2, 2, 2, 0, 0]
