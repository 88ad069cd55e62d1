"""Take a feature spreadsheet as the rows of a study or a prediction."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ctlung.analysis.layout import FACTS
from ctlung.errors import InputError
from ctlung.features.sets import SETS, GlcmSettings, sets_of
from ctlung.inputs.cases import Cases
from ctlung.io.files import PathLike
from ctlung.io.tables.reading import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, read_feature_table, read_table
from ctlung.learning.model import column_key

Source: TypeAlias = PathLike | pd.DataFrame

_IDENTIFIERS = {
    "path": ("path", "file", "filename", "name", "image", "id"),
    "region": ("region",),
    "patient_id": ("patient_id", "patientid", "patient", "subject_id", "subject", "case_id", "case"),
    "series_uid": ("series_uid", "seriesuid"),
    "group": ("group",),
    "label": ("label", "class", "diagnosis", "target"),
}
# Ratings are what LIDC's labels are made from.
_NOT_FEATURES = (
    *FACTS,
    *sum(_IDENTIFIERS.values(), ()),
    "*_id",
    "*rating*",
    "malignancy*",
    "probability_*",
    "fold",
)
SETS_WITH_LEVELS = {"glcm", "glcm2d", "intensity"}


def is_table(source: Source) -> bool:
    return isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in TABLE_SUFFIXES


def read_spreadsheet(source: Source) -> Cases:
    """All its columns, with the identifiers under their usual names. No features are chosen yet."""
    if isinstance(source, pd.DataFrame):
        root, table = Path("The table"), source.rename(columns=str).set_axis(range(1, len(source) + 1))
    else:
        root, table = Path(source), read_feature_table(source)
    if table.empty:
        raise InputError(f"{root}: has no rows. Give a table with a row for each region.")
    for name in table.columns[table.columns.duplicated()]:
        raise InputError(f"{root}: has two columns named {name}. Rename one.")
    by_key = {column_key(name): name for name in table}
    known: dict[str, Any] = {}
    for name, spellings in _IDENTIFIERS.items():
        found = next((by_key[key] for key in spellings if key in by_key), None)
        known[name] = [""] * len(table) if found is None else list(map(_text, table[found]))
    known["path"] = [path or f"row {row}" for row, path in zip(table.index, known["path"], strict=True)]
    if "diameter_mm" in by_key:
        known["diameter_mm"] = pd.to_numeric(table[by_key["diameter_mm"]], errors="coerce").astype(float)
    settings: dict[str, Any] = {}
    if all(region.startswith("slice ") for region in known["region"]):
        settings["whole_images"] = True
    if SETS_WITH_LEVELS & set(sets_of(table)) and (glcm := _stated_glcm(root)):
        settings["glcm"] = glcm
    return Cases(root, table, settings=settings).assign(**known)


def _text(cell: object) -> str:
    if pd.isna(cell):
        return ""
    return repr(float(cell)).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _stated_glcm(path: Path) -> dict[str, Any]:
    """The GLCM settings that ``ctlung features`` left in the file, as JSON holds them."""
    stated = {}
    if path.suffix.lower() == ".parquet":
        from pyarrow.parquet import read_schema

        stated = json.loads((read_schema(path).metadata or {}).get(b"ctlung", "{}"))
    elif path.suffix.lower() in WORKBOOK_SUFFIXES:
        with suppress(InputError):
            stated = dict(read_table(path, ["setting", "value"]).to_numpy())
    try:
        return {
            name: None if text == "default" else json.loads(json.dumps(ast.literal_eval(text)))
            for name in asdict(GlcmSettings())
            if (text := stated.get(f"glcm {name}"))
        }
    except (ValueError, SyntaxError, TypeError):
        raise InputError(
            f"{path}: its GLCM settings were edited and cannot be read. Write it again."
        ) from None


def feature_columns(
    cases: Cases, preferred: Sequence[Sequence[str]], patterns: Sequence[str] | None
) -> tuple[str, ...]:
    """The columns to learn from.

    They are those that match ``patterns``; or those of the first list of ``preferred`` sets that the table
    has any of; or else every numeric column that is no identifier, place, size, rating or row number.
    """
    table = cases.table
    numeric = [name for name in table.select_dtypes(["number", "bool"]) if table[name].notna().any()]
    if patterns:
        for pattern in patterns:
            if not any(_matches(name, [pattern]) for name in numeric):
                raise InputError(f"{cases.root}: has no column of numbers named {pattern}. Check --columns.")
        return tuple(name for name in numeric if _matches(name, patterns))
    for sets in preferred:
        if found := [name for each in sets for name in SETS[each].names if name in table]:
            return tuple(found)
    found = [name for name in numeric if not _matches(name, _NOT_FEATURES) and not _counts_rows(table[name])]
    if not found:
        raise InputError(
            f"{cases.root}: has no feature columns. Give a table of numbers, or name them by --columns."
        )
    return tuple(found)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(
        (column_key(name) == column_key(pattern) and "*" not in pattern)
        or fnmatchcase(column_key(name), pattern.casefold())
        for pattern in patterns
    )


def _counts_rows(column: pd.Series) -> bool:
    """In a table sorted by class, such a column would give the class away."""
    values = column.to_numpy(float)
    return len(values) > 5 and bool((np.diff(values) > 0).all() and (values % 1 == 0).all())
