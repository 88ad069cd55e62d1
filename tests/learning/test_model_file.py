import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC

from ctlung import InputError
from ctlung.learning import (
    GeneticNetworkClassifier,
    GeneticSVMClassifier,
    ITEOMLPClassifier,
    ITEOSelector,
    Model,
    NetworkClassifier,
    export_model,
    load_model,
)
from ctlung.learning.steps import Calibrate, Floor, Linear, Log, Softmax

X, y = load_wine(return_X_y=True, as_frame=True)
y = np.array(["a", "b", "c"])[y]


def reloaded(fitted, folder):
    export_model(fitted).save(folder / "model.npz")
    return load_model(folder / "model.npz")


@pytest.fixture(scope="module")
def model():
    return export_model(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y), settings={"a": [1]})


@pytest.mark.parametrize(
    "classifier",
    [
        ITEOMLPClassifier(max_iter=5),
        NetworkClassifier((5, 4), wiring="cross_linked", max_epochs=5),
        GeneticNetworkClassifier(population=3, generations=1, max_epochs=5),
        GeneticSVMClassifier(population=3, generations=1),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_our_estimators_predict_identically_after_loading(classifier, tmp_path):
    fitted = make_pipeline(StandardScaler(), ITEOSelector(max_iter=2), classifier).fit(X, y)
    np.testing.assert_array_equal(reloaded(fitted, tmp_path).predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize(
    ("classes", "parts"),
    [
        (2, [RobustScaler(), LogisticRegression()]),
        (
            3,
            [
                MinMaxScaler(clip=True),
                PCA(4),
                GridSearchCV(LogisticRegression(), {"fit_intercept": [True, False]}),
            ],
        ),
        (3, [StandardScaler(with_mean=False), SelectKBest(k=5), KNeighborsClassifier()]),
        (2, [HistGradientBoostingClassifier(max_iter=5)]),
        (2, [CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()))]),
        (
            3,
            [
                StandardScaler(),
                VotingClassifier(
                    [("a", LogisticRegression()), ("b", KNeighborsClassifier())],
                    voting="soft",
                    weights=[1, 3],
                ),
            ],
        ),
    ],
)
def test_scikit_learns_estimators_predict_alike_after_loading(classes, parts, tmp_path):
    holed = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    fitted = make_pipeline(SimpleImputer(), *parts).fit(holed[::2], (y if classes == 3 else y == "b")[::2])
    loaded = reloaded(fitted, tmp_path)
    np.testing.assert_allclose(loaded.predict_proba(holed), fitted.predict_proba(holed), atol=1e-9)
    np.testing.assert_array_equal(loaded.predict(holed), fitted.predict(holed))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_support_vector_machine_gives_the_same_classes(kernel, classes, tmp_path):
    labels = (X["alcohol"].rank() * classes // (len(X) + 1)).astype(int)
    fitted = make_pipeline(StandardScaler(), SVC(kernel=kernel)).fit(X[::3], labels[::3])
    np.testing.assert_array_equal(reloaded(fitted, tmp_path).predict(X), fitted.predict(X))


def test_calibration_is_linear_in_the_log_odds():
    np.testing.assert_allclose(Calibrate(2, np.log(3))(np.array([[2 / 3, 1 / 3]])), [[4 / 7, 3 / 7]])


def test_the_log_step_changes_only_its_columns_and_not_its_input():
    rows = np.array([[-np.e + 1, 5.0]])
    np.testing.assert_allclose(Log(np.array([0]))(rows), [[1, 5]])
    assert rows[0, 0] < 0


def test_a_floor_raises_only_what_lies_below_it(tmp_path):
    quarter = (Linear(np.zeros((1, 1)), np.log([1 / 3])), Softmax())
    Model(("size",), ("no", "yes"), (Floor(quarter, 0, 0.8, 20, 0.5),)).save(tmp_path / "model.npz")
    probabilities = load_model(tmp_path / "model.npz").predict_proba({"size": [1, 20, 99]})
    np.testing.assert_allclose(probabilities, [[0.75, 0.25], [0.6, 0.4], [0.2, 0.8]])


@pytest.mark.parametrize(
    ("settings", "threshold", "expected"),
    [
        ({}, None, "aaab"),
        ({"positive": "b"}, None, "aaab"),
        ({}, 0.5, "aabb"),
        ({}, 0.25, "abbb"),
        ({"positive": "a"}, 0.8, "abbb"),
        ({"positive": "a"}, 0.1, "aaaa"),
    ],
)
def test_the_threshold_applies_to_the_positive_class(settings, threshold, expected):
    model = Model(("x",), ("a", "b"), (Softmax(),), settings, threshold=threshold)
    assert "".join(model.labels_for([[0.9, 0.1], [0.75, 0.25], [0.5, 0.5], [0.1, 0.9]])) == expected


def test_the_threshold_and_the_training_data_are_saved_and_shown(tmp_path):
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y == "b")
    export_model(fitted, threshold=0.02, trained_on="178 wines").save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict_proba(X)[:, 1] >= 0.02)
    assert (loaded.predict(X) != fitted.predict(X)).any()
    assert repr(loaded).endswith("; True from 0.02; trained on 178 wines>")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"threshold": 1.5}, "from 0 to 1"),
        ({"threshold": np.nan}, "from 0 to 1"),
        ({"threshold": True}, "from 0 to 1"),
        ({"threshold": 0.5, "settings": {"positive": "c"}}, "Name one of a, b"),
        ({"trained_on": None}, "in words"),
    ],
)
def test_wrong_fields_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Model(("x",), ("a", "b"), (Softmax(),), **fields)


def test_the_digest_follows_the_content_and_survives_saving(model, tmp_path):
    model.save(tmp_path / "model.npz")
    assert load_model(tmp_path / "model.npz").digest() == model.digest()
    scale, linear, softmax = model.steps
    other = replace(model, steps=(scale, replace(linear, bias=linear.bias + 1e-9), softmax))
    assert len({model.digest(), other.digest(), replace(model, settings={}).digest()}) == 3


def test_what_cannot_be_data_is_refused():
    with pytest.raises(InputError, match="RandomForestClassifier"):
        export_model(RandomForestClassifier(2).fit(X, y))


def test_settings_and_arrays_are_kept(model, tmp_path):
    replace(model, arrays={"head": np.arange(3)}).save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.settings, loaded.arrays["head"].tolist()) == ({"a": [1]}, [0, 1, 2])


def test_columns_are_found_by_name(model):
    expected = model.predict_proba(X)
    shuffled = X.iloc[:, ::-1].rename(columns=lambda name: name.upper().replace("_", " ")).assign(note="x")
    np.testing.assert_array_equal(model.predict_proba(shuffled), expected)
    np.testing.assert_allclose(model.predict_proba(X.iloc[0].to_dict()), expected[:1])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.drop(columns="ash"), "lacks 1 of the model's 13 columns: ash"),
        (X.to_numpy(), "no column names"),
        (X.rename(columns={"hue": "ash"}), "2 columns named ash"),
        (X.assign(ash="high"), "ash must hold only numbers"),
        (X.assign(ash=X["ash"].mask(X.index == 2)), "ash is empty in row 3"),
        (X.assign(ash=np.inf), "ash is infinite"),
    ],
)
def test_wrong_columns_are_refused(model, table, message):
    with pytest.raises(InputError, match=message):
        model.predict(table)


def test_other_files_are_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    content, arrays = path.read_bytes(), dict(np.load(path))

    def refused(message):
        with pytest.raises(InputError, match=message):
            load_model(path)

    for change, message in [
        ({"format_version": 3}, "Upgrade ctlung"),
        ({"columns": ["one", "two"]}, "damaged"),
        ({"threshold": "high"}, r"model.npz .* damaged \(threshold is 'high'\)"),
        ({"threshold": 0.5}, "damaged .*two classes"),
        ({"trained_on": 5}, "damaged .*trained_on is 5"),
    ]:
        header = json.loads(arrays["model"].tobytes()) | change
        np.savez(path, **arrays | {"model": np.frombuffer(json.dumps(header).encode(), np.uint8)})
        refused(message)
    np.savez(path, **arrays, extra=np.array([{"needs": "pickle"}]))
    refused("not a ctlung model")
    for other in (content[:500], pickle.dumps({}), b""):
        path.write_bytes(other)
        refused("not a ctlung model")
    path.unlink()
    refused("no such file")


def test_loading_and_predicting_need_no_scikit_learn(model, tmp_path):
    model.save(tmp_path / "model.npz")
    script = (
        "import sys; from ctlung.learning import load_model; model = load_model(sys.argv[1]);"
        "model.predict(dict.fromkeys(model.columns, 1)); print({'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.npz"], text=True)
        == "set()\n"
    )
