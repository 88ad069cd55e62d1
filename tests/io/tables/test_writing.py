import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ctlung import InputError
from ctlung.io.atomic import atomic_file
from ctlung.io.ownership import own_files
from ctlung.io.tables.reading import read_feature_table
from ctlung.io.tables.writing import save_table

TEXTS = ["=1+1", "+x", "-x", "@x", "'=x", "0012", "Müller, J.", "<r><t>x</t></r>", "http://example.org"]
TABLE = pd.DataFrame({"patient_id": TEXTS, "size": [-1.5, np.nan, *range(7)]})


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_table_reads_back_equal(tmp_path, suffix):
    save_table(TABLE, tmp_path / f"table{suffix}")
    back = read_feature_table(tmp_path / f"table{suffix}").reset_index(drop=True)
    pd.testing.assert_frame_equal(back, TABLE)
    assert [file.name for file in tmp_path.iterdir()] == [f"table{suffix}"]


def test_text_never_becomes_a_formula(tmp_path):
    save_table(TABLE, tmp_path / "table.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "table.xlsx").active["A"][1:]
    assert [(cell.data_type, cell.value.strip()) for cell in cells] == [("s", text) for text in TEXTS]
    save_table(TABLE, tmp_path / "table.csv")
    rows = list(csv.reader((tmp_path / "table.csv").read_text(encoding="utf-8").splitlines()))
    assert not any(row[0][0] in "=+-@" for row in rows)
    assert rows[1][1] == "-1.5"


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a.txt").write_text("earlier")
    with pytest.raises(OSError, match="full"), atomic_file(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def write(folder, **contents):
    with own_files(folder, ["a", "b"]) as staging:
        for name, text in contents.items():
            (staging / name).write_text(text)


def test_own_files_are_replaced_and_stale_ones_removed(tmp_path):
    write(tmp_path, a="1", b="2")
    write(tmp_path, a="3")
    assert {file.name: file.read_text() for file in tmp_path.glob("?")} == {"a": "3"}


def test_a_file_that_the_user_changed_is_kept(tmp_path):
    write(tmp_path, a="1", b="2")
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="changed since"):
        write(tmp_path, a="3", b="4")
    assert (tmp_path / "a").read_text() == "1"
    write(tmp_path, a="3")
    assert (tmp_path / "b").read_text() == "mine"
