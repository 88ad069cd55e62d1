"""NIfTI, NRRD and MetaImage files, through SimpleITK.

ITK returns made-up voxels for a cut-off NIfTI or a damaged MetaImage, and for ``a.nii.gz`` those of an
``a.nii`` beside it. So NIfTI voxels are read here, and MetaImage data is checked first.
"""

import math
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
from isal import igzip, isal_zlib

from ctlung.errors import InputError
from ctlung.io.files import READ_ERRORS, File, Opener
from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import CLIPPED_NOTE, Rescale, build_scan, combined, rescale_into, rescale_note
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
_NIFTI_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_CHUNK_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Volume:
    """A file's voxels as stored, with the file's own (slope, intercept)."""

    stored: np.ndarray
    grid: Grid
    rescale: Rescale = (1.0, 0.0)
    notes: tuple[str, ...] = ()
    # Keeps alive the SimpleITK image that ``stored`` is a view of.
    owner: object = None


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
                    opener.size(part)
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
            return _read_nifti(local, grid)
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


def _read_nifti(file: File, grid: Grid) -> Volume:
    with Path(file.path).open("rb") as plain:
        stream = igzip.open(plain) if plain.peek(2)[:2] == b"\x1f\x8b" else plain
        header = stream.read(348)
        order = {b"\x5c\1\0\0": "<", b"\0\0\1\x5c": ">"}.get(header[:4])
        if not order:
            raise OSError("it is not NIfTI-1")
        (code,) = struct.unpack_from(order + "h", header, 70)
        offset, slope, intercept = struct.unpack_from(order + "3f", header, 108)
        if code not in _NIFTI_TYPES:
            raise OSError("its voxels are not real numbers")
        stored = np.empty(grid.shape, order + _NIFTI_TYPES[code])
        stream.seek(max(int(offset), 352))
        if stream.readinto(stored.reshape(-1).view(np.uint8).data) < stored.nbytes:
            raise EOFError("it ends early")
        stream.read(1)  # gzip checks the CRC at the end.
    qform, sform = struct.unpack_from(order + "2h", header, 252)
    notes = () if qform or sform else ("The file states no orientation, so left and right may be swapped.",)
    affine = np.reshape(struct.unpack_from(order + "12f", header, 280), (3, 4)) * [[-1], [-1], [1]]
    sheared = Grid(grid.shape, affine[:, 3], affine[:, :3].T[::-1])
    # ITK cannot hold the shear of a tilted gantry, and falls back on the qform, which lacks it.
    if sform and 0 < abs(np.linalg.det(sheared.steps)) < 0.9999 * sheared.spacing.prod():
        grid = sheared
    scaled = slope != 0 and math.isfinite(slope + intercept)
    return Volume(stored, grid, (slope, intercept) if scaled else (1.0, 0.0), notes)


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
    scan = scan_from_volume(read_volume(file), rescale, file)
    patient_id, series_uid = identify(file)
    return replace(scan, patient_id=patient_id, series_uid=series_uid)
