import os

import numpy as np
import pytest
from PIL import Image

from ctlung import InputError
from ctlung.io import load_picture

GREY = np.add.outer(np.arange(30) * 3, np.arange(50) * 2).astype(np.uint8)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("suffix", [".png", ".TIF"])
def test_every_mode_gives_the_same_grey(tmp_path, mode, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(GREY).convert(mode).save(path)
    assert np.array_equal(load_picture(path), GREY)
    assert np.array_equal(load_picture(path, color=True), np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_16_bits_are_kept(tmp_path, name):
    deep = GREY.astype(np.uint16) * 250
    Image.fromarray(deep).save(tmp_path / name)
    assert np.array_equal(load_picture(tmp_path / name), deep)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=exif, quality=98)
    assert load_picture(tmp_path / "a.jpg") == pytest.approx(np.rot90(GREY, -1).astype(float), abs=3)


def test_bad_pictures_are_named(tmp_path):
    picture = Image.fromarray(GREY)
    picture.save(tmp_path / "pages.tif", save_all=True, append_images=[picture])
    picture.save(tmp_path / "cut.png")
    os.truncate(tmp_path / "cut.png", 60)
    Image.new("1", (10_000, 9_000)).save(tmp_path / "huge.png")
    (tmp_path / "text.jpg").write_text("text")
    for name in ("pages.tif", "cut.png", "huge.png", "text.jpg", "absent.png"):
        with pytest.raises(InputError, match=name):
            load_picture(tmp_path / name)
