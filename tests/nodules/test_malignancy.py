import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ctlung
from ctlung import InputError, Scan, predict_malignancy
from ctlung.boxes import bounding_box
from ctlung.features.column import Column
from ctlung.features.sets import SETS
from ctlung.io.lidc.annotations import load_annotations
from ctlung.learning import export_model, load_model
from ctlung.nodules import explain_malignancy, load_malignancy_model, malignancy_features
from ctlung.nodules.malignancy.scoring import MODELS, SHIPPED


def ball(diameter_mm, hu=30, noise_hu=15, spacing_mm=(2, 0.8, 0.8)):
    reach = diameter_mm / 2 + 12
    mask = np.linalg.norm(np.mgrid[tuple(slice(-reach, reach, step) for step in spacing_mm)], axis=0)
    mask = mask < diameter_mm / 2
    image = ndimage.gaussian_filter(np.where(mask, hu, -850.0), 0.6 if noise_hu else 0)
    image += np.random.default_rng(0).normal(0, noise_hu, mask.shape)
    return Scan(image.astype(np.int16), spacing_mm), mask


def load_pair(folder, name):
    scan = ctlung.load_scan(folder / "image" / f"{name}.nii.gz")
    return scan, ctlung.load_mask(folder / "mask" / f"{name}.nii.gz", scan)


@pytest.fixture(scope="module")
def crops(data):
    table = pd.read_csv(data / "crops/crops.csv").query("label != 'indeterminate'")[::5]
    return [load_pair(data / "crops", name) for name in table["crop"]], table["label"] == "malignant"


@pytest.mark.parametrize("noise_hu", [0, 15, 80])
def test_the_score_rises_with_size(noise_hu):
    small, middle, large = (predict_malignancy(*ball(size, noise_hu=noise_hu)) for size in (4, 9, 22))
    assert 0 <= small < middle < large <= 1 and small < 0.3 and large > 0.7


def test_a_calcified_nodule_is_benign():
    assert predict_malignancy(*ball(12, hu=700)) < 0.1 < 0.5 < predict_malignancy(*ball(12))


@pytest.mark.parametrize("hu", [-500, 30, 250])
@pytest.mark.parametrize("diameter_mm", [30, 55, 100])
def test_masses_are_malignant(diameter_mm, hu):
    assert predict_malignancy(*ball(diameter_mm, hu, spacing_mm=(5, 0.8, 0.8))) > 0.75


def test_the_drivers_name_the_cause():
    score, drivers = explain_malignancy(*ball(20))
    assert score == predict_malignancy(*ball(20))
    assert drivers[0].name.startswith("size") and drivers[0].push > 1
    assert drivers[0].value == pytest.approx(20, rel=0.03)
    _, drivers = explain_malignancy(*ball(7, hu=900))
    assert drivers[0].name.startswith("density") and drivers[0].push < -1


@pytest.mark.parametrize("model", SHIPPED)
@pytest.mark.parametrize("box", [np.s_[7:8, 18:19, 18:19], np.s_[7:8, 15:22, 15:22], np.s_[:, :, :]])
def test_odd_masks_get_a_score(model, box):
    scan, mask = ball(6)
    mask = np.zeros(mask.shape, np.uint8)
    mask[box] = 255
    assert 0 <= predict_malignancy(scan, mask, model) <= 1


def test_the_floor_is_named_where_it_raises_the_score():
    score, drivers = explain_malignancy(*ball(40, hu=900))
    (mass,) = (driver for driver in drivers if driver.name.startswith("mass"))
    assert score == pytest.approx(0.95, abs=0.001) and mass.push > 0
    assert len(explain_malignancy(*ball(20))[1]) == len(drivers) - 1


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize(("diameter_mm", "hu"), [(5, 30), (12, -400), (40, 900)])
def test_the_file_alone_gives_the_score(name, diameter_mm, hu):
    model, nodule = load_model(MODELS / f"malignancy_{name}.npz"), ball(diameter_mm, hu)
    features = malignancy_features(*nodule, name)
    assert tuple(features) == model.columns
    assert model.predict_proba(features)[0, 1] == predict_malignancy(*nodule, name)
    assert model.threshold == 0.5 and "LIDC-IDRI" in model.trained_on


def test_the_default_model_refuses_features_that_were_measured_otherwise():
    table = pd.DataFrame([ctlung.features.extract_features(*ball(8), sets="all")])
    with pytest.raises(InputError, match=r"lacks 71 .* core_shape_volume_mm3"):
        load_model(MODELS / "malignancy_best.npz").predict_proba(table)
    with pytest.raises(InputError, match="core_shape_volume_mm3"):
        ctlung.predict(MODELS / "malignancy_best.npz", table)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_new_column_in_every_feature_set_changes_nothing(name, monkeypatch):
    before = explain_malignancy(*ball(9), name)
    for old in list(SETS.values()):
        columns = (Column("extra_mm", "mm", "Comes first"), *old.columns)
        new = replace(old, columns=columns, measure=lambda region, old=old: [1e6, *old.measure(region)])
        monkeypatch.setitem(SETS, old.name, new)
    assert ctlung.features.extract_features(*ball(9), "shape")["shape_extra_mm"] == 1e6
    assert explain_malignancy(*ball(9), MODELS / f"malignancy_{name}.npz") == before


@pytest.mark.parametrize("spacing_mm", [(0.5, 0.4, 0.4), (2.5, 0.7, 0.7), (5, 1.25, 1.25), (1, 0.5, 1)])
def test_the_mask_keeps_its_volume_on_the_models_grid(spacing_mm):
    scan, mask = ball(8, spacing_mm=spacing_mm)
    # In a perfect ball many voxels tie, and all of those enter.
    mask &= np.random.default_rng(0).random(mask.shape) < 0.8
    volume_mm3 = malignancy_features(scan, mask)["shape_volume_mm3"]
    assert volume_mm3 == pytest.approx(mask.sum() * scan.voxel_volume_mm3, rel=0.02)


@pytest.mark.parametrize(("diameter_mm", "voxel_mm3"), [(10, 0.6125), (40, 0.6125), (100, 6.8)])
def test_only_a_mass_is_measured_in_larger_voxels(diameter_mm, voxel_mm3):
    features = malignancy_features(*ball(diameter_mm, spacing_mm=(2.5, 1, 1)))
    voxels = features["intensity_energy"] / features["intensity_root_mean_square"] ** 2
    assert features["shape_volume_mm3"] / voxels == pytest.approx(voxel_mm3, rel=0.05)


@pytest.mark.parametrize("spacing_mm", [(0.3, 0.2, 0.2), (10, 3, 3)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 40), (5, 40, 40)])
def test_one_voxel_in_a_corner_gets_a_score_on_any_grid(shape, spacing_mm):
    mask = np.zeros(shape, bool)
    mask[0, 0, 0] = True
    assert 0 <= predict_malignancy(Scan(np.where(mask, -100, -850), spacing_mm), mask) <= 1


def with_settings(**settings):
    model = load_malignancy_model().model
    return replace(model, settings={**model.settings, **settings})


def test_measuring_and_explaining_follow_the_file():
    model = with_settings(
        core_measurement={"range_hu": [-1000, 100]},
        traits=[{"name": "brightness", "shown_by": "intensity_maximum", "columns": ["intensity_mean"]}],
    )
    _, (driver,) = explain_malignancy(*ball(9, hu=700), model)
    assert (driver.name, driver.value) == ("brightness", 100)


@pytest.mark.parametrize(
    "settings",
    [
        {"core_measurement": {"from_a_later_version": 1}},
        {"core_measurement": {"grid_mm": [0.7, 0.7]}},
        {"core_measurement": {"grid_mm": [1, 0, 1]}},
        {"core_measurement": {"grid_mm": [1, 1, 1], "max_grid_steps": 0}},
        {"traits": [{"name": "size"}]},
        {"traits": [{"name": "age", "shown_by": "age", "columns": []}]},
    ],
)
def test_settings_that_cannot_be_followed_are_refused(settings):
    with pytest.raises(InputError, match="Upgrade ctlung"):
        load_malignancy_model(with_settings(**settings))


@pytest.mark.parametrize(
    ("positive", "threshold", "label"),
    [("malignant", 0.999, "benign"), ("malignant", 0.01, "malignant"), (None, 0.001, "benign")],
)
def test_the_label_is_what_the_model_predicts(positive, threshold, label):
    fitted = LogisticRegression().fit([[4], [8], [9], [20]], ["other", "malignant", "other", "malignant"])
    model = export_model(fitted, ["diameter_mm"], {"positive": positive}, threshold=threshold)
    features = malignancy_features(*ball(10), model)
    assert load_malignancy_model(model).assess(features).label == label
    assert (model.predict(features)[0] == "malignant") == (label == "malignant")


def test_wrong_input_is_refused():
    scan, mask = ball(20)
    for wrong, finding in [
        ((scan, mask & False), "empty"),
        ((scan, mask[1:]), "shape"),
        ((scan, None), "shape"),
        ((scan.hu, mask), "Give a Scan"),
        ((replace(scan, hu=scan.hu + 1024), mask), "Hounsfield"),
        ((scan, mask, "itoe"), "best, iteo, modular"),
    ]:
        with pytest.raises(InputError, match=finding):
            predict_malignancy(*wrong)


@pytest.mark.parametrize("column", ["shape_diameter_mm", "diameter_mm"])
def test_a_studys_model_replaces_the_shipped_one(column, tmp_path):
    fitted = make_pipeline(StandardScaler(), LogisticRegression())
    fitted.fit([[4], [6], [15], [20]], ["healthy", "healthy", "cancer", "cancer"])
    export_model(fitted, [column], {"positive": "cancer"}).save(tmp_path / "model.npz")
    model = pickle.loads(pickle.dumps(load_malignancy_model(tmp_path / "model.npz")))
    score, (driver,) = explain_malignancy(*ball(18), model)
    assert score == pytest.approx(fitted.predict_proba([[driver.value]])[0, 0])
    assert driver.name == column and driver.push > 0


@pytest.mark.parametrize(
    ("column", "settings", "finding"),
    [
        ("age", {"positive": "b"}, "needs age"),
        ("glcm_energy", {}, "the one malignant class"),
        ("kapur_energy", {"positive": "b", "whole_images": True}, "whole slices"),
    ],
)
def test_a_model_that_cannot_score_nodules_is_refused(column, settings, finding):
    model = export_model(LogisticRegression().fit([[0], [1]], ["a", "b"]), [column], settings)
    with pytest.raises(InputError, match=finding):
        load_malignancy_model(model)


def test_scoring_imports_neither_scikit_learn_nor_torch():
    code = (
        "import sys, numpy, ctlung; hu = numpy.full((9, 30, 30), -850); hu[3:6, 10:20, 10:20] = 30;"
        "ctlung.predict_malignancy(ctlung.Scan(hu, (2, 1, 1)), hu > 0);"
        "print({'sklearn', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert (MODELS / "malignancy_best.npz").stat().st_size < 100_000


def test_tight_and_generous_masks_rank_and_label_alike(crops):
    """The model has seen these crops, so this guards against its features drifting, and is no estimate."""
    pairs, malignant = crops
    given = np.array([predict_malignancy(*pair) for pair in pairs])
    assert roc_auc_score(malignant, given) > 0.95
    for change in (lambda scan, mask: ndimage.binary_dilation(mask), without_the_dimmest_third):
        scores = np.array([predict_malignancy(scan, change(scan, mask)) for scan, mask in pairs])
        assert roc_auc_score(malignant, scores) > 0.94 and np.mean((scores > 0.5) == (given > 0.5)) > 0.9


def with_pixels(scan, mask, pixel_mm):
    zoom = np.divide(scan.spacing_mm, (scan.spacing_mm[0], pixel_mm, pixel_mm))
    hu, fraction = (
        ndimage.zoom(values, zoom, np.float32, order=1, mode="nearest", grid_mode=True)
        for values in (scan.hu, mask.astype(np.float32))
    )
    spacing_mm = np.multiply(scan.spacing_mm, mask.shape) / hu.shape
    return Scan(hu.round().astype(np.int16), tuple(spacing_mm)), fraction >= 0.5


@pytest.mark.parametrize(
    "rescan",
    [
        lambda scan, mask: with_pixels(scan, mask, 0.4),
        lambda scan, mask: with_pixels(scan, mask, 1.25),
        lambda scan, mask: (replace(scan, hu=scan.hu + 60 * mask.astype(np.int16)), mask),
    ],
    ids=["0.4 mm", "1.25 mm", "enhanced"],
)
def test_pixels_and_enhancement_hardly_move_the_score(crops, rescan):
    pairs, _ = crops
    before, after = np.array(
        [[predict_malignancy(*each) for each in (pair, rescan(*pair))] for pair in pairs]
    ).T
    assert np.abs(after - before).mean() < 0.03 and np.mean((after >= 0.5) != (before >= 0.5)) <= 0.05


def without_the_dimmest_third(scan, mask):
    return mask & (scan.hu >= np.quantile(scan.hu[mask], 1 / 3))


@pytest.mark.parametrize("model", ["iteo", "modular"])
def test_the_papers_models_rank_real_nodules(crops, model):
    pairs, malignant = crops
    assert roc_auc_score(malignant, [predict_malignancy(*pair, model) for pair in pairs]) > 0.8


def test_a_whole_scan_a_tight_crop_and_a_clipped_cube_agree(data):
    scan = ctlung.load_scan(data / "scans/LIDC-IDRI-0001")
    mask = load_annotations(scan).nodules[0].full_mask(scan)
    whole, box = predict_malignancy(scan, mask), bounding_box(mask, (0, 14, 14))
    assert whole > 0.9
    assert predict_malignancy(scan.crop(box), mask[box]) == whole
    assert predict_malignancy(replace(scan, hu=scan.hu.clip(max=300)), mask) == whole
    assert predict_malignancy(*load_pair(data / "cubes", "LIDC-IDRI-0001-1-1")) == pytest.approx(
        whole, abs=0.05
    )
