import pandas as pd
import pytest

from ctlung import InputError
from ctlung.io import read_feature_table
from ctlung.io.tables.reading import read_table

FIRST = pd.DataFrame({"path": ["a", "b"], "label": ["benign", "malignant"], "size": [1.0, None]})
SECOND = pd.DataFrame({"Path": ["c"], "size": [3.0], "LABEL": ["benign"]})


@pytest.fixture
def workbook(tmp_path):
    def save(*tables):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            for number, table in enumerate(tables, 1):
                table.to_excel(book, sheet_name=f"Sheet{number}", index=False)
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("read", [read_feature_table, lambda path: read_table(path, ["path", "label"])])
def test_sheets_with_one_header_add_rows_and_a_copy_adds_none(workbook, read):
    table = read(workbook(FIRST, SECOND, FIRST))
    assert table.path.to_dict() == {2: "a", 3: "b", "2 of Sheet2": "c"}
    assert table.label.tolist() == ["benign", "malignant", "benign"]


def test_a_further_column_does_not_hide_a_sheets_rows(workbook):
    table = read_table(workbook(FIRST, SECOND.assign(region="r")), ["path", "label"], ["region"])
    assert table[["path", "region"]].to_numpy().tolist() == [["a", ""], ["b", ""], ["c", "r"]]


def test_the_sheets_of_other_features_keep_the_first_sheets_labels(workbook):
    texture = FIRST.drop(columns="size").assign(label="stale", contrast=2.0)
    table = read_table(workbook(FIRST[:1], texture), ["path", "label"])
    assert table.to_numpy().tolist() == [["a", "benign"]]


def test_the_same_rows_with_other_values_are_refused(workbook):
    with pytest.raises(InputError, match="Sheet1 and Sheet2 give the same rows other values"):
        read_feature_table(workbook(FIRST, FIRST.assign(size=0.5)))
