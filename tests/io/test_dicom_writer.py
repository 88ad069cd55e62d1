import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from ctlung import InputError, Scan
from ctlung.io.dicom.writer import save_dicom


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
