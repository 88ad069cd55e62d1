"""Anatomy that only one rule of the lung mask keeps out. Each test fails without its rule."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ctlung import load_scan, segment_lungs
from ctlung.synthetic import SyntheticNodule, make_chest


def ball(scan, center_mm, radius_mm):
    """The voxels within a radius of a patient (x, y, z)."""
    indices = np.indices(scan.hu.shape, sparse=True)
    axes = zip(indices, scan.to_index(center_mm), scan.spacing_mm, strict=True)
    return sum(((index - center) * step) ** 2 for index, center, step in axes) <= radius_mm**2


def volume_ml(scan, mask):
    return np.count_nonzero(mask) * scan.voxel_volume_mm3 / 1000


@pytest.mark.parametrize(
    ("name", "center_mm", "radius_mm"),
    [("R_004", (50, -7, -127), 8), ("LIDC-IDRI-0001", (26, 29, -85), 3)],
    ids=["left pulmonary artery", "aortic arch"],
)
def test_the_great_vessels_at_the_hilum_stay_out(real_scans, name, center_mm, radius_mm):
    # The places are model-labelled. The closing that takes in pleural nodules would take these in too.
    scan = real_scans[name]
    assert (segment_lungs(scan)[ball(scan, center_mm, radius_mm)] > 0).mean() < 0.1


def test_gas_under_a_thin_diaphragm_stays_out():
    chest = make_chest([])
    from_lung_mm = ndimage.distance_transform_edt(chest.lungs == 0, chest.scan.spacing_mm)
    stomach = ball(chest.scan, (70, -10, -80), 22) & (from_lung_mm > 2)
    lungs = segment_lungs(replace(chest.scan, hu=np.where(stomach, np.int16(-1000), chest.scan.hu)))
    assert (lungs[stomach] > 0).mean() < 0.3
    assert (lungs[chest.lungs == 2] == 2).mean() > 0.95


@pytest.mark.parametrize(
    ("path", "slices"),
    [
        ("scans/LIDC-IDRI-0001", slice(52, 62)),
        ("scans/R_004", slice(16, 17)),
        ("thinned/R01-001.nii.gz", slice(25, 38)),
    ],
)
def test_a_few_slices_do_not_make_an_organ_a_mass_in_the_lung(data, path, slices):
    scan = load_scan(data / path)
    slab = scan.crop(np.s_[slices, :, :])
    added = (segment_lungs(slab) > 0) & (segment_lungs(scan)[slices] == 0)
    assert volume_ml(slab, added) < 25


def test_the_heart_beside_a_mass_stays_out():
    chest = make_chest([SyntheticNodule((80, -20, -20), 45)])
    lungs = segment_lungs(chest.scan) > 0
    heart = ball(chest.scan, (16, -26, -32), 40)
    assert lungs[heart].mean() < 0.02
    assert lungs[chest.nodule_labels == 1].mean() > 0.9
