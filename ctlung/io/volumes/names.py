"""What the name of a volume file says: its format, whose scan it is, and where its voxels are."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

from ctlung.io.files import File, Opener

NIFTI_SUFFIXES = (".nii", ".nii.gz")
NRRD_SUFFIXES = (".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")
ITK_SUFFIXES = (*NRRD_SUFFIXES, *METAIMAGE_SUFFIXES)
WRITABLE_SUFFIXES = (*NIFTI_SUFFIXES, *ITK_SUFFIXES)
# Of a NIfTI pair, or of Analyze 7.5. Either file may be compressed.
_PAIR_HEADER_SUFFIXES, _PAIR_VOXEL_SUFFIXES = (".hdr", ".hdr.gz"), (".img", ".img.gz")
VOLUME_SUFFIXES = (*WRITABLE_SUFFIXES, *_PAIR_HEADER_SUFFIXES)
# How much of an NRRD or MetaImage file is searched for a field. Slicer adds about 600 bytes for each segment.
TEXT_HEADER_BYTES = 2**20

_DETACHED_SUFFIXES = (".nhdr", ".mhd")
_DATA_FILE_FIELD = re.compile(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)
# The voxels follow the header, or lie in a list of files or in files named by a pattern.
_NOT_ONE_FILE = re.compile(rb"LOCAL$|LIST\b|.*%", re.IGNORECASE)
_UID = re.compile(r"\d+(\.\d+){4,}")


def volume_suffix(name: object) -> str:
    """The ending, in lower case, that makes a name a volume file's, or ""."""
    lower = str(name).lower()
    return next((suffix for suffix in VOLUME_SUFFIXES if lower.endswith(suffix)), "")


def identify(file: File) -> tuple[str, str]:
    """A volume file's (patient ID, series UID): its name, which in LUNA16 is the series UID."""
    stem = file.name[: -len(volume_suffix(file))]
    return stem, stem if _UID.fullmatch(stem) else ""


def header_file(path: Path) -> Path:
    """The .hdr file beside an .img file. Any other path stays as it is."""
    for suffix in filter(path.name.lower().endswith, _PAIR_VOXEL_SUFFIXES):
        for name in _spellings(path.name[: -len(suffix)], _PAIR_HEADER_SUFFIXES):
            if path.with_name(name).is_file():
                return path.with_name(name)
    return path


def data_files(file: File, opener: Opener) -> list[File]:
    """The file beside a detached header (.mhd, .nhdr, .hdr) that holds its voxels. Other files have none."""
    suffix = volume_suffix(file)
    if suffix in _PAIR_HEADER_SUFFIXES:
        names = _spellings(file.name[: -len(suffix)], _PAIR_VOXEL_SUFFIXES)
    elif suffix in _DETACHED_SUFFIXES:
        with opener.open(file) as stream:
            field = _DATA_FILE_FIELD.search(stream.read(TEXT_HEADER_BYTES))
        if not field or _NOT_ONE_FILE.match(field[1]):
            return []
        # Copying through macOS changes how a name's accents are stored, but not in the header.
        name = field[1].decode(errors="surrogateescape")
        names = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    else:
        return []
    candidates = [_beside(file, name) for name in names]
    return [next(filter(opener.exists, candidates), candidates[0])]


def with_data_file(header: bytes, name: str) -> bytes:
    """A detached header that gives another name for its data file."""
    field = _DATA_FILE_FIELD.search(header)
    return header[: field.start(1)] + os.fsencode(name) + header[field.end(1) :] if field else header


def _spellings(stem: str, suffixes: tuple[str, ...]) -> list[str]:
    return [stem + spelling for suffix in suffixes for spelling in (suffix, suffix.upper())]


def _beside(file: File, name: str) -> File:
    if file.member:
        return File(file.path, str(PurePosixPath(file.member).parent / name))
    return File(str(Path(file.path).parent / name))
