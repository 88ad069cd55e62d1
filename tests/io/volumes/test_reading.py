import gzip
import os
import struct
import zipfile

import numpy as np
import pytest
import SimpleITK

from ctlung import InputError, load_mask, load_scan
from ctlung.io import find_scans, load_labels
from tests.io.examples import SUFFIXES, two_labels, write


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RAI", "SLA"])
def test_volumes_and_masks_in_any_orientation(phantom, scan, tmp_path, suffix, orientation):
    labels = two_labels(scan, phantom)
    for name, image in {"ct": scan.to_sitk(), "mask": scan.to_sitk(labels)}.items():
        write(SimpleITK.DICOMOrient(image, orientation), tmp_path / f"{name}{suffix}", orientation[0] == "R")
    phantom.assert_is(load_scan(tmp_path))
    assert np.array_equal(load_labels(tmp_path / f"mask{suffix}", scan), labels)
    assert np.array_equal(load_mask(tmp_path / f"mask{suffix}", scan, label=2), labels == 2)


def test_simpleitk_and_numpy_both_ways(phantom, scan):
    image = scan.to_sitk()
    assert image.TransformIndexToPhysicalPoint((3, 2, 1)) == pytest.approx(phantom.world((1, 2, 3)))
    phantom.assert_is(load_scan(image))
    assert load_scan(SimpleITK.Cast(image, SimpleITK.sitkFloat64)).hu.dtype == np.int16
    assert load_scan(image[:, :, 0]).hu.shape == (1, 40, 48)
    assert np.asarray(scan) is scan.hu
    with pytest.raises(InputError, match="several values"):
        load_scan(SimpleITK.JoinSeries(image, image))


def test_luna16_files_in_an_archive(phantom, scan, tmp_path):
    write(scan.to_sitk(), tmp_path / "1.3.6.1.4.1.5.mhd")
    (source,) = find_scans(tmp_path)
    with zipfile.ZipFile(tmp_path / "subset0.zip", "w") as packed:
        for path in source.files:
            packed.write(path, f"../subset0/{path.name}")
    loaded = load_scan(tmp_path / "subset0.zip")
    phantom.assert_is(loaded)
    assert loaded.series_uid == "1.3.6.1.4.1.5"


@pytest.mark.parametrize("name", ["SCAN.NII.GZ", "肺 ü.nii.gz", os.fsdecode(b"caf\xe9.nii.gz"), "a.Nii.gz"])
def test_odd_names(phantom, scan, tmp_path, name):
    phantom.assert_is(load_scan(write(scan.to_sitk(), tmp_path / "a.nii.gz").rename(tmp_path / name)))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_cut_off_volumes_are_refused_quietly(scan, tmp_path, suffix, compress, capfd):
    path = write(scan.to_sitk(), tmp_path / f"a{suffix}", compress)
    largest = max(tmp_path.iterdir(), key=os.path.getsize)
    os.truncate(largest, largest.stat().st_size - 50)
    with pytest.raises(InputError, match=path.name):
        load_scan(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_changed_byte_in_compressed_data_is_refused(scan, tmp_path, suffix):
    path = write(scan.to_sitk(), tmp_path / f"a{suffix}", True)
    content = bytearray(path.read_bytes())
    content[20_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        load_scan(path)


def test_nifti_scaling_shear_and_a_namesake(phantom, scan, tmp_path):
    content = bytearray(write(scan.to_sitk(), tmp_path / "a.nii").read_bytes())
    struct.pack_into("2f", content, 112, 0.5, 10)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content))
    expected = SimpleITK.ReadImage(str((tmp_path / "a.nii.gz").rename(tmp_path / "b.nii.gz")))
    (tmp_path / "b.nii.gz").rename(tmp_path / "a.nii.gz")
    assert np.array_equal(load_scan(tmp_path / "a.nii.gz").hu, SimpleITK.GetArrayFromImage(expected))
    struct.pack_into("f", content, 316, 0.3)
    (tmp_path / "tilted.nii").write_bytes(content)
    assert "tilted" in load_scan(tmp_path / "tilted.nii").notes[-1]
    struct.pack_into("3h", content, 42, 30_000, 30_000, 30_000)
    (tmp_path / "huge.nii").write_bytes(content)
    with pytest.raises(InputError, match="past the limit"):
        load_scan(tmp_path / "huge.nii")


def test_real_crops_and_cubes_equal_simpleitk(data):
    for path in sorted(data.glob("c*s/image/*.nii.gz"))[::25]:
        scan, image = load_scan(path), SimpleITK.DICOMOrient(SimpleITK.ReadImage(str(path)), "LPS")
        scan.require_hu()
        assert np.allclose(scan.hu, SimpleITK.GetArrayViewFromImage(image).clip(-1024), atol=1e-3)
        assert load_mask(path.parent.parent / "mask" / path.name, scan).any()
