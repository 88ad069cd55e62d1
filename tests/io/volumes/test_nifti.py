"""NIfTI against nibabel."""

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ctlung import InputError, load_mask, load_scan, save_mask
from ctlung.io import find_scans
from ctlung.io.files import File
from ctlung.io.volumes.reading import read_volume
from tests.io.series import zipped

TO_DICOM = np.diag([-1, -1, 1, 1])


@pytest.fixture
def affine(phantom):
    return TO_DICOM @ nibabel.affines.from_matvec(np.diag(phantom.spacing[::-1]), phantom.origin)


@pytest.mark.parametrize("seed", range(24))
def test_voxels_lie_where_nibabel_puts_them(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kind = [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair, nibabel.Nifti2Pair][seed % 4]
    steps = (
        Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * rng.uniform(0.5, 3, 3) * rng.choice([-1, 1], 3)
    )
    affine = nibabel.affines.from_matvec(steps, rng.uniform(-200, 200, 3))
    header = kind.header_class(endianness="<>"[seed // 12])
    image = kind(rng.normal(0, 300, (5, 6, 7)), None, header, dtype=["i2", "u1", "f4"][seed % 3])
    [image.set_sform, image.set_qform][seed // 4 % 2](affine, code=1)
    path = (
        tmp_path
        / f"a{kind.valid_exts[-1] if 'Pair' not in kind.__name__ else '.hdr'}{rng.choice(['', '.gz'])}"
    )
    nibabel.save(image, path)

    expected, volume = nibabel.load(path), read_volume(File(str(path)))
    grid, (slope, intercept) = volume.header.grid, volume.rescale
    ours = nibabel.affines.from_matvec(grid.steps_mm[::-1].T, grid.origin_mm)
    assert TO_DICOM @ ours == pytest.approx(expected.affine, abs=1e-4)
    assert volume.stored[0].T * slope + intercept == pytest.approx(expected.get_fdata(), abs=1e-3)


def test_the_sform_wins_over_pixdim(phantom, affine, tmp_path):
    image = nibabel.Nifti1Image(phantom.hu.T, np.eye(4))
    image.set_sform(affine)
    nibabel.save(image, tmp_path / "a.nii")
    assert nibabel.load(tmp_path / "a.nii").header.get_zooms() == (1, 1, 1)
    phantom.assert_is(load_scan(tmp_path / "a.nii"))


def test_pixdim_wins_over_a_blank_affine(phantom, tmp_path):
    image = nibabel.Nifti1Image(phantom.hu.T, np.eye(4))
    image.header.set_zooms(phantom.spacing[::-1])
    nibabel.save(image, tmp_path / "a.nii")
    scan = load_scan(tmp_path / "a.nii")
    assert scan.spacing_mm == pytest.approx(phantom.spacing) and "blank" in scan.why_no_orientation


def test_forms_that_disagree_on_the_sides_get_a_note(phantom, affine, tmp_path):
    image = nibabel.Nifti1Image(phantom.hu.T, affine)
    image.set_qform(affine, code=1)
    nibabel.save(image, tmp_path / "agreed.nii")
    image.set_qform(affine @ np.diag([-1, 1, 1, 1]), code=1)
    nibabel.save(image, tmp_path / "disputed.nii")
    assert load_scan(tmp_path / "agreed.nii").notes == ()
    scan = load_scan(tmp_path / "disputed.nii")
    phantom.assert_is(scan)
    assert "Left and right may be swapped: the file's qform and sform disagree" in scan.notes[0]


@pytest.mark.parametrize(("unit", "unit_mm"), [("meter", 1000), ("micron", 0.001), ("unknown", 1)])
def test_units(phantom, affine, tmp_path, unit, unit_mm):
    affine[:3] /= unit_mm
    image = nibabel.Nifti1Image(phantom.hu.T, affine)
    image.header.set_xyzt_units(unit, "sec")
    nibabel.save(image, tmp_path / "a.nii")
    phantom.assert_is(load_scan(tmp_path / "a.nii"))


@pytest.mark.parametrize("shear", [1e-4, 0.2])
def test_a_shear_moves_scan_and_mask_alike(affine, tmp_path, shear):
    affine[1, 2] += shear * affine[2, 2]
    ball = np.linalg.norm(np.moveaxis(np.indices((48, 40, 20)), 0, -1) - (30, 20, 12), axis=-1) < 5
    nibabel.save(nibabel.Nifti1Image(np.where(ball, 0, -1000).astype("i2"), affine), tmp_path / "a.nii")
    nibabel.save(nibabel.Nifti1Image(ball.astype("u1"), affine), tmp_path / "m.nii")
    scan = load_scan(tmp_path / "a.nii")
    for found in (scan.hu > -500, load_mask(tmp_path / "m.nii", scan)):
        center_mm = scan.to_world(np.argwhere(found).mean(axis=0))
        assert center_mm == pytest.approx((TO_DICOM @ affine @ (30, 20, 12, 1))[:3], abs=0.2)
    assert ("tilted" in " ".join(find_scans(tmp_path)[0].notes)) == (shear == 0.2)


def test_a_pair_opens_by_either_file_and_in_an_archive(phantom, affine, tmp_path):
    (folder := tmp_path / "pair").mkdir()
    nibabel.save(nibabel.Nifti1Pair(phantom.hu.T, affine), folder / "a.hdr")
    for path in (folder, folder / "a.hdr", folder / "a.img", zipped(folder.iterdir(), tmp_path / "a.zip")):
        phantom.assert_is(load_scan(path))
    (folder / "a.hdr").unlink()
    with pytest.raises(InputError, match="has no header"):
        load_scan(folder)


def test_analyze_75_has_a_size_but_no_sides(phantom, affine, tmp_path):
    nibabel.save(nibabel.AnalyzeImage(phantom.hu.T, affine), tmp_path / "a.hdr")
    scan = load_scan(tmp_path / "a.hdr")
    assert scan.spacing_mm == pytest.approx(phantom.spacing) and np.array_equal(scan.hu, phantom.hu)
    assert scan.why_no_orientation and not scan.why_no_spacing


def test_nibabel_reads_our_masks(scan, affine, tmp_path):
    save_mask(scan.hu > -400, scan, tmp_path / "m.nii.gz")
    image = nibabel.load(tmp_path / "m.nii.gz")
    assert np.array_equal(image.get_fdata().T, scan.hu > -400)
    assert image.get_sform() == pytest.approx(affine) and image.get_qform() == pytest.approx(affine)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_any_damage_to_the_header_loads_or_is_refused(affine, tmp_path, kind):
    content, rng = kind(np.zeros((4, 5, 6), "i2"), affine).to_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        damaged = bytearray(content)
        start = rng.integers(kind.header_class.sizeof_hdr)
        damaged[start : start + 4] = rng.choice([0, 0x7F, 0xFF, 3], 4).astype("u1").tobytes()
        (tmp_path / "a.nii").write_bytes(damaged)
        try:
            load_scan(tmp_path / "a.nii")
        except InputError:
            refused += 1
    assert 0 < refused < 150
