"""A scan that was found but is not yet loaded."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctlung.errors import InputError
from ctlung.io.dicom.series import Series
from ctlung.io.dicom.stack import Stack
from ctlung.io.files import File
from ctlung.io.hounsfield import Rescale
from ctlung.io.volumes.names import identify
from ctlung.io.volumes.reading import load_volume
from ctlung.scan import Scan, describe_grid


@dataclass(frozen=True, eq=False)
class ScanSource:
    """One scan that was found. It can be pickled, and loads without a second search.

    Attributes
    ----------
    key : str
        What ``load_scan`` takes as ``series``, and unique in a listing: the series UID, with ``#1``, ``#2``
        for stacks that share one, or a volume file's path below the folder searched.
    path : Path
        The volume file, the ZIP archive, or the folder that holds the slices.
    patient_id, series_uid, series_number, description : str
        From DICOM, or from a volume file's name; "" if unknown.
    grid : str
        Its size and voxel size, in words.
    problem : str
        Why it cannot be loaded as it is, or "".
    """

    key: str
    path: Path
    patient_id: str = ""
    series_uid: str = ""
    series_number: str = ""
    description: str = ""
    grid: str = ""
    problem: str = ""
    _stack: Stack | None = field(default=None, repr=False)
    # A volume file, and then the one that holds its voxels if that is another.
    _volume: tuple[File, ...] = field(default=(), repr=False)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files on disk that it is read from."""
        files = self._stack.planes.files if self._stack else self._volume
        return tuple(map(Path, dict.fromkeys(path for path, _ in files)))

    @property
    def is_dicom(self) -> bool:
        """Whether it is a DICOM series, usable or not."""
        return self._stack is not None or (self.series_uid != "" and not self._volume)

    @property
    def notes(self) -> tuple[str, ...]:
        """What loading will repair or leave out, as far as the headers tell."""
        return self._stack.repairs() if self._stack and not self.problem else ()

    def load(self, *, rescale: Rescale | None = None, bridge_gaps: bool = False) -> Scan:
        """Read the scan. The options are those of `load_scan`.

        Returns
        -------
        Scan
            As `load_scan` gives it.
        """
        if self._stack:
            scan = self._stack.load(rescale, bridge_gaps)
            return replace(scan, patient_id=self.patient_id, series_uid=self.series_uid)
        if self.problem:
            raise InputError(self.problem)
        return load_volume(self._volume[0], rescale)

    def __str__(self) -> str:
        number = f"series {self.series_number}" if self.series_number else ""
        details = ", ".join(filter(None, (self.patient_id, number, self.description, self.grid)))
        return f"{self.key} ({details})" if details else self.key


def dicom_source(series: Series) -> ScanSource:
    """The source of a series, with whatever its headers show to be wrong."""
    header, problem, grid = series.header, series.problem, ""
    paths = {frame.file.path for frame in series.frames} or {header.file.path}
    path = Path(os.path.commonpath(list(paths)))
    if series.stack:
        try:
            axial = series.stack.grid.axial()
            grid = describe_grid(axial.shape, axial.spacing_mm)
            series.stack.check()
        except InputError as error:
            problem = problem or str(error)
    return ScanSource(
        key=header.series_uid or path.name,
        path=path,
        patient_id=header.patient_id,
        series_uid=header.series_uid,
        series_number=header.series_number,
        description=header.description,
        grid=grid,
        problem=problem,
        # A stack that only fails its own check stays, since it may load with bridge_gaps.
        _stack=None if series.problem else series.stack,
    )


def volume_source(key: str, files: tuple[File, ...], grid: str, problem: str) -> ScanSource:
    """The source of the volume file ``files[0]``, whose voxels may be in a further file."""
    patient_id, series_uid = identify(files[0])
    return ScanSource(
        key, Path(files[0].path), patient_id, series_uid, grid=grid, problem=problem, _volume=files
    )
