"""Every would-be patient of a collection is used or listed, and no output says where the input lies."""

import os
import tarfile
import zipfile

import pandas as pd
import pytest
from pydicom import uid

import ctlung
from ctlung.synthetic import make_chest
from tests.io.examples import write
from tests.io.series import made_up_patient, renumbered, save

NAME = "Jane Q Doe"
REASONS = {
    "blank": "is empty or cut off",
    "blank without endings": "is empty or cut off",
    "captures": "secondary capture without",
    "holed": "mm are missing",
    "linked": "is a broken link",
    "linked slices": "is a broken link",
    "packed.tar.gz": "Unpack it first",
    "pointers": "does not begin like a DICOM file",
    "projected": "intensity projection",
    "short.nii": "is cut off",
    "voxels.mhd": "voxels.raw",
}


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    root, patient = tmp_path_factory.mktemp("accounting") / NAME / "in", made_up_patient()

    def series(name, **changes):
        return renumbered(patient.slices(), PatientID=name, **changes)

    holed, captures = (
        series("holed"),
        series("captures", SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT"),
    )
    save(holed[:5] + holed[12:], root / "holed")
    save(captures, root / "captures")
    save(series("projected", ImageType=["DERIVED", "SECONDARY", "MIP"]), root / "projected")
    save(series("magnet", Modality="MR"), root / "magnet")
    for folder, ending, content in (
        ("blank", ".dcm", ""),
        ("blank without endings", "", ""),
        ("pointers", ".dcm", "version 1"),
    ):
        (root / folder).mkdir()
        for number in range(3):
            (root / folder / f"IM{number}{ending}").write_text(content)
    (root / "linked slices").mkdir()
    for link in ("linked", "linked slices/1.dcm", "linked slices/2.dcm", "manual.pdf"):
        (root / link).symlink_to(root / "unmounted")
    with tarfile.open(root / "packed.tar.gz", "w:gz") as packed:
        packed.add(root / "holed")
    chest = make_chest(spacing_mm=(5, 2.5, 2.5))
    for name in ("good.hdr", "short.nii", "voxels.mhd"):
        write(chest.scan.to_sitk(), root / name)
    os.truncate(root / "short.nii", 9999)
    (root / "voxels.raw").unlink()
    (root / "readme.txt").write_text("text")
    for name, mask in {"good_1": chest.nodule_labels, "good_2": chest.scan.hu > 9999}.items():
        ctlung.save_mask(mask, chest.scan, root.parent / "masks" / f"{name.replace('_', '_reader')}.nii")
    os.truncate(root.parent / "masks/good_reader2.nii", 999)
    return root


def assert_nameless(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    for file in files:
        parts = [file.read_bytes()]
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                parts = list(map(archive.read, archive.namelist()))
        assert not any(NAME.encode() in part or str(folder.parent).encode() in part for part in parts), file
    assert files


def test_analyze_lists_each_with_its_reason_and_counts_the_rest(collection, tmp_path, run_command):
    output = tmp_path / NAME / "out"
    status, out, _ = run_command("analyze", collection, "-o", output, "--workers", 1)
    failures = pd.read_csv(output / "failures.csv").set_index("path").reason
    assert status == 1 and f"1 scan(s) analyzed, {len(REASONS)} failed" in out
    assert {path: REASONS[path] for path, reason in failures.items() if REASONS[path] in reason} == REASONS
    assert failures["blank"].startswith("blank/IM0.dcm: ")
    assert "20 x MR, not CT" in out and "1 x not a scan" in out
    assert_nameless(output)


def test_features_name_no_folder_above_the_input_or_the_masks(collection, tmp_path):
    result = ctlung.feature_table(
        collection, tmp_path / "out.xlsx", masks=collection.parent / "masks", workers=1
    )
    assert (
        result.failures.set_index("item")
        .reason["good_reader2.nii"]
        .startswith("good_reader2.nii: is cut off")
    )
    assert len(result) == 4 and set(REASONS) <= set(result.failures.path)
    assert_nameless(tmp_path)


def test_studies_and_predictions_do_not_either(tmp_path, run_command):
    root = tmp_path / NAME / "in"
    root.mkdir(parents=True)
    patient = made_up_patient()
    for number in range(12):
        scan = ctlung.Scan(patient.hu + 20 * number, (2, 1, 1))
        write(scan.to_sitk(), root / f"p{number}.nii")
        ctlung.save_mask(patient.hu > -300, scan, root / f"p{number}_mask.nii")
    os.truncate(root / "p0.nii", 999)
    labels = pd.DataFrame(
        {"path": [root / f"p{number}.nii" for number in range(12)] + [root.parent / "gone.nii"]}
    )
    labels.assign(label=(["benign", "malignant"] * 7)[:13]).to_csv(root.parent / "labels.csv")
    output = tmp_path / "out"
    options = [
        "--labels",
        root.parent / "labels.csv",
        "--independent",
        "--folds",
        2,
        "--rounds",
        3,
        "--workers",
        1,
    ]
    assert "p0.nii" in run_command("study", "iteo", root, "-o", output, *options)[2]
    assert (
        "p0.nii"
        in run_command("predict", output / "model.npz", root, "-o", output / "new.csv", "--workers", 1)[2]
    )
    assert_nameless(output)
