import numpy as np
import pytest
import SimpleITK

from ctlung import InputError, load_mask, load_scan, save_mask
from ctlung.io import load_labels
from tests.io.examples import SUFFIXES, two_labels, write, written_series
from tests.io.series import save


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_masks_read_back(phantom, scan, tmp_path, suffix):
    labels = two_labels(scan, phantom).astype(int) * 200
    save_mask(labels, scan, tmp_path / "new" / f"m{suffix}")
    assert np.array_equal(load_labels(tmp_path / "new" / f"m{suffix}", scan), labels)
    image = SimpleITK.ReadImage(str(tmp_path / "new" / f"m{suffix}"))
    assert np.array_equal(SimpleITK.GetArrayViewFromImage(image), labels)
    assert image.IsSameImageGeometryAs(scan.to_sitk(), 1e-5)


def test_a_mask_may_differ_by_rounding_only(phantom, scan, tmp_path):
    image = scan.to_sitk(two_labels(scan, phantom))
    image.SetOrigin(phantom.origin + 0.01)
    assert load_mask(write(image, tmp_path / "m.nrrd"), scan).any()
    image.SetOrigin(phantom.origin + np.array([0.7, 0, 0]))
    for wrong in (image, scan.to_sitk(scan.hu > 0)[::2]):
        with pytest.raises(InputError, match=r"Mask: 20 x 40 x (48|24) .* Scan: 20 x 40 x 48"):
            load_mask(write(wrong, tmp_path / "m.nrrd"), scan)
    with pytest.raises(InputError, match="not a mask"):
        load_mask(write(scan.to_sitk(), tmp_path / "ct.nrrd"), scan)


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
