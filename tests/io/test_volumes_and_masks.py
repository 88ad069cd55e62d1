import gzip
import os
import struct
import zipfile

import highdicom
import numpy as np
import pytest
import SimpleITK

from ctlung import InputError, Scan, load_mask, load_scan, save_mask
from ctlung.io import find_scans, load_labels, save_seg
from tests.io.series import LAYOUTS, enhanced, renumbered, save

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


@pytest.fixture
def scan(phantom):
    return Scan(phantom.hu, tuple(phantom.spacing), tuple(phantom.origin))


def two_labels(scan, patient):
    places = scan.to_world(np.moveaxis(np.indices(scan.hu.shape), 0, -1))
    first, second = (
        np.linalg.norm(places - patient.world(at), axis=-1) for at in [(8, 14, 15), (11, 24, 33)]
    )
    return ((first < 6) + 2 * (second < 4)).astype(np.uint8)


def write(image, path, compress=False):
    SimpleITK.WriteImage(image, str(path), compress)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RAI", "SLA"])
def test_volumes_and_masks_in_any_orientation(phantom, scan, tmp_path, suffix, orientation):
    labels = two_labels(scan, phantom)
    for name, image in {"ct": scan.to_sitk(), "mask": scan.to_sitk(labels)}.items():
        write(SimpleITK.DICOMOrient(image, orientation), tmp_path / f"{name}{suffix}", orientation[0] == "R")
    phantom.assert_is(load_scan(tmp_path))
    assert np.array_equal(load_labels(tmp_path / f"mask{suffix}", scan), labels)
    assert np.array_equal(load_mask(tmp_path / f"mask{suffix}", scan, label=2), labels == 2)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_masks_read_back(phantom, scan, tmp_path, suffix):
    labels = two_labels(scan, phantom).astype(int) * 200
    save_mask(labels, scan, tmp_path / "new" / f"m{suffix}")
    assert np.array_equal(load_labels(tmp_path / "new" / f"m{suffix}", scan), labels)
    image = SimpleITK.ReadImage(str(tmp_path / "new" / f"m{suffix}"))
    assert np.array_equal(SimpleITK.GetArrayViewFromImage(image), labels)
    assert image.IsSameImageGeometryAs(scan.to_sitk(), 1e-5)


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


def test_a_mask_may_differ_by_rounding_only(phantom, scan, tmp_path):
    image = scan.to_sitk(two_labels(scan, phantom))
    image.SetOrigin(phantom.origin + 0.01)
    assert load_mask(write(image, tmp_path / "m.nrrd"), scan).any()
    image.SetOrigin(phantom.origin + np.array([0.7, 0, 0]))
    for wrong in (image, scan.to_sitk(scan.hu > 0)[:-1]):
        with pytest.raises(InputError, match=r"Mask: 20 x 40 x 4[78] .* Scan: 20 x 40 x 48"):
            load_mask(write(wrong, tmp_path / "m.nrrd"), scan)
    with pytest.raises(InputError, match="not a mask"):
        load_mask(write(scan.to_sitk(), tmp_path / "ct.nrrd"), scan)


def written_series(patient, kind):
    if kind in LAYOUTS:
        return patient.slices(kind)
    slices = patient.slices("prone")
    return {"tilted": patient.tilted_slices(20), "enhanced": [enhanced(slices[::-1])]}.get(
        kind, slices[:9] + slices[10:]
    )


@pytest.mark.parametrize("kind", ["prone", "feet first", "coronal", "tilted"])
def test_masks_open_in_the_right_place_over_simpleitks_reading(patient, tmp_path, kind):
    save(written_series(patient, kind), tmp_path / "dicom")
    scan = load_scan(tmp_path)
    save_mask(scan.hu > -500, scan, tmp_path / "m.nii.gz")
    reader = SimpleITK.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(tmp_path / "dicom")))
    reader.ForceOrthogonalDirectionOff()
    ct, mask = reader.Execute(), SimpleITK.ReadImage(str(tmp_path / "m.nii.gz"))
    over = SimpleITK.GetArrayFromImage(
        SimpleITK.Resample(mask, ct, interpolator=SimpleITK.sitkNearestNeighbor)
    )
    expected = SimpleITK.GetArrayFromImage(ct) > -500
    dice = 2 * (over & expected).sum() / (over.sum() + expected.sum())
    assert dice > 0.93 if kind == "tilted" else dice == 1


@pytest.mark.parametrize("kind", [*LAYOUTS, "tilted", "enhanced", "one missing"])
def test_seg_reads_back_equal(patient, tmp_path, kind):
    save(written_series(patient, kind), tmp_path)
    scan = load_scan(tmp_path)
    labels = two_labels(scan, patient)
    save_seg(labels, scan, tmp_path / "seg.dcm", ["Größe", "b"])
    assert np.array_equal(load_labels(tmp_path / "seg.dcm", scan), labels)
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    volume = seg.get_volume(combine_segments=True)
    index = np.rint(scan.to_index(volume.map_indices_to_reference(np.argwhere(volume.array)))).astype(int)
    assert np.array_equal(labels[tuple(index.T)], volume.array[volume.array > 0])
    assert len(index) == np.count_nonzero(labels)
    assert seg.SegmentSequence[0].SegmentLabel == "Größe"
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == scan.series_uid


@pytest.mark.parametrize("form", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_drawn_on_tilted_slices_is_resampled_with_them(phantom, tmp_path, form):
    blank = dict.fromkeys(
        [
            "PatientName",
            "PatientBirthDate",
            "PatientSex",
            "AccessionNumber",
            "StudyID",
            "StudyDate",
            "StudyTime",
        ]
    )
    slices = renumbered(phantom.tilted_slices(20), **blank)
    save(slices, tmp_path)
    code = highdicom.sr.CodedConcept("27925004", "SCT", "Nodule")
    segments = [highdicom.seg.SegmentDescription(1, "dense", code, code, "MANUAL")]
    dense = np.array([ds.pixel_array - 1024 > -400 for ds in slices])
    made = highdicom.seg.Segmentation(slices, dense, form, segments, "1.2.3", 1, "1.2.4", 1, *"abcd")
    made.save_as(tmp_path / "seg.dcm")
    scan = load_scan(tmp_path)
    assert (load_mask(tmp_path / "seg.dcm", scan) == (scan.hu > -400)).mean() > 0.96


def test_empty_foreign_and_damaged_seg(phantom, scan, tmp_path):
    with pytest.raises(InputError, match="loaded from DICOM"):
        save_seg(scan.hu > 0, scan, tmp_path / "seg.dcm")
    save(phantom.slices(), tmp_path / "a")
    save(renumbered(phantom.slices(), PatientID="other"), tmp_path / "b")
    save(renumbered(phantom.slices(), PixelSpacing=[0.9, 0.9]), tmp_path / "c")
    scan, path = load_scan(tmp_path / "a"), tmp_path / "seg.dcm"
    save_seg(scan.hu > 9999, scan, path)
    assert not load_mask(path, scan).any()
    with pytest.raises(InputError, match="another patient"):
        load_mask(path, load_scan(tmp_path / "b"))
    with pytest.raises(InputError, match=r"Mask: .* Scan: "):
        load_mask(path, load_scan(tmp_path / "c"))
    os.truncate(path, path.stat().st_size - 99)
    with pytest.raises(InputError, match="cut off"):
        load_mask(path, scan)


def test_pyradiomics_takes_scan_and_mask_unchanged(patient, tmp_path):
    extractor = pytest.importorskip("radiomics.featureextractor").RadiomicsFeatureExtractor()
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(firstorder=["Mean"], shape=["VoxelVolume"])
    save(patient.slices("prone"), tmp_path)
    scan = load_scan(tmp_path)
    mask = two_labels(scan, patient) == 1
    save_mask(mask, scan, tmp_path / "m.nii.gz")
    for given in (scan.to_sitk(mask), str(tmp_path / "m.nii.gz")):
        values = extractor.execute(scan.to_sitk(), given)
        assert values["original_firstorder_Mean"] == pytest.approx(scan.hu[mask].mean())
        assert values["original_shape_VoxelVolume"] == pytest.approx(mask.sum() * scan.voxel_volume_mm3)
