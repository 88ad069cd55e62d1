"""``ctlung features``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from ctlung.cli.analyze import BridgeGaps, Dask, RescaleOption, Series, Workers, report_failures

_GLCM = Parameter(group="GLCM", negative=())
_MARKS = Parameter(group="Marks")


def features(
    path: Annotated[Path, Parameter(name="INPUT")],
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    sets: str | None = None,
    masks: Annotated[Path | None, _MARKS] = None,
    points: Annotated[Path | None, _MARKS] = None,
    annotations: Annotated[Path | None, _MARKS] = None,
    consensus: Annotated[float, _MARKS] = 0.5,
    unmarked: Annotated[Literal["refuse", "nodule", "slices"], _MARKS] = "refuse",
    levels: Annotated[int, _GLCM] = 32,
    bin_width: Annotated[float | None, _GLCM] = None,
    value_range: Annotated[tuple[float, float] | None, _GLCM] = None,
    distances: Annotated[tuple[int, ...], _GLCM, Parameter(consume_multiple=True)] = (1,),
    direction: Annotated[list[tuple[int, int, int]] | None, _GLCM] = None,
    merge: Annotated[bool, _GLCM] = False,
    series: Series = None,
    rescale: RescaleOption = None,
    bridge_gaps: BridgeGaps = False,
    workers: Workers = None,
    dask: Dask = None,
) -> int:
    """Write a feature spreadsheet for marked regions. Run it again to resume.

    Parameters
    ----------
    path
        Scans with their masks or LIDC XML, or pictures in a folder for each class.
    output
        The .xlsx, .csv or .parquet file to write.
    sets
        Names with commas between, from glcm, glcm2d, dct, fft, wht, histogram, intensity, shape, margin,
        density, surround, zernike and lbp (by default all of these that apply), kapur and kapurmask.
    masks
        A mask file, or a folder of masks named like their images.
    points
        A table with x_mm, y_mm, z_mm and path, series_uid or patient_id; or LUNA16's form.
    annotations
        The folder of LIDC XML files, if they are not under INPUT.
    consensus
        The share of a nodule's LIDC readers that must include a voxel.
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
        masks=masks,
        points=points,
        annotations=annotations,
        consensus=consensus,
        unmarked=unmarked,
        glcm=GlcmSettings(levels, value_range, bin_width, distances, directions, merge),
        series=series,
        rescale=rescale,
        bridge_gaps=bridge_gaps,
        workers=workers,
        dask=dask,
    )
    if len(result) or not result.problems:
        reused = f" ({result.reused} image(s) were already done)" if result.reused else ""
        print(f"Wrote {len(result)} region(s) to {output}{reused}")
    return report_failures(result.problems, failures_file(output))
