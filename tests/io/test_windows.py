"""What Windows is documented to do, simulated on any system."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK

import ctlung
from ctlung import InputError, load_mask, load_scan, save_mask
from ctlung.io.atomic import atomic_files
from ctlung.synthetic import make_chest
from tests.io.examples import SUFFIXES, write
from tests.io.series import renumbered, save


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture(scope="module")
def results():
    chest = make_chest(spacing_mm=(5, 2.5, 2.5))
    first = ctlung.analyze_outlines(chest.scan, chest.lungs, chest.nodule_labels == 1, luna16=True)
    return first, ctlung.analyze_outlines(chest.scan, chest.lungs, chest.nodule_labels == 2)


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize(
    "locked", ["features.xlsx", "nodules.csv", "nodules.nii.gz", "report.html", "luna16.csv"]
)
def test_a_file_that_another_program_holds_leaves_the_whole_result_as_it_was(
    results, tmp_path, monkeypatch, locked, has_links
):
    first, second = results
    first.save(tmp_path)
    before = contents(tmp_path)

    def refusing(function, place):
        def call(*paths, **options):
            if Path(paths[place]) == tmp_path / locked:
                raise PermissionError(13, "The process cannot access the file")
            return function(*paths, **options)

        return call

    def no_link(*_, **__):
        raise OSError("The file system has no links")

    with monkeypatch.context() as windows:
        windows.setattr(os, "replace", refusing(os.replace, 1))
        windows.setattr(os, "unlink", refusing(os.unlink, 0))
        if not has_links:
            windows.setattr(os, "link", no_link)
        with pytest.raises(InputError, match=f"{locked}: is open in another program"):
            second.save(tmp_path)
    assert contents(tmp_path) == before
    second.save(tmp_path)
    assert (
        contents(tmp_path)["nodules.csv"] != before["nodules.csv"] and not (tmp_path / "luna16.csv").exists()
    )


def test_an_open_workbook_stops_a_run_before_it_starts(results, tmp_path, monkeypatch):
    results[0].save(tmp_path)
    real_open = Path.open

    def shared_for_reading(path, mode="r", *more, **options):
        if path.name == "features.xlsx" and mode != "rb":
            raise PermissionError(13, "Permission denied")
        return real_open(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", shared_for_reading)
    with pytest.raises(InputError, match="is open in another program"):
        ctlung.analyze(tmp_path / "not even looked for", output=tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_results_are_staged_with_the_permissions_of_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with atomic_files(tmp_path) as staging:
        assert staging.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_itk_gets_only_ascii_paths(phantom, scan, tmp_path, monkeypatch, suffix):
    def ascii_only(function, place):
        def call(*arguments, **options):
            assert str(arguments[place]).isascii()
            return function(*arguments, **options)

        return call

    users_own = tmp_path / "José" / "Temp"
    users_own.mkdir(parents=True)
    write(scan.to_sitk(), users_own / f"肺{suffix}")
    monkeypatch.setattr(tempfile, "tempdir", str(users_own))
    monkeypatch.setenv("PROGRAMDATA", str(tmp_path))
    monkeypatch.setattr(SimpleITK, "WriteImage", ascii_only(SimpleITK.WriteImage, 1))
    reader = SimpleITK.ImageFileReader
    monkeypatch.setattr(reader, "SetFileName", ascii_only(reader.SetFileName, 1))

    phantom.assert_is(load_scan(users_own))
    save_mask(scan.hu > 0, scan, users_own / f"é{suffix}")
    save_mask(scan.hu < 0, scan, users_own / f"ü{suffix}")
    assert np.array_equal(load_mask(users_own / f"é{suffix}", scan), scan.hu > 0)
    assert all(file.name[0] in "肺éü" for file in users_own.iterdir())


def test_redirected_output_survives_an_id_outside_the_code_page(phantom, tmp_path):
    save(renumbered(phantom.slices(), SpecificCharacterSet="ISO_IR 192", PatientID="患者 é"), tmp_path)
    command = [sys.executable, "-m", "ctlung", "info", tmp_path]
    printed = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert r"\u60a3\u8005 é" in printed.decode("cp1252")
