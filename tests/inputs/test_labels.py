import pandas as pd
import pytest

from ctlung.inputs.labels import in_classes, positive_class
from ctlung.inputs.spreadsheet import read_spreadsheet


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("benign", "malignant"),
        ("normal", "Abnormal"),
        ("healthy", "adenocarcinoma"),
        ("non-cancer", "cancer"),
        ("0", "1"),
        ("no", "yes"),
        ("no_nodule", "nodule"),
    ],
)
def test_the_disease_is_the_positive_class(negative, positive):
    assert positive_class(sorted([negative, positive]), None) == positive
    assert positive_class(sorted([negative, positive]), negative.upper()) == negative


def test_doubtful_and_indeterminate_rows_are_no_class():
    labels = ["benign", "malignant", "Doubtful", "indeterminate"]
    cases = read_spreadsheet(pd.DataFrame({"size": range(4), "label": labels}))
    assert in_classes(cases, ()).labels.tolist() == ["benign", "malignant"]
