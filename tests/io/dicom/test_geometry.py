import tracemalloc

import numpy as np
import pytest
import SimpleITK
from pydicom import uid
from scipy import ndimage

from ctlung import InputError, load_scan
from tests.io.series import LAYOUTS, enhanced, renumbered, save, set_pixels


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_patient(patient, tmp_path, layout):
    slices = patient.slices(layout)
    random = np.random.default_rng(1)
    for ds in slices:
        ds.InstanceNumber, ds.SliceLocation, ds.SliceThickness = random.integers(1, 50, 3).tolist()
    save([slices[k] for k in random.permutation(len(slices))], tmp_path)
    scan = load_scan(tmp_path)
    patient.assert_is(scan)
    assert scan.hu.dtype == np.int16
    assert scan.hu.flags.c_contiguous
    assert bool(scan.notes) == (layout not in ("supine", "head to foot"))


@pytest.mark.parametrize("angles", [(15, 0), (-25, 0), (0, 20), (10, 170)])
def test_tilted_series_put_anatomy_in_its_place(patient, tmp_path, angles):
    save(patient.tilted_slices(*angles), tmp_path)
    scan = load_scan(tmp_path)
    index = np.moveaxis(np.mgrid[7:13, 12:28, 14:34], 0, -1).reshape(-1, 3)

    def error(shift_mm):
        at = scan.to_index(patient.world(index) + shift_mm).T
        return np.abs(ndimage.map_coordinates(scan.hu, at, order=1) - patient.hu[tuple(index.T)]).mean()

    assert error(0) < 50
    assert all(error(0) < error(shift) for shift in np.r_[np.eye(3), -np.eye(3)] * 0.7)
    assert "tilted" in scan.notes[0]


def test_turning_in_the_plane_keeps_the_end_slices(patient, tmp_path):
    save(patient.tilted_slices(0, 33), tmp_path)
    hu = load_scan(tmp_path).hu
    assert len(hu) == 20
    assert (hu > -1024).mean(axis=(1, 2)).min() > 0.3


def test_a_repeated_slice_is_kept_once(patient, tmp_path):
    slices = patient.slices()
    other = set_pixels(renumbered(slices[5:6], InstanceNumber=99)[0], patient.hu[0])
    save([other, *slices], tmp_path)
    scan = load_scan(tmp_path)
    patient.assert_is(scan)
    assert "repeat a position" in scan.notes[0]


@pytest.mark.parametrize("missing", [[7], [7, 8], [1, 9, 10, 18]])
def test_missing_slices_are_interpolated(patient, tmp_path, missing):
    kept = np.delete(np.arange(20), missing)
    slices = patient.slices()
    save([slices[k] for k in kept], tmp_path)
    scan = load_scan(tmp_path)
    assert np.array_equal(scan.hu[kept], patient.hu[kept])
    assert scan.hu[:, 9, 9] == pytest.approx(np.interp(range(20), kept, patient.hu[kept, 9, 9]), abs=0.51)
    assert f"{len(missing)} of 20 were interpolated" in scan.notes[0]


@pytest.mark.parametrize(
    "steps", [[2.5] * 6 + [0.5] + [2.5] * 12, [1.25] * 13 + [5] * 6, [2.5, 2.5, 3.1, 1.9] * 4 + [2.5] * 3]
)
def test_uneven_steps_keep_true_positions(phantom, tmp_path, steps):
    slices, heights = phantom.slices(), np.cumsum([0, *steps])
    for ds, z in zip(slices, heights, strict=True):
        ds.ImagePositionPatient[2] = round(z, 3)
        set_pixels(ds, np.full((40, 48), 20 * z - 900))
    save(slices, tmp_path)
    scan = load_scan(tmp_path)
    z = scan.origin_mm[2] + scan.spacing_mm[0] * np.arange(len(scan.hu))
    assert scan.hu[:, 0, 0] == pytest.approx(20 * z.clip(0, heights[-1]) - 900, abs=1)
    assert z[[0, -1]] == pytest.approx(heights[[0, -1]], abs=1.25)


def test_rounded_positions_are_not_interpolated(phantom, tmp_path):
    slices = phantom.slices()
    for k, ds in enumerate(slices):
        ds.ImagePositionPatient[2] = round(0.625 * k, 1)
    save(slices, tmp_path)
    assert np.array_equal(load_scan(tmp_path).hu, phantom.hu)


def test_a_hole_is_refused_unless_bridged(patient, tmp_path):
    slices = patient.slices()
    save(slices[:8] + slices[11:], tmp_path)
    with pytest.raises(InputError, match=r"2\.5 mm apart, but 7\.5 mm are missing.*bridge_gaps"):
        load_scan(tmp_path)
    scan = load_scan(tmp_path, bridge_gaps=True)
    assert np.array_equal(scan.hu[11:], patient.hu[11:])
    assert "bridged" in scan.notes[0]


@pytest.mark.parametrize(
    "change",
    [
        {"ImagePositionPatient": [40, 0, -127.5]},
        {"ImagePositionPatient": None},
        {"ImageOrientationPatient": [0] * 6},
        {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]},
        {"PixelSpacing": [0.9, 0.9]},
        {"PixelSpacing": [0, 0]},
        {"Rows": 30},
        {"RescaleSlope": 0},
        {"RescaleSlope": None, "RescaleIntercept": None},
    ],
)
def test_a_slice_that_does_not_fit_is_named(phantom, tmp_path, change):
    slices = phantom.slices()
    slices[5].update(change)
    save(slices, tmp_path)
    with pytest.raises(InputError, match=r"005\.dcm"):
        load_scan(tmp_path)


def test_one_large_slice(phantom, tmp_path):
    image = np.resize(phantom.hu, (1024, 1024))
    (path,) = save([set_pixels(phantom.slices()[0], image)], tmp_path)
    scan = load_scan(path)
    assert np.array_equal(scan.hu, image[None])
    assert scan.spacing_mm == pytest.approx((3, 0.8, 0.7))


@pytest.mark.parametrize("layout", ["head to foot", "prone", "coronal"])
def test_enhanced_multiframe(patient, tmp_path, layout):
    slices = patient.slices(layout)
    set_pixels(slices[3], slices[3].pixel_array - 1024, intercept=-500)
    save([enhanced(slices[1::2] + slices[::2])], tmp_path)
    patient.assert_is(load_scan(tmp_path))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless])
def test_enhanced_with_open_ended_sequences(phantom, tmp_path, syntax):
    ds = enhanced(phantom.slices("coronal"))
    for element in ds.iterall():
        element.is_undefined_length = element.VR == "SQ"
    if syntax.is_compressed:
        ds.compress(syntax)
    save([ds], tmp_path, syntax=syntax)
    phantom.assert_is(load_scan(tmp_path))


def test_limits_are_checked_before_memory_is_taken(phantom, tmp_path):
    save([set_pixels(phantom.slices()[0], np.zeros((2, 5000)))], tmp_path / "wide")
    slices = phantom.slices()
    slices[-1].ImagePositionPatient[2] = 90_000
    save(slices, tmp_path / "long")
    for name in ("wide", "long"):
        with pytest.raises(InputError, match="past the limit"):
            load_scan(tmp_path / name, bridge_gaps=True)


@pytest.mark.parametrize("name", ["LIDC-IDRI-0001", "R_004"])
def test_real_scans_equal_simpleitk_within_twice_their_memory(data, name):
    tracemalloc.start()
    scan = load_scan(data / "scans" / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    folder = scan.source.files[0][0].rpartition("/")[0]
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    assert np.array_equal(scan.hu, SimpleITK.GetArrayViewFromImage(image).clip(-1024))
    assert scan.to_world((9, 20, 30)) == pytest.approx(image.TransformIndexToPhysicalPoint((30, 20, 9)))
    assert peak < 2 * scan.hu.nbytes
