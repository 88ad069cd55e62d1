"""Whole downloads: which mask, contour or region goes to which scan, and under what name."""

import shutil
import unicodedata

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK

import ctlung
from ctlung import InputError, feature_table, save_mask
from ctlung.inputs.options import MarkOptions
from ctlung.inputs.problems import Problem
from ctlung.io.options import LoadOptions
from ctlung.studies.rows.reading import find_input
from ctlung.synthetic import make_chest
from tests.io.contours import block, complete_slices, rectangle, save_structures, segmentation, structure_set
from tests.io.examples import write
from tests.io.series import made_up_patient, save, zipped

PATIENT = made_up_patient()
SCAN = ctlung.Scan(PATIENT.hu, tuple(PATIENT.spacing), tuple(PATIENT.origin))
VOXEL_MM3 = PATIENT.spacing.prod()


def rows(path, *columns, **options):
    """Those columns and the number of voxels of each row, where nothing may fail."""
    result = feature_table(path, sets="intensity", workers=1, **options)
    assert result.problems == []
    voxels = (result.table.volume_mm3 / VOXEL_MM3).round().astype(int)
    return list(zip(*(result.table[column] for column in columns), voxels, strict=True))


def slab(count):
    """Of 100 voxels in each slice."""
    return block(PATIENT, *np.s_[2 : 2 + count, 10:20, 10:20])


def contours(count):
    return [rectangle(PATIENT, level, (10, 20), (10, 20)) for level in range(2, 2 + count)]


@pytest.fixture
def download(tmp_path):
    """As TCIA lays it out: names that say nothing, and a second series in one frame of reference."""
    root = tmp_path / "download"
    first, spare, second = (complete_slices(PATIENT, PatientID=name) for name in ("A", "A", "B"))
    for name, slices in {"A/1": first, "A/2": spare, "B/1": second}.items():
        save(slices, root / name)
    save_structures(
        structure_set(first, {"GTV-1": contours(1), "Lung, left": contours(5)}), root / "A/3/1-1.dcm"
    )
    (root / "B/2").mkdir()
    segmentation(second, {"GTV-1": slab(2), "Lung": slab(6)}).save_as(root / "B/2/1-1.dcm")
    return root


EVERY = [("A/1", "GTV-1", 100), ("A/1", "Lung, left", 500), ("B/1", "GTV-1", 200), ("B/1", "Lung", 600)]


def test_a_tcia_download_needs_no_option(download, tmp_path, run_command):
    assert rows(download, "path", "region") == EVERY
    assert rows(download, "path", "region", masks=download) == EVERY
    status, out, _ = run_command("features", download, "-o", tmp_path / "out.csv", "--workers", 1)
    assert status == 0 and "1 x series without contours" in out
    assert pd.read_csv(tmp_path / "out.csv")["mask"].unique().tolist() == ["A/3/1-1.dcm", "B/2/1-1.dcm"]


def test_a_download_is_read_in_its_archive(download, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", download)
    assert rows(archive, "region") == [row[1:] for row in EVERY]


@pytest.mark.parametrize(
    ("regions", "voxels"),
    [("gtv*", [100, 200]), (["Lung, left", "Lung"], [500, 600]), ("GTV-1,Lung", [100, 200, 600])],
)
def test_regions_are_chosen_by_name(download, regions, voxels):
    assert rows(download, regions=regions) == [(count,) for count in voxels]


def test_a_name_that_fits_nothing_is_told(download, tmp_path, run_command):
    output = tmp_path / "out.csv"
    status, _, errors = run_command("features", download, "--regions", "Lung", "-o", output, "--workers", 1)
    assert status == 1 and "No region is named Lung. There are: GTV-1; Lung, left." in errors
    notes = rows(download, "notes", regions=["GTV-1", "Hart"])[0][0]
    assert notes == "No region is named Hart."
    with pytest.raises(InputError, match=r"has no scan with a mask, so regions \(--regions\) does not apply"):
        feature_table(download / "A/1", regions="GTV-1")


def test_another_choice_is_not_answered_from_the_last_run(download, tmp_path):
    for name, voxels in {"GTV*": [(100,), (200,)], "Lung*": [(500,), (600,)]}.items():
        assert rows(download, output=tmp_path / "out.csv", regions=name) == voxels


def test_a_copy_counts_once_and_one_name_in_two_files_is_told_apart(download):
    shutil.copytree(download / "B/2", download / "B/3")
    assert rows(download / "B", "region", regions="GTV-1") == [("GTV-1", 200)]
    other = pydicom.dcmread(download / "B/3/1-1.dcm")
    other.SeriesNumber = 8
    other.save_as(download / "B/3/1-1.dcm")
    found = rows(download / "B", "region", regions="GTV-1")
    assert found == [("2/1-1.dcm#GTV-1", 200), ("3/1-1.dcm#GTV-1", 200)]


def test_contours_of_an_absent_series_are_a_failure(download):
    shutil.rmtree(download / "B/1")
    result = feature_table(download, sets="intensity", workers=1)
    assert result.table.path.tolist() == ["A/1", "A/1"]
    assert result.failures.path.tolist() == ["B/2/1-1.dcm"]
    with pytest.raises(InputError, match="another patient"):
        feature_table(download / "A/1", masks=download / "B/2")


def test_converted_scans_take_contours_by_name(download, tmp_path):
    for name in "AB":
        write(SCAN.to_sitk(), tmp_path / "download" / f"{name}.nii.gz")
    for series in ("A/1", "A/2", "B/1"):
        shutil.rmtree(download / series)
    assert rows(download, "path", regions="GTV-1") == [("A.nii.gz", 100), ("B.nii.gz", 200)]


def test_a_study_does_not_take_a_lung_for_a_nodule(download):
    def regions(**marks):
        return list(find_input(download / "B", MarkOptions(**marks)).images[0].regions(LoadOptions()))

    (refusal,) = regions()
    assert isinstance(refusal, Problem) and "GTV-1; Lung. Choose with --regions" in refusal.reason
    assert [region.facts["region"] for region in regions(regions="GTV*")] == ["GTV-1"]


@pytest.mark.parametrize("pixel_type", [SimpleITK.sitkInt16, SimpleITK.sitkFloat32])
@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mhd"])
def test_a_folder_with_a_file_for_each_structure(tmp_path, suffix, pixel_type):
    for case, count in (("p1", 1), ("p2", 2)):
        (tmp_path / case).mkdir()
        write(SCAN.to_sitk(), tmp_path / case / f"ct{suffix}")
        for name, mask in {
            "brain": slab(0),
            "femur": slab(0),
            "liver": slab(9),
            "tumor": slab(count),
        }.items():
            write(SimpleITK.Cast(SCAN.to_sitk(mask), pixel_type), tmp_path / case / f"{name}{suffix}")
    assert rows(tmp_path) == [(900,), (100,), (900,), (200,)]
    assert rows(tmp_path, "notes")[0][0] == f"2 empty mask(s) were left out, such as p1/brain{suffix}."
    assert rows(tmp_path, "region", regions="tumor") == [
        (f"p1/tumor{suffix}", 100),
        (f"p2/tumor{suffix}", 200),
    ]
    assert "is empty" in feature_table(tmp_path, regions="brain", workers=1).problems[0].reason


def test_readers_endings_and_composed_accents(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for count, name in enumerate(["LNDb-0001", "Müller"], 1):
        write(SCAN.to_sitk(), tmp_path / "images" / f"{name}.nii")
        save_mask(slab(count), SCAN, tmp_path / "masks" / unicodedata.normalize("NFD", f"{name}_rad1.nii"))
    assert rows(tmp_path, "path") == [("images/LNDb-0001.nii", 100), ("images/Müller.nii", 200)]
    archive = zipped((tmp_path / "masks").iterdir(), tmp_path / "masks.zip")
    assert rows(tmp_path / "images", masks=archive) == [(100,), (200,)]


def test_the_outputs_of_analyze_are_masks(tmp_path):
    chests = {
        "a/ct.nii": make_chest(spacing_mm=(2.5, 2, 2)),
        "b/ct.nii": make_chest([], spacing_mm=(5, 2.5, 2.5)),
    }
    for name, chest in chests.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        write(chest.scan.to_sitk(), tmp_path / "in" / name)
    found = ctlung.analyze(tmp_path / "in", output=tmp_path / "out", min_score=0.5, workers=1).nodules
    assert set(found.path) == {"a/ct.nii"} and len(found) > 1
    result = feature_table(tmp_path / "in", masks=tmp_path / "out", sets="intensity", workers=1)
    assert result.problems == [] and result.table.path.tolist() == found.path.tolist()
    assert result.table.region.tolist() == [f"nodule {number}" for number in found.nodule]
    assert result.table.volume_mm3.tolist() == pytest.approx(found.volume_mm3.tolist())

    ctlung.analyze(tmp_path / "in/a", output=tmp_path / "one", min_score=0.5)
    one = feature_table(
        tmp_path / "in/a", masks=tmp_path / "one", sets="intensity", regions=["nodule 2", "lungs"]
    )
    assert one.table.region.tolist() == ["lungs.nii.gz#1", "lungs.nii.gz#2", "nodule 2"]


def test_lidcs_segs_are_used_where_its_xml_is_absent(data, tmp_path):
    shutil.copytree(data / "scans/LIDC-IDRI-0001", tmp_path / "in", ignore=shutil.ignore_patterns("*.xml"))
    result = feature_table(tmp_path / "in", sets="intensity")
    scan = ctlung.load_scan(data / "scans/LIDC-IDRI-0001")
    readings = ctlung.io.load_annotations(scan).nodules[0].readings
    assert result.problems == []
    assert sorted(result.table.volume_mm3) == pytest.approx(
        sorted(reading.mask.sum() * scan.voxel_volume_mm3 for reading in readings)
    )
