import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from pydicom.uid import MediaStorageDirectoryStorage, SecondaryCaptureImageStorage, generate_uid

from ctlung import InputError, load_scan, save_mask
from ctlung.io import files, find_scans
from tests.io.series import enhanced, renumbered, save, set_pixels

CORONAL = [1, 0, 0, 0, 0, -1]


def brighter(patient, slices, **changes):
    copies = renumbered(slices, **changes)
    return [set_pixels(ds, image + 50) for ds, image in zip(copies, patient.hu, strict=True)]


def zipped(paths, archive, prefix="a/b/"):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in paths:
            packed.write(path, prefix + path.name)
    return archive


def test_any_nesting_and_names(patient, tmp_path):
    slices = patient.slices()
    save(slices[::2], tmp_path / "[a] ü 肺" / "deep" / "er", "IM{}")
    save(slices[1::2], tmp_path / os.fsdecode(b"caf\xe9"), "x*{}.JPG")
    (tmp_path / "loop").symlink_to(tmp_path)
    patient.assert_is(load_scan(tmp_path))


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


def test_several_series_are_listed_and_chosen(phantom, tmp_path):
    first = phantom.slices()
    second = brighter(phantom, first, SeriesInstanceUID="1.2.3", SeriesNumber=7, SeriesDescription="Lung B70")
    save(first + second, tmp_path)
    with pytest.raises(InputError, match=rf"(?s)2 CT series.*series=.*{first[0].SeriesInstanceUID}"):
        load_scan(tmp_path)
    phantom.assert_is(load_scan(tmp_path, first[0].SeriesInstanceUID))
    for choice in ("1.2.3", 7, "lung b70"):
        assert np.array_equal(load_scan(tmp_path, choice).hu, phantom.hu + 50)
    with pytest.raises(InputError, match="no series match"):
        load_scan(tmp_path, 99)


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


def test_what_is_not_ct_is_refused(phantom, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load_scan(tmp_path / "absent")
    with pytest.raises(InputError, match="no CT scan found"):
        load_scan(tmp_path)
    save(renumbered(phantom.slices(), Modality="MR"), tmp_path)
    with pytest.raises(InputError, match="20 x MR"):
        load_scan(tmp_path)


def test_an_archive_is_read_in_place(patient, tmp_path):
    archive = zipped(save(patient.slices(), tmp_path / "a"), tmp_path / "download", "../../escape/")
    before = set(tmp_path.parent.rglob("*"))
    patient.assert_is(load_scan(archive))
    assert set(tmp_path.parent.rglob("*")) == before


def test_bad_archives_are_refused(phantom, tmp_path, monkeypatch):
    archive = zipped(save(phantom.slices(), tmp_path / "a"), tmp_path / "a.zip")
    with pytest.raises(InputError, match="inside another"):
        load_scan(zipped([archive], tmp_path / "outer.zip"))
    monkeypatch.setattr(files, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        load_scan(archive)
    os.truncate(archive, 5000)
    with pytest.raises(InputError, match=r"a\.zip: the ZIP archive is cut off"):
        load_scan(archive)


def test_sources_pickle_and_name_their_files(phantom, tmp_path):
    paths = save(phantom.slices(), tmp_path / "dicom")
    scan = load_scan(tmp_path)
    save_mask(scan.hu > -400, scan, tmp_path / "lungs.nii.gz")
    (source,) = pickle.loads(pickle.dumps(find_scans(tmp_path)))
    assert (source.files, source.path) == (tuple(paths), tmp_path / "dicom")
    phantom.assert_is(source.load())


def test_listing_reads_only_headers(data, monkeypatch):
    read, real_open = [], files.Opener.open

    def counting_open(opener, file):
        stream = real_open(opener, file)
        real_read = stream.read
        stream.read = lambda size: read.append(size) or real_read(size)
        return stream

    monkeypatch.setattr(files.Opener, "open", counting_open)
    find_scans(data / "scans/R_004")
    assert read == [8192] * 68


def test_dicom_loads_without_simpleitk(phantom, tmp_path):
    save(phantom.tilted_slices(10), tmp_path)
    code = f"import ctlung, sys; ctlung.load_scan({str(tmp_path)!r}); sys.exit('SimpleITK' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_info_shows_series_faults_and_strays(phantom, tmp_path, run_command):
    save(renumbered(phantom.slices(), SeriesDescription="[red]\x07"), tmp_path / "good")
    holed = phantom.slices()
    save(holed[:5] + holed[12:], tmp_path / "holed")
    (tmp_path / "readme.txt").write_text("text")
    status, out, _ = run_command("info", tmp_path, "--all-files")
    assert status == 0
    for text in (
        "20 x 40 x 48",
        r"[red]\x07",
        "17.5 mm are missing",
        "1 usable CT scan(s), 1 unusable",
        "readme",
    ):
        assert text in out
    status, _, error = run_command("info", tmp_path / "readme.txt")
    assert (status, error.count("\n")) == (1, 1)
