"""What the name of a volume file says: its format, whose scan it is, and where its voxels are."""

import re
from pathlib import Path, PurePosixPath

from ctlung.io.files import File, Opener

NIFTI_SUFFIXES = (".nii", ".nii.gz")
NRRD_SUFFIXES = (".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, *NRRD_SUFFIXES, *METAIMAGE_SUFFIXES)
# How much of an NRRD or MetaImage file is searched for a field of its header.
TEXT_HEADER_BYTES = 65536

_DETACHED_SUFFIXES = (".nhdr", ".mhd")
_DATA_FILE_FIELD = re.compile(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)
# The voxels follow the header, or lie in a list of files or in files named by a pattern.
_NOT_ONE_FILE = re.compile(r"LOCAL$|LIST\b|.*%", re.IGNORECASE)
_UID = re.compile(r"\d+(\.\d+){4,}")


def volume_suffix(name: object) -> str:
    """The ending, in lower case, that makes a name a volume file's, or ""."""
    lower = str(name).lower()
    return next((suffix for suffix in VOLUME_SUFFIXES if lower.endswith(suffix)), "")


def identify(file: File) -> tuple[str, str]:
    """A volume file's (patient ID, series UID): its name, which in LUNA16 is the series UID."""
    stem = file.name[: -len(volume_suffix(file))]
    return stem, stem if _UID.fullmatch(stem) else ""


def data_files(file: File, opener: Opener) -> list[File]:
    """The file beside a detached header (.mhd, .nhdr) that holds its voxels. Other files have none."""
    if volume_suffix(file) not in _DETACHED_SUFFIXES:
        return []
    with opener.open(file) as stream:
        field = _DATA_FILE_FIELD.search(stream.read(TEXT_HEADER_BYTES).decode(errors="replace"))
    if not field or _NOT_ONE_FILE.match(field[1]):
        return []
    if file.member:
        return [File(file.path, str(PurePosixPath(file.member).parent / field[1]))]
    return [File(str(Path(file.path).parent / field[1]))]
