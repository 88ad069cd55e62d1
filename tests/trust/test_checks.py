from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import ctlung
from ctlung.nodules import describe_nodule
from ctlung.trust.checks import MAX_FINDINGS, warnings_for


def test_the_synthetic_chest_has_no_warning(warnings_with):
    assert warnings_with() == ()


@pytest.mark.parametrize("axes", [(0, 2), (1, 2)], ids=["leaning", "rolled"])
def test_a_patient_who_lies_askew_has_none(chest, warnings_with, axes):
    hu, lungs = (volume[:, ::2, ::2] for volume in (chest.scan.hu, chest.lungs))
    hu, lungs = (ndimage.rotate(volume, 7, axes, False, order=0, mode="nearest") for volume in (hu, lungs))
    assert warnings_with(hu, lungs, spacing_mm=(2.5, 2.5, 2.5)) == ()


def test_the_limit_counts_only_what_was_detected(chest, warnings_with):
    given = describe_nodule(chest.scan, chest.nodule_labels == 4)
    detected = replace(given, score=0.25)
    assert warnings_with(nodules=[detected] * (MAX_FINDINGS - 1) + [given]) == ()
    (warning,) = warnings_with(nodules=[detected] * MAX_FINDINGS)
    assert f"limit of {MAX_FINDINGS:,} findings" in warning and "below 0.25" in warning


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", [0, 1, 2])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 64, 64), (40, 2, 3), (64, 64, 64)])
def test_a_crop_of_any_shape_is_too_little(shape, label):
    scan = ctlung.Scan(np.full(shape, -850, np.float32), (0.7, 0.7, 0.7))
    assert "too little" in warnings_for(scan, np.full(shape, label, np.uint8))[0]


def test_real_ordinary_chests_have_none(real_scans):
    assert [warnings_for(scan, ctlung.segment_lungs(scan)) for scan in real_scans.values()] == [(), ()]


@pytest.mark.parametrize(
    ("file", "start"),
    [
        ("thinned/LCTSC-Case_008.nii.gz", None),
        ("thinned/R01-001.nii.gz", None),
        ("thinned/LUNG1-001.nii.gz", "A large dense region"),
        ("chests/LUNG1-005/ct", "A large dense region"),
        ("chests/COVID-CT-MD-P001/ct", "Opacity"),
        ("chests/COVID-CT-MD-cap001/ct", "Opacity"),
        ("chests/RICORD-000082/ct", "Opacity"),
    ],
)
def test_real_chests_of_other_collections(data, file, start):
    if not (data / file).exists():
        pytest.skip(f"needs {file} in the data folder")
    scan = ctlung.load_scan(data / file)
    warnings = warnings_for(scan, ctlung.segment_lungs(scan))
    assert any(warning.startswith(start) for warning in warnings) if start else warnings == ()
