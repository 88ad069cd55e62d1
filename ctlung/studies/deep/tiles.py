"""Pictures and marked nodules as the rows of the deep study, each with its tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from ctlung.boxes import Box, bounding_box
from ctlung.deep.tiles import nodule_tile, to_tile
from ctlung.errors import InputError
from ctlung.inputs.cases import CASE_FACTS, Cases
from ctlung.inputs.options import refuse_options
from ctlung.inputs.regions import MarkedImage, Region
from ctlung.inputs.search import FoundImages
from ctlung.io.options import LoadOptions
from ctlung.io.pictures import load_picture
from ctlung.scan import Scan
from ctlung.studies.options import StudyOptions
from ctlung.studies.rows.images import RowMaker, image_cases, read_images
from ctlung.studies.rows.reading import Found


@dataclass(frozen=True, eq=False)
class Tile:
    """A picture's file and the part of it that a mask marks, or a nodule's grey tile."""

    source: Path | np.ndarray
    box: Box = ()

    def load(self) -> np.ndarray:
        if isinstance(self.source, Path):
            return to_tile(load_picture(self.source, color=True)[self.box])
        return to_tile(self.source)


@dataclass(frozen=True)
class TileSequence:
    """The tiles of some rows, each loaded when it is asked for."""

    tiles: Sequence[Tile]

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.tiles[index].load()


class TileReader:
    """The `Reader` of the deep study of images."""

    def read(self, found: Found, options: StudyOptions) -> Cases:
        assert isinstance(found, FoundImages)
        choices = {"columns": options.columns, "exclude": options.exclude}
        refuse_options(
            {name: each for name, each in choices.items() if each}, found.finding, "give a feature table"
        )
        return read_tiles(found, options.loading, options.workers)

    def read_like(self, found: Found, training: Cases, options: StudyOptions) -> Cases:
        if not isinstance(found, FoundImages):
            raise InputError(
                "The test collection is a table, but the study is of images. Give it images too."
            )
        return read_tiles(found, options.loading, options.workers)


def read_tiles(
    found: FoundImages,
    loading: LoadOptions,
    workers: int | None,
    unmarked: Literal["refuse", "findings"] = "refuse",
) -> Cases:
    """Rows with a ``tile``. Whole pictures are only listed here, and read when the backbone needs them."""
    whole_pictures: list[list[object]] = [
        [*map(image.facts("").get, CASE_FACTS), Tile(image.source)]
        for image in found.images
        if isinstance(image.source, Path) and not image.masks
    ]
    if whole_pictures:
        return image_cases(found, whole_pictures, ["tile"], found.problems)
    maker = RowMaker(partial(MarkedImage.regions, loading=loading, unmarked=unmarked), _tile_of, ["tile"])
    return read_images(found, maker, workers, "Reading")


def _tile_of(image: MarkedImage, region: Region) -> list[Tile]:
    assert region.mask is not None
    if isinstance(image.source, Path):
        return [Tile(image.source, bounding_box(region.mask))]
    assert isinstance(region.image, Scan)
    # The three colours of a nodule's tile are equal, so one is held.
    return [Tile(nodule_tile(region.image, region.mask)[..., 0])]
