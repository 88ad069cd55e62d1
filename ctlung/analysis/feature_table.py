"""One row of features for each region that is already marked."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlung.analysis.layout import FAILURES, RATING_COLUMNS, feature_layout
from ctlung.batch.journal import Journal
from ctlung.batch.resuming import complete
from ctlung.batch.runner import check_workers
from ctlung.errors import InputError
from ctlung.features.sets import GlcmSettings, Measurement, chosen_sets, require_hu_for
from ctlung.inputs.regions import MarkedImage, Problem, Unmarked
from ctlung.inputs.search import find_regions
from ctlung.io.atomic import STATE_FOLDER, own_files, require_own
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.io.tables.writing import Layout, Row, as_frame, check_spreadsheet_name, write_rows

if TYPE_CHECKING:
    import pandas as pd

_IDENTIFIERS = ("path", "region", "patient_id", "label")
_GEOMETRY = ("series_uid", "x_mm", "y_mm", "z_mm", "diameter_mm", "volume_mm3")


@dataclass(eq=False, repr=False)
class FeatureTable:
    """What `feature_table` made. ``len`` gives the number of rows.

    Attributes
    ----------
    table : DataFrame
        One row a region: identifiers, then ``<set>_<feature>`` columns.
    failures : DataFrame
        ``path``, ``item`` and ``reason`` of each scan, mask or point that gave no row.
    reused : int
        Images whose rows came from an earlier run.
    """

    _layout: Layout
    _rows: Callable[[], Iterable[Row]]
    _length: int
    problems: list[Problem] = field(default_factory=list)
    reused: int = 0

    @cached_property
    def table(self) -> "pd.DataFrame":
        return as_frame(self._layout, self._rows())

    @property
    def failures(self) -> "pd.DataFrame":
        return as_frame(FAILURES, self.problems)

    def save(self, file: PathLike) -> None:
        """Write xlsx, CSV or Parquet, and if anything failed, ``<name>.failures.csv`` beside it."""
        file = Path(file).expanduser()
        failures = failures_file(file).name
        # A run in which everything failed must not replace an earlier table by an empty one.
        has_table = len(self) > 0 or not self.problems
        with own_files(file.parent, [failures, file.name] if has_table else [failures]) as staging:
            if has_table:
                write_rows(staging / file.name, self._layout, self._rows())
            if self.problems:
                write_rows(staging / failures, FAILURES, self.problems)

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        sets = ", ".join(list(self._layout.sheets)[1:])
        return f"<FeatureTable: {len(self)} region(s), {len(self.problems)} failure(s); sets {sets}>"


def failures_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.failures.csv")


def feature_table(
    path: PathLike,
    output: PathLike | None = None,
    *,
    sets: str | Iterable[str] | None = None,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    consensus: float = 0.5,
    unmarked: Unmarked = "refuse",
    glcm: GlcmSettings | None = None,
    series: str | None = None,
    rescale: Rescale | None = None,
    bridge_gaps: bool = False,
    workers: int | None = None,
    dask: str | None = None,
) -> FeatureTable:
    """Measure every marked region at or under ``path``. What fails is listed, and the rest finish.

    Parameters
    ----------
    path : path
        Scans with their masks or LIDC XML, or 2-D pictures in a folder for each class.
    output : path, optional
        An xlsx, CSV or Parquet file to write. With it, a run that was stopped resumes.
    sets : names
        As in `ctlung.features.extract_features`.
    masks, points, annotations : path, optional
        Marks that lie elsewhere: a mask file or folder, a table of points, or LIDC's XML folder.
    consensus : float
        The share of a nodule's LIDC readers that must include a voxel.
    unmarked : {"refuse", "nodule", "slices"}
        For a scan without marks: a failure, its best detected nodule, or a row for each whole slice.
    glcm : GlcmSettings
        Grey levels, distances, directions and merging.
    series, rescale, bridge_gaps
        As in `ctlung.load_scan`.
    workers : int, optional
        Processes to use. By default one a core; 1 works in this process.
    dask : str, optional
        The address of a Dask scheduler, whose workers see the input at the same path.

    Raises
    ------
    InputError
        If the input as a whole cannot be used, or is a single image that gives no row.
    """
    sets = sets if sets is None or isinstance(sets, str) else list(sets)
    chosen_sets(sets)
    check_workers(workers, dask)
    if not 0 <= consensus <= 1:
        raise InputError(f"consensus is {consensus}. Give a share of the readers from 0 to 1.")
    if unmarked not in ("refuse", "nodule", "slices"):
        raise InputError(f"unmarked is {unmarked!r}. Give 'refuse', 'nodule' or 'slices'.")
    file = None if output is None else Path(output).expanduser().absolute()
    if file:
        check_spreadsheet_name(file)
        require_own(file.parent, [file.name, failures_file(file).name])

    images, strays = find_regions(path, masks=masks, points=points, annotations=annotations, series=series)
    are_scans = not any(isinstance(image.source, Path) for image in images)
    facts = [*_IDENTIFIERS, *(_GEOMETRY if are_scans else ())]
    facts += ["readers", *RATING_COLUMNS] if any(image.annotations for image in images) else []
    facts += ["notes"] if are_scans else []
    reading = {"consensus": consensus, "unmarked": unmarked, "rescale": rescale, "bridge_gaps": bridge_gaps}
    measure = _Measure(facts, chosen_sets(sets, are_scans), glcm or GlcmSettings(), reading)
    layout = feature_layout("regions", facts, _IDENTIFIERS, measure.sets, measure.glcm, reading)

    with tempfile.TemporaryDirectory() as scratch:
        journal = Journal(file.parent / STATE_FOLDER / file.name if file else Path(scratch), repr(measure))
        failed, reused = complete(measure, images, journal, "Measuring", workers=workers, dask=dask)
        done = [image for image in images if image.key not in failed]

        def rows() -> Iterator[Row]:
            for image in done:
                yield from journal.read(image.key, image.stamp)["rows"]

        problems, length = [], 0
        for image in images:
            if image.key in failed:
                problems.append(Problem(image.path, image.series_uid, failed[image.key]))
            else:
                record = journal.read(image.key, image.stamp)
                problems += [Problem(*problem) for problem in record["problems"]]
                length += len(record["rows"])
        if len(images) == 1 and problems and not length:
            raise InputError(problems[0].reason)
        result = FeatureTable(layout, rows if file else list(rows()).copy, length, problems + strays, reused)
    if file:
        result.save(file)
    return result


@dataclass(frozen=True)
class _Measure:
    """The job for one image, with everything that decides its result."""

    facts: list[str]
    sets: list[str]
    glcm: GlcmSettings
    reading: dict[str, Any]

    def __call__(self, image: MarkedImage) -> dict[str, list[Row]]:
        rows: list[Row] = []
        problems: list[Row] = []
        for region in image.regions(check=lambda scan: require_hu_for(scan, self.sets), **self.reading):
            if isinstance(region, Problem):
                problems.append(region)
                continue
            measurement = Measurement(region.image, region.mask, self.glcm)
            values = measurement.features(self.sets).values()
            rows.append([*map(region.facts.get, self.facts), measurement.empty_because, *values])
        return {"rows": rows, "problems": problems}
