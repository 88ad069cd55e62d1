"""The cells of CSV, workbook and Parquet files, as text."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ctlung.errors import InputError
from ctlung.io.files import PathLike, existing

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 2**30
_SEPARATORS = ",;\t|"
_SEPARATOR_SEARCH_CHARACTERS = 20_000

# Each non-empty row's number in its file, and its cells.
Rows = list[tuple[int, list[str]]]


class Reading(NamedTuple):
    """The rows of one sheet, or of a text file under one separator. What does not apply is ""."""

    rows: Rows
    separator: str
    sheet: str


def checked_file(path: PathLike) -> Path:
    """The path of a file that is within the limit."""
    path = existing(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give a CSV, xlsx or Parquet file.")
    _check_size(path, path.stat().st_size)
    return path


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: holds {size >> 20} MiB, past the limit of 1 GiB for a table. Split it.")


def readings(path: Path) -> Iterator[Reading]:
    """Each sheet of a workbook, or a text file under each separator that it has."""
    for grid, separator, sheet in _grids(path):
        rows = ((line, [cell.strip() for cell in cells]) for line, cells in enumerate(grid, 1))
        yield Reading([(line, cells) for line, cells in rows if any(cells)], separator, sheet)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error


def _grids(path: Path) -> Iterator[tuple[Sequence[Sequence[str]], str, str]]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from ((grid, "", sheet) for sheet, grid in _sheets(path))
    elif path.suffix.lower() == ".parquet":
        yield _parquet(path), "", ""
    else:
        yield from ((grid, separator, "") for grid, separator in _text_grids(path))


def _text_grids(path: Path) -> Iterator[tuple[list[list[str]], str]]:
    """The file's cells under each separator that it holds."""
    text = read_text(path)
    start = text[:_SEPARATOR_SEARCH_CHARACTERS]
    has_odd_quote = text.count('"') % 2 == 1
    unclosed_rows = []
    for separator in [separator for separator in _SEPARATORS if separator in start] or [","]:
        # An unclosed quote swallows the rest of the file into one cell, which csv refuses if it is long.
        grid: list[list[str]] = []
        try:
            for cells in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
                grid.append(cells)
        except csv.Error:
            if has_odd_quote:
                unclosed_rows.append(len(grid) + 1)
                continue
            # With the wrong separator, a long row is one long cell.
            grid = []
        if has_odd_quote and grid and grid[-1] and re.search(r'\n.|^"$', grid[-1][-1]):
            unclosed_rows.append(len(grid))
        else:
            yield grid, separator
    if unclosed_rows:
        raise InputError(f"{path}: a quote opens in row {unclosed_rows[0]} and never closes. Remove it.")


def _sheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                yield name, [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is not a readable workbook ({error}). Save it again as xlsx.") from error


def _parquet(path: Path) -> list[list[str]]:
    from pyarrow import ArrowException, parquet

    try:
        table = parquet.read_table(path)
    except ArrowException as error:
        raise InputError(f"{path}: is not a readable Parquet file. Write it again.") from error
    columns = [list(map(cell_text, column.to_pylist())) for column in table.columns]
    return [table.column_names, *map(list, zip(*columns, strict=True))]


def cell_text(cell: object) -> str:
    """A typed cell as a person would write it: a whole number has no decimal point."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell)
