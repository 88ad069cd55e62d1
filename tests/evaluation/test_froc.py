import numpy as np
import pandas as pd
import pytest

from ctlung import InputError
from ctlung.evaluation import froc_curve


def table(last, *rows):
    """Rows of (scan, x, last), all on the x axis."""
    return pd.DataFrame(rows, columns=["seriesuid", "coordX", last]).assign(coordY=0.0, coordZ=0.0)


def marks(*rows):
    return table("probability", *rows)


def findings(*rows):
    return table("diameter_mm", *rows)


def test_a_case_worked_by_hand():
    # In order of score: hit, false, hit, false, false. One of three targets is missed, in four scans.
    froc = froc_curve(
        marks(("a", 0, 0.9), ("a", 50, 0.8), ("b", 1, 0.7), ("c", 0, 0.6), ("b", 70, 0.5)),
        findings(("a", 0, 6), ("b", 0, 6), ("b", 30, 6)),
        None,
        "abcd",
    )
    assert froc.false_positives.tolist() == [0, 0, 0.25, 0.25, 0.5, 0.75]
    assert (froc.sensitivity * 3).tolist() == [0, 1, 1, 2, 2, 2]
    assert froc.cpm == pytest.approx((1 + 6 * 2) / 3 / 7)


def test_a_hit_and_a_false_positive_of_equal_score_are_interpolated():
    froc = froc_curve(marks(("a", 0, 0.5), ("a", 50, 0.5)), findings(("a", 0, 6)), None, "a")
    assert froc.sensitivity_at().tolist() == [0.125, 0.25, 0.5, 1, 1, 1, 1]


@pytest.mark.parametrize(("x", "hit"), [(2.999, True), (3, False)])
def test_a_hit_is_strictly_within_the_radius(x, hit):
    assert froc_curve(marks(("a", x, 1)), findings(("a", 0, 6)), None, "a").sensitivity[-1] == hit


def test_a_target_keeps_its_best_hit_and_a_mark_may_hit_two():
    froc = froc_curve(marks(("a", 2, 0.4), ("a", -1, 0.9)), findings(("a", 0, 6), ("a", 4, 6)), None, "a")
    assert froc.target_scores[0].tolist() == [0.9, 0.4]
    assert not len(froc.false_scores[0])


def test_irrelevant_findings_absorb_marks_but_not_hits():
    froc = froc_curve(
        marks(("a", 0, 0.9), ("a", 24.9, 0.8), ("a", 25.1, 0.7)),
        findings(("a", 0, 6)),
        findings(("a", 1, 6), ("a", 20, -1)),
        "a",
    )
    assert (froc.target_scores[0].tolist(), froc.false_scores[0].tolist()) == ([0.9], [0.7])


def test_marks_tied_with_the_101st_are_dropped():
    many = marks(*[("a", 10 + n, 0.9 if n < 98 else 0.5) for n in range(102)], ("a", 0, 0.5))
    froc = froc_curve(many, findings(("a", 0, 6)), None, "a")
    assert (len(froc.false_scores[0]), froc.cpm) == (98, 0)


def test_the_interval_is_that_of_a_proportion():
    scans = [str(n) for n in range(100)]
    froc = froc_curve(
        marks(*[(s, 0, 1) for s in scans[:50]]), findings(*[(s, 0, 6) for s in scans]), None, scans
    )
    assert froc.cpm_interval() == pytest.approx((0.402, 0.598), abs=0.02)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [(findings(("a", 0, 6)), "probability"), (marks(("a", np.nan, 1)), "row 1")],
)
def test_bad_marks_are_named(wrong, message):
    with pytest.raises(InputError, match=message):
        froc_curve(wrong, findings(("a", 0, 6)), None, "a")


def test_scans_without_any_target_are_refused():
    with pytest.raises(InputError, match="UIDs"):
        froc_curve(marks(("a", 0, 1)), findings(("a", 0, 6)), None, "b")


def test_luna16s_own_targets_score_one(data):
    targets = pd.read_csv(data / "luna16/annotations.csv")
    scans = (data / "luna16/seriesuids.csv").read_text().split()
    froc = froc_curve(targets.assign(probability=1.0), targets, None, scans)
    assert repr(froc) == "<Froc: CPM 1.000 on 1186 targets in 888 scans>"
