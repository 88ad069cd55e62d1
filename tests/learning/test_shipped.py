import numpy as np
import pytest
from scipy.special import expit

from ctlung import InputError
from ctlung.learning import load_model
from ctlung.learning.blocks import FeatureRows
from ctlung.learning.shipped import Predictor, shipped_files

IMAGE_MODELS = [file for file in shipped_files() if not file.name.startswith("malignancy")]


def random_rows(model):
    values = np.random.default_rng(0).normal(0, 0.3, (5, len(model.columns)))
    return FeatureRows(model.columns, values.astype(np.float32))


@pytest.mark.parametrize("file", IMAGE_MODELS, ids=lambda file: file.stem)
def test_inputs_are_picked_by_name(file):
    model = load_model(file)
    rows = random_rows(model)
    reordered = FeatureRows(("new", *rows.columns[::-1]), np.insert(rows.values[:, ::-1], 0, 9, axis=1))
    assert np.array_equal(Predictor(model).outputs(reordered), Predictor(model).outputs(rows))
    with pytest.raises(InputError, match=rows.columns[0]):
        Predictor(model)(FeatureRows(rows.columns[1:], rows.values[:, 1:]))


@pytest.mark.parametrize("file", IMAGE_MODELS, ids=lambda file: file.stem)
def test_the_file_alone_gives_the_probabilities_that_detection_uses(file):
    model = load_model(file)
    assert "LIDC-IDRI" in model.trained_on
    if len(model.classes) == 2:
        rows = random_rows(model)
        probabilities = model.predict_proba(dict(zip(rows.columns, rows.values.T, strict=True)))
        assert probabilities[:, 1] == pytest.approx(expit(Predictor(model)(rows)), abs=1e-4)
        assert 0 < model.threshold < 1
