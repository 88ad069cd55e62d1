"""Cavities and solid parts, in balls of known size and in real cancers."""

import numpy as np
import pytest
from scipy import ndimage

from ctlung import Scan, analyze_outlines, load_mask, load_scan, segment_nodule
from ctlung.nodules import describe_nodule

LUNG_HU, GAS_HU, GROUND_GLASS_HU, TISSUE_HU = -850, -1000, -560, 30
FIELD_MM = 70
GRIDS_MM = [(1.0, 0.7, 0.7), (2.5, 0.6, 0.6), (1.25, 1.25, 1.25)]


def offsets_mm(spacing_mm):
    """From the middle of the field, along each axis."""
    return np.ix_(*(np.arange(-FIELD_MM / 2, FIELD_MM / 2, step) for step in spacing_mm))


def within(diameter_mm, spacing_mm):
    return sum(offsets**2 for offsets in offsets_mm(spacing_mm)) < (diameter_mm / 2) ** 2


def painted(layers, spacing_mm):
    """A blurred, noisy scan of (mask, HU) layers over lung, whose middle is at the origin."""
    hu = np.full(layers[0][0].shape, LUNG_HU, float)
    for mask, value in layers:
        hu[mask] = value
    hu = ndimage.gaussian_filter(hu, 0.5 / np.array(spacing_mm))
    hu += np.random.default_rng(0).normal(0, 20, hu.shape)
    return Scan(hu.round().astype(np.int16), spacing_mm, (-FIELD_MM / 2,) * 3)


def balls(spacing_mm, *layers):
    return painted([(within(diameter_mm, spacing_mm), hu) for diameter_mm, hu in layers], spacing_mm)


@pytest.mark.parametrize("spacing_mm", GRIDS_MM)
@pytest.mark.parametrize(("outer_mm", "cavity_mm"), [(20, 8), (30, 23), (44, 36)])
@pytest.mark.parametrize("outlined", ["whole", "wall"])
def test_a_cavity_is_measured_and_its_wall_is_solid(spacing_mm, outer_mm, cavity_mm, outlined):
    scan = balls(spacing_mm, (outer_mm, TISSUE_HU), (cavity_mm, GAS_HU))
    mask = within(outer_mm, spacing_mm)
    nodule = describe_nodule(scan, mask if outlined == "whole" else mask & ~within(cavity_mm, spacing_mm))
    assert nodule.cavity_mm == pytest.approx(cavity_mm, abs=2)
    assert (nodule.type, nodule.solid_part_mm) == ("solid", nodule.long_axis_mm)


@pytest.mark.parametrize("spacing_mm", GRIDS_MM)
def test_a_point_in_a_cavity_outlines_the_whole_lesion(spacing_mm, dice):
    scan = balls(spacing_mm, (30, TISSUE_HU), (22, GAS_HU))
    before = scan.hu.copy()
    assert dice(segment_nodule(scan, (3, -2, 1)), within(30, spacing_mm)) > 0.9
    assert np.array_equal(scan.hu, before)


@pytest.mark.parametrize("along", [0, 2])
def test_a_bronchus_through_a_mass_is_no_cavity(along):
    spacing_mm = GRIDS_MM[0]
    across = [offsets for axis, offsets in enumerate(offsets_mm(spacing_mm)) if axis != along]
    mass = within(30, spacing_mm)
    from_axis_mm = np.broadcast_to(np.hypot(*across), mass.shape)
    scan = painted([(mass | (from_axis_mm < 5.5), TISSUE_HU), (from_axis_mm < 3.5, GAS_HU)], spacing_mm)
    assert describe_nodule(scan, mass).cavity_mm == 0


def test_a_dark_patch_in_ground_glass_is_no_cavity_and_nothing_is_solid():
    scan = balls(GRIDS_MM[0], (24, GROUND_GLASS_HU), (8, LUNG_HU))
    nodule = describe_nodule(scan, within(24, GRIDS_MM[0]))
    assert (nodule.type, nodule.cavity_mm, nodule.solid_part_mm) == ("ground-glass", 0, 0)


@pytest.mark.parametrize("spacing_mm", GRIDS_MM)
def test_the_solid_part_of_a_part_solid_nodule_leaves_out_a_vessel(spacing_mm):
    z, y, _ = offsets_mm(spacing_mm)
    outline = within(24, spacing_mm)
    vessel = np.broadcast_to((np.abs(y) < 0.7) & (np.abs(z) < 1.3), outline.shape)
    layers = [(outline, GROUND_GLASS_HU), (within(12, spacing_mm) | vessel, TISSUE_HU)]
    nodule = describe_nodule(painted(layers, spacing_mm), outline)
    assert nodule.type == "part-solid"
    assert nodule.solid_part_mm == pytest.approx(12, abs=2)


def test_both_reach_the_table_and_the_report(tmp_path):
    spacing_mm = GRIDS_MM[0]
    scan = balls(spacing_mm, (30, TISSUE_HU), (14, GAS_HU))
    result = analyze_outlines(scan, np.ones(scan.hu.shape, bool), within(30, spacing_mm))
    [row] = result.nodules.itertuples()
    assert (row.cavity_mm, row.solid_part_mm) == pytest.approx((14, 30), abs=1.5)
    result.save(tmp_path / "result")
    assert "Cavity" in (tmp_path / "result/report.html").read_text(encoding="utf-8")


# The cavities' sizes, and that patient_235 has only bronchi, are model-labelled.
@pytest.mark.parametrize(
    ("name", "cavity_mm"), [("patient_353", 14), ("patient_116", 33), ("patient_235", 0)]
)
def test_real_cavities_are_told_from_bronchi(data, name, cavity_mm):
    if not (data / "tumours").exists():
        pytest.skip("needs tumours/ of the full data (see docs/data.md)")
    scan = load_scan(data / f"tumours/image/{name}.nii.gz")
    nodule = describe_nodule(scan, load_mask(data / f"tumours/mask/{name}.nii.gz", scan))
    assert nodule.cavity_mm == pytest.approx(cavity_mm, rel=0.2)
