import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from ctlung import InputError, Scan, load_mask, load_scan, segment_nodule
from ctlung.io import load_annotations
from ctlung.synthetic import SyntheticNodule, make_chest
from ctlung.synthetic.canvas import coordinates


@pytest.fixture(scope="module")
def chest():
    return make_chest(spacing_mm=(1.5, 1.0, 1.0))


@pytest.mark.parametrize("label", [1, 2, 3, 4], ids=["spiculated", "pleural", "ground glass", "small"])
def test_any_point_inside_gives_the_nodule(chest, label, dice):
    truth = chest.nodule_labels == label
    for index in np.random.default_rng(label).choice(np.argwhere(truth), 5):
        assert dice(segment_nodule(chest.scan, chest.scan.to_world(index)), truth) > 0.75


def test_it_does_not_follow_a_vessel():
    z, y, x = np.indices((50, 50, 50)) * 0.8 - 20
    tissue = np.maximum(5.5 - np.sqrt(z**2 + y**2 + x**2), 2 - np.hypot(z, y - 2))
    scan = Scan((-850 + 880 * np.clip(tissue, 0, 1)).astype(np.int16), (0.8, 0.8, 0.8), (-20, -20, -20))
    assert 4 < np.abs(x[segment_nodule(scan, (1, 1, 0))]).max() < 7


def test_the_readers_consensus_in_a_whole_scan(real_scans, dice):
    scan = real_scans["LIDC-IDRI-0001"]
    [nodule] = load_annotations(scan).nodules
    assert dice(segment_nodule(scan, np.add(nodule.center_mm, (4, -3, 2))), nodule.full_mask(scan)) > 0.85


def test_the_readers_consensus_in_cubes(data, dice):
    # The shipped models have seen these, so this guards against breakage and is no measure of accuracy.
    scores, rng = [], np.random.default_rng(0)
    for row in pd.read_csv(data / "cubes/cubes.csv").query("readings >= 3")[:60].itertuples():
        cube = load_scan(data / f"cubes/image/{row.cube}.nii.gz")
        truth = load_mask(data / f"cubes/mask/{row.cube}.nii.gz", cube)
        scores.append(dice(segment_nodule(cube, cube.to_world(rng.choice(np.argwhere(truth)))), truth))
    assert np.mean(scores) > 0.79


@pytest.mark.parametrize("hu", [-850, 40])
@pytest.mark.parametrize("shape", [(1, 20, 20), (9, 9, 9)])
def test_a_point_in_a_corner_of_nothing_still_gives_a_mask(hu, shape):
    assert segment_nodule(Scan(np.full(shape, hu, np.int16), (5, 1, 1)), (0, 0, 0)).any()


@pytest.mark.parametrize(
    ("point", "message"), [((256, 256, 60), "outside"), ((0, np.nan, 0), "one point"), ((1, 2), "one point")]
)
def test_a_bad_point_is_refused(chest, point, message):
    with pytest.raises(InputError, match=message):
        segment_nodule(chest.scan, point)


def attached_ball():
    """A ball of 24 mm at the origin, with a blob of the same density beside it that is twice as wide."""
    z, y, x = np.indices((70, 70, 100)) - np.reshape([35, 35, 30], (3, 1, 1, 1))
    ball = np.sqrt(z**2 + y**2 + x**2) < 12
    tissue = ball | (np.sqrt(z**2 + y**2 + (x - 22) ** 2) < 24)
    return Scan(np.where(tissue, 30, -850).astype(np.int16), (1, 1, 1), (-30, -35, -35)), ball, tissue


def test_a_size_hint_chooses_between_a_lobe_and_the_whole(dice):
    scan, ball, whole = attached_ball()
    assert dice(segment_nodule(scan, (0, 0, 0)), ball) < 0.4
    assert dice(segment_nodule(scan, (0, 0, 0), diameter_mm=24), ball) > 0.7
    assert dice(segment_nodule(scan, (12, 0, 0), diameter_mm=50), whole) > 0.9


@pytest.mark.parametrize("hint_mm", [16, 25])
def test_a_rough_size_hint_leaves_a_clear_outline_to_the_image(chest, hint_mm, dice):
    nodule = chest.nodules[0]
    assert dice(segment_nodule(chest.scan, nodule.center_mm, hint_mm), chest.nodule_labels == 1) > 0.85


@pytest.mark.parametrize("hint_mm", [0, -5, 500, np.nan])
def test_a_bad_size_hint_is_refused(chest, hint_mm):
    with pytest.raises(InputError, match="diameter_mm"):
        segment_nodule(chest.scan, chest.nodules[0].center_mm, hint_mm)


def test_an_outline_stops_at_the_aorta_even_if_the_hint_is_too_large():
    chest = make_chest([SyntheticNodule((48, 42, 20), 36)])
    outline = segment_nodule(chest.scan, (44, 41, 20), diameter_mm=55)
    x, y, _ = coordinates(chest.scan)
    assert not (outline & (np.hypot(x - 20.5, y - 35) < 9)).any()
    assert outline[chest.nodule_labels == 1].mean() > 0.85


def test_a_small_nodules_volume_holds_wherever_thick_slices_fall():
    z, y, x = np.indices((120, 50, 50)) * np.reshape([0.25, 0.7, 0.7], (3, 1, 1, 1))
    fine = np.where(np.sqrt((z - 15) ** 2 + (y - 17) ** 2 + (x - 17) ** 2) < 3.5, 30.0, -850.0)
    volumes = []
    for shift in range(0, 10, 2):
        hu = ndimage.gaussian_filter(
            fine[shift : shift + 110].reshape(11, 10, 50, 50).mean(axis=1), (0, 0.7, 0.7)
        )
        scan = Scan(hu.astype(np.int16), (2.5, 0.7, 0.7), (0, 0, 0.25 * shift + 1.125))
        volumes.append(segment_nodule(scan, (17, 17, 15)).sum())
    assert np.std(volumes) / np.mean(volumes) < 0.05
