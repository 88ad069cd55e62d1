"""Data under a non-commercial licence scores the models, and trains none."""

import numpy as np
import pandas as pd
import pytest

from ctlung.synthetic import make_chest
from training.chests import chests, training_chests
from training.data.volumes import write_voxels
from training.run import NO_FOLD, Run
from training.tumours import training_tumours, tumours


@pytest.fixture
def run(tmp_path):
    for part in ("scans", "cubes", "crops", "lidc", "luna16"):
        (tmp_path / part).mkdir()
    hu = make_chest([], spacing_mm=(10, 5, 5)).scan.hu
    for chest in ("R01-001", "LUNG1-003", "Lung_Dx-A0001-B", "Lung_Dx-A0001-L", "COVID-CT-MD-P001"):
        write_voxels(tmp_path / f"chests/{chest}/ct.nii.gz", hu)
    distance = np.linalg.norm(np.mgrid[-20:20, -20:20, -20:20], axis=0)
    licences = {"patient_297": "CC BY", "patient_001": "CC BY-NC", "patient_002": "unknown"}
    for tumour in licences:
        write_voxels(
            tmp_path / f"tumours/image/{tumour}.nii.gz", np.where(distance < 12, 30, -850).astype(np.int16)
        )
        write_voxels(tmp_path / f"tumours/mask/{tumour}.nii.gz", (distance < 15).astype(np.uint8))
    table = pd.DataFrame({"tumour": licences.keys(), "licence": licences.values(), "diameter_mm": 30})
    table.to_csv(tmp_path / "tumours/tumours.csv")
    return Run.on(tmp_path)


def test_only_openly_licensed_chests_without_pneumonia_train(run):
    assert {chest.name for chest in training_chests(run)} == {"R01-001", "Lung_Dx-A0001-B", "Lung_Dx-A0001-L"}
    assert [chest.name for chest in chests(run) if chest.fold == NO_FOLD] == ["LUNG1-003"]


def test_only_openly_licensed_tumours_train(run):
    assert len(tumours(run)) == 3
    assert [tumour.name for tumour in training_tumours(run)] == ["patient_297"]


def test_the_images_of_one_patient_share_a_fold(run):
    folds = {each.name: each.fold for each in (*chests(run), *tumours(run))}
    assert folds["patient_297"] == folds["R01-001"]
    assert folds["Lung_Dx-A0001-B"] == folds["Lung_Dx-A0001-L"]


def test_a_tumours_outline_leaves_out_the_lung_that_a_clinician_took_in(run):
    tumour = tumours(run)[0]
    assert np.array_equal(tumour.mask, tumour.scan.hu > 0)
    assert tumour.deepest_index.tolist() == [20, 20, 20]
