"""Read the tables that users bring, as they really save them."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctlung.errors import InputError
from ctlung.io.files import PathLike, existing
from ctlung.io.tables.numbers import mostly_numbers, parse_numbers
from ctlung.io.tables.writing import ESCAPED_FORMULA

if TYPE_CHECKING:
    import pandas as pd

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 2**30
_MAX_TITLE_ROWS = 50
# These stay text in a feature table, even where every cell looks like a number.
_IDENTIFIER = re.compile(r"path|file|name|region|nodule|mask|label|class|group|patient|series_uid|(.*_)?id")

Rows = list[tuple[int, list[str]]]


def read_table(
    path: PathLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    numbers: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> "pd.DataFrame":
    """The named columns of a CSV, workbook or Parquet file, indexed by their row number in it.

    The header is the first row, on any sheet, that has all ``required`` names, whatever their case, spaces
    and punctuation; ``aliases`` gives other names for a column. Cells are text as typed, without the
    spaces around it, except in the ``numbers`` columns, where an empty cell is NaN.
    """
    path = _checked(path)
    spellings = {name: [name, *(aliases or {}).get(name, ())] for name in (*required, *optional)}
    nearest: tuple[int, int] = (-1, 0)
    seen: list[str] = []
    for rows, separator in _readings(path):
        for at, (_, cells) in enumerate(rows[:_MAX_TITLE_ROWS]):
            places = _places(cells, spellings)
            matched = len(places.keys() & set(required))
            if matched == len(required):
                return _frame(path, rows[at:], places, separator, numbers)
            if (matched, sum(map(bool, cells))) > nearest:
                nearest, seen = (matched, sum(map(bool, cells))), cells
    missing = [name for name in required if name not in _places(seen, spellings)]
    found = ", ".join(cell[:30] for cell in seen[:12]) or "nothing"
    raise InputError(
        f"{path}: has no column {', '.join(missing)} (found {found}). "
        f"Give it a header row with {', '.join(required)}."
    )


def read_feature_table(path: PathLike) -> "pd.DataFrame":
    """Every column of a table with one row a region: numbers as floats, identifiers and words as text.

    Names are put in lower case, with underscores. The sheets of a workbook that begin with the same column
    as its first are joined, so a workbook of ``ctlung features`` reads like its CSV.
    """
    path = _checked(path)
    tables = [(rows[_header_at(rows) :], separator) for rows, separator in _readings(path) if rows]
    if not tables:
        raise InputError(f"{path}: is empty. Give a table with a header row.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        tables = [table for table in tables if len(table[0]) > 1 and len(table[0][0][1]) > 1] or tables
    else:
        tables = [max(tables, key=lambda table: _regularity(table[0]))]
    frames = []
    for rows, separator in tables:
        places: dict[str, list[int]] = {}
        for place, cell in enumerate(rows[0][1]):
            if name := re.sub(r"\W+", "_", cell.casefold()).strip("_"):
                places.setdefault(name, []).append(place)
        frames.append(_frame(path, rows, places, separator, None))
    joined = frames[0]
    for frame in frames[1:]:
        if list(frame.columns[:1]) == list(joined.columns[:1]):
            joined = _join_sheet(joined, frame, path)
    return joined


def _join_sheet(joined: "pd.DataFrame", sheet: "pd.DataFrame", path: Path) -> "pd.DataFrame":
    """Rows are matched by their identifiers, because sorting or filtering one sheet leaves the others."""
    import pandas as pd

    keys = [name for name in sheet if name in joined and _IDENTIFIER.fullmatch(name) and name != "label"]
    new = sheet.drop(columns=[name for name in sheet if name in joined])
    keys = keys or [joined.columns[0]]
    wanted, have = (pd.MultiIndex.from_frame(frame[keys]) for frame in (joined, sheet))
    if not wanted.equals(have):
        if not have.is_unique or not wanted.isin(have).all():
            raise InputError(f"{path}: its sheets do not list the same rows. Make the same edits on each.")
        new = new.iloc[have.get_indexer(wanted)]
    return pd.concat([joined, new.set_axis(joined.index)], axis=1)


def _checked(path: PathLike) -> Path:
    path = existing(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give a CSV, xlsx or Parquet file.")
    _check_size(path, path.stat().st_size)
    return path


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: holds {size >> 20} MiB, past the limit of 1 GiB for a table. Split it.")


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _places(cells: list[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """Where each wanted column stands in a row, under the first of its spellings that occurs."""
    keys = list(map(_key, cells))
    places = {}
    for name, names in spellings.items():
        if spelled := next((key for key in map(_key, names) if key in keys), None):
            places[name] = [place for place, key in enumerate(keys) if key == spelled]
    return places


def _header_at(rows: Rows) -> int:
    """The first row that is about as full as the table's rows are."""
    filled = [sum(map(bool, cells)) for _, cells in rows[:_MAX_TITLE_ROWS]]
    return next(at for at, count in enumerate(filled) if count > max(filled) * 2 / 3 or count == max(filled))


def _regularity(rows: Rows) -> tuple[bool, int, int]:
    """The right separator splits the header, and most rows into as many cells as it."""
    width = len(rows[0][1])
    return width > 1, sum(len(cells) == width for _, cells in rows), width


def _frame(
    path: Path, rows: Rows, places: dict[str, list[int]], separator: str, numbers: Sequence[str] | None
) -> "pd.DataFrame":
    import pandas as pd

    header = rows[0][1]
    body = [(line, cells) for line, cells in rows[1:] if cells != header]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}: row {line} has {len(cells)} cells and the header {len(header)}. "
                f"Put quotes around values that hold {separator!r}, or save it as xlsx."
            )
        cells += [""] * (len(header) - len(cells))
    columns: dict[str, object] = {}
    texts = {}
    for name, (place, *others) in places.items():
        texts[name] = [cells[place] for _, cells in body]
        if any(cells[other] != cells[place] for other in others for _, cells in body):
            raise InputError(f"{path}: has two different columns named {header[place]}. Rename one.")
    if numbers is None:
        numbers = [name for name in texts if not _IDENTIFIER.fullmatch(name) and mostly_numbers(texts[name])]
    lines = [line for line, _ in body]
    columns.update(parse_numbers({n: texts[n] for n in numbers if n in texts}, lines, separator, path))
    for name in texts.keys() - columns.keys():
        cells = [ESCAPED_FORMULA.sub("", text) for text in texts[name]] if separator else texts[name]
        columns[name] = pd.array(cells, dtype="str")
    return pd.DataFrame({name: columns[name] for name in texts}, index=pd.Index(lines, name="row"))


def _readings(path: Path) -> Iterator[tuple[Rows, str]]:
    """The numbered, non-empty rows of each sheet, or of a text file under each separator that it has."""
    for grid, separator in _grids(path):
        rows = ((line, [cell.strip() for cell in cells]) for line, cells in enumerate(grid, 1))
        yield [(line, cells) for line, cells in rows if any(cells)], separator


def _grids(path: Path) -> Iterator[tuple[Sequence[Sequence[str]], str]]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from ((sheet, "") for sheet in _sheets(path))
    elif path.suffix.lower() == ".parquet":
        yield _parquet(path), ""
    else:
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
        faults = []
        separators = [separator for separator in ",;\t|" if separator in text[:20_000]] or [","]
        for separator in separators:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            try:
                grid = list(reader)
            except csv.Error:
                grid = [['"']]
            # An unclosed quote swallows the rest of the file into one cell.
            if grid and grid[-1] and text.count('"') % 2 and re.search(r'\n.|^"$', grid[-1][-1]):
                faults.append(len(grid))
            else:
                yield grid, separator
        if faults:
            raise InputError(f"{path}: a quote opens in row {faults[0]} and never closes. Remove it.")


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                yield [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is not a readable workbook ({error}). Save it again as xlsx.") from error


def _parquet(path: Path) -> list[list[str]]:
    from pyarrow import ArrowException, parquet

    try:
        table = parquet.read_table(path)
    except ArrowException as error:
        raise InputError(f"{path}: is not a readable Parquet file. Write it again.") from error
    columns = [list(map(_as_text, column.to_pylist())) for column in table.columns]
    return [table.column_names, *map(list, zip(*columns, strict=True))]


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
