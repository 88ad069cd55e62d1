"""Tables that give a label or a group to paths, series or patients. A folder's entry holds for all in it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd

from ctlung._text import folded
from ctlung.errors import InputError
from ctlung.inputs.cases import Cases
from ctlung.inputs.problems import shown
from ctlung.io.files import PathLike
from ctlung.io.tables.columns import holds_predictions, patient_columns, patient_key
from ctlung.io.tables.reading import MissingColumnError, read_table

_KEYS = ["path", "series_uid", "patient_id"]
_ALIASES = {
    "path": ("file", "filename", "image"),
    "series_uid": ("SeriesInstanceUID",),
    "region": ("nodule", "nodule_id", "lesion", "roi"),
    "label": ("diagnosis", "class", "target"),
}
# Such a column may hold a patient or a file's name, and both are looked for.
_VAGUE_KEYS = ("id", "name")
_END_OF_WORD = re.compile(r"(?<=[^\W_])(?=[\W_]|$)")


class _Entry(NamedTuple):
    region: str
    value: str
    patient: str


class LookedUp(NamedTuple):
    """Each row's value and the patient that the table names, or ""; and the keys that no row took."""

    values: list[str]
    patients: list[str]
    unused: list[str]


def read_path_table(file: PathLike, column: str) -> pd.DataFrame:
    """The columns path, series_uid, patient_id, region and ``column``, with "" for what it lacks."""
    optional = ["path", "series_uid", "region"]
    try:
        table = read_table(file, [column], optional, aliases=_ALIASES, others=True)
    except MissingColumnError:
        if column != "group":
            raise
        # A table that says whose each file is gives the groups.
        table = read_table(file, ["path"], optional, aliases=_ALIASES, others=True).assign(group="")
        if not patient_columns(table):
            raise
    if table.empty:
        raise InputError(f"{file}: has no rows below its header. Add one for each patient or path.")
    if column == "label" and holds_predictions(table, table["label"]):
        truth = next((name for name in _ALIASES["label"] if name in table), None)
        if truth is None:
            raise InputError(
                f"{file}: its column label holds what ctlung predicted. Add one named diagnosis."
            )
        table["label"] = table[truth]
    patients = patient_columns(table) or [
        name for name in _VAGUE_KEYS if name in table and "path" not in table
    ]
    if patients:
        table["patient_id"] = table[patients[0]]
    if not set(_KEYS).intersection(table):
        raise InputError(
            f"{file}: has no column path, patient_id or series_uid. Add one, to say whose each {column} is."
        )
    return table.reindex(columns=[*_KEYS, "region", column], fill_value="")


def look_up(cases: Cases, file: PathLike, column: str) -> LookedUp:
    """A row takes the nearest entry that speaks of it: of its own file, series, folder or patient."""
    root = _path_key(str(cases.root.absolute())) + "/"
    entries: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
    for path, series_uid, patient, region, value in read_path_table(file, column).to_numpy():
        keys = {
            "path": path and _path_key(path).removeprefix(root),
            "series": series_uid,
            "patient": patient_key(patient),
        }
        if key := next((key for key in keys.items() if key[1]), None):
            entries[key].append(_Entry(folded(region), value, patient))

    result, used = LookedUp([], [], []), set()
    rows = cases.table.reindex(columns=[*_KEYS, "region", "mask"]).astype(object).fillna("").astype(str)
    for path, series_uid, patient, region, mask in rows.to_numpy():
        found: list[_Entry] = []
        for key in _keys_of(path, series_uid, patient, (region, mask)):
            if key in entries:
                used.add(key)
                if found := _about(entries[key], region, mask):
                    break
        # A blank beside a label, with nothing to say whose each is, must not take that label.
        if len({folded(entry.value) for entry in found}) > 1:
            raise InputError(
                f"{file}: gives {path} more than one {column}, or a blank beside one. Keep one, or tell "
                "its regions apart in a column named region."
            )
        result.values.append(found[0].value if found else "")
        result.patients.append(found[0].patient if found else "")
    if not used:
        raise InputError(
            f"{file}: none of its paths or patients is in {cases.root}. Write paths relative to it, as in "
            f"{cases.table['path'].iloc[0]}."
        )
    result.unused.extend(shown(name) for kind, name in entries if (kind, name) not in used)
    return result


def _keys_of(path: str, series_uid: str, patient: str, marks: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """What a table may call a row, the nearest first. It may list a region's mask file for the image."""
    own = PurePosixPath(_path_key(path))
    yield "path", str(own)
    yield from (("path", _path_key(name)) for name in marks if name)
    yield "series", series_uid
    yield from (("path", str(folder)) for folder in own.parents)
    yield "patient", patient_key(patient)
    if not patient:
        # A file without a patient ID has it as its name or a folder's, or at the start of one.
        for part in reversed(own.parts):
            ends = [found.start() for found in _END_OF_WORD.finditer(part)]
            yield from (("patient", patient_key(part[:end])) for end in reversed(ends))


def _about(entries: list[_Entry], region: str, mask: str) -> list[_Entry]:
    """The entries for one region of an image: those that name it, or else those that name none."""
    # `analyze` calls it 2 where `features` calls it "nodule 2".
    names = {folded(region), folded(region).removeprefix("nodule "), f"nodule {region}", folded(mask)} - {""}
    own = [entry for entry in entries if entry.region in names]
    return own or [entry for entry in entries if not (entry.region and region)]


def _path_key(path: str) -> str:
    return folded(posixpath.normpath(path.replace("\\", "/")))
