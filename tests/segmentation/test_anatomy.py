from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from ctlung import InputError, Scan, load_scan, segment_lungs
from ctlung.segmentation import segment_anatomy
from ctlung.segmentation.anatomy.chest import AORTA, HILAR_VESSEL, SPINE, WALL
from ctlung.segmentation.anatomy.tubes import best_path
from ctlung.synthetic import SyntheticNodule, make_chest
from ctlung.synthetic.canvas import paint_tube

# Points on the axis of the synthetic aorta: low and high in the descending part, and on the arch.
AORTA_MM = [(19, 38, -30), (21, 34, 32), (19, 14, 54), (6, -12, 58)]


def label_at(labels, scan, point_mm):
    return labels[tuple(np.rint(scan.to_index(point_mm)).astype(int))]


@pytest.fixture(scope="module", params=["plain", "with contrast", "thick slices"])
def labelled(request):
    scan = make_chest([], spacing_mm=(5 if request.param == "thick slices" else 2, 1.1, 1.1)).scan
    if request.param == "with contrast":
        scan = replace(scan, hu=scan.hu.astype(np.float32))
        for start, end in pairwise([(10, 30, -120), *AORTA_MM, (-5, -26, 42), (-4, -30, 0)]):
            paint_tube(scan, start, end, (12, 12), 280)
    return scan, segment_anatomy(scan)


@pytest.mark.parametrize(
    ("point_mm", "label"),
    [
        *((point_mm, AORTA) for point_mm in AORTA_MM),
        ((0, 56, 0), SPINE),
        ((0, 56, 60), SPINE),
        ((-140, 0, -10), WALL),
        ((60, 100, 0), WALL),
        ((-38, -4, 12), HILAR_VESSEL),
        ((-42, 10, -14), HILAR_VESSEL),
        ((16, -26, -32), 0),
    ],
)
def test_each_structure_is_where_the_synthetic_chest_has_it(labelled, point_mm, label):
    scan, labels = labelled
    assert label_at(labels, scan, point_mm) == label


@pytest.mark.parametrize(
    "mass",
    [((48, 42, 20), 36), ((-112, 20, 0), 44), ((-36, 62, 0), 30), ((-62, -6, 20), 32)],
    ids=["on the aorta", "on the wall", "on the spine", "at the hilum"],
)
def test_a_mass_that_touches_a_structure_is_no_part_of_it(mass):
    chest = make_chest([SyntheticNodule(*mass)])
    assert np.mean(segment_anatomy(chest.scan)[chest.nodule_labels > 0] > 0) < 0.15


def test_the_lungs_hold_none_of_the_aorta_even_beside_a_mass():
    scan = make_chest([SyntheticNodule((48, 42, 20), 36)]).scan
    aorta = Scan(np.zeros(scan.hu.shape, np.float32), scan.spacing_mm, scan.origin_mm)
    paint_tube(aorta, *AORTA_MM[:2], (10, 10), 100)
    lungs = segment_lungs(scan)
    assert label_at(lungs, scan, (48, 42, 20))
    assert np.mean(lungs[aorta.hu > 50] > 0) < 0.01


def test_no_spine_or_aorta_is_made_up_in_a_chest_without_bone():
    scan = make_chest([]).scan
    labels = segment_anatomy(replace(scan, hu=np.minimum(scan.hu, 50)))
    assert not np.isin(labels, [WALL, SPINE, AORTA]).any()


def test_a_few_slices_get_no_labels():
    scan = make_chest([]).scan
    middle = len(scan.hu) // 2
    assert not segment_anatomy(scan.crop(np.s_[middle : middle + 5, :, :])).any()


def test_a_scan_without_lung_is_refused():
    with pytest.raises(InputError, match="no lungs"):
        segment_anatomy(Scan(np.zeros((20, 100, 100), np.int16), (5, 3, 3)))


def test_the_best_path_keeps_to_a_weak_column_past_a_bright_spot():
    scores = np.zeros((9, 12, 12))
    scores[np.arange(9), np.arange(9), 2] = 1
    scores[4, 10, 10] = 3
    assert best_path(scores).tolist() == [[row, 2] for row in range(9)]


# Model-labelled: places that pass for a mass unless the structure is known.
@pytest.mark.parametrize(
    ("path", "point_mm", "label"),
    [
        ("thinned/R01-001.nii.gz", (16, -154, -67), AORTA),
        ("thinned/LCTSC-Case_008.nii.gz", (-19, -189, -496), HILAR_VESSEL),
        ("chests/LCTSC-Case_007/ct", (0, -155, -440), SPINE),
        ("chests/LUNG1-005/ct", (-75, 18, -64), HILAR_VESSEL),
        ("chests/COVID-CT-MD-cap001/ct.nii.gz", (25, -135, -195), HILAR_VESSEL),
        ("chests/COVID-CT-MD-P001/ct.nii.gz", (69, -142, -179), HILAR_VESSEL),
    ],
)
def test_structures_in_real_chests(data, path, point_mm, label):
    if not (data / path).exists():
        pytest.skip(f"needs {path} of the full data (see docs/data.md)")
    scan = load_scan(data / path)
    assert label_at(segment_anatomy(scan), scan, point_mm) == label
