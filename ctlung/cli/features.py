"""``ctlung features``."""

from typing import Annotated, Literal

from cyclopts import Parameter

from ctlung.cli.failures import report_failures
from ctlung.cli.options import Dask, Input, Loading, Marks, OutputTable, Series, Workers, keywords_of

_GLCM = Parameter(group="GLCM", negative=())
_MARKS = Parameter(group="Marks")


def features(
    path: Input,
    /,
    *,
    output: OutputTable,
    sets: str | None = None,
    marks: Marks | None = None,
    consensus: Annotated[float, _MARKS] = 0.5,
    unmarked: Annotated[Literal["refuse", "nodule", "slices"], _MARKS] = "refuse",
    levels: Annotated[int, _GLCM] = 32,
    bin_width: Annotated[float | None, _GLCM] = None,
    value_range: Annotated[tuple[float, float] | None, _GLCM] = None,
    distances: Annotated[tuple[int, ...], _GLCM, Parameter(consume_multiple=True)] = (1,),
    direction: Annotated[list[tuple[int, int, int]] | None, _GLCM] = None,
    merge: Annotated[bool, _GLCM] = False,
    series: Series = None,
    loading: Loading | None = None,
    workers: Workers = None,
    dask: Dask = None,
) -> int:
    """Write a feature spreadsheet for marked regions. Run it again to resume.

    Parameters
    ----------
    path
        Scans with their masks, DICOM contours or LIDC XML, or pictures in a folder for each class.
    sets
        Names with commas between, from glcm, glcm2d, dct, fft, wht, histogram, intensity, shape, margin,
        density, surround, zernike and lbp (by default all of these that apply), kapur and kapurmask.
    consensus
        The fraction of a nodule's LIDC readers that must include a voxel.
    unmarked
        For a scan without marks: a failure, its best detected nodule, or a row for each whole slice.
    levels
        The number of grey levels.
    bin_width
        The width of a level, in place of --levels.
    value_range
        LOW HIGH to cut into levels. By default each region's own.
    distances
        Distances between the two voxels of a pair, in voxels.
    direction
        SLICE ROW COLUMN offset; repeat it for several. By default all 13, or 4 in a picture.
    merge
        Add the matrices up, instead of averaging their features.
    """
    from ctlung.analysis.feature_table import failures_file, feature_table
    from ctlung.features.sets import GlcmSettings

    directions = tuple(direction) if direction else None
    result = feature_table(
        path,
        output,
        sets=sets,
        consensus=consensus,
        unmarked=unmarked,
        glcm=GlcmSettings(levels, value_range, bin_width, distances, directions, merge),
        series=series,
        workers=workers,
        dask=dask,
        **keywords_of(marks, loading),
    )
    if len(result) or not result.problems:
        reused = f" ({result.reused} image(s) were already done)" if result.reused else ""
        print(f"Wrote {len(result)} region(s) to {output}{reused}")
    if result.passed_over:
        print(result.passed_over)
    return report_failures(result.problems, failures_file(output))
