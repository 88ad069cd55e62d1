import os

import highdicom
import numpy as np
import pytest

from ctlung import InputError, load_mask, load_scan
from ctlung.io import load_labels, save_seg
from tests.io.examples import two_labels, written_series
from tests.io.series import LAYOUTS, enhanced, renumbered, save

NODULE = highdicom.sr.CodedConcept("27925004", "SCT", "Nodule")
# highdicom copies these from the source images.
BLANK = dict.fromkeys(
    ["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"]
)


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
    slices = renumbered(phantom.tilted_slices(20), **BLANK)
    save(slices, tmp_path)
    segments = [highdicom.seg.SegmentDescription(1, "dense", NODULE, NODULE, "MANUAL")]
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


def test_segments_that_overlap_load_whole_but_not_as_labels(phantom, tmp_path):
    slices = renumbered(phantom.slices(), **BLANK)
    save(slices, tmp_path / "ct")
    masks = [phantom.hu > -400, phantom.hu > -100, phantom.hu < -800]
    segments = [highdicom.seg.SegmentDescription(k, str(k), NODULE, NODULE, "MANUAL") for k in (1, 2, 3)]
    made = highdicom.seg.Segmentation(
        slices, np.stack(masks, axis=-1), "BINARY", segments, "1.2.3", 1, "1.2.4", 1, *"abcd"
    )
    (tmp_path / "seg").mkdir()
    made.save_as(tmp_path / "seg" / "1.dcm")
    scan = load_scan(tmp_path / "ct")
    for label, mask in enumerate(masks, 1):
        assert np.array_equal(load_mask(tmp_path / "seg", scan, label), mask)
    assert np.array_equal(load_mask(tmp_path / "seg", scan, "*"), np.any(masks, axis=0))
    with pytest.raises(InputError, match="segments overlap"):
        load_labels(tmp_path / "seg", scan)


def test_a_seg_of_two_multi_frame_files_says_what_it_holds(phantom, tmp_path):
    slices = phantom.slices()
    save([enhanced(slices[:10]), enhanced(slices[10:])], tmp_path / "ct")
    scan = load_scan(tmp_path / "ct")
    mask = np.zeros(scan.hu.shape, bool)
    mask[8:12, 3:6, 4:8] = True
    for how, stated in (
        ({}, ("Tissue", "MANUAL")),
        ({"kind": "lung", "drawn": "automatic"}, ("Lung", "AUTOMATIC")),
    ):
        save_seg(mask, scan, tmp_path / "seg.dcm", **how)
        seg = highdicom.seg.segread(tmp_path / "seg.dcm")
        (segment,) = seg.SegmentSequence
        assert (segment.segmented_property_type.meaning, segment.SegmentAlgorithmType) == stated
    referred = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert {each.ReferencedSOPInstanceUID for each in referred} == set(scan.source.uids)
    assert np.array_equal(load_mask(tmp_path / "seg.dcm", scan), mask)
