import os
import shutil

import numpy as np
import pytest
from pydicom.uid import MediaStorageDirectoryStorage, SecondaryCaptureImageStorage, generate_uid

from ctlung import InputError, load_scan
from ctlung.io import find_scans
from tests.io.series import brighter, enhanced, renumbered, save, zipped

CORONAL = [1, 0, 0, 0, 0, -1]


def test_strays_are_passed_over(patient, tmp_path):
    slices = patient.slices()
    one = slices[:1]
    report = renumbered(one, SOPClassUID=SecondaryCaptureImageStorage, SeriesInstanceUID=generate_uid())
    del report[0].ImagePositionPatient
    strays = [
        *renumbered(one, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        *renumbered(one, ImageOrientationPatient=CORONAL),
        *renumbered(one, ImageOrientationPatient=CORONAL, SeriesInstanceUID=generate_uid()),
        *renumbered(one, Modality="DX", SeriesInstanceUID=generate_uid()),
        *renumbered(one, SOPClassUID=MediaStorageDirectoryStorage),
        *report,
    ]
    save(slices + strays, tmp_path)
    for name, content in {
        "notes.dcm": b"text",
        "empty": b"",
        "._003.dcm": b"\0\5\x16\7",
        "a.zip": b"PK\3\4",
    }.items():
        (tmp_path / name).write_bytes(content)
    scan = load_scan(tmp_path)
    patient.assert_is(scan)
    assert sum("scout" in note for note in scan.notes) == 2


@pytest.mark.parametrize("copy", [list, renumbered])
def test_a_second_copy_counts_once(patient, tmp_path, copy):
    slices = patient.slices()
    zipped(save(slices, tmp_path / "a"), tmp_path / "a.zip")
    save(copy(slices), tmp_path / "b")
    scan = load_scan(tmp_path)
    patient.assert_is(scan)
    assert "duplicate" in scan.notes[0]


def test_a_whole_copy_stands_in_for_a_cut_off_slice(phantom, tmp_path):
    paths = save(phantom.slices(), tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    os.truncate(paths[3], 2000)
    phantom.assert_is(load_scan(tmp_path))


@pytest.mark.parametrize("shift_mm", [0, 1.25, 30, 300])
@pytest.mark.parametrize("tag", [{"AcquisitionNumber": 9}, {"ConvolutionKernel": "LUNG"}])
def test_stacks_under_one_uid_are_told_apart(phantom, tmp_path, tag, shift_mm):
    first = phantom.slices()
    second = brighter(phantom, first, **tag)
    for ds in second:
        ds.ImagePositionPatient[2] += shift_mm
    save(first + second, tmp_path)
    with pytest.raises(InputError, match="2 CT series"):
        load_scan(tmp_path, None)
    loaded = [load_scan(tmp_path, source.key).hu - phantom.hu for source in find_scans(tmp_path)]
    assert sorted(np.unique(difference).item() for difference in loaded) == [0, 50]


def test_unlabelled_stacks_are_split_by_instance_number_or_refused(phantom, tmp_path):
    first = phantom.slices()
    second = brighter(phantom, first)
    save(first + second, tmp_path)
    with pytest.raises(InputError, match="no tag tells the stacks apart"):
        load_scan(tmp_path)
    for ds in second:
        ds.InstanceNumber += 20
    save(first + second, tmp_path)
    phantom.assert_is(find_scans(tmp_path)[0].load())


def test_slabs_with_their_own_acquisition_numbers_are_one_stack(phantom, tmp_path):
    slices = phantom.slices()
    for k, ds in enumerate(slices):
        ds.AcquisitionNumber = k // 4
    save(slices, tmp_path)
    phantom.assert_is(load_scan(tmp_path))


def test_stacks_in_one_enhanced_file_are_told_apart(phantom, tmp_path):
    first = phantom.slices()
    save([enhanced(first + brighter(phantom, first))], tmp_path)
    sources = find_scans(tmp_path)
    assert len(sources) == 2
    phantom.assert_is(sources[0].load())
