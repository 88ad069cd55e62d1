import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from ctlung import InputError, load_scan, save_mask
from ctlung.io import files, find_scans
from tests.io.series import brighter, renumbered, save, zipped


def test_any_nesting_and_names(patient, tmp_path):
    slices = patient.slices()
    save(slices[::2], tmp_path / "[a] ü 肺" / "deep" / "er", "IM{}")
    save(slices[1::2], tmp_path / os.fsdecode(b"caf\xe9"), "x*{}.JPG")
    (tmp_path / "loop").symlink_to(tmp_path)
    patient.assert_is(load_scan(tmp_path))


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
