"""Read the tables that users bring, as they really save them."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ctlung.errors import InputError
from ctlung.io.files import PathLike, existing
from ctlung.io.tables.columns import FEATURE_TABLE_IDENTIFIERS, bare_key, column_key, is_identifier
from ctlung.io.tables.numbers import mostly_numbers, parse_numbers
from ctlung.io.tables.writing import ESCAPED_FORMULA, PARQUET_SETTINGS_KEY, SETTINGS_HEADER

if TYPE_CHECKING:
    import pandas as pd

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 2**30
_MAX_TITLE_ROWS = 50
# A title or a note above the table fills fewer cells than this fraction of its widest row.
_MIN_HEADER_FRACTION = 2 / 3
_SEPARATORS = ",;\t|"
_SEPARATOR_SEARCH_CHARACTERS = 20_000
_MAX_QUOTED_CELLS = 12
_MAX_QUOTED_CHARACTERS = 30

# Each non-empty row's number in its file, and its cells.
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
    # The row that comes nearest to a header, for the message: by required names, then by filled cells.
    nearest = (-1, 0)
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
    found = ", ".join(cell[:_MAX_QUOTED_CHARACTERS] for cell in seen[:_MAX_QUOTED_CELLS]) or "nothing"
    raise InputError(
        f"{path}: has no column {', '.join(missing)} (found {found}). "
        f"Give it a header row with {', '.join(required)}."
    )


def read_feature_table(path: PathLike) -> "pd.DataFrame":
    """Every column of a table with one row a region: numbers as floats, identifiers and words as text.

    Names are put in lower case, with underscores. The sheets of a workbook that begin with the same column
    as its first are joined, so a workbook of ``ctlung features`` reads like its CSV.

    Parameters
    ----------
    path : path
        A CSV, workbook or Parquet file.

    Returns
    -------
    DataFrame
        Indexed by each row's number in the file. An empty cell is NaN among numbers, and "" among text.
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
            if name := column_key(cell):
                places.setdefault(name, []).append(place)
        frames.append(_frame(path, rows, places, separator, None))
    joined = frames[0]
    for frame in frames[1:]:
        if list(frame.columns[:1]) == list(joined.columns[:1]):
            joined = _join_sheet(joined, frame, path)
    return joined


def read_settings(path: Path) -> dict[str, str]:
    """The settings that ctlung recorded in a workbook or Parquet file. Other tables have none."""
    if path.suffix.lower() == ".parquet":
        from pyarrow.parquet import read_schema

        return json.loads((read_schema(path).metadata or {}).get(PARQUET_SETTINGS_KEY, "{}"))
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        with suppress(InputError):
            return dict(read_table(path, SETTINGS_HEADER).to_numpy())
    return {}


def _join_sheet(joined: "pd.DataFrame", sheet: "pd.DataFrame", path: Path) -> "pd.DataFrame":
    """Rows are matched by their identifiers, because sorting or filtering one sheet leaves the others."""
    import pandas as pd

    # People correct a label on the first sheet alone, so its aliases count only if nothing else will do.
    identifiers = [name for name in sheet if name in joined and is_identifier(name) and name != "label"]
    keys = [name for name in identifiers if name not in FEATURE_TABLE_IDENTIFIERS["label"]]
    if not keys or joined.duplicated(keys).any():
        keys = list(dict.fromkeys([joined.columns[0], *identifiers]))
    new = sheet.drop(columns=[name for name in sheet if name in joined])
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


def _places(cells: list[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """Where each wanted column stands in a row, under the first of its spellings that occurs."""
    keys = list(map(bare_key, cells))
    places = {}
    for name, names in spellings.items():
        if spelled := next((key for key in map(bare_key, names) if key in keys), None):
            places[name] = [place for place, key in enumerate(keys) if key == spelled]
    return places


def _header_at(rows: Rows) -> int:
    """The first row that is about as full as the table's rows are."""
    filled = [sum(map(bool, cells)) for _, cells in rows[:_MAX_TITLE_ROWS]]
    return next(at for at, count in enumerate(filled) if count > _MIN_HEADER_FRACTION * max(filled))


def _regularity(rows: Rows) -> tuple[bool, int, int]:
    """The right separator splits the header, and most rows into as many cells as it."""
    width = len(rows[0][1])
    return width > 1, sum(len(cells) == width for _, cells in rows), width


def _frame(
    path: Path, rows: Rows, places: dict[str, list[int]], separator: str, numbers: Sequence[str] | None
) -> "pd.DataFrame":
    """The columns at ``places`` of rows that start with the header. Without ``numbers``, the cells decide."""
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
        numbers = [name for name in texts if not is_identifier(name) and mostly_numbers(texts[name])]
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
        yield from _text_grids(path)


def _text_grids(path: Path) -> Iterator[tuple[list[list[str]], str]]:
    """The file's cells under each separator that it holds."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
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


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                yield [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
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
