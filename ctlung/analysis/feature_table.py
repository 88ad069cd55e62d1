"""One row of features for each region that is already marked."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args

from ctlung._checks import require_choice
from ctlung._types import checks_types
from ctlung.analysis.layout import FAILURES, RATING_COLUMNS, feature_layout
from ctlung.batch.journal import Journal
from ctlung.batch.resuming import complete
from ctlung.batch.runner import check_workers
from ctlung.errors import InputError
from ctlung.features.sets import GlcmSettings, Measurement, chosen_sets, require_calibration_for
from ctlung.inputs.marks.masks import is_dicom_contours
from ctlung.inputs.options import (
    SETS_WITH_LEVELS,
    ImageKeywords,
    MarkOptions,
    given,
    options_from,
    refuse_options,
    require_keywords,
)
from ctlung.inputs.problems import Problem
from ctlung.inputs.regions import DEFAULT_CONSENSUS, MarkedImage, Unmarked
from ctlung.inputs.search import FoundImages, find_images
from ctlung.io.files import PathLike
from ctlung.io.listing import describe_passed_over
from ctlung.io.options import LoadOptions
from ctlung.io.ownership import STATE_FOLDER, own_files, require_own
from ctlung.io.tables.columns import ROW_IDENTIFIERS
from ctlung.io.tables.writing import Layout, Row, as_frame, check_spreadsheet_name, write_rows

if TYPE_CHECKING:
    import pandas as pd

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
    passed_over : str
        A sentence that counts the files and series that were not used, or "".
    """

    _layout: Layout
    _rows: Callable[[], Iterable[Row]]
    _length: int
    problems: list[Problem] = field(default_factory=list)
    reused: int = 0
    passed_over: str = ""

    @cached_property
    def table(self) -> "pd.DataFrame":
        return as_frame(self._layout, self._rows())

    @property
    def failures(self) -> "pd.DataFrame":
        return as_frame(FAILURES, self.problems)

    def save(self, file: PathLike) -> None:
        """Write xlsx, CSV or Parquet, and if anything failed, ``<name>.failures.csv`` beside it.

        Returns
        -------
        None
        """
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


@checks_types
def feature_table(
    path: PathLike,
    output: PathLike | None = None,
    *,
    sets: str | Iterable[str] | None = None,
    consensus: float = DEFAULT_CONSENSUS,
    unmarked: Unmarked = "refuse",
    glcm: GlcmSettings | None = None,
    series: str | None = None,
    dask: str | None = None,
    **keywords: Unpack[ImageKeywords],
) -> FeatureTable:
    """Measure every marked region at or under ``path``. What fails is listed, and the rest finish.

    Parameters
    ----------
    path : path
        Scans with their masks, DICOM contours or LIDC XML, or 2-D pictures in a folder for each class.
    output : path, optional
        An xlsx, CSV or Parquet file to write. With it, a run that was stopped resumes.
    sets : names
        As in `ctlung.features.extract_features`.
    masks, points, annotations : path, optional
        Marks that lie elsewhere: a mask file or folder, a table of points, or LIDC's XML folder.
    regions : str or list of str, optional
        Only the masks' regions of these names. ``*`` stands for any text, and letter case does not count.
    consensus : float
        The fraction of a nodule's LIDC readers that must include a voxel.
    unmarked : {"refuse", "nodule", "slices"}
        For a scan without marks: a failure, its best detected nodule, or a row for each whole slice.
    glcm : GlcmSettings
        Grey levels, distances, directions and merging.
    series, rescale, bridge_gaps, spacing_mm, orientation
        As in `ctlung.load_scan`.
    workers : int, optional
        Processes to use. By default one a core; 1 works in this process.
    dask : str, optional
        The address of a Dask scheduler, whose workers see the input at the same path.

    Returns
    -------
    FeatureTable
        Its ``table`` has a row for each region, and ``failures`` one for whatever gave none.

    Raises
    ------
    InputError
        If the input as a whole cannot be used, is a single image that gives no row, or is not of a kind
        that an option applies to.
    """
    require_keywords("feature_table", keywords, ImageKeywords)
    sets = sets if sets is None or isinstance(sets, str) else list(sets)
    chosen_sets(sets)
    workers = keywords.get("workers")
    check_workers(workers, dask)
    if not 0 <= consensus <= 1:
        raise InputError(f"consensus is {consensus}. Give a fraction of the readers from 0 to 1.")
    require_choice("unmarked", unmarked, get_args(Unmarked))
    file = None if output is None else Path(output).expanduser().absolute()
    if file:
        check_spreadsheet_name(file)
        require_own(file.parent, [file.name, failures_file(file).name])

    found = find_images(path, options_from(keywords, MarkOptions), series)
    if unmarked == "refuse":
        found = _without_spare_series(found)
    measure = _Measure(
        _facts_of(found),
        chosen_sets(sets, found.are_scans),
        glcm or GlcmSettings(),
        options_from(keywords, LoadOptions),
        consensus,
        unmarked,
    )
    _refuse_unused(measure, found, series)
    with tempfile.TemporaryDirectory() as scratch:
        journal = Journal(file.parent / STATE_FOLDER / file.name if file else Path(scratch), repr(measure))
        result = _measure_all(measure, found, journal, workers, dask)
        if not file:
            # The journal goes with the scratch folder, so the rows move into memory.
            rows = list(result._rows())
            return replace(result, _rows=lambda: rows)
    result.save(file)
    return result


@dataclass(frozen=True)
class _Measure:
    """The job for one image, with everything that decides its result."""

    facts: list[str]
    sets: list[str]
    glcm: GlcmSettings
    loading: LoadOptions
    consensus: float
    unmarked: Unmarked

    @property
    def layout(self) -> Layout:
        settings = {"consensus": self.consensus, "unmarked": self.unmarked, **vars(self.loading)}
        return feature_layout("regions", self.facts, ROW_IDENTIFIERS, self.sets, self.glcm, settings)

    def __call__(self, image: MarkedImage) -> dict[str, list[Row]]:
        rows: list[Row] = []
        problems: list[Row] = []
        check = partial(require_calibration_for, sets=self.sets)
        for region in image.regions(
            self.loading, consensus=self.consensus, unmarked=self.unmarked, check=check
        ):
            if isinstance(region, Problem):
                problems.append(region)
                continue
            measurement = Measurement(region.image, region.mask, self.glcm)
            values = measurement.features(self.sets).values()
            rows.append([*map(region.facts.get, self.facts), measurement.empty_because, *values])
        return {"rows": rows, "problems": problems}


def _without_spare_series(found: FoundImages) -> FoundImages:
    """Pass over a patient's other series if one has DICOM contours, since most are drawn on only one."""
    contoured = {
        image.patient_id for image in found.images if any(map(is_dicom_contours, image.masks.values()))
    }
    spare = {image for image in found.images if not image.is_marked and image.patient_id in contoured - {""}}
    return replace(
        found,
        images=[image for image in found.images if image not in spare],
        passed_over=found.passed_over + ["series without contours, of a patient who has some"] * len(spare),
    )


def _facts_of(found: FoundImages) -> list[str]:
    """The columns before the features."""
    if not found.are_scans:
        return list(ROW_IDENTIFIERS)
    ratings = ["readers", *RATING_COLUMNS] if any(image.annotations for image in found.images) else []
    masks = ["mask"] if any(image.masks for image in found.images) else []
    return [*ROW_IDENTIFIERS, *_GEOMETRY, *ratings, "notes", *masks]


def _refuse_unused(measure: _Measure, found: FoundImages, series: str | None) -> None:
    """Refuse the options that this input would ignore."""
    unmarked = {} if measure.unmarked == "refuse" else {"unmarked": measure.unmarked}
    if not found.are_scans:
        chosen_series = {} if series is None else {"series": series}
        refuse_options({**chosen_series, **unmarked, **given(measure.loading)}, found.finding, "give scans")
    if any(image.points for image in found.images):
        finding = f"{found.root}: only its scans with a point are read"
        refuse_options(unmarked, finding, "leave out --points")
    if measure.consensus != DEFAULT_CONSENSUS and not any(image.annotations for image in found.images):
        finding = f"{found.root}: has no scan that is marked by LIDC's readers"
        refuse_options({"consensus": measure.consensus}, finding, "give --annotations")
    if given(measure.glcm) and SETS_WITH_LEVELS.isdisjoint(measure.sets):
        raise InputError(
            f"{found.root}: is measured in the sets {', '.join(measure.sets)}, so the GLCM settings "
            f"({', '.join(given(measure.glcm))}) do not apply. Leave them out, or add one of the sets "
            f"{', '.join(sorted(SETS_WITH_LEVELS))}."
        )


def _measure_all(
    measure: _Measure, found: FoundImages, journal: Journal, workers: int | None, dask: str | None
) -> FeatureTable:
    """Complete the journal. The result reads its rows from there when it needs them."""
    images = found.images
    failed, reused = complete(measure, images, journal, "Measuring", workers=workers, dask=dask)
    problems, length = [], 0
    for image in images:
        if image.key in failed:
            problems.append(image.problem(image.series_uid, failed[image.key]))
        else:
            record = journal.read(image.key, image.stamp)
            problems += [Problem(*problem) for problem in record["problems"]]
            length += len(record["rows"])
    if len(images) == 1 and problems and not length:
        # A mask that could not be given to the scan is the likelier cause than its having none.
        causes = problems if images[0].is_marked else [*found.problems, *problems]
        raise InputError(
            causes[0].reason if causes[0] in problems else f"{causes[0].path}: {causes[0].reason}"
        )

    def rows() -> Iterator[Row]:
        for image in images:
            if image.key not in failed:
                yield from journal.read(image.key, image.stamp)["rows"]

    return FeatureTable(
        measure.layout,
        rows,
        length,
        problems + found.problems,
        reused,
        describe_passed_over(found.passed_over),
    )
