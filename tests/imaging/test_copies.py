import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance

from ctlung.imaging.copies import THUMBNAIL_PIXELS, copy_pairs, fingerprints_of
from ctlung.inputs.options import MarkOptions
from ctlung.inputs.search import find_images
from ctlung.preprocessing import apply_window
from ctlung.studies.rows.pictures import contents_of, look_at


def pairs_among(pictures):
    side = (THUMBNAIL_PIXELS,) * 2
    thumbnails = np.array([each.resize(side, Image.Resampling.BILINEAR) for each in pictures], np.float32)
    return {tuple(sorted(pair)) for pair in copy_pairs(fingerprints_of(thumbnails)).tolist()}


def as_jpeg(picture):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=60)
    return Image.open(file)


@pytest.fixture(scope="module")
def slices(real_scans):
    """Five levels of each of two chests."""
    return [
        Image.fromarray((255 * apply_window(scan.hu[int(level * len(scan.hu))])).astype(np.uint8))
        for scan in real_scans.values()
        for level in (0.3, 0.4, 0.5, 0.6, 0.7)
    ]


ALTERATIONS = {
    "re-saved": as_jpeg,
    "resized": lambda picture: picture.resize((200, 150)),
    "flipped": lambda picture: picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM),
    "turned": lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
    "tilted": lambda picture: picture.rotate(3, Image.Resampling.BILINEAR),
    "cropped": lambda picture: picture.crop((10, 6, 500, 504)),
    "darker": lambda picture: ImageEnhance.Brightness(picture).enhance(0.6),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=list(ALTERATIONS))
def test_an_altered_slice_is_paired_with_its_original_and_no_other(alter, slices):
    assert pairs_among([*slices, *map(alter, slices)]) == {(index, index + 10) for index in range(10)}


def test_blank_pictures_and_a_single_one_have_no_pairs():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (50, 50), np.uint8))
    assert pairs_among([noise]) == pairs_among([Image.new("L", (9, 9)), noise]) == set()


def test_pictures_of_different_tiles_are_hardly_ever_tied(data):
    (contents,) = contents_of([look_at(find_images(data / "histology", MarkOptions()))])
    known = pd.read_csv(data / "histology" / "groups.csv")
    tiles_in_set = known.groupby(known["path"].map(contents))["group"].nunique()
    assert len(tiles_in_set) < 0.9 * len(known)
    assert np.mean(tiles_in_set > 1) < 0.005
