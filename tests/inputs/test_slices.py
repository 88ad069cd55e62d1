import numpy as np
import pytest

from ctlung.inputs.options import MarkOptions
from ctlung.inputs.search import find_images
from ctlung.inputs.slices import slice_labels


def test_slices_are_labelled_by_the_readers_marks(data):
    (image,) = find_images(data / "scans" / "LIDC-IDRI-0001", MarkOptions()).images
    scan = image.source.load()
    labels = np.array(slice_labels(image, scan))
    heights = scan.origin_mm[2] + scan.spacing_mm[0] * np.flatnonzero(labels == "nodule")
    assert heights.mean() == pytest.approx(-115.9, abs=2.5)
    assert np.ptp(heights) == pytest.approx(20, abs=4)
    assert 0 < np.sum(labels == "indeterminate") < 15
