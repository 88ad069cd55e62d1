import sys

import numpy as np
import pandas as pd
import pytest

from ctlung import InputError, load_mask, load_scan, save_mask
from ctlung.io import load_labels, marks, save_seg
from ctlung.io.files import File
from ctlung.io.marks.formats import is_mask_file, mask_formats
from tests.io.examples import two_labels, write
from tests.io.series import save

# The recipe in docs/contributing.md.
NPY_FORMAT = '''\
"""Masks saved by ``numpy.save``, indexed like ``scan.hu``."""

import numpy as np

from ctlung.io.files import File, opened
from ctlung.io.marks.formats import MaskFormat
from ctlung.io.marks.segments import Segment, segments_in
from ctlung.scan import Scan


def read_npy(file: File, scan: Scan) -> list[Segment]:
    with opened(file) as stream:
        return segments_in(np.load(stream, allow_pickle=False), scan)


FORMAT = MaskFormat("NumPy", read_npy, suffixes=(".npy",))
'''


@pytest.fixture
def npy_format(tmp_path_factory, monkeypatch):
    """As if the recipe's file lay in ctlung/io/marks/."""
    folder = tmp_path_factory.mktemp("marks")
    (folder / "npy.py").write_text(NPY_FORMAT)
    monkeypatch.setattr(marks, "__path__", [*marks.__path__, str(folder)])
    mask_formats.cache_clear()
    yield
    mask_formats.cache_clear()
    sys.modules.pop(f"{marks.__name__}.npy", None)


@pytest.fixture
def labels(scan, phantom):
    return two_labels(scan, phantom)


def test_an_unknown_format_is_refused_with_the_known_ones(scan, labels, tmp_path):
    np.save(tmp_path / "m.npy", labels)
    assert not is_mask_file(File(str(tmp_path / "m.npy")))
    with pytest.raises(InputError, match=r"is not a mask.*DICOM SEG, NIfTI"):
        load_mask(tmp_path / "m.npy", scan)


def test_a_new_format_is_loaded(npy_format, scan, labels, tmp_path):
    np.save(tmp_path / "m.npy", labels.astype(float))
    assert is_mask_file(File(str(tmp_path / "m.npy")))
    assert np.array_equal(load_mask(tmp_path / "m.npy", scan, label=2), labels == 2)
    assert load_labels(tmp_path / "m.npy", scan).dtype == np.uint8


def test_a_new_format_needs_no_checks_of_its_own(npy_format, scan, labels, tmp_path):
    np.save(tmp_path / "short.npy", labels[1:])
    np.save(tmp_path / "soft.npy", labels / 3)
    (tmp_path / "text.npy").write_text("text")
    for name, finding in {"short": "has shape", "soft": "fractional", "text": "read as NumPy"}.items():
        with pytest.raises(InputError, match=rf"{name}\.npy: .*{finding}"):
            load_mask(tmp_path / f"{name}.npy", scan)


@pytest.mark.parametrize("folder", ["scans", "elsewhere"])
def test_a_new_format_is_found_and_paired(npy_format, scan, labels, tmp_path, run_command, folder):
    for name in ("scans", folder):
        (tmp_path / name).mkdir(exist_ok=True)
    for case in (1, 2):
        write(scan.to_sitk(), tmp_path / "scans" / f"case{case}.nii.gz")
        np.save(tmp_path / folder / f"case{case}.npy", labels == case)
    option = [] if folder == "scans" else ["--masks", tmp_path / folder]
    output = tmp_path / "features.csv"
    status, _, error = run_command(
        "features", tmp_path / "scans", *option, "--sets", "shape", "--workers", 1, "-o", output
    )
    assert status == 0, error
    table = pd.read_csv(output)
    assert table.region.tolist() == ["case1.npy", "case2.npy"]
    volumes_mm3 = [np.count_nonzero(labels == case) * scan.voxel_volume_mm3 for case in (1, 2)]
    assert table.volume_mm3.tolist() == pytest.approx(volumes_mm3, rel=1e-4)


def test_which_files_could_be_masks(phantom, labels, tmp_path):
    save(phantom.slices(), tmp_path, "IM{}.dcm")
    scan = load_scan(tmp_path)
    save_seg(labels, scan, tmp_path / "SEG1")
    save_mask(labels, scan, tmp_path / "a.mhd")
    for name in ("b.NII.GZ", "c.png", "cut_off.dcm", "notes.txt"):
        (tmp_path / name).touch()
    found = {file.name for file in tmp_path.iterdir() if is_mask_file(File(str(file)))}
    assert found == {"SEG1", "a.mhd", "b.NII.GZ", "c.png", "cut_off.dcm"}
    assert np.array_equal(load_labels(tmp_path / "SEG1", scan), labels)
