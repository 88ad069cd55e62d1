import math

import numpy as np
import pytest

from ctlung import InputError, detect_nodules, segment_lungs
from ctlung.nodules import describe_nodule
from ctlung.synthetic import make_chest


@pytest.fixture(scope="module")
def chest():
    return make_chest(spacing_mm=(2.5, 1.5, 1.5))


def test_a_findings_own_outline_gives_the_finding(chest):
    lungs = segment_lungs(chest.scan)
    for found in detect_nodules(chest.scan, lungs):
        assert describe_nodule(chest.scan, found.full_mask(chest.scan), lungs, found.score) == found


def test_an_outline_is_kept_as_it_is_even_in_pieces(chest):
    mask = np.isin(chest.nodule_labels, (1, 2))
    nodule = describe_nodule(chest.scan, mask)
    assert np.array_equal(nodule.full_mask(chest.scan), mask)
    assert math.isnan(nodule.score)


@pytest.mark.parametrize(("x_mm", "side"), [(-135, "right"), (135, "left")])
def test_an_outline_outside_the_lungs_takes_the_side_of_the_nearest(chest, x_mm, side):
    mask = np.zeros(chest.lungs.shape, bool)
    mask[tuple(np.rint(chest.scan.to_index((x_mm, 0, 0))).astype(int))] = True
    assert not chest.lungs[mask].any()
    assert describe_nodule(chest.scan, mask, chest.lungs).side == side


def test_an_empty_or_misshapen_mask_is_refused(chest):
    with pytest.raises(InputError, match="empty"):
        describe_nodule(chest.scan, 0 * chest.lungs)
    with pytest.raises(InputError, match="shape"):
        describe_nodule(chest.scan, np.ones((2, 2, 2)))
