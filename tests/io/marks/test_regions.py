"""Masks with several regions, names, layers, or a grid of their own."""

import nibabel
import numpy as np
import pytest
import SimpleITK

from ctlung import InputError, load_mask, load_regions, load_scan, save_mask
from ctlung.io import load_labels
from tests.io.contours import block, complete_slices, segmentation
from tests.io.examples import SUFFIXES, two_labels, write
from tests.io.series import renumbered, save


@pytest.fixture
def masks(phantom):
    return {
        "Lung": block(phantom, *np.s_[2:12, 5:30, 5:25]),
        "Tumeur à gauche": block(phantom, *np.s_[4:7, 9:14, 9:15]),
    }


def assert_same(regions, expected):
    assert list(regions) == list(expected)
    assert all(np.array_equal(regions[name], mask) for name, mask in expected.items())


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "SLA"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cropped_mask_is_placed(phantom, scan, tmp_path, suffix, orientation):
    labels = two_labels(scan, phantom)
    cropped = SimpleITK.DICOMOrient(scan.to_sitk(labels)[5:41, 6:31, 4:15], orientation)
    assert np.array_equal(load_labels(write(cropped, tmp_path / f"m{suffix}"), scan), labels)


def test_a_padded_mask_is_placed_unless_it_marks_the_padding(phantom, scan, tmp_path):
    image = scan.to_sitk(two_labels(scan, phantom))
    padded = SimpleITK.ConstantPad(image, (2, 0, 1), (3, 4, 0))
    assert np.array_equal(load_labels(write(padded, tmp_path / "m.nrrd"), scan), two_labels(scan, phantom))
    padded[0, 0, 0] = 1
    with pytest.raises(InputError, match="geometry is not the scan's"):
        load_mask(write(padded, tmp_path / "m.nrrd"), scan)


def test_a_mask_of_every_other_slice_is_refused(phantom, scan, tmp_path):
    source = load_scan(write(scan.to_sitk(), tmp_path / "ct.nrrd"))
    with pytest.raises(InputError, match="geometry is not the scan's"):
        load_mask(write(scan.to_sitk(two_labels(scan, phantom))[:, :, ::2], tmp_path / "m.nrrd"), source)


def test_a_cropped_scan_takes_its_part_of_a_mask(phantom, scan, tmp_path):
    labels, box = two_labels(scan, phantom), np.s_[8:14, 12:30, ::2]
    save_mask(labels, scan, tmp_path / "m.nii")
    cropped = load_scan(write(scan.to_sitk(), tmp_path / "ct.nii")).crop(box)
    assert np.array_equal(load_labels(tmp_path / "m.nii", cropped), labels[box])


@pytest.mark.parametrize("states_layers", [True, False])
def test_slicers_layers_keep_their_names(scan, masks, tmp_path, states_layers):
    layers = SimpleITK.Compose([scan.to_sitk(mask)[3:30, 4:33, 1:13] for mask in masks.values()])
    for layer, name in enumerate(masks):
        fields = {"Name": name, **({"Layer": layer, "LabelValue": 1} if states_layers else {})}
        for key, value in fields.items():
            layers.SetMetaData(f"Segment{layer}_{key}", str(value))
    file = write(layers, tmp_path / "Segmentation.seg.nrrd", compress=True)
    assert_same(load_regions(file, scan), masks)
    assert np.array_equal(load_mask(file, scan, "TUMEUR A\u0300 GAUCHE"), masks["Tumeur à gauche"])
    with pytest.raises(InputError, match=r"several regions: Lung \(1\); Tumeur à gauche \(2\)"):
        load_mask(file, scan)


@pytest.mark.parametrize("writer", ["nibabel", "vector", "series"])
def test_each_volume_of_a_4d_mask_is_a_region(scan, masks, tmp_path, writer):
    layers, file = [*masks.values()], tmp_path / "m.nii.gz"
    layers.insert(1, np.zeros(scan.hu.shape, bool))
    if writer == "nibabel":
        affine = nibabel.load(write(scan.to_sitk(), tmp_path / "ct.nii")).affine
        nibabel.save(nibabel.Nifti1Image(np.array(layers, np.float32).T, affine), file)
    else:
        join = SimpleITK.Compose if writer == "vector" else SimpleITK.JoinSeries
        file = write(join([scan.to_sitk(layer) for layer in layers]), tmp_path / "m.mha")
    assert_same(load_regions(file, scan), {"1": layers[0], "3": layers[2]})
    assert np.array_equal(load_mask(file, scan, 3), layers[2])


def test_a_folder_has_a_region_for_each_file_that_is_not_empty(scan, masks, tmp_path):
    write(scan.to_sitk(), tmp_path / "ct.nii.gz")
    for name, mask in {**masks, "brain": np.zeros(scan.hu.shape, bool)}.items():
        save_mask(mask, scan, tmp_path / f"{name}.nii.gz")
    assert_same(load_regions(tmp_path, scan), masks)
    assert np.array_equal(load_mask(tmp_path, scan, "lung"), masks["Lung"])
    with pytest.raises(InputError, match="several regions"):
        load_mask(tmp_path, scan)


def test_large_label_values_keep_their_numbers(phantom, scan, tmp_path):
    labels = two_labels(scan, phantom).astype(np.uint32) * 10**9
    save_mask(labels, scan, tmp_path / "m.nii")
    assert list(load_regions(tmp_path / "m.nii", scan)) == ["1000000000", "2000000000"]
    assert np.array_equal(load_labels(tmp_path / "m.nii", scan), labels)


def test_segments_of_one_label_go_by_their_descriptions(phantom, masks, tmp_path):
    slices = complete_slices(phantom)
    save(slices, tmp_path / "ct")
    scan, seg = load_scan(tmp_path / "ct"), segmentation(slices, dict(zip("ab", masks.values(), strict=True)))
    for segment, side in zip(seg.SegmentSequence, ("Lung-Left", "Lung-Right"), strict=True):
        segment.SegmentLabel, segment.SegmentDescription = "Lung", side
    seg.save_as(tmp_path / "seg.dcm")
    assert list(load_regions(tmp_path / "seg.dcm", scan)) == ["Lung-Left", "Lung-Right"]
    with pytest.raises(InputError, match="2 regions have label 'Lung'"):
        load_mask(tmp_path / "seg.dcm", scan, "Lung")


def test_a_seg_of_the_patients_other_study_is_refused(phantom, masks, tmp_path):
    slices = complete_slices(phantom)
    segmentation(slices, {"Lung": masks["Lung"]}).save_as(tmp_path / "seg.dcm")
    save(renumbered(slices, SeriesInstanceUID="1.2.3"), tmp_path / "other kernel")
    save(
        renumbered(slices, SeriesInstanceUID="1.2.4", StudyInstanceUID="1.2.5", FrameOfReferenceUID="1.2.6"),
        tmp_path / "later",
    )
    assert np.array_equal(
        load_mask(tmp_path / "seg.dcm", load_scan(tmp_path / "other kernel")), masks["Lung"]
    )
    with pytest.raises(InputError, match="another study or frame of reference"):
        load_mask(tmp_path / "seg.dcm", load_scan(tmp_path / "later"))


def test_a_seg_of_thicker_slices_is_not_taken_for_every_other_one(phantom, masks, tmp_path):
    slices = complete_slices(phantom)
    save(slices, tmp_path / "thin")
    thick = renumbered(slices[::2], SeriesInstanceUID="1.2.3")
    segmentation(thick, {"Lung": masks["Lung"][::2]}).save_as(tmp_path / "seg.dcm")
    with pytest.raises(InputError, match="geometry is not the scan's"):
        load_mask(tmp_path / "seg.dcm", load_scan(tmp_path / "thin"))


def test_slicers_own_files(data):
    folder = data / "formats/slicer"
    scan = load_scan(folder / "CTChest4.nrrd")
    plain, layered = (
        load_regions(folder / f"Segmentation{kind}.seg.nrrd", scan) for kind in ("", "Overlapping")
    )
    stored = SimpleITK.GetArrayFromImage(
        SimpleITK.ReadImage(str(folder / "SegmentationOverlapping.seg.nrrd"))
    )
    assert list(layered) == [*plain, "overlapping sphere"]
    assert np.array_equal(layered["overlapping sphere"], stored[:, ::-1, ::-1, 1] == 1)
    assert np.array_equal(layered["right lung"], stored[:, ::-1, ::-1, 0] == 5)
    right, left = (
        scan.to_world(np.argwhere(plain[f"{side} lung"]).mean(axis=0)) for side in ("right", "left")
    )
    assert right[0] < left[0] and np.median(scan.hu[plain["left lung"]]) < -700


def test_dcmqis_overlapping_seg(data):
    folder = data / "formats/dcmqi"
    scan = load_scan(folder / "ct-3slice")
    regions = load_regions(folder / "partial_overlaps.dcm", scan)
    expected = [
        mask for k in (1, 2, 3) for mask in load_regions(folder / f"partial_overlaps-{k}.nrrd", scan).values()
    ]
    assert list(regions) == ["GREEN", "ORANGE", "PURPLE", "LIGHT_BLUE", "DARK_BLUE"]
    assert sorted(mask.tobytes() for mask in regions.values()) == sorted(mask.tobytes() for mask in expected)
