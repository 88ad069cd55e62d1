"""Tables that give paths a label or a group. A folder's entry holds for everything in it."""

import posixpath
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd

from ctlung._text import folded
from ctlung.errors import InputError
from ctlung.inputs.cases import Cases
from ctlung.inputs.problems import shown
from ctlung.io.files import PathLike
from ctlung.io.tables.reading import read_table


class _Entry(NamedTuple):
    region: str
    value: str


def read_path_table(file: PathLike, column: str) -> pd.DataFrame:
    """Its columns ``path``, ``region`` ("" if it has none) and ``column``."""
    table = read_table(file, ["path", column], ["region"])
    return table.reindex(columns=["path", "region", column], fill_value="")


def look_up(cases: Cases, file: PathLike, column: str) -> tuple[list[str], list[str]]:
    """Each row's value, or "" if it has none; and the table's paths that no row took."""
    root = _path_key(str(cases.root.absolute())) + "/"
    entries: dict[str, list[_Entry]] = {}
    for path, region, value in read_path_table(file, column).itertuples(index=False):
        if path and value:
            entries.setdefault(_path_key(path).removeprefix(root), []).append(_Entry(region, value))

    values, used = [], set()
    for path, region, mask in cases.table.reindex(columns=["path", "region", "mask"]).fillna("").to_numpy():
        own = PurePosixPath(_path_key(path))
        # The table may list a region's mask file in place of the image.
        nearest_first = [
            str(own),
            *(_path_key(str(name)) for name in (region, mask) if name),
            *map(str, own.parents),
        ]
        key = next((key for key in nearest_first if key in entries), None)
        if key is None:
            values.append("")
            continue
        used.add(key)
        found = entries[key]
        if not _agree(found):
            found = [entry for entry in found if region and folded(entry.region) == folded(region)]
        if not _agree(found):
            raise InputError(f"{file}: gives {path} more than one {column}. Keep one.")
        values.append(found[0].value)
    if not used:
        raise InputError(
            f"{file}: none of its paths is in {cases.root}. Write them relative to it, as in "
            f"{cases.table['path'].iloc[0]}."
        )
    return values, [shown(key) for key in entries if key not in used]


def _agree(entries: list[_Entry]) -> bool:
    return len({folded(entry.value) for entry in entries}) == 1


def _path_key(path: str) -> str:
    return folded(posixpath.normpath(path.replace("\\", "/")))
