"""Seeds are given, so that the rules are tested apart from the models that score them."""

import pytest

from ctlung.nodules.detection import detector
from ctlung.nodules.detection.scoring import Seed
from ctlung.synthetic import SyntheticNodule, make_chest

NODULE_MM = (-76, 22, 42)


@pytest.fixture(scope="module")
def scan():
    return make_chest([SyntheticNodule(NODULE_MM, 18)]).scan


@pytest.fixture
def is_reported(scan, monkeypatch):
    def search_from(point_mm, radius_mm, score):
        monkeypatch.setattr(
            detector, "blob_seeds", lambda *_: [Seed(scan.to_index(point_mm), radius_mm, score)]
        )
        monkeypatch.setattr(detector, "bulge_seeds", lambda *_: [])
        return bool(detector.detect_nodules(scan))

    return search_from


@pytest.mark.parametrize("point_mm", [(20, 36, 0), (0, 56, 60)], ids=["aorta", "spine"])
def test_even_a_sure_seed_in_the_aorta_or_the_spine_is_dropped(is_reported, point_mm):
    assert not is_reported(point_mm, 12, score=0.95)


@pytest.mark.parametrize(
    ("point_mm", "radius_mm"), [((-36, -4, 12), 8), ((45, -35, -32), 25)], ids=["hilar artery", "heart"]
)
def test_a_weak_seed_in_a_hilar_vessel_or_the_heart_is_dropped(is_reported, point_mm, radius_mm):
    assert not is_reported(point_mm, radius_mm, score=0.3)


def test_a_sure_seed_at_the_hilum_stays(is_reported):
    assert is_reported((-36, -4, 12), 8, score=0.9)


def test_a_weak_seed_in_the_lung_stays(is_reported):
    assert is_reported(NODULE_MM, 9, score=0.1)
