import numpy as np
import pytest
from PIL import Image

from ctlung import InputError, Scan
from ctlung.deep.tiles import augment, nodule_tile, to_tile
from ctlung.studies.deep.tiles import Tile

GREY = np.add.outer(np.arange(100), np.arange(157)).astype(np.uint8)
SAVED_AS = {
    "grey": Image.fromarray(GREY),
    "RGBA": Image.fromarray(GREY).convert("RGBA"),
    "grey with alpha": Image.fromarray(GREY).convert("LA"),
    "palette": Image.fromarray(GREY).convert("P"),
    "16 bits": Image.fromarray(GREY.astype(np.uint16) * 257),
    "12 bits": Image.fromarray(np.rint(GREY * (4095 / 255)).astype(np.uint16)),
    "fractions": Image.fromarray(GREY / np.float32(255)),
}


@pytest.mark.parametrize("kind", SAVED_AS)
def test_every_kind_of_picture_gives_the_tile_of_its_rgb_twin(kind, tmp_path):
    file = tmp_path / ("picture.tif" if kind == "fractions" else "picture.png")
    SAVED_AS[kind].save(file)
    tile = Tile(file).load()
    assert tile.shape == (224, 224, 3)
    np.testing.assert_array_equal(tile, to_tile(np.dstack([GREY] * 3)))


def test_signed_values_are_stretched_and_one_pixel_is_enough():
    assert to_tile([[-1000, 400]])[0, [0, -1], 0].tolist() == [0, 255]
    assert (to_tile(np.array([[[1, 2, 3]]], np.uint8)) == [1, 2, 3]).all()


@pytest.mark.parametrize("picture", [np.zeros(5), np.zeros((4, 4, 2)), np.zeros((0, 4)), [[np.nan, 1]]])
def test_what_is_no_picture_is_refused(picture):
    with pytest.raises(InputError):
        to_tile(picture)


def test_views_are_turned_by_at_most_20_degrees_and_mirrored_in_turn():
    tile = np.full((224, 224, 3), 50, np.uint8)
    tile[110:114, 190:194] = 255
    assert augment(tile, 0) is tile
    angles = []
    for view in range(1, 30):
        turned = augment(tile, view)
        assert turned.min() == 50, "the corners are filled"
        np.testing.assert_array_equal(turned, augment(tile.copy(), view))
        down, across = np.argwhere(turned[..., 0] > 150).mean(axis=0) - 111.5
        assert (across < 0) == view % 2
        angles.append(np.degrees(np.arctan(down / across)))
    assert -20.5 < min(angles) < -10 and 10 < max(angles) < 20.5


def test_a_nodule_keeps_its_size_and_its_tile_ignores_the_extent_of_the_scan():
    distance_mm = np.linalg.norm(np.mgrid[-20:21:2, -40:40:0.5, -40:40:0.5], axis=0)
    mask = distance_mm < 6
    noise = np.random.default_rng(0).integers(-50, 50, mask.shape)
    scan = Scan(np.where(mask, 100, -850) + noise, (2, 0.5, 0.5))
    tile = nodule_tile(scan, mask)
    assert (tile[..., 0] > 110).mean() == pytest.approx(np.pi * 6**2 / 48**2, rel=0.05)
    box = np.s_[8:13, 60:101, 55:102]
    np.testing.assert_array_equal(nodule_tile(scan.crop(box), mask[box]), tile)
