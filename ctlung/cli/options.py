"""The options that several commands share. A group's fields are keywords of the function that is called."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative=())]
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())]

Input = Annotated[Path, Parameter(name="INPUT")]
OutputFolder = Annotated[Path, Parameter(name=["--output", "-o"], help="The folder for the results.")]
OutputTable = Annotated[
    Path, Parameter(name=["--output", "-o"], help="The .xlsx, .csv or .parquet file to write.")
]
Scans = Annotated[
    Path | None, Parameter(help="What was analyzed, if it has moved or the result is from another computer.")
]
Series = Annotated[
    str | None, Parameter(group="Loading", help="Only this scan: its UID, number or description.")
]
Workers = Annotated[
    int | None, Parameter(group="Collections", help="Processes to use; by default one a core.")
]
Dask = Annotated[
    str | None, Parameter(group="Collections", help="Run on the Dask scheduler at this address instead.")
]


@Parameter(name="*", group="Loading")
@dataclass
class Loading:
    """How scans are loaded.

    Parameters
    ----------
    rescale
        SLOPE INTERCEPT that turn other values into HU.
    bridge_gaps
        Interpolate across more than two missing slices.
    spacing_mm
        SLICE ROW COLUMN size in mm of the voxels of a volume file that has lost its geometry.
    orientation
        Toward where such a file's three axes run, such as LPS or RAS.
    """

    rescale: Annotated[tuple[float, float] | None, Parameter(negative=())] = None
    bridge_gaps: Flag = False
    spacing_mm: Annotated[tuple[float, float, float] | None, Parameter(name="--spacing", negative=())] = None
    orientation: str | None = None


@Parameter(name="*", group="Marks")
@dataclass
class Marks:
    """Where the marks are, if they do not lie under the input.

    Parameters
    ----------
    masks
        A mask file, a folder of DICOM contours or of masks named like their images, or an output of analyze.
    points
        A table with x_mm, y_mm, z_mm and path, series_uid or patient_id (or LUNA16's), or Slicer's markups.
    annotations
        The folder of LIDC XML files, if they are not under INPUT.
    regions
        Only the masks' regions of these names; * stands for any text.
    """

    masks: Path | None = None
    points: Path | None = None
    annotations: Path | None = None
    regions: Annotated[tuple[str, ...] | None, Parameter(consume_multiple=True, negative=())] = None


def keywords_of(*groups: object) -> dict[str, Any]:
    """The fields of option groups. A group is None if the command line has none of its options."""
    return {name: value for group in groups if group is not None for name, value in vars(group).items()}
