import numpy as np
import openpyxl
import pytest

from ctlung import InputError
from ctlung.io.tables.reading import read_feature_table, read_table

SAVED_AS = {
    "clean": "patient_id,x_mm\n0012,-1.5\nNA,20\n",
    "semicolons and decimal commas": "patient_id;x_mm\n0012;-1,5\nNA;20\n",
    "quoted decimal commas": 'patient_id,x_mm\n0012,"-1,5"\nNA,20\n',
    "tabs": "patient_id\tx_mm\n0012\t-1.5\nNA\t20\n",
    "title, empty rows": "Nodules of the first batch\n\n,\npatient_id,x_mm\n\n0012,-1.5\n,\nNA,20\n",
    "other case and spaces": " Patient ID , X (mm)\n 0012 , -1.5\nNA,20",
    "windows": "\ufeffsep=;\r\npatient_id;x_mm;\r\n0012;\u22121,50;\r\nNA;2,0E+01;\r\n",
    "other columns and order": 'x_mm,note,patient_id\n-1.5,"a;b\nc",0012\n20,,NA\n',
    "header repeated": "patient_id,x_mm\n0012,-1.5\npatient_id,x_mm\nNA,20\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def read(path):
    return read_table(path, ["patient_id", "x_mm"], numbers=["x_mm"])


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("reader", [read, read_feature_table])
def test_every_way_of_saving_reads_the_same(saved, way, reader):
    table = reader(saved(SAVED_AS[way]))
    assert table[["patient_id", "x_mm"]].to_numpy().tolist() == [["0012", -1.5], ["NA", 20]]


def test_a_workbook_is_searched_for_the_header(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Points"], [], [None, "X_MM", "Patient Id"], [None, "1,5", "0012"], [None, 2.125, 13]):
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    table = read(tmp_path / "table.xlsx")
    assert table.reset_index().to_numpy().tolist() == [[4, "0012", 1.5], [5, "13", 2.125]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2"], [1.234, 2]),
        (["1.234", "2"], [1.234, 2]),
        (["1.234,5", "1,234"], [1234.5, 1.234]),
        (["1,234.5", "1.234"], [1234.5, 1.234]),
        (["12 mm", "\uff11\uff0e\uff15"], [12, 1.5]),
        (["1 234,5", "n/a"], [1234.5, np.nan]),
    ],
)
def test_the_other_cells_settle_a_number(saved, cells, expected):
    table = read(saved("patient_id;x_mm\n" + "\n".join(f"a;{cell}" for cell in cells)))
    assert table.x_mm.tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient_id,y\na,1", "no column x_mm .found patient_id, y"),
        ("", "no column"),
        ("patient_id,x_mm\n\na,12 cm", "row 3, column x_mm: '12 cm' is not a number"),
        ("patient_id,x_mm\na,inf", "not a number"),
        ('patient_id,x_mm\na,"1,234"', "decimal or in thousands"),
        ("patient_id;x_mm\na;1.234\nb;1,5", "decimal or in thousands"),
        ("patient_id,x_mm\na,1,5", "row 2 has 3 cells"),
        ("patient_id,x_mm,X_mm\na,1,2", "two different columns"),
        ('patient_id,x_mm\n"a,1\nb,2\n', "quote opens in row 2"),
        ("patient_id,x_mm\nMüller,1".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_damaged_file_is_refused(saved, name):
    with pytest.raises(InputError, match="not a readable"):
        read(saved("PK\3\4 cut off", name))


def test_a_stray_word_among_features_is_an_error(saved):
    with pytest.raises(InputError, match="row 11, column size"):
        read_feature_table(saved("label,size\n" + "a,1\n" * 9 + "a,large\n"))


def test_sheets_are_joined_by_identifier_after_one_was_sorted(tmp_path):
    book = openpyxl.Workbook()
    for row in (["path", "one"], ["a", 1], ["b", 2]):
        book.active.append(row)
    sheet = book.create_sheet()
    for row in (["path", "two"], ["b", 20], ["a", 10]):
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert read_feature_table(tmp_path / "table.xlsx").to_numpy().tolist() == [["a", 1, 10], ["b", 2, 20]]


@pytest.mark.parametrize(
    "name", ["PatientID", "Subject", "SubjectID", "case", "File Name", "image", "scan", "series", "Lesion ID"]
)
def test_an_identifier_is_text_under_every_alias(saved, name):
    table = read_feature_table(saved(f"{name},centroid\n" + "0001,1\n" * 9 + "A17,2\n"))
    assert table.iloc[[0, -1]].to_numpy().tolist() == [["0001", 1.0], ["A17", 2.0]]


def joined(tmp_path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    return read_feature_table(tmp_path / "table.xlsx").to_numpy().tolist()


@pytest.mark.parametrize("label", ["label", "diagnosis"])
def test_a_label_may_be_corrected_on_the_first_sheet_alone(tmp_path, label):
    first, second = [["path", label], ["a", "new"]], [["path", label, "two"], ["a", "old", 2]]
    assert joined(tmp_path, first, second) == [["a", "new", 2]]


def test_the_first_column_tells_apart_the_rows_of_one_subject(tmp_path):
    first = [["number", "subject"], [1, "a"], [2, "a"]]
    second = [["number", "subject", "two"], [2, "a", 20], [1, "a", 10]]
    assert joined(tmp_path, first, second) == [[1, "a", 10], [2, "a", 20]]


def test_an_unclosed_quote_in_a_long_file_is_named_by_its_row(saved):
    with pytest.raises(InputError, match="quote opens in row 3"):
        read(saved('patient_id,x_mm\na,1\n"b,2\n' + "c,3\n" * 50_000))


def test_units_and_totals_are_no_rows(tmp_path):
    (tmp_path / "t.csv").write_text("path,size,density\n,(mm),HU\nmean,1,2\nb,3,4\n\nTotal,4,6\nMean:,2,3\n")
    assert read_feature_table(tmp_path / "t.csv").to_numpy().tolist() == [["mean", 1, 2], ["b", 3, 4]]
