"""Numbers as spreadsheets and people write them: decimal commas, grouped thousands, words for missing."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ctlung.errors import InputError

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# Typographic minus signs become "-", and apostrophes and narrow spaces between thousands go.
_TIDY = str.maketrans({"\u2212": "-", "\u2013": "-"} | dict.fromkeys("'\u2019\u00a0\u202f\u2009"))
# The full-width forms of East Asian keyboards become ASCII.
_TIDY |= dict(zip(range(ord("\uff01"), ord("\uff5e") + 1), range(ord("!"), ord("~") + 1), strict=True))
_SPACED_THOUSANDS = re.compile(r"(?<=\d) (?=\d{3}\b)")
_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(\d*|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{decimal}]\d*)?(e[+-]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}
# Such as 1,234: its mark may be the decimal one, or stand between thousands.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_SAMPLED_CELLS = 50
_MIN_NUMBER_FRACTION = 0.8
_MAX_QUOTED_CHARACTERS = 40


def _tidy(text: str, unit: str = "") -> str:
    text = _SPACED_THOUSANDS.sub("", text.translate(_TIDY).lower().removesuffix(unit).strip())
    return "" if text in _MISSING else text


def _marks(text: str) -> str:
    """The decimal marks with which a tidy cell is a number."""
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is meant as numbers, so that a stray word in it is an error and not a category."""
    filled = [text for text in map(_tidy, cells[:: len(cells) // _SAMPLED_CELLS + 1]) if text]
    return sum(bool(_marks(text)) for text in filled) > _MIN_NUMBER_FRACTION * len(filled) or not any(cells)


def parse_numbers(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], separator: str, source: object
) -> dict[str, np.ndarray]:
    """Columns of text as floats. The cells that can be read only one way settle what 1,234 means."""
    if not any("," in "".join(cells) for cells in columns.values()):
        try:
            plain = {name: np.array([c or "nan" for c in cells], float) for name, cells in columns.items()}
        except ValueError:
            pass
        else:
            if not any(np.isinf(values).any() for values in plain.values()):
                return plain

    units = {name: "mm" if name.endswith("_mm") else "" for name in columns}
    tidy = {name: [_tidy(cell, units[name]) for cell in cells] for name, cells in columns.items()}
    shown = {marks for cells in tidy.values() for marks in map(_marks, cells) if len(marks) == 1}
    if not shown and separator == ";":
        # Semicolons are used because the comma is the decimal mark.
        shown = {","}
    decimal = shown.pop() if len(shown) == 1 else ""

    def parse(name: str, at: int, text: str) -> float:
        marks = _marks(text)
        where = f"{source}: row {lines[at]}, column {name}: {columns[name][at][:_MAX_QUOTED_CHARACTERS]!r}"
        if not marks:
            raise InputError(f"{where} is not a number. Correct it, or empty the cell.")
        if ambiguous := _EITHER_WAY.fullmatch(text):
            marks = ambiguous["mark"]
            # A workbook has no separator, and its number cells come with a point.
            if marks != (decimal or ".") and (separator or marks == ","):
                raise InputError(
                    f"{where} may be a decimal or in thousands. Write all numbers with one decimal mark "
                    "and no thousands separator."
                )
        return float(text.replace("." if marks[0] == "," else ",", "").replace(",", "."))

    return {
        name: np.array([parse(name, at, text) if text else math.nan for at, text in enumerate(cells)])
        for name, cells in tidy.items()
    }
