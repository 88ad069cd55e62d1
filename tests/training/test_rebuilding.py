import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ctlung import InputError
from ctlung.io import save_dicom
from ctlung.learning import load_model
from ctlung.learning.shipped import PACKAGE_FOLDER, shipped_files
from ctlung.synthetic import make_chest
from training.__main__ import main
from training.data.held_out import held_out_patients
from training.datasets import luna16_tables, nodule_table, whole_scans
from training.run import MINIATURE, Run


def test_a_miniature_rebuilds_and_scores_every_shipped_model(data, tmp_path, capsys):
    main(["--miniature", "--output", str(tmp_path / "models"), "--cache", str(tmp_path / "cache")])
    rebuilt = {file.relative_to(tmp_path / "models") for file in tmp_path.glob("models/**/*.npz")}
    assert rebuilt == {file.relative_to(PACKAGE_FOLDER) for file in shipped_files()}
    for path in rebuilt:
        new, old = load_model(tmp_path / "models" / path), load_model(PACKAGE_FOLDER / path)
        assert (new.classes, new.threshold) == (old.classes, old.threshold)
        assert "LIDC-IDRI" in new.trained_on
        # The modular study chooses its knowledge base.
        assert set(new.columns) >= set(old.columns) or path.stem == "malignancy_modular"
    # Even models this small are far better than chance, unless the labels or the features are mixed up.
    report = capsys.readouterr().out
    for figure in (r"as they are: .* CPM", "Mean Dice:", "folds: AUC"):
        assert float(re.search(rf"{figure} ([\d.]+)", report)[1]) > 0.55


def test_a_miniature_never_replaces_the_shipped_models(capsys):
    with pytest.raises(SystemExit):
        main(["--miniature"])
    assert "--output" in capsys.readouterr().err


def test_a_folder_without_the_data_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"lacks scans.*training\.data"):
        Run.on(tmp_path)


@pytest.fixture
def own_data(tmp_path):
    for part in ("scans", "cubes", "crops", "lidc", "luna16", "chests", "tumours"):
        (tmp_path / part).mkdir()
    (tmp_path / "luna16/seriesuids.csv").touch()
    return tmp_path


def test_held_out_patients_are_not_trained_on_even_if_they_are_added(own_data):
    held_out, scan = min(held_out_patients()), make_chest([], spacing_mm=(10, 5, 5)).scan
    for patient in (held_out, "LIDC-IDRI-0001"):
        save_dicom(replace(scan, patient_id=patient), own_data / "scans" / patient)
    pd.DataFrame({"patient_id": [held_out, "LIDC-IDRI-0001"]}).to_csv(own_data / "crops/crops.csv")
    run = Run.on(own_data)
    assert [whole.source.patient_id for whole in whole_scans(run)] == ["LIDC-IDRI-0001"]
    assert nodule_table(run, "crops").patient_id.tolist() == ["LIDC-IDRI-0001"]


def test_an_added_scan_that_luna16_lacks_gets_its_marks_from_the_readers(data, own_data):
    shutil.copytree(data / "scans/LIDC-IDRI-0001", own_data / "scans/added")
    [whole] = whole_scans(Run.on(own_data))
    assert not whole.in_luna16
    targets, _ = luna16_tables(Run.on(data, MINIATURE))
    [target] = targets[targets.seriesuid == whole.source.series_uid].iloc[:, 1:].to_numpy()
    [outlined] = whole.marks[whole.marks[:, 3] > 0]
    np.testing.assert_allclose(outlined, target, atol=1)
