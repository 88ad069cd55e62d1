import pytest

from ctlung.inputs.labels import positive_class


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
