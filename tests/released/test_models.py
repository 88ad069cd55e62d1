import numpy as np
import pandas as pd
import pytest

import ctlung
from ctlung.learning import load_model
from ctlung.nodules import explain_malignancy, load_malignancy_model, malignancy_features
from tests.released.write_files import all_balls

STUDY_MODELS = ["iteo", "modular_svm", "knn"]
# Features of the resized square are computed in single precision.
ROUNDING = 1e-5


@pytest.mark.parametrize("name", STUDY_MODELS)
def test_a_model_predicts_the_same_from_a_table(stored, name):
    model, expected = load_model(stored / f"models/{name}.npz"), pd.read_csv(stored / f"predicted/{name}.csv")
    table = pd.read_csv(stored / "table/features.csv")
    np.testing.assert_allclose(model.predict_proba(table), expected.filter(like="probability"), atol=1e-9)
    # The KNN has ties, which a threshold of 0.5 would decide otherwise.
    assert model.predict(table).tolist() == expected.label.tolist()


@pytest.mark.parametrize("name", STUDY_MODELS)
@pytest.mark.parametrize("source", ["images", "table"])
def test_predict_gives_the_same_rows(stored, balls, name, source):
    model, expected = stored / f"models/{name}.npz", pd.read_csv(stored / f"predicted/{name}.csv")
    if source == "images":
        predicted = ctlung.predict(model, balls, workers=1)
    else:
        predicted = ctlung.predict(model, stored / "table/features.csv")
    pd.testing.assert_frame_equal(predicted[expected.columns], expected, check_dtype=False, atol=ROUNDING)


@pytest.mark.parametrize("name", [*STUDY_MODELS, "default"])
@pytest.mark.parametrize("given_as", [str, load_model])
def test_a_model_gives_the_same_malignancy(stored, name, given_as):
    model = given_as(stored / f"models/{name}.npz")
    scores = [ctlung.predict_malignancy(*ball, model) for ball in all_balls()]
    np.testing.assert_allclose(scores, pd.read_csv(stored / "predicted/malignancy.csv")[name], atol=ROUNDING)


def test_the_old_default_model_is_explained_by_traits_and_can_be_saved_anew(stored, tmp_path):
    old, mass = stored / "models/default.npz", all_balls()[-1]
    score, drivers = explain_malignancy(*mass, old)
    assert {"size (diameter, mm)", "mass (diameter, mm)"} <= {driver.name for driver in drivers}
    load_malignancy_model(old).model.save(tmp_path / "new.npz")
    assert explain_malignancy(*mass, tmp_path / "new.npz") == (score, drivers)


def test_the_old_default_model_measures_on_the_scans_own_grid(stored):
    scan, mask = all_balls()[0]
    features = malignancy_features(scan, mask, stored / "models/default.npz")
    shape = ctlung.features.extract_features(scan, mask, "shape")
    assert {name: features[name] for name in shape} == shape
    assert malignancy_features(scan, mask)["shape_surface_mm2"] != shape["shape_surface_mm2"]


@pytest.mark.parametrize("given_as", [str, load_model])
def test_analyze_takes_the_old_default_model(stored, given_as):
    scan, model = ctlung.load_scan(stored / "chest.nii.gz"), given_as(stored / "models/default.npz")
    (old,) = stored.glob("collection/scans/one-*")
    old_outline = ctlung.load_mask(old / "nodules.nii.gz", scan)
    expected = pd.read_csv(old / "nodules.csv").malignancy[0]
    as_outlined_then = ctlung.analyze_outlines(scan, None, old_outline, model)
    assert as_outlined_then.nodules.malignancy[0] == pytest.approx(expected, abs=ROUNDING)
    # Today's outline differs a little, and so does its score.
    finding = ctlung.analyze(scan, model).findings[0]
    assert finding.assessment.malignancy == ctlung.predict_malignancy(scan, finding.full_mask(scan), model)
    assert finding.assessment.malignancy == pytest.approx(expected, abs=0.02)
