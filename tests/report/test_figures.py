import io
from dataclasses import replace

import numpy as np
import pytest

from ctlung import InputError
from ctlung.evaluation.froc import Froc
from ctlung.evaluation.roc import roc_curve
from ctlung.report import plot_froc, plot_glcm, plot_kapur_steps, plot_roc, plot_scan


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes


def legend(plot):
    return [text.get_text() for text in plot.get_legend().get_texts()]


def test_scan_is_cut_through_the_first_nodule_with_the_right_side_on_the_left(chest, nodules):
    axial, coronal, _ = drawn(plot_scan(chest.scan, chest.lungs, nodules))
    assert axial.get_title() == "Axial, z = 41.2 mm"
    assert [text.get_text() for text in coronal.texts] == ["1", "R", "L", "H", "F"]
    (outline,) = coronal.collections[2].get_segments()
    assert outline.mean(axis=0) == pytest.approx((160 - 76, 112.5 - 42), abs=1.5)


def test_a_doubtful_finding_is_dashed_in_another_color(chest, nodules):
    axial, *_ = drawn(plot_scan(chest.scan, nodules=[nodules[0], replace(nodules[0], score=0.09)]))
    sure, doubtful = axial.collections
    assert [text.get_text() for text in axial.texts[:2]] == ["1", "2?"]
    assert sure.get_linestyle() != doubtful.get_linestyle()
    assert not np.array_equal(sure.get_color(), doubtful.get_color())


def test_scan_is_cut_through_a_mask(chest):
    assert (
        drawn(plot_scan(chest.scan, mask=chest.nodule_labels == 4))[2].get_title() == "Sagittal, x = -88.1 mm"
    )


def test_an_overlay_of_another_shape_is_refused(chest):
    with pytest.raises(InputError, match="shape"):
        plot_scan(chest.scan, chest.lungs[1:])


def test_the_histogram_counts_the_region_and_marks_the_threshold():
    image = np.arange(100).reshape(10, 10)
    histogram = drawn(plot_kapur_steps(image, 42, image > 42, image > 50, region=image < 70))[1]
    assert histogram.patches[0].get_data().values.sum() == 70
    assert histogram.lines[0].get_xdata()[0] == 42


def test_glcm_is_shown_as_probabilities():
    assert drawn(plot_glcm([[2, 1], [1, 4]]))[0].images[0].get_array().tolist() == [
        [0.25, 0.125],
        [0.125, 0.5],
    ]


def test_roc_names_stay_text():
    (plot,) = drawn(plot_roc({r"_$\oops$": roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])}))
    assert "oops" in legend(plot)[0]
    assert [name[-11:] for name in legend(plot)] == ["(AUC 0.750)", "(AUC 0.875)"]


def test_froc_ends_at_the_final_sensitivity():
    (plot,) = drawn(plot_froc(Froc([np.array([0.9, 0.2, -np.inf])], [np.array([0.5])])))
    assert plot.lines[0].get_ydata()[[0, -1]] == pytest.approx([1 / 3, 2 / 3])


def test_notebooks_get_a_picture_without_pyplot():
    assert plot_glcm(np.eye(2))._repr_png_().startswith(b"\x89PNG")
