"""NIfTI, NRRD and MetaImage files, through SimpleITK.

ITK returns made-up voxels for damaged MetaImage data, so that is checked first.
"""

import math
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
from isal import isal_zlib

from ctlung.errors import InputError
from ctlung.io.files import READ_ERRORS, File, Opener
from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import (
    CLIPPED_NOTE,
    Rescale,
    Volume,
    build_scan,
    combined,
    rescale_into,
    rescale_note,
)
from ctlung.io.limits import check_volume_size
from ctlung.io.volumes.nifti import read_nifti
from ctlung.scan import Scan

if TYPE_CHECKING:
    import SimpleITK

_READERS = {
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
VOLUME_SUFFIXES = tuple(_READERS)
_CHUNK_BYTES = 2**20


def volume_suffix(name: object) -> str:
    """The ending, in lower case, that makes a name a volume file's, or ""."""
    lower = str(name).lower()
    return next((suffix for suffix in VOLUME_SUFFIXES if lower.endswith(suffix)), "")


def volume_stem(name: str) -> str:
    return name[: len(name) - len(volume_suffix(name))]


def identify(file: File) -> tuple[str, str]:
    """A volume file's (patient ID, series UID): its name, which in LUNA16 is the series UID."""
    stem = volume_stem(file.name)
    return stem, stem if re.fullmatch(r"\d+(\.\d+){4,}", stem) else ""


def data_files(file: File, opener: Opener) -> list[File]:
    """The file beside a detached header (.mhd, .nhdr) that holds its voxels."""
    if volume_suffix(file) not in (".mhd", ".nhdr"):
        return []
    with opener.open(file) as stream:
        header = stream.read(65536).decode(errors="replace")
    named = re.search(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", header, re.MULTILINE)
    if not named or re.match(r"LOCAL$|LIST\b|.*%", named[1], re.IGNORECASE):
        return []
    if file.member:
        return [File(file.path, str(PurePosixPath(file.member).parent / named[1]))]
    return [File(str(Path(file.path).parent / named[1]))]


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


@contextmanager
def _open_volume(file: File) -> Iterator[tuple["SimpleITK.ImageFileReader", Grid]]:
    """A reader that has read only the header, and found it within the limits."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(_READERS[volume_suffix(file)])
    try:
        with _on_disk(file) as local:
            with Opener() as opener:
                for part in data_files(local, opener):
                    opener.size(part)  # names a missing data file, which ITK does not
                with opener.open(local) as stream:
                    # ITK ends the whole process on such a MetaImage.
                    if re.search(rb"\nNDims\s*=\s*\d\d", stream.read(1024)):
                        raise OSError("it has too many dimensions")
            reader.SetFileName(local.path)
            reader.ReadImageInformation()
            yield reader, _grid_of(reader, reader.GetNumberOfComponents(), file)
    except READ_ERRORS as error:
        cause = str(error).strip().splitlines()[-1].split("): ")[-1].rstrip(".")
        raise InputError(
            f"{file}: is cut off or cannot be read ({cause}). Copy or export it again."
        ) from error


def read_grid(file: File) -> tuple[Grid, bool]:
    """From a file's header: its grid, and whether its voxels have 8 bits."""
    with _open_volume(file) as (reader, grid):
        return grid, _voxel_bytes(reader) == 1


def read_volume(file: File) -> Volume:
    with _open_volume(file) as (reader, grid):
        local = File(reader.GetFileName())
        if reader.GetImageIO() == "NiftiImageIO":
            return read_nifti(Path(local.path), grid)
        if reader.GetImageIO() == "MetaImageIO":
            _check_metaimage(local, math.prod(grid.shape) * _voxel_bytes(reader))
        return volume_of(reader.Execute(), file)


def volume_of(image: "SimpleITK.Image", name: object) -> Volume:
    import SimpleITK

    grid = _grid_of(image, image.GetNumberOfComponentsPerPixel(), name)
    return Volume(SimpleITK.GetArrayViewFromImage(image).reshape(grid.shape), grid, owner=image)


def _voxel_bytes(reader: "SimpleITK.ImageFileReader") -> int:
    import SimpleITK

    return SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()


def _grid_of(image: "SimpleITK.Image | SimpleITK.ImageFileReader", components: int, name: object) -> Grid:
    """The grid of a scalar image with two or three axes, or more of length one."""
    size, count = image.GetSize(), image.GetDimension()
    if components > 1 or any(length > 1 for length in size[3:]):
        raise InputError(
            f"{name}: holds several values for each voxel (colour, time or layers). Save one 3-D volume."
        )
    kept = min(count, 3)
    steps, origin = np.eye(3), np.zeros(3)
    steps[:kept, :kept] = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()).T[:3, :3]
    origin[:kept] = image.GetOrigin()[:3]
    if not (np.isfinite(origin).all() and np.isfinite(steps).all() and abs(np.linalg.det(steps)) > 1e-12):
        raise InputError(f"{name}: its voxel size, origin or orientation is invalid. Export it again.")
    grid = Grid((*size, 1)[:3][::-1], origin, steps[::-1])
    check_volume_size(grid.shape, name)
    return grid


def _check_metaimage(file: File, needed_bytes: int) -> None:
    with Opener() as opener:
        with opener.open(file) as stream:
            header = stream.read(65536)
        local = re.search(rb"ElementDataFile\s*=\s*LOCAL[^\n]*\n", header, re.IGNORECASE)
        for data in [file] if local else data_files(file, opener):
            start = local.end() if local else 0
            found = opener.size(data) - start
            if re.search(rb"CompressedData\s*=\s*T", header[: start or None], re.IGNORECASE):
                with opener.open(data) as stream:
                    stream.seek(start)
                    inflater, found = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS), 0
                    while found <= needed_bytes and (chunk := stream.read(_CHUNK_BYTES // 16)):
                        found += len(inflater.decompress(chunk))
                found *= inflater.eof
            if found < needed_bytes:
                raise EOFError(f"{data.name} ends early")


def scan_from_volume(volume: Volume, rescale: Rescale | None, name: object) -> Scan:
    stored, grid = volume.stored, volume.grid
    slope, intercept = combined(volume.rescale, rescale)
    slices = max(1, _CHUNK_BYTES // stored[0].nbytes)
    parts = [slice(start, start + slices) for start in range(0, len(stored), slices)]
    whole = slope.is_integer() and intercept.is_integer()
    if stored.dtype.kind not in "iu":
        if stored.dtype.kind != "f" or not all(np.isfinite(stored[part]).all() for part in parts):
            raise InputError(f"{name}: some voxels are NaN or not real. Set them to -1024 and save it again.")
        whole = whole and all(np.array_equal(stored[part], np.rint(stored[part])) for part in parts)
    dtype = np.int16 if whole else np.float32
    reusable = stored.dtype == dtype and volume.owner is None
    values = stored if reusable else np.empty(grid.shape, dtype)
    notes = volume.notes + rescale_note(rescale)
    if not (reusable and (slope, intercept) == (1, 0)):
        clipped = [rescale_into(values[part], stored[part], slope, intercept) for part in parts]
        notes += (CLIPPED_NOTE,) if any(clipped) else ()
    return build_scan(values, grid, grid.planes(), name, notes=notes)


def load_volume(file: File, rescale: Rescale | None) -> Scan:
    volume = read_volume(file)
    scan = scan_from_volume(volume, rescale, file)
    patient_id, series_uid = identify(file)
    # LUNA16's MetaImage files keep DICOM's rows and columns.
    source = replace(volume.grid.planes(), as_in_dicom=bool(series_uid) and volume_suffix(file) == ".mhd")
    return replace(scan, patient_id=patient_id, series_uid=series_uid, source=source)
