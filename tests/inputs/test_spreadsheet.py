import pandas as pd
import pytest

from ctlung.inputs.spreadsheet import read_spreadsheet


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "Subject", "SubjectID", "Case ID", "case"])
def test_a_patient_stays_as_typed_under_every_alias(name, tmp_path):
    (tmp_path / "table.csv").write_text(f"{name},size\n0001,1\n1,2\n")
    assert read_spreadsheet(tmp_path / "table.csv").table["patient_id"].tolist() == ["0001", "1"]


def test_the_plainest_of_several_names_is_taken():
    table = pd.DataFrame({"case": ["c"], "patient_id": ["p"], "PatientID": ["q"], "id": [7.0], "Target": [1]})
    assert read_spreadsheet(table).table[["path", "patient_id", "label"]].to_numpy().tolist() == [
        ["7", "p", "1"]
    ]
