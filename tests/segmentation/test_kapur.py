from itertools import combinations

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import entropy

from ctlung import InputError
from ctlung.segmentation import threshold_kapur


def summed_entropy(counts, cuts):
    return sum(entropy(part) for part in np.split(counts, cuts))


def two_peaks(seed):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(-800, 90, 3000), rng.normal(20, 60, 7000)]).reshape(100, 100)


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("seed", range(4))
def test_equal_to_exhaustive_search(classes, seed):
    rng = np.random.default_rng(seed)
    levels, counts = np.sort(rng.choice(2000, 10, replace=False)) - 1000, rng.integers(1, 300, 10)
    best = max(combinations(range(1, 10), classes - 1), key=lambda cuts: summed_entropy(counts, cuts))
    found = threshold_kapur(np.repeat(levels, counts).astype(np.int16), classes=classes)
    assert np.array_equal(np.ravel(found), levels[np.array(best) - 1])


@pytest.mark.parametrize("seed", range(5))
def test_within_a_bin_of_simpleitk(seed):
    image = two_peaks(seed)
    peer = sitk.MaximumEntropyThresholdImageFilter()
    peer.SetNumberOfHistogramBins(256)
    peer.Execute(sitk.GetImageFromArray(image))
    assert abs(threshold_kapur(image) - peer.GetThreshold()) <= np.ptp(image) / 256


def test_binned_integers_equal_floats():
    image = two_peaks(0).astype(np.int16)
    assert threshold_kapur(image, bins=64) == threshold_kapur(image.astype(float), bins=64)


def test_only_masked_values_count():
    image = two_peaks(0)
    padded = np.pad(image, 30, constant_values=-3024)
    assert threshold_kapur(padded, padded > -3024) == threshold_kapur(image) != threshold_kapur(padded)


@pytest.mark.parametrize("values", [[False, True], np.int16([-32768, 32767]), [0, 10**9], np.float32([0, 1])])
def test_two_values_are_split(values):
    assert (np.asarray(values) > threshold_kapur(values)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": [5, 5]}, "too few"),
        ({"image": [1.0, np.nan]}, "NaN"),
        ({"image": [1, 2], "mask": [0, 0]}, "empty"),
        ({"image": [1, 2], "mask": [1]}, "shape"),
        ({"image": [1, 2], "classes": 1}, "classes=1"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        threshold_kapur(**arguments)
