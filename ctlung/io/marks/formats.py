"""The mask formats: how each one's files are recognised, and how they are read onto a scan.

A format is a module of this folder that defines ``FORMAT = MaskFormat(...)``. Nothing else lists it. All
these modules are imported when the first mask is looked for, so they import slow libraries in functions.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ctlung.io import marks
from ctlung.io.files import READ_ERRORS, START_BYTES, File, is_dicom, opened
from ctlung.io.marks.references import References
from ctlung.io.marks.segments import Segment
from ctlung.io.ownership import is_result
from ctlung.io.pictures import PICTURE_SUFFIXES
from ctlung.scan import Scan


@dataclass(frozen=True)
class MaskFormat:
    """One kind of mask file.

    Attributes
    ----------
    name : str
        What messages call it.
    read : callable
        ``read(file, scan)`` returns the file's regions as a list of `Segment`. It raises `InputError` if the
        file does not belong on the scan. The file may lie in a ZIP archive, so `opened` opens it.
    suffixes : tuple of str
        The endings of its files' names, in lower case.
    has_signature : callable, optional
        Whether a file's first bytes show it to be of this format, whatever its name.
    taken_beside_scans : bool
        Whether each such file in a folder of scans is listed as a mask, and so used without ``--masks``.
        A format that has a signature is then known by that alone.
    read_references : callable, optional
        For a format whose files say which series they were drawn on, and so are not paired by name.
    """

    name: str
    read: Callable[[File, Scan], list[Segment]]
    suffixes: tuple[str, ...] = ()
    has_signature: Callable[[bytes], bool] | None = None
    taken_beside_scans: bool = True
    read_references: Callable[[File], References] | None = None


@cache
def mask_formats() -> tuple[MaskFormat, ...]:
    """The ``FORMAT`` of each module in this folder that has one."""
    names = [module.name for module in pkgutil.iter_modules(marks.__path__, f"{marks.__name__}.")]
    return tuple(module.FORMAT for module in map(importlib.import_module, names) if hasattr(module, "FORMAT"))


def mask_suffix(name: str) -> str:
    """The longest ending of a mask format that a file's name has, in lower case, or ""."""
    suffixes = [suffix for known in mask_formats() for suffix in known.suffixes]
    return max(filter(name.lower().endswith, suffixes), key=len, default="")


def format_of(name: str, start: bytes = b"") -> MaskFormat | None:
    """The format that a file's first bytes show, or failing that the one that its name does."""
    for known in mask_formats():
        if known.has_signature and known.has_signature(start):
            return known
    # A DICOM object of any other class, such as a slice, is no mask.
    suffix = "" if is_dicom(start) and name.lower().endswith(".dcm") else mask_suffix(name)
    return next((known for known in mask_formats() if suffix in known.suffixes), None)


def format_of_file(file: File) -> MaskFormat | None:
    """`format_of` a file. One that cannot be opened goes by its name, and fails when it is read."""
    try:
        with opened(file) as stream:
            return format_of(file.name, stream.read(START_BYTES))
    except READ_ERRORS:
        return format_of(file.name)


def format_beside_scans(name: str, start: bytes = b"") -> MaskFormat | None:
    """The format of a file with this name and these first bytes, if the listing takes it for a mask."""
    known = format_of(name, start)
    if known is None or (known.has_signature and not known.has_signature(start)):
        return None
    return known if known.taken_beside_scans else None


def is_mask_file(file: File) -> bool:
    """Whether a file could be a mask: of a mask format, or a picture that is not one of ctlung's figures."""
    if file.name.lower().endswith(PICTURE_SUFFIXES):
        return not is_result(Path(file.path))
    return format_of_file(file) is not None
