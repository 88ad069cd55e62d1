from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from ctlung import Acquisition, InputError, Scan, load_scan
from ctlung.io.dicom.writing.ct import save_dicom
from tests.io.series import renumbered, save


def scan_of(dtype):
    hu = np.random.default_rng(0).uniform(-1024, 3000, (3, 5, 7)).astype(dtype)
    return Scan(hu, (2.5, 2 / 3, 0.5), (-10.25, 4.0, -100.0), patient_id="Zoë", series_uid="1.2.3")


@pytest.mark.parametrize(("dtype", "error"), [(np.int16, 0), (np.float32, 0.04)])
@pytest.mark.parametrize("deflate", [False, True])
def test_simpleitk_reads_it_back(tmp_path, dtype, error, deflate):
    scan = scan_of(dtype)
    image = sitk.ReadImage([str(path) for path in save_dicom(scan, tmp_path, deflate=deflate)])
    np.testing.assert_allclose(sitk.GetArrayFromImage(image), scan.hu, atol=error, rtol=0)
    assert image.TransformIndexToPhysicalPoint((6, 4, 2)) == pytest.approx(scan.to_world((2, 4, 6)))


def test_the_series_is_new_and_keeps_the_patient(tmp_path):
    images = [pydicom.dcmread(path) for path in save_dicom(scan_of(np.int16), tmp_path)]
    assert images[0].SeriesInstanceUID != "1.2.3"
    assert images[0].PatientID == "Zoë"
    assert len({image.SOPInstanceUID for image in images}) == 3
    assert all(image.file_meta.MediaStorageSOPInstanceUID == image.SOPInstanceUID for image in images)


def test_files_are_not_overwritten(tmp_path):
    (tmp_path / "slice-0002.dcm").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        save_dicom(scan_of(np.int16), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_acquisition_is_kept_as_far_as_it_stays_true(phantom, tmp_path):
    tags = {"StudyDate": "20240229", "ConvolutionKernel": ["I70f", "2"], "KVP": 100, "Manufacturer": "Acme"}
    save(renumbered(phantom.slices(), ContrastBolusAgent="IV", **tags), tmp_path / "a")
    scan = load_scan(tmp_path / "a")
    save_dicom(scan, tmp_path / "b")
    saved = load_scan(tmp_path / "b").acquisition
    assert saved.study_uid != scan.acquisition.study_uid
    assert saved == replace(scan.acquisition, study_uid=saved.study_uid, manufacturer="ctlung")
    assert (saved.slice_thickness_mm, saved.kvp, saved.contrast) == (3, 100, True)


@pytest.mark.parametrize(("layout", "step"), [("coronal", 1), ("supine", 2)])
def test_restacked_or_respaced_slices_are_as_thick_as_their_step(phantom, tmp_path, layout, step):
    save(phantom.slices(layout), tmp_path / "a")
    scan = load_scan(tmp_path / "a")
    scan = replace(scan, hu=scan.hu[::step], spacing_mm=(2.5 * step, *scan.spacing_mm[1:]))
    assert pydicom.dcmread(save_dicom(scan, tmp_path / "b")[0]).SliceThickness == 2.5 * step


def test_another_acquisition_makes_another_series(tmp_path):
    scan = scan_of(np.int16)
    first = save_dicom(scan, tmp_path / "a")[0]
    second = save_dicom(replace(scan, acquisition=Acquisition(kvp=80)), tmp_path / "b")[0]
    assert pydicom.dcmread(first).SeriesInstanceUID != pydicom.dcmread(second).SeriesInstanceUID
