"""Doubtful findings and warnings, in everything that a result shows or saves."""

from dataclasses import replace

import pandas as pd
import pytest
import SimpleITK as sitk

import ctlung
from ctlung.analysis.collection import making
from ctlung.nodules import describe_nodule
from ctlung.nodules.detection.detector import Detector


@pytest.fixture
def detect_with_scores(small_chest, monkeypatch):
    """Have the detector return the planted nodules with these scores. The first is the most suspicious."""

    def set_scores(*scores):
        found = [
            describe_nodule(small_chest.scan, small_chest.nodule_labels == label, small_chest.lungs, score)
            for label, score in enumerate(scores, 1)
        ]
        monkeypatch.setattr(Detector, "search", lambda *_: (small_chest.lungs.copy(), found))

    return set_scores


@pytest.fixture
def with_a_sparse_scan(two_scans, small_scan):
    sparse = replace(small_scan, hu=small_scan.hu[::2], spacing_mm=(10, 2.5, 2.5))
    sitk.WriteImage(sparse.to_sitk(), two_scans / "b.nii")
    return two_scans


def test_the_label_is_doubtful_below_a_score_of_a_half(small_scan, detect_with_scores):
    detect_with_scores(0.499, 0.5)
    result = ctlung.analyze(small_scan)
    doubtful, sure = result.findings
    assert doubtful.assessment.label == "malignant"
    assert (
        result.nodules.label.tolist() == result.features.label.tolist() == ["doubtful", sure.assessment.label]
    )
    assert "1 nodule(s) and 1 doubtful" in repr(result)
    assert f"({doubtful.assessment.malignancy:.2f}) doubtful" in repr(result)


def test_a_given_outline_is_never_doubtful(small_chest):
    result = ctlung.analyze_outlines(small_chest.scan, small_chest.lungs, small_chest.nodule_labels)
    assert "doubtful" not in repr(result) and set(result.nodules.label) <= {"benign", "malignant"}


def test_a_scans_row_leaves_doubtful_findings_out(two_scans, detect_with_scores):
    detect_with_scores(0.09, 0.9, 0.3)
    result = ctlung.analyze(two_scans, workers=1)
    row, sure = result.scans.iloc[0], result.nodules.iloc[1]
    assert (row.nodules, row.doubtful) == (1, 2)
    assert (row.largest_mm, row.highest_malignancy) == (sure.diameter_mm, sure.malignancy)
    assert "2 nodule(s) and 4 doubtful" in repr(result)


def test_a_scan_with_only_doubtful_findings_has_no_rank(two_scans, detect_with_scores):
    detect_with_scores(0.09)
    scans = ctlung.analyze(two_scans, workers=1).scans
    assert scans.nodules.tolist() == [0, 0] and scans[["largest_mm", "highest_malignancy"]].isna().all(
        axis=None
    )


@pytest.mark.parametrize(("score", "is_noted"), [(0.09, True), (0.9, False)])
def test_a_feature_table_notes_a_doubtful_best_finding(two_scans, detect_with_scores, score, is_noted):
    detect_with_scores(score)
    table = ctlung.feature_table(two_scans / "a.nii", sets="shape", unmarked="nodule", workers=1).table
    assert ("doubtful, with a detection score of 0.09" in table.notes[0]) == is_noted


def test_the_demo_has_no_warning(result):
    assert result.warnings == () and "Warning" not in repr(result)


def test_a_warning_reaches_the_console_and_the_files(with_a_sparse_scan, tmp_path, run_command):
    (warning,) = ctlung.analyze(with_a_sparse_scan / "b.nii").warnings
    status, printed, _ = run_command("analyze", with_a_sparse_scan / "b.nii", "-o", tmp_path / "out")
    assert status == 0 and "10 mm apart" in warning and f"Warning: {warning}" in printed
    assert all(warning in (tmp_path / "out" / name).read_text() for name in ("notes.txt", "report.html"))


def test_a_collection_shows_its_warnings_also_when_resumed(with_a_sparse_scan, tmp_path, run_command):
    for _ in range(2):
        _, printed, _ = run_command("analyze", with_a_sparse_scan, "-o", tmp_path / "out", "--workers", 1)
        ordinary, warning = pd.read_csv(tmp_path / "out/scans.csv").warnings
        assert pd.isna(ordinary) and "10 mm apart" in warning
        assert f"Warning: b.nii: {warning}" in printed and "a.nii" not in printed
        assert f'class="warning">{warning}<' in (tmp_path / "out/report.html").read_text()
    assert "2 already done" in printed


def test_a_record_of_another_format_is_not_reused(two_scans, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(making, "FORMAT_VERSION", 0)
        ctlung.analyze(two_scans, output=tmp_path / "out", workers=1)
    assert ctlung.analyze(two_scans, output=tmp_path / "out", workers=1).reused == 0
