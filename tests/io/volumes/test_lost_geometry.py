"""Volumes whose voxel size or orientation is absent, in other units, or impossible."""

import nibabel
import numpy as np
import pytest
import SimpleITK

import ctlung
from ctlung import InputError, Scan, load_mask, load_scan
from ctlung.features import extract_features
from ctlung.synthetic import make_chest
from tests.io.series import save

NRRD = "NRRD0004\ntype: short\ndimension: 3\nsizes: 48 40 20\nendian: little\nencoding: raw\n{}\n"
MHA = (
    "ObjectType = Image\nNDims = 3\nDimSize = 48 40 20\nElementType = MET_SHORT\n{}ElementDataFile = LOCAL\n"
)
IN_CM = "space: LPS\nspace directions: (0.07,0,0) (0,0.08,0) (0,0,0.25)\nspace origin: (-2,3.15,-14)\n"


def written(phantom, folder, suffix, fields):
    (folder / f"a{suffix}").write_bytes(
        (MHA if suffix == ".mha" else NRRD).format(fields).encode() + phantom.hu.tobytes()
    )
    return folder / f"a{suffix}"


@pytest.fixture(scope="module")
def chest():
    return make_chest()


@pytest.fixture(scope="module")
def bare(chest, tmp_path_factory):
    """A folder with the chest and a mask as ``nibabel.Nifti1Image(array, np.eye(4))``."""
    folder = tmp_path_factory.mktemp("bare")
    for name, array in {"ct": chest.scan.hu, "ct_mask": (chest.nodule_labels == 1).astype("u1")}.items():
        nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4)), folder / f"{name}.nii")
    return folder


@pytest.mark.parametrize(
    ("suffix", "fields"),
    [
        (".nrrd", IN_CM + 'space units: "cm" "cm" "cm"\n'),
        (".mha", "ElementSpacing = 0.07 0.08 0.25\nOffset = -2 3.15 -14\nDistanceUnits = cm\n"),
    ],
)
def test_centimetres_become_millimetres(phantom, tmp_path, suffix, fields):
    phantom.assert_is(load_scan(written(phantom, tmp_path, suffix, fields)))


def test_nrrds_units_for_each_axis(phantom, tmp_path):
    fields = 'spacings: 0.07 0.08 0.25\nunits: "cm" "cm" "cm"\n'
    scan = load_scan(written(phantom, tmp_path, ".nrrd", fields))
    assert scan.spacing_mm == pytest.approx(phantom.spacing) and scan.why_no_orientation


@pytest.mark.parametrize(
    ("suffix", "fields", "finding"),
    [
        (".nrrd", "", "states none"),
        (".nrrd", "spacings: nan nan nan\n", "states none"),
        (".mha", "", "states none"),
        (".nrrd", IN_CM + 'space units: "inch" "inch" "inch"\n', "gives it in inch"),
        (".mha", "ElementSpacing = 700 800 2500\n", "would span 50 metres"),
    ],
)
def test_an_unknown_voxel_size_is_refused_until_it_is_stated(phantom, tmp_path, suffix, fields, finding):
    path, mask = written(phantom, tmp_path, suffix, fields), phantom.hu > -100
    scan = load_scan(path)
    with pytest.raises(InputError, match=f"{finding}.*--spacing"):
        extract_features(scan, mask, "shape")
    assert extract_features(scan, mask, "intensity")["intensity_mean"] == pytest.approx(
        phantom.hu[mask].mean()
    )
    stated = extract_features(load_scan(path, spacing_mm=(2.5, 0.8, 0.7)), mask, "shape")
    assert stated["shape_volume_mm3"] == pytest.approx(mask.sum() * 1.4)


def test_every_step_that_needs_millimetres_refuses_a_bare_chest(chest, bare):
    scan, mask = load_scan(bare / "ct.nii"), chest.nodule_labels == 1
    for step in (
        ctlung.analyze,
        ctlung.segment_lungs,
        ctlung.detect_nodules,
        lambda scan: ctlung.segment_nodule(scan, (0, 0, 0)),
        lambda scan: ctlung.predict_malignancy(scan, mask),
        lambda scan: ctlung.analyze_outlines(scan, chest.lungs, mask),
        lambda scan: ctlung.analyze(SimpleITK.GetImageFromArray(scan.hu)),
    ):
        with pytest.raises(InputError, match=r"voxel size is not known: .* blank"):
            step(scan)


def test_a_table_of_a_bare_chest_has_no_millimetres(bare):
    (row,) = ctlung.feature_table(bare, sets="intensity").table.itertuples()
    assert np.isnan([row.x_mm, row.diameter_mm, row.volume_mm3]).all() and "not known" in row.notes


def test_stated_geometry_restores_scan_and_mask(chest, bare, tmp_path, run_command):
    scan = load_scan(bare / "ct.nii", spacing_mm=chest.scan.spacing_mm, orientation="lps")
    assert np.array_equal(scan.hu, chest.scan.hu) and scan.spacing_mm == pytest.approx(chest.scan.spacing_mm)
    mask = load_mask(bare / "ct_mask.nii", scan)
    assert np.array_equal(mask, chest.nodule_labels == 1)
    ctlung.save_mask(mask, scan, tmp_path / "again.nii")
    assert np.array_equal(load_mask(tmp_path / "again.nii", scan), mask)

    stated = ["--spacing", *chest.scan.spacing_mm]
    status, out, _ = run_command("analyze", bare / "ct.nii", "-o", tmp_path / "out", *stated)
    assert status == 0 and "Left and right may be swapped" in out
    status, out, _ = run_command("analyze", bare, "-o", tmp_path / "out", *stated, "--orientation", "LPS")
    assert status == 0 and "swapped" not in out and "right" in out


def test_the_orientation_may_turn_the_axes(phantom, tmp_path):
    nibabel.save(nibabel.Nifti1Image(phantom.hu[::-1], np.eye(4)), tmp_path / "a.nii")
    scan = load_scan(tmp_path / "a.nii", spacing_mm=(2.5, 0.8, 0.7), orientation="IPL")
    assert np.array_equal(scan.hu, phantom.hu) and scan.spacing_mm == (2.5, 0.8, 0.7)


def test_a_bare_cube_counts_as_1_mm(phantom):
    scan = load_scan(SimpleITK.GetImageFromArray(phantom.hu))
    scan.require_calibration()
    assert "exactly 1 mm" in scan.notes[0]


def test_an_array_that_is_metres_wide_is_refused():
    with pytest.raises(InputError, match=r"would span 3\.58 metres"):
        ctlung.analyze(Scan(np.zeros((10, 512, 512), np.int16), (25, 7, 7)))


def test_wrong_statements_are_refused(phantom, scan, tmp_path):
    for options in ({"orientation": "LRS"}, {"orientation": "LP"}, {"spacing_mm": (1, 0, 1)}):
        with pytest.raises(InputError, match=next(iter(options))):
            load_scan(scan.to_sitk(), **options)
    save(phantom.slices(), tmp_path)
    with pytest.raises(InputError, match="DICOM, which states its own geometry"):
        load_scan(tmp_path, spacing_mm=(1, 1, 1))
