"""Findings that only one rule of the detector gets right. Each test fails without its rule."""

import pytest

from ctlung import detect_nodules
from ctlung.synthetic import SyntheticNodule, make_chest


def findings_on_planted(chest):
    """The findings that share a voxel with a planted nodule."""
    return [found for found in detect_nodules(chest.scan) if chest.nodule_labels[found.box][found.mask].any()]


@pytest.mark.parametrize(
    "lobes",
    [
        [((-80, 20, 0), 40), ((-80, -8, 10), 24)],
        [((-80, 20, -10), 30), ((-80, 0, 5), 26), ((-80, -18, 20), 22)],
    ],
    ids=["two lobes", "three lobes in a row"],
)
def test_a_lobed_mass_is_one_finding_that_holds_every_lobe(lobes):
    chest = make_chest([SyntheticNodule(center_mm, diameter_mm) for center_mm, diameter_mm in lobes])
    [mass] = findings_on_planted(chest)
    outline = mass.full_mask(chest.scan)
    assert min(outline[chest.nodule_labels == n + 1].mean() for n in range(len(lobes))) > 0.9


def test_a_mass_and_a_nodule_near_it_stay_two_findings():
    chest = make_chest([SyntheticNodule((-80, 20, 0), 40), SyntheticNodule((-80, -18, 0), 12)])
    diameters_mm = sorted(found.diameter_mm for found in findings_on_planted(chest))
    assert diameters_mm == pytest.approx([12, 40], rel=0.2)


def test_small_nodules_on_thick_slices_are_calcified_only_if_they_are_that_dense():
    soft = [((-88, -40, -28), 5), ((78, -26, 40), 6), ((90, 30, -10), 4)]
    planted = [SyntheticNodule(center_mm, diameter_mm) for center_mm, diameter_mm in soft]
    chest = make_chest([*planted, SyntheticNodule((-76, 22, 42), 8, hu=800)], spacing_mm=(5, 1.25, 1.25))
    types = sorted(found.type for found in findings_on_planted(chest))
    assert types == ["calcified", "solid", "solid", "solid"]


def test_a_mass_of_soft_tissue_against_the_spine_is_solid():
    [mass] = findings_on_planted(make_chest([SyntheticNodule((40, 80, 0), 50, hu=-20)]))
    assert mass.type == "solid"


def test_an_organ_beside_a_mass_is_no_part_of_it():
    [mass] = findings_on_planted(make_chest([SyntheticNodule((80, -20, -20), 45)]))
    assert mass.diameter_mm == pytest.approx(45, rel=0.1)
