"""Which points `segment_nodule` takes for a nodule."""

import numpy as np
import pytest

from ctlung import InputError, Scan, segment_nodule


@pytest.mark.parametrize(("hu", "place"), [(-1000, "in air"), (60, "far from any lung")])
def test_a_crop_without_a_nodule(hu, place):
    scan = Scan(np.random.default_rng(0).normal(hu, 15, (40, 60, 60)).astype(np.int16), (1.5, 1, 1))
    with pytest.raises(InputError, match=place):
        segment_nodule(scan, (30, 30, 30))


# Model-labelled, from pictures of LIDC-IDRI-0001.
@pytest.mark.parametrize(
    ("point_mm", "place"),
    [
        ((0, -140, -142), "in air"),
        ((-45, 25, -250), "below the lung"),
        ((-45, 25, -320), "below the lung"),
        ((-130, 25, -100), "far from the lungs"),
        ((8, 75, -142), "the spine"),
    ],
)
def test_points_outside_the_lungs_are_refused(real_scans, point_mm, place):
    with pytest.raises(InputError, match=place):
        segment_nodule(real_scans["LIDC-IDRI-0001"], point_mm)


def test_a_nodule_among_lung_needs_no_lung_mask(real_scans, monkeypatch):
    monkeypatch.setattr("ctlung.nodules.outline.pointing.survey_lungs", None)
    assert segment_nodule(real_scans["LIDC-IDRI-0001"], (56.2, 86.3, -115.9)).any()


def test_a_mass_at_the_hilum_is_outlined(real_scans):
    scan = real_scans["R_004"]
    assert segment_nodule(scan, (71, 25, -164)).sum() * scan.voxel_volume_mm3 > 10_000
