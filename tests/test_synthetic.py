import numpy as np
import pydicom
import pytest
from scipy import ndimage

import ctlung
from ctlung.synthetic import SyntheticNodule, make_chest, sample_path

COARSE = (5, 2.5, 2.5)


@pytest.fixture(scope="module")
def chest():
    return make_chest()


def test_the_seed_decides_everything():
    first, again, other = (make_chest(spacing_mm=COARSE, seed=seed).scan for seed in (1, 1, 2))
    assert np.array_equal(first.hu, again.hu)
    assert first.series_uid == again.series_uid != other.series_uid
    assert not np.array_equal(first.hu, other.hu)


def test_nodules_lie_where_they_are_said_to(chest):
    for label, nodule in enumerate(chest.nodules, 1):
        mask = chest.nodule_labels == label
        diameter = np.cbrt(6 / np.pi * mask.sum() * chest.scan.voxel_volume_mm3)
        assert diameter == pytest.approx(nodule.diameter_mm, rel=0.05)
        assert chest.scan.to_world(np.argwhere(mask).mean(axis=0)) == pytest.approx(nodule.center_mm, abs=0.6)
        assert np.percentile(chest.scan.hu[mask], 70) == pytest.approx(nodule.hu, abs=80)
        assert np.all(chest.lungs[mask] == (1 if nodule.center_mm[0] < 0 else 2))


def test_one_nodule_touches_the_pleura(chest):
    rim = chest.nodule_labels[ndimage.binary_dilation(chest.lungs == 0)]
    assert set(rim.tolist()) == {0, 2}


def test_partial_volume_keeps_a_small_nodule_s_mass():
    nodule = SyntheticNodule((-88.3, -40.2, -27.1), 5.0)
    planted, empty = (make_chest(nodules, noise_hu=0).scan for nodules in ([nodule], []))
    added = (planted.hu - empty.hu).sum() * planted.voxel_volume_mm3
    assert added == pytest.approx(880 * np.pi / 6 * 5**3, rel=0.1)


def test_trachea_and_bowel_gas_are_air_outside_the_lungs(chest):
    for point in [(0, -2, 85), (52, -24, -92)]:
        index = tuple(np.rint(chest.scan.to_index(point)).astype(int))
        assert chest.scan.hu[index] < -900
        assert chest.lungs[index] == 0


@pytest.mark.parametrize("nodule", [SyntheticNodule((0, -30, -30), 10), SyntheticNodule((-70, 0, 0), -1)])
def test_a_nodule_outside_the_lungs_is_refused(nodule):
    with pytest.raises(ctlung.InputError, match="no voxel of a lung"):
        make_chest([nodule], spacing_mm=COARSE)


def test_the_sample_is_the_default_chest(chest):
    sample = ctlung.load_scan(sample_path())
    assert (sample.series_uid, sample.origin_mm) == (chest.scan.series_uid, chest.scan.origin_mm)
    # One step of the stored values allows for rounding on other platforms.
    assert np.abs(np.maximum(sample.hu, -1000) - np.maximum(chest.scan.hu, -1000)).max() <= 4


def test_the_sample_is_small_padded_and_labelled():
    files = sorted(sample_path().glob("*.dcm"))
    image = pydicom.dcmread(files[0])
    assert sum(file.stat().st_size for file in files) < 5e6
    assert "SYNTHETIC" in image.SeriesDescription
    assert image.pixel_array[0, 0] == image.PixelPaddingValue
