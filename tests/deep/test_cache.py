import sqlite3
from contextlib import closing

import numpy as np
import pytest

from ctlung import InputError
from ctlung.deep import extract_maps

TILES = np.random.default_rng(0).integers(256, size=(150, 12, 12, 3), dtype=np.uint8)


class Pixels:
    """A backbone whose map is the tile itself. It counts the tiles that it sees."""

    dtype, map_shape = "float32", (144, 3)

    def __init__(self, fingerprint="a", stop_after=np.inf):
        self.fingerprint, self.stop_after, self.seen = fingerprint, stop_after, 0

    def __call__(self, tiles):
        if self.seen >= self.stop_after:
            raise KeyboardInterrupt
        self.seen += len(tiles)
        return tiles.reshape(len(tiles), -1, 3).astype(np.float32)


def test_pooled_maps_are_each_channels_mean_and_maximum():
    maps = extract_maps(TILES, Pixels())
    np.testing.assert_allclose(maps[:, 0, 0], TILES.mean(axis=(1, 2)), rtol=1e-3)
    np.testing.assert_array_equal(maps[:, 0, 1], TILES.max(axis=(1, 2)))


def test_an_interrupted_run_resumes_and_each_view_is_seen_once(tmp_path):
    first, second = Pixels(stop_after=100), Pixels()
    with pytest.raises(KeyboardInterrupt):
        extract_maps(TILES, first, views=2, cache=tmp_path / "maps")
    resumed = extract_maps(TILES, second, views=2, cache=tmp_path / "maps")
    assert first.seen > 0 and first.seen + second.seen == 300
    np.testing.assert_array_equal(resumed, extract_maps(TILES, Pixels(), views=2))


def test_only_new_pixels_views_or_weights_are_computed(tmp_path):
    def seen(tiles, backbone, **options):
        extract_maps(tiles, backbone, cache=tmp_path / "maps", **options)
        return backbone.seen

    assert seen([*TILES, TILES[0]], Pixels()) == 150
    assert seen([255 - TILES[0], *TILES[::-1]], Pixels()) == 1
    assert seen(TILES, Pixels(), views=3) == 300
    assert seen(TILES, Pixels("b")) == 150


def test_whole_maps_on_disk_index_like_an_array(tmp_path):
    stored = extract_maps(TILES, Pixels(), views=2, pooled=False, cache=tmp_path / "maps")
    array = extract_maps(TILES, Pixels(), views=2, pooled=False)
    assert not isinstance(stored, np.ndarray) and stored.shape == array.shape == (150, 2, 144, 3)
    np.testing.assert_array_equal(stored[[9, 4, 7]][[2, 0], [1, 0]], array[[9, 4, 7]][[2, 0], [1, 0]])


def test_a_file_that_is_no_cache_is_refused_and_kept(tmp_path):
    (tmp_path / "notes").write_text("A user's notes. " * 20)
    with closing(sqlite3.connect(tmp_path / "database")) as database:
        database.execute("CREATE TABLE patients (name)")
    for file in list(tmp_path.iterdir()):
        before = file.read_bytes()
        with pytest.raises(InputError, match=f"{file.name}: the cache cannot be used"):
            extract_maps(TILES, Pixels(), cache=file)
        assert file.read_bytes() == before
