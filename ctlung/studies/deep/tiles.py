"""Pictures and marked nodules as the rows of the deep study, each with its tile."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ctlung._threads import map_threads
from ctlung.batch.progress import counting
from ctlung.boxes import Box, bounding_box
from ctlung.deep.tiles import nodule_tile, to_tile
from ctlung.errors import InputError
from ctlung.inputs.cases import CASE_FACTS, Cases
from ctlung.inputs.options import refuse_options
from ctlung.inputs.problems import Roots
from ctlung.inputs.regions import MarkedImage, Region, Unmarked
from ctlung.inputs.search import FoundImages
from ctlung.io.options import LoadOptions
from ctlung.io.pictures import load_picture
from ctlung.scan import Scan
from ctlung.studies.options import StudyOptions
from ctlung.studies.rows.images import RowMaker, image_cases, read_images
from ctlung.studies.rows.reading import Found

_MAX_NAMED = 5
# Tiles that are read between two updates of the progress bar.
_TILES_PER_STEP = 64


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
        if options.columns:
            refuse_options({"columns": options.columns}, found.finding, "give a feature table")
        return read_tiles(found, options.loading, options.workers)

    def read_like(self, found: Found, training: Cases, options: StudyOptions) -> Cases:
        if not isinstance(found, FoundImages):
            raise InputError(
                "The test collection is a table, but the study is of images. Give it images too."
            )
        require_input_kind(found, training.settings["input"])
        return read_tiles(found, options.loading, options.workers)


def read_tiles(
    found: FoundImages, loading: LoadOptions, workers: int | None, unmarked: Unmarked = "refuse"
) -> Cases:
    """Rows with a ``tile``. Whole pictures are only listed here; `with_digests` reads them."""
    whole_pictures: list[list[object]] = [
        [*map(image.facts("").get, CASE_FACTS), Tile(image.source)]
        for image in found.images
        if isinstance(image.source, Path) and not image.masks
    ]
    if whole_pictures:
        cases = image_cases(found, whole_pictures, ["tile"], found.problems)
    else:
        maker = RowMaker(partial(MarkedImage.regions, loading=loading, unmarked=unmarked), _tile_of, ["tile"])
        cases = read_images(found, maker, workers, "Reading")
    return replace(cases, settings={"input": _input_kind(found)})


def _tile_of(image: MarkedImage, region: Region) -> list[Tile]:
    assert region.mask is not None
    if isinstance(image.source, Path):
        return [Tile(image.source, bounding_box(region.mask))]
    assert isinstance(region.image, Scan)
    # The three colours of a nodule's tile are equal, so one is held.
    return [Tile(nodule_tile(region.image, region.mask)[..., 0])]


def _input_kind(found: FoundImages) -> str:
    """Model files hold these words."""
    return "CT nodules" if found.are_scans else "pictures"


def require_input_kind(found: FoundImages, kind: str) -> None:
    if _input_kind(found) != kind:
        raise InputError(f"{found.root}: holds {_input_kind(found)}, but the model is of {kind}. Give those.")


def with_digests(cases: Cases, skip_unreadable: bool = False) -> Cases:
    """Read every tile, and add its pixels' ``digest``. Unreadable ones are refused, or become failures."""

    def digest(tile: Tile) -> str | InputError:
        try:
            return hashlib.sha256(tile.load().tobytes()).hexdigest()
        except InputError as error:
            return error

    tiles, results = cases.table["tile"].tolist(), []
    with counting("Checking", len(tiles)) as step:
        for start in range(0, len(tiles), _TILES_PER_STEP):
            for result in map_threads(digest, tiles[start : start + _TILES_PER_STEP]):
                results.append(result)
                step()
    paths = zip(cases.table["path"], results, strict=True)
    problems = [
        Roots(cases.root).problem(path, "", str(result))
        for path, result in paths
        if isinstance(result, InputError)
    ]
    if problems and (not skip_unreadable or len(problems) == len(tiles)):
        (path, _, reason), *others = problems
        names = ", ".join(problem.path for problem in others[:_MAX_NAMED])
        more = f" {len(others)} more cannot be read, such as {names}." if others else ""
        raise InputError(("" if Path(path).name in reason else f"{path}: ") + reason + more)
    readable = np.array([isinstance(result, str) for result in results])
    return replace(cases.assign(digest=results).take(readable), failures=(*cases.failures, *problems))
