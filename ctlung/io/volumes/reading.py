"""Read NIfTI, NRRD and MetaImage files, and SimpleITK's images."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ctlung.errors import InputError
from ctlung.io.files import READ_ERRORS, File, Opener
from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import Rescale
from ctlung.io.limits import check_volume_size
from ctlung.io.volumes import metaimage
from ctlung.io.volumes.names import (
    METAIMAGE_SUFFIXES,
    NIFTI_SUFFIXES,
    NRRD_SUFFIXES,
    VOLUME_SUFFIXES,
    data_files,
    identify,
    volume_suffix,
)
from ctlung.io.volumes.nifti import read_nifti
from ctlung.io.volumes.volume import Volume, scan_from_volume
from ctlung.scan import Scan

if TYPE_CHECKING:
    import SimpleITK

_ITK_READERS = (
    dict.fromkeys(NIFTI_SUFFIXES, "NiftiImageIO")
    | dict.fromkeys(NRRD_SUFFIXES, "NrrdImageIO")
    | dict.fromkeys(METAIMAGE_SUFFIXES, "MetaImageIO")
)
_MIN_VOXEL_MM3 = 1e-12


def load_volume(file: File, rescale: Rescale | None) -> Scan:
    """The scan in a volume file, named after the file."""
    volume = read_volume(file)
    patient_id, series_uid = identify(file)
    # LUNA16's MetaImage files keep DICOM's rows and columns.
    is_luna16 = series_uid != "" and volume_suffix(file) == ".mhd"
    source = replace(volume.grid.planes(), as_in_dicom=is_luna16)
    scan = scan_from_volume(volume, rescale, file)
    return replace(scan, patient_id=patient_id, series_uid=series_uid, source=source)


def read_grid(file: File) -> tuple[Grid, bool]:
    """From a file's header: its grid, and whether its voxels have 8 bits."""
    with _open_volume(file) as (reader, grid):
        return grid, _voxel_bytes(reader) == 1


def read_volume(file: File) -> Volume:
    """A file's voxels as they are stored. A damaged file raises `InputError`."""
    with _open_volume(file) as (reader, grid):
        if volume_suffix(file) in NIFTI_SUFFIXES:
            return read_nifti(Path(reader.GetFileName()), grid)
        if volume_suffix(file) in METAIMAGE_SUFFIXES:
            metaimage.check_voxel_data(
                File(reader.GetFileName()), math.prod(grid.shape) * _voxel_bytes(reader)
            )
        return volume_of(reader.Execute(), file)


def volume_of(image: "SimpleITK.Image", name: object) -> Volume:
    """A SimpleITK image's voxels, without a copy. ``name`` is for messages."""
    import SimpleITK

    grid = _grid_of(image, image.GetNumberOfComponentsPerPixel(), name)
    return Volume(SimpleITK.GetArrayViewFromImage(image).reshape(grid.shape), grid, owner=image)


@contextmanager
def _open_volume(file: File) -> Iterator[tuple["SimpleITK.ImageFileReader", Grid]]:
    """A reader that has read only the header, and found it within the limits."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(_ITK_READERS[volume_suffix(file)])
    try:
        with _on_disk(file) as local:
            with Opener() as opener:
                for part in data_files(local, opener):
                    opener.size(part)  # This names a missing data file, which ITK does not.
            if volume_suffix(file) in METAIMAGE_SUFFIXES:
                metaimage.check_dimensions(local)
            reader.SetFileName(local.path)
            reader.ReadImageInformation()
            yield reader, _grid_of(reader, reader.GetNumberOfComponents(), file)
    except READ_ERRORS as error:
        # ITK's messages end with "ClassName(address): the cause."
        cause = str(error).strip().splitlines()[-1].split("): ")[-1].rstrip(".")
        raise InputError(
            f"{file}: is cut off or cannot be read ({cause}). Copy or export it again."
        ) from error


@contextmanager
def _on_disk(file: File) -> Iterator[File]:
    """A file that SimpleITK can open: if it is in an archive or oddly named, a temporary copy."""
    if not file.member and file.path.isprintable() and file.path.endswith(VOLUME_SUFFIXES):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder, Opener() as opener:
        copy = File(str(Path(folder, f"volume{volume_suffix(file)}")))
        for part in (file, *data_files(file, opener)):
            target = Path(copy.path) if part is file else Path(folder, part.name)
            with opener.open(part) as packed, target.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        yield copy


def _voxel_bytes(reader: "SimpleITK.ImageFileReader") -> int:
    import SimpleITK

    # A reader cannot tell, but an image of its type can.
    return SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()


def _grid_of(image: "SimpleITK.Image | SimpleITK.ImageFileReader", components: int, name: object) -> Grid:
    """The grid of a scalar image with two or three axes, or more of length one.

    ITK counts axes as (column, row, slice). A 2-D image becomes one slice of 1 mm at z = 0.
    """
    size, dimension = image.GetSize(), image.GetDimension()
    if components > 1 or any(length > 1 for length in size[3:]):
        raise InputError(
            f"{name}: holds several values for each voxel (colour, time or layers). Save one 3-D volume."
        )
    axes = min(dimension, 3)
    shape, origin_mm, steps_mm = [1, 1, 1], np.zeros(3), np.eye(3)
    shape[:axes], origin_mm[:axes] = size[:axes], image.GetOrigin()[:axes]
    directions = np.reshape(image.GetDirection(), (dimension, dimension))
    steps_mm[:axes, :axes] = (directions * image.GetSpacing()).T[:axes, :axes]
    is_finite = np.isfinite(origin_mm).all() and np.isfinite(steps_mm).all()
    if not (is_finite and abs(np.linalg.det(steps_mm)) > _MIN_VOXEL_MM3):
        raise InputError(f"{name}: its voxel size, origin or orientation is invalid. Export it again.")
    grid = Grid(tuple(shape[::-1]), origin_mm, steps_mm[::-1])
    check_volume_size(grid.shape, name)
    return grid
