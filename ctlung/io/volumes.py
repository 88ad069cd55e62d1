"""NIfTI, NRRD and MetaImage files, through SimpleITK."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from ctlung.errors import InputError
from ctlung.io.files import READ_ERRORS, File, Opener
from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import Rescale, build_scan, checked_rescale, rescale_into
from ctlung.io.limits import check_volume_size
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
def _on_disk(file: File) -> Iterator[str]:
    """A path for SimpleITK. Members of an archive are copied to a temporary folder, under their last names."""
    if not file.member:
        yield file.path
        return
    with tempfile.TemporaryDirectory() as folder, Opener() as opener:
        for part in (file, *data_files(file, opener)):
            with opener.open(part) as packed, Path(folder, part.name).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        yield str(Path(folder, file.name))


@contextmanager
def open_volume(file: File) -> Iterator["SimpleITK.ImageFileReader"]:
    """A reader that has read only the header, and found it within the limits."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(_READERS[volume_suffix(file)])
    try:
        with _on_disk(file) as path:
            reader.SetFileName(path)
            reader.ReadImageInformation()
            grid_of(reader, file)
            yield reader
    except (*READ_ERRORS, KeyError) as error:
        cause = str(error).strip().splitlines()[-1].split("): ")[-1].rstrip(".")
        raise InputError(f"{file}: cannot be read ({cause}). Copy or export it again.") from error


def read_volume(file: File) -> "SimpleITK.Image":
    with open_volume(file) as reader:
        return reader.Execute()


def grid_of(image: "SimpleITK.Image | SimpleITK.ImageFileReader", name: object) -> Grid:
    """The grid of a scalar image with two or three axes, or more of length one."""
    size, count = image.GetSize(), image.GetDimension()
    components = getattr(image, "GetNumberOfComponentsPerPixel", None) or image.GetNumberOfComponents
    if components() > 1 or any(length > 1 for length in size[3:]):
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


def voxels_of(image: "SimpleITK.Image", grid: Grid) -> np.ndarray:
    """A read-only view, valid while ``image`` lives."""
    import SimpleITK

    return SimpleITK.GetArrayViewFromImage(image).reshape(grid.shape)


def scan_from_image(image: "SimpleITK.Image", rescale: Rescale | None, name: object) -> Scan:
    grid = grid_of(image, name)
    stored = voxels_of(image, grid)
    slope, intercept = checked_rescale(rescale)
    notes = (f"The values were mapped to HU as {slope:g} * value + {intercept:g}.",) if rescale else ()
    if stored.dtype.kind == "c" or (stored.dtype.kind == "f" and not np.isfinite(stored).all()):
        raise InputError(f"{name}: some voxels are not real numbers. Set them to -1024 and save it again.")
    whole = slope.is_integer() and intercept.is_integer()
    if whole and stored.dtype.kind == "f":
        whole = all(np.array_equal(part, np.rint(part)) for part in stored)
    values = np.empty(grid.shape, np.int16 if whole else np.float32)
    slices = max(1, 2**18 // stored[0].size)
    parts = [slice(start, start + slices) for start in range(0, len(values), slices)]
    if sum(rescale_into(values[part], stored[part], slope, intercept) for part in parts):
        notes += ("Values above 32767 were clipped.",)
    return build_scan(values, grid, grid.planes(), name, notes=notes)


def load_volume(file: File, rescale: Rescale | None) -> Scan:
    scan = scan_from_image(read_volume(file), rescale, file)
    patient_id, series_uid = identify(file)
    return replace(scan, patient_id=patient_id, series_uid=series_uid)
