import gc
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ctlung
from ctlung.features.column import Column
from ctlung.features.sets import SETS
from ctlung.io import ScanSource
from ctlung.learning import load_model, shipped
from ctlung.nodules.malignancy.scoring import MODELS

PACKAGE = Path(ctlung.__file__).parent
MODEL_FILES = [file.relative_to(PACKAGE) for file in sorted(PACKAGE.rglob("*.npz"))]


@pytest.fixture
def change_weights(tmp_path, monkeypatch):
    """Take the digest of the shipped models from a copy, and give a function that changes one there."""
    for file in MODEL_FILES:
        (tmp_path / "package" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACKAGE / file, tmp_path / "package" / file)
    monkeypatch.setattr(shipped, "PACKAGE_FOLDER", tmp_path / "package")

    def change(file):
        nudge_weights(tmp_path / "package" / file)
        shipped.shipped_models_digest.cache_clear()

    yield change
    shipped.shipped_models_digest.cache_clear()


def nudge_weights(file):
    arrays = dict(np.load(file))
    name = next(name for name, array in arrays.items() if array.dtype.kind == "f")
    np.savez(file, **arrays | {name: arrays[name] + 0.5})


@pytest.fixture(params=["analyze", "features"])
def count_reused(request, two_scans, tmp_path):
    if request.param == "analyze":
        return lambda: ctlung.analyze(two_scans, output=tmp_path / "out", workers=1).reused
    options = {"sets": "shape", "unmarked": "nodule", "workers": 1}
    return lambda: ctlung.feature_table(two_scans, tmp_path / "out/table.csv", **options).reused


def test_new_detector_weights_reuse_nothing(count_reused, change_weights):
    assert [count_reused(), count_reused()] == [0, 2]
    change_weights(next(file for file in MODEL_FILES if "detection" in file.parts))
    assert [count_reused(), count_reused()] == [0, 2]


def test_every_shipped_model_counts(change_weights):
    digests = {shipped.shipped_models_digest()}
    for file in MODEL_FILES:
        change_weights(file)
        digests.add(shipped.shipped_models_digest())
    assert len(digests) == 1 + len(MODEL_FILES)


def test_a_new_feature_column_reuses_nothing(count_reused, monkeypatch):
    count_reused()
    old = SETS["shape"]
    new = replace(old, columns=(Column("one", "", "1"), *old.columns), measure=lambda m: [1, *old.measure(m)])
    monkeypatch.setitem(SETS, "shape", new)
    assert [count_reused(), count_reused()] == [0, 2]


def test_a_users_model_is_known_by_its_weights(two_scans, tmp_path):
    def run():
        return ctlung.analyze(two_scans, tmp_path / "mine.npz", output=tmp_path / "out", workers=1).reused

    shutil.copyfile(MODELS / "malignancy_iteo.npz", tmp_path / "mine.npz")
    assert run() == 0
    load_model(tmp_path / "mine.npz").save(tmp_path / "mine.npz")
    assert run() == 2
    nudge_weights(tmp_path / "mine.npz")
    assert run() == 0


def test_a_scan_is_freed_after_its_job_without_the_collector(two_scans, small_scan, monkeypatch):
    import SimpleITK

    no_lungs = replace(small_scan, hu=np.full_like(small_scan.hu, -1000))
    SimpleITK.WriteImage(no_lungs.to_sitk(), two_scans / "air.nii")
    arrays, load = [], ScanSource.load_with

    def watched(source, options):
        scan = load(source, options)
        arrays.append(weakref.ref(scan.hu if scan.hu.base is None else scan.hu.base))
        return scan

    # Numba's compiling leaves cycles of its own, once in a process.
    ctlung.analyze(two_scans, workers=1, luna16=True)
    monkeypatch.setattr(ScanSource, "load_with", watched)
    gc.disable()
    try:
        result = ctlung.analyze(two_scans, workers=1, luna16=True)
        assert [array() is None for array in arrays] == [True] * 3
    finally:
        gc.enable()
    assert len(result.failures) == 1
