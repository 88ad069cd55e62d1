import os

import numpy as np
import pytest
import SimpleITK
from matplotlib.path import Path as Polygon

from ctlung import InputError, load_mask, load_regions, load_scan
from ctlung.io import load_labels
from tests.io.contours import block, rectangle, save_structures, structure_set
from tests.io.examples import write
from tests.io.series import LAYOUTS, renumbered, save

BOX = np.s_[10:20, 12:30]


@pytest.fixture
def slices(phantom):
    return phantom.slices()


@pytest.fixture
def drawn(slices, tmp_path):
    """The mask that some contours give on the phantom."""
    save(slices, tmp_path / "ct")
    scan = load_scan(tmp_path / "ct")

    def draw(contours, kind="CLOSED_PLANAR"):
        return load_mask(save_structures(structure_set(slices, {"a": contours}, kind), tmp_path / "RS"), scan)

    return draw


def boxes(phantom, levels):
    return [rectangle(phantom, level, (10, 20), (12, 30)) for level in levels]


@pytest.mark.parametrize("seed", range(5))
def test_a_voxel_is_inside_if_its_centre_is(phantom, drawn, seed):
    rng = np.random.default_rng(seed)
    angles, radii = np.sort(rng.uniform(0, 2 * np.pi, 30)), rng.uniform(3, 18, 30)
    star = np.column_stack([20 + radii * np.sin(angles), 24 + radii * np.cos(angles)])
    expected = Polygon(star).contains_points(np.argwhere(np.ones((40, 48)))).reshape(40, 48)
    mask = drawn([phantom.world(np.insert(star, 0, 7, axis=1))])
    assert np.array_equal(mask[7], expected) and mask.sum() == expected.sum()


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "CLOSEDPLANAR_XOR"])
def test_holes_islands_and_separate_parts_in_any_order(phantom, drawn, kind):
    hole, island, outer, apart = (
        ((8, 22), (8, 22)),
        ((12, 16), (12, 16)),
        ((4, 26), (4, 26)),
        ((30, 35), (30, 40)),
    )
    expected = np.zeros(phantom.hu.shape, bool)
    for rows, columns in (hole, island, outer, apart):
        expected[5, slice(*rows), slice(*columns)] ^= True
    assert np.array_equal(
        drawn([rectangle(phantom, 5, *part) for part in (hole, island, outer, apart)], kind), expected
    )


def test_a_hole_cut_through_a_keyhole(phantom, drawn):
    outer, inner = rectangle(phantom, 5, (4, 26), (4, 26)), rectangle(phantom, 5, (8, 22), (8, 22))[::-1]
    keyhole = np.vstack([outer, outer[:1], inner[-1:], inner])
    assert drawn([keyhole]).sum() == 22**2 - 14**2


def test_contours_that_overlap_or_repeat_are_joined_unless_they_are_xor(phantom, drawn):
    one, other = rectangle(phantom, 5, (0, 10), (0, 10)), rectangle(phantom, 5, (5, 15), (0, 10))
    assert drawn([one, other]).sum() == 150 and drawn([one, one]).sum() == 100
    assert drawn([one, other], "CLOSEDPLANAR_XOR").sum() == 100


@pytest.mark.parametrize(
    ("levels", "filled"),
    [
        ([5.3, 6.3, 7.3], [5, 6, 7]),
        ([5.5, 6.5, 7.5], [5, 6, 7]),
        ([5.5], [5]),
        ([4, 6, 8], [3, 4, 5, 6, 7, 8]),
        (np.arange(4.6, 8.5, 0.4), [5, 6, 7, 8]),
        ([3, 4, 5, 7, 8], [3, 4, 5, 7, 8]),
        ([4, 7], [4, 7]),
        ([2, 9, 16], [2, 9, 16]),
    ],
    ids=["shifted", "halfway", "one", "thicker", "thinner", "a gap", "two parts", "three parts"],
)
def test_each_contour_stands_for_a_slab(phantom, drawn, levels, filled):
    assert np.array_equal(drawn(boxes(phantom, levels)), block(phantom, filled, *BOX))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_however_the_slices_are_stored(phantom, tmp_path, layout):
    slices = phantom.slices(layout)
    save(slices, tmp_path / "ct")
    file = save_structures(structure_set(slices, {"a": boxes(phantom, range(4, 9))}), tmp_path / "RS", False)
    assert np.array_equal(load_mask(file, load_scan(tmp_path / "ct")), block(phantom, slice(4, 9), *BOX))


def test_contours_on_tilted_slices_follow_them(phantom, tmp_path):
    slices = phantom.tilted_slices(20)
    save(slices, tmp_path / "ct")
    scan = load_scan(tmp_path / "ct")
    source = scan.source
    corners = np.array([(9.5, 11.5), (9.5, 29.5), (25.5, 29.5), (25.5, 11.5)])
    in_plane = corners @ [source.row_step_mm, source.column_step_mm]
    contours = [origin + in_plane for origin in source.origins_mm[5:13]]
    mask = load_mask(save_structures(structure_set(slices, {"a": contours}), tmp_path / "RS"), scan)
    voxel_mm3 = phantom.spacing.prod() * np.cos(np.radians(20))
    assert mask.sum() * scan.voxel_volume_mm3 == pytest.approx(8 * 16 * 18 * voxel_mm3, rel=0.03)
    assert scan.to_world(np.argwhere(mask).mean(axis=0)) == pytest.approx(np.mean(contours, (0, 1)), abs=0.4)


def test_a_missing_slice_leaves_no_gap(phantom, slices, tmp_path):
    del slices[6]
    save(slices, tmp_path / "ct")
    file = save_structures(structure_set(slices, {"a": boxes(phantom, [4, 5, 7, 8])}), tmp_path / "RS")
    assert np.array_equal(load_mask(file, load_scan(tmp_path / "ct")), block(phantom, slice(4, 9), *BOX))


def test_a_scan_converted_to_nifti_takes_its_contours(phantom, scan, slices, tmp_path):
    file = save_structures(structure_set(slices, {"a": boxes(phantom, [4, 5])}), tmp_path / "RS")
    converted = load_scan(write(SimpleITK.DICOMOrient(scan.to_sitk(), "RAI"), tmp_path / "ct.nii.gz"))
    assert np.array_equal(load_mask(file, converted), block(phantom, [4, 5], *BOX))
    with pytest.raises(InputError, match="the contours of a reach 5 mm beyond the scan"):
        load_mask(file, load_scan(scan.to_sitk()[:, :, :4]))


def test_several_structures_need_a_choice(phantom, scan, slices, tmp_path):
    structures = {
        "Lung (R)": boxes(phantom, range(2, 12)),
        "GTV-1": boxes(phantom, [4]),
        "GTV-2": boxes(phantom, [9]),
        "Isocenter": [phantom.world([(5, 5, 5)])],
        "unused": [],
    }
    file = save_structures(structure_set(slices, structures), tmp_path / "RS")
    areas = {name: mask.sum() // 180 for name, mask in load_regions(file, scan).items()}
    assert areas == {"Lung (R)": 10, "GTV-1": 1, "GTV-2": 1}
    for label, levels in {"gtv-1": [4], 3: [9], "GTV*": [4, 9], "lung (r)": slice(2, 12)}.items():
        assert np.array_equal(load_mask(file, scan, label), block(phantom, levels, *BOX))
    for label in (None, "GTV", 7):
        with pytest.raises(InputError, match=r"Lung \(R\) \(1\); GTV-1 \(2\); GTV-2 \(3\)\."):
            load_mask(file, scan, label)
    with pytest.raises(InputError, match="overlap"):
        load_labels(file, scan)


def test_only_the_scan_that_they_were_drawn_on_takes_them(phantom, slices, tmp_path):
    file = save_structures(structure_set(slices, {"a": boxes(phantom, [4])}), tmp_path / "RS")

    def load_on(**changes):
        save(renumbered(slices, SeriesInstanceUID="1.2.3", **changes), tmp_path / "ct")
        return load_mask(file, load_scan(tmp_path / "ct"))

    assert load_on().sum() == 180
    with pytest.raises(InputError, match="another patient"):
        load_on(PatientID="other")
    for study in (slices[0].StudyInstanceUID, "1.2.5"):
        with pytest.raises(InputError, match="another study or frame of reference"):
            load_on(FrameOfReferenceUID="1.2.4", StudyInstanceUID=study)


@pytest.mark.parametrize("level", [4, 4.5])
def test_references_that_an_anonymiser_left_stale_need_the_same_study_and_slices(
    phantom, slices, tmp_path, level
):
    dataset = structure_set(slices, {"a": boxes(phantom, [level])})
    dataset.StudyInstanceUID = "1.2.5"
    renewed = {"SeriesInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4", "StudyInstanceUID": "1.2.5"}
    save(renumbered(slices, **renewed), tmp_path / "ct")
    file, scan = save_structures(dataset, tmp_path / "RS"), load_scan(tmp_path / "ct")
    if level == 4:
        assert load_mask(file, scan).sum() == 180
    else:
        with pytest.raises(InputError, match="lie between this one's slices"):
            load_mask(file, scan)


@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_a_file_that_is_cut_off_anywhere_is_refused(phantom, scan, slices, tmp_path, undefined_lengths):
    dataset = structure_set(slices, {"a": boxes(phantom, range(2, 12))})
    for element in dataset.iterall():
        element.is_undefined_length = undefined_lengths and element.VR == "SQ"
    file = save_structures(dataset, tmp_path / "RS")
    assert load_mask(file, scan).sum() == 1800
    for size in range(file.stat().st_size - 9, 600, -37):
        os.truncate(file, size)
        with pytest.raises(InputError, match="cut off"):
            load_mask(file, scan)


def test_ibsi_ct_phantom(data):
    scan = load_scan(data / "formats/rtstruct/image")
    expected = load_mask(data / "ibsi/ct_phantom_noncommercial/mask.nii.gz", scan)
    assert (
        np.array_equal(load_mask(data / "formats/rtstruct/mask", scan), expected)
        and expected.sum() == 125_256
    )


def test_tcias_own_seg_of_a_structure(data, dice):
    if not (data / "chests").is_dir():
        pytest.skip("needs the full data")
    scan, marks = load_scan(data / "chests/LUNG1-005/ct"), data / "chests/LUNG1-005/marks"
    assert dice(load_mask(marks / "0.dcm", scan, "GTV-1"), load_mask(marks / "1.dcm", scan, "GTV-1")) > 0.97
