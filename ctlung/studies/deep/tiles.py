"""Pictures and marked nodules as the rows of the deep study, each with its tile."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ctlung._threads import map_threads
from ctlung.batch.progress import counting
from ctlung.boxes import Box, bounding_box
from ctlung.deep.tiles import nodule_tile, to_tile
from ctlung.errors import InputError
from ctlung.inputs.cases import Cases
from ctlung.inputs.regions import MarkedImage, Problem, Unmarked
from ctlung.inputs.search import find_regions
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.io.pictures import load_picture
from ctlung.scan import Scan
from ctlung.studies.images import rows_of

_FACTS = ("path", "region", "patient_id", "series_uid", "label", "diameter_mm")
_MAX_NAMED = 5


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


@dataclass(frozen=True)
class TileReader:
    """How images become rows with a ``tile``. The options are those of `ctlung.feature_table`."""

    unmarked: Unmarked = "refuse"
    rescale: Rescale | None = None
    bridge_gaps: bool = False
    workers: int | None = None

    def read(
        self,
        path: PathLike,
        masks: PathLike | None = None,
        points: PathLike | None = None,
        annotations: PathLike | None = None,
    ) -> Cases:
        """Whole pictures are only listed here; `with_digests` reads them."""
        images, problems = find_regions(path, masks=masks, points=points, annotations=annotations)
        rows: list[list[object]] = [
            [image.path, "", image.patient_id, "", image.label, np.nan, Tile(image.source)]
            for image in images
            if isinstance(image.source, Path) and not image.masks
        ]
        if not rows:
            rows, failed = rows_of(images, self._cut, self.workers, "Reading")
            problems += failed
        if not rows:
            raise InputError(
                problems[0].reason if problems else f"{path}: has no marked region. Give --masks."
            )
        table = pd.DataFrame(rows, columns=[*_FACTS, "tile"]).astype({"diameter_mm": float})
        kind = "pictures" if isinstance(images[0].source, Path) else "CT nodules"
        return Cases(Path(path), table, failures=tuple(problems), settings={"input": kind})

    def _cut(self, image: MarkedImage) -> list[list[object] | Problem]:
        items: list[list[object] | Problem] = []
        for region in image.regions(
            unmarked=self.unmarked, rescale=self.rescale, bridge_gaps=self.bridge_gaps
        ):
            if isinstance(region, Problem):
                items.append(region)
                continue
            assert region.mask is not None
            if isinstance(image.source, Path):
                tile = Tile(image.source, bounding_box(region.mask))
            else:
                assert isinstance(region.image, Scan)
                tile = Tile(nodule_tile(region.image, region.mask)[..., 0])
            items.append([*map(region.facts.get, _FACTS), tile])
        return items


def with_digests(cases: Cases, skip_unreadable: bool = False) -> Cases:
    """Read every tile, and add its pixels' ``digest``. Unreadable ones are refused, or become failures."""

    def digest(tile: Tile) -> str | InputError:
        try:
            return hashlib.sha256(tile.load().tobytes()).hexdigest()
        except InputError as error:
            return error

    tiles, results = cases.table["tile"].tolist(), []
    with counting("Checking", len(tiles)) as step:
        for start in range(0, len(tiles), 64):
            for result in map_threads(digest, tiles[start : start + 64]):
                results.append(result)
                step()
    paths = zip(cases.table["path"], results, strict=True)
    problems = [Problem(path, "", str(result)) for path, result in paths if isinstance(result, InputError)]
    if problems and (not skip_unreadable or len(problems) == len(tiles)):
        (path, _, reason), *others = problems
        names = ", ".join(problem.path for problem in others[:_MAX_NAMED])
        more = f" {len(others)} more cannot be read, such as {names}." if others else ""
        raise InputError(("" if Path(path).name in reason else f"{path}: ") + reason + more)
    readable = np.array([isinstance(result, str) for result in results])
    return replace(cases.assign(digest=results).take(readable), failures=(*cases.failures, *problems))
