import numpy as np
import pandas as pd
import pytest

from ctlung import InputError, Scan, load_mask, load_scan, segment_nodule
from ctlung.io import load_annotations
from ctlung.synthetic import make_chest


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
    ("point", "message"), [((256, 256, 60), "outside"), ((0, np.nan, 0), "outside"), ((1, 2), "one point")]
)
def test_a_bad_point_is_refused(chest, point, message):
    with pytest.raises(InputError, match=message):
        segment_nodule(chest.scan, point)
