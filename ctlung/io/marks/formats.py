"""The mask formats: how each one's files are recognised, and how they are read onto a scan.

A format is a module of this folder that defines ``FORMAT = MaskFormat(...)``. Nothing else lists it. All
these modules are imported when the first mask is looked for, so they import slow libraries in functions.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ctlung.io import marks
from ctlung.io.atomic import is_result
from ctlung.io.files import START_BYTES, PathLike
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
        ``read(path, scan)`` returns the file's layers: one or more arrays shaped like ``scan.hu``, of bools
        or of whole-number labels with 0 outside. Only regions that overlap need more than one layer. It
        raises `InputError` if the file does not belong on the scan.
    suffixes : tuple of str
        The endings of its files' names, in lower case.
    has_signature : callable, optional
        Whether a file's first bytes show it to be of this format, whatever its name.
    taken_beside_scans : bool
        Whether each such file in a folder of scans is listed as a mask, and so used without ``--masks``.
    """

    name: str
    read: Callable[[Path, Scan], Sequence[np.ndarray]]
    suffixes: tuple[str, ...] = ()
    has_signature: Callable[[bytes], bool] | None = None
    taken_beside_scans: bool = True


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
    suffix = mask_suffix(name)
    return next((known for known in mask_formats() if suffix in known.suffixes), None)


def format_of_file(path: Path) -> MaskFormat | None:
    """`format_of` a file on disk. One that cannot be opened goes by its name, and fails when it is read."""
    try:
        with path.open("rb") as stream:
            return format_of(path.name, stream.read(START_BYTES))
    except OSError:
        return format_of(path.name)


def is_taken_beside_scans(name: str, start: bytes = b"") -> bool:
    """Whether the listing takes a file with this name and these first bytes for a mask."""
    known = format_of(name, start)
    return known is not None and known.taken_beside_scans


def is_mask_file(path: PathLike) -> bool:
    """Whether a file could be a mask: of a mask format, or a picture that is not one of ctlung's figures."""
    path = Path(path)
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return not is_result(path)
    return format_of_file(path) is not None
