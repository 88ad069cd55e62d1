import pandas as pd
import pytest

import ctlung
from ctlung.features.sets import SETS
from tests.released.write_files import MIN_SCORE, TABLE_SETS


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def assert_holds(table, old):
    """The table has the old one's rows and columns, with the same values but for single precision."""
    pd.testing.assert_frame_equal(table[old.columns], old, rtol=1e-4, atol=1e-4)


def assert_names_the_same(table, old):
    """The table has the old one's columns, and its text and counts. Measured values follow the detector."""
    exact = old.select_dtypes(exclude=float).columns.drop("label", errors="ignore")
    # A spreadsheet gives back a measured value as an integer if it happens to be whole.
    exact = exact.drop([name for each in SETS.values() for name in each.names], errors="ignore")
    assert set(table.columns) >= set(old.columns)
    pd.testing.assert_frame_equal(table[exact], old[exact])


def measured_sheets(folder):
    sheets = pd.read_excel(folder / "features.xlsx", sheet_name=None, engine="openpyxl")
    return {name: sheet for name, sheet in sheets.items() if name not in ("definitions", "settings")}


def test_a_collection_is_run_again_in_its_old_folder(stored, copy_of, chests, dice):
    old, out = stored / "collection", copy_of("collection")
    (out / "remarks.txt").write_text("mine")

    def run():
        return ctlung.analyze(chests, output=out, min_score=MIN_SCORE, workers=1)

    assert run().failures.empty and run().reused == 2
    assert files_in(out) >= files_in(old) and (out / "remarks.txt").read_text() == "mine"
    assert len(list(out.glob("scans/*"))) == 2
    for table in old.rglob("*.csv"):
        assert_names_the_same(pd.read_csv(out / table.relative_to(old)), pd.read_csv(table))
    assert pd.read_csv(out / "scans.csv").columns[-2:].tolist() == ["doubtful", "warnings"]
    sheets = measured_sheets(out)
    for name, sheet in measured_sheets(old).items():
        assert_names_the_same(sheets[name], sheet)
    scan = ctlung.load_scan(stored / "chest.nii.gz")  # both have this grid
    for mask in old.rglob("*.nii.gz"):
        assert dice(ctlung.load_mask(out / mask.relative_to(old), scan), ctlung.load_mask(mask, scan)) > 0.95


def test_an_old_outline_has_its_old_measurements(stored, chests, tmp_path):
    (old,) = stored.glob("collection/scans/one-*")
    scan = ctlung.load_scan(chests / "one.nii")
    lungs, outline = (ctlung.load_mask(old / f"{name}.nii.gz", scan) for name in ("lungs", "nodules"))
    ctlung.analyze_outlines(scan, lungs, outline).save(tmp_path / "new")
    sheets = measured_sheets(tmp_path / "new")
    by_models_or_place = ["score", "malignancy", "label", "type", "path"]
    for name, sheet in measured_sheets(old).items():
        assert_holds(sheets[name], sheet.drop(columns=by_models_or_place, errors="ignore"))


def test_an_edit_of_an_old_result_is_not_overwritten(copy_of, chests):
    table = copy_of("collection") / "nodules.csv"
    edited = table.read_bytes() + b"my own row"
    table.write_bytes(edited)
    with pytest.raises(ctlung.InputError, match="changed since"):
        ctlung.analyze(chests, output=table.parent, workers=1)
    assert table.read_bytes() == edited


def test_a_feature_table_is_written_again_in_its_old_place(stored, copy_of, balls):
    old, out = stored / "table", copy_of("table")

    def run():
        return ctlung.feature_table(balls, out / "features.csv", sets=TABLE_SETS, workers=1)

    assert run().failures.empty and run().reused == 16
    assert files_in(out) >= files_in(old)
    assert_holds(pd.read_csv(out / "features.csv"), pd.read_csv(old / "features.csv"))
