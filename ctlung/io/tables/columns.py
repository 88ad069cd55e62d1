"""The names of columns: which spellings are one name, and which columns identify a row.

An identifier is always text, so that the patient ``0012`` does not become the number 12.
"""

import re
from collections.abc import Iterable, Mapping

from ctlung._text import folded

Aliases = Mapping[str, tuple[str, ...]]

# What every sheet of a feature table starts with.
ROW_IDENTIFIERS = ("path", "region", "patient_id", "label")

# Each identifier with the other names that it has in every kind of table, best first.
_ALIASES: Aliases = {
    "path": ("file", "filename"),
    "region": (),
    "patient_id": ("patient", "subject_id", "subject", "case_id", "case"),
    "series_uid": ("SeriesInstanceUID",),
    "label": ("class",),
}


def _aliases_with(**more: tuple[str, ...]) -> Aliases:
    return {name: (*_ALIASES.get(name, ()), *more.get(name, ())) for name in {**_ALIASES, **more}}


# `name` and `id` name the row, which is an image in a feature table and a region in a table of points.
FEATURE_TABLE_IDENTIFIERS = _aliases_with(
    path=("name", "image", "id"), label=("diagnosis", "target"), group=()
)
POINT_IDENTIFIERS = _aliases_with(
    path=("scan", "image"), region=("name", "nodule", "nodule_id", "id"), series_uid=("series",)
)


def column_key(name: object) -> str:
    """A name as feature tables are read: in lower case, with underscores between its words.

    >>> column_key(" Diameter (mm)")
    'diameter_mm'
    """
    return re.sub(r"\W+", "_", folded(str(name))).strip("_")


def bare_key(name: object) -> str:
    """`column_key` without the underscores, so that ``PatientID`` and ``Patient ID`` are equal."""
    return column_key(name).replace("_", "")


_IDENTIFIER_KEYS = {"mask"} | {
    bare_key(spelling)
    for identifiers in (FEATURE_TABLE_IDENTIFIERS, POINT_IDENTIFIERS)
    for name, aliases in identifiers.items()
    for spelling in (name, *aliases)
}


def is_identifier(name: object) -> bool:
    """Whether a column is an identifier under any of its names, or ends in the word ``id``."""
    return bare_key(name) in _IDENTIFIER_KEYS or column_key(name).endswith("_id")


def find_identifiers(columns: Iterable[str]) -> dict[str, str]:
    """Which of a feature table's columns holds each identifier. Those that it lacks are left out."""
    columns = list(columns)
    # Of `PatientID` and `patient_id` in one table, the one that is spelled like ours is taken.
    by_key = {bare_key(column): column for column in columns}
    by_key |= {column_key(column): column for column in columns}
    found = {}
    for name, aliases in FEATURE_TABLE_IDENTIFIERS.items():
        keys = [key for spelling in (name, *aliases) for key in (column_key(spelling), bare_key(spelling))]
        if present := [by_key[key] for key in keys if key in by_key]:
            found[name] = present[0]
    return found
