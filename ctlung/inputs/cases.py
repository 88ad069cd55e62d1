"""Give the rows of a study their labels and their groups."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctlung.errors import InputError
from ctlung.inputs.regions import Problem
from ctlung.io.files import PathLike
from ctlung.io.tables.reading import read_table

UNDECIDED = "indeterminate"
MAX_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Cases:
    """The rows of a study.

    ``table`` has the text columns ``path`` (relative to ``root``), ``patient_id`` and ``label``, each ""
    where unknown, and may have ``region`` and ``diameter_mm``. `with_groups` adds ``group``. ``features``
    names the columns to learn from, ``notes`` what was left out, and ``failures`` what could not be read.
    ``settings`` says how the features were measured, and goes into the model.
    """

    root: Path
    table: pd.DataFrame
    features: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    failures: tuple[Problem, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> np.ndarray:
        return self.table[list(self.features)].to_numpy(float)

    @property
    def labels(self) -> np.ndarray:
        return self.table["label"].to_numpy(str)

    @property
    def groups(self) -> np.ndarray:
        return self.table["group"].to_numpy()

    def take(self, rows: np.ndarray) -> "Cases":
        return replace(self, table=self.table.iloc[rows])

    def assign(self, **columns: object) -> "Cases":
        return replace(
            self,
            table=pd.concat(
                [
                    self.table.drop(columns=list(columns), errors="ignore"),
                    pd.DataFrame(columns, index=self.table.index),
                ],
                axis=1,
            ),
        )

    def noting(self, note: str) -> "Cases":
        return replace(self, notes=(*self.notes, note))

    def without(self, dropped: np.ndarray, reason: str) -> "Cases":
        if not dropped.any():
            return self
        first = self.table["path"].to_numpy()[dropped][0]
        return self.take(~dropped).noting(f"Left out {dropped.sum()} row(s) {reason}, such as {first}.")


def names_in(given: str | Sequence[str]) -> tuple[str, ...]:
    """Names given as a list, or with commas between."""
    names = (name.strip() for name in ",".join([given] if isinstance(given, str) else given).split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def with_labels(cases: Cases, labels: PathLike | None = None, classes: Sequence[str] | None = None) -> Cases:
    """The rows that have a label: their own, or that of the table ``labels`` (path, label).

    Only ``classes`` are kept; by default all but "indeterminate". Letter case does not tell classes apart.
    """
    given = cases.table["label"].tolist()
    if labels is not None:
        given, cases = _looked_up(cases, labels, "label")
    keys = np.array([label.casefold() for label in given], str)
    if not any(given):
        raise InputError(
            f"{cases.root}: has no labels. Sort images into a folder for each class, name a spreadsheet's "
            "column label, or give --labels, a table with the columns path and label."
        )
    cases = cases.without(keys == "", "without a label")
    keys = keys[keys != ""]
    if not classes:
        # Of several spellings, the one in lower case sorts last.
        spelling = {label.casefold(): label for label in sorted(set(given)) if label.casefold() != UNDECIDED}
    else:
        spelling = {label.casefold(): label for label in classes}
    unwanted = ~np.isin(keys, list(spelling))
    cases = cases.without(unwanted, f"labelled {some_of(np.unique(keys[unwanted]).tolist())}")
    if cases.table.empty:
        raise InputError(
            f"{cases.root}: has only the labels {some_of(np.unique(keys).tolist())}. Check the labels."
        )
    return cases.assign(label=[spelling[key] for key in keys[~unwanted]])


def classes_of(cases: Cases) -> list[str]:
    """The sorted classes, if a study can be made of them."""
    classes = np.unique(cases.labels).tolist()
    if len(classes) < 2:
        raise InputError(f"{cases.root}: has only the class {classes[0]}. A study needs two or more.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{cases.root}: has {len(classes)} classes, past the limit of {MAX_CLASSES}. If its folders are "
            "patients and not classes, give --labels."
        )
    return classes


def with_groups(cases: Cases, groups: PathLike | None = None, independent: bool = False) -> Cases:
    """Number the groups that must stay on one side of a split.

    Rows are in one group if they share a patient, a series, a file, or a group in the table ``groups``
    (path, group). A row with neither patient nor group is refused, unless rows are ``independent``.
    """
    table = cases.table
    named, cases = ([""] * len(table), cases) if groups is None else _looked_up(cases, groups, "group")
    own, series = (
        table.reindex(columns=["group", "series_uid"], fill_value="")
        .fillna("")
        .astype(str)
        .to_numpy()
        .T.tolist()
    )
    patients = table["patient_id"].tolist()
    if len(set(patients)) == 1 and patients[0] and (any(named) or any(own) or independent):
        cases = cases.noting(f"Every row has the patient ID {patients[0]}, so it was not used for splitting.")
        patients = [""] * len(table)
    unknown = [path for path, *ties in zip(table["path"], patients, named, own, strict=True) if not any(ties)]
    if unknown and not independent:
        raise ungrouped(f"{groups}: gives no group" if groups else f"{cases.root}: names no patient", unknown)
    ties = [[tie.casefold() for tie in kind] for kind in (patients, named, own)]
    # One folder may hold the series of many patients.
    sources = [uid or path for uid, path in zip(series, table["path"], strict=True)]
    return cases.assign(group=joined_groups([*ties, sources]))


def ungrouped(finding: str, paths: list[str]) -> InputError:
    return InputError(
        f"{finding} for {len(paths)} row(s), such as {paths[0]}, so one patient could be in both training "
        "and test. Give --groups, a table with the columns path and group; or --independent, if no two rows "
        "share a patient."
    )


def joined_groups(kinds: list[list[str]]) -> np.ndarray:
    """A number for each row, equal for rows that any chain of shared, non-empty names connects."""
    count = len(kinds[0])
    first: dict[tuple[int, str], int] = {}
    edges = [
        (row, first.setdefault((kind, name), row) if name else row)
        for kind, names in enumerate(kinds)
        for row, name in enumerate(names)
    ]
    graph = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _looked_up(cases: Cases, file: PathLike, column: str) -> tuple[list[str], Cases]:
    """Each row's value in a table of paths. A folder's value holds for all that is in it."""
    listed = read_table(file, ["path", column], ["region"])
    regions = listed["region"] if "region" in listed else [""] * len(listed)
    root = _path_key(str(cases.root.absolute())) + "/"
    entries: dict[str, list[tuple[str, str]]] = {}
    for path, region, value in zip(listed["path"], regions, listed[column], strict=True):
        if path and value:
            entries.setdefault(_path_key(path).removeprefix(root), []).append((region, value))
    values, used = [], set()
    table = cases.table.reindex(columns=["path", "region"]).fillna("").astype(str)
    for path, region in table.itertuples(index=False):
        own = PurePosixPath(_path_key(path))
        key = next(
            (key for key in map(str, [own, _path_key(region or path), *own.parents]) if key in entries), ""
        )
        used.add(key)
        found = entries.get(key, [("", "")])
        if len({value.casefold() for _, value in found}) > 1:
            found = [entry for entry in found if region and entry[0] == region]
            if len({value.casefold() for _, value in found}) != 1:
                raise InputError(f"{file}: gives {path} more than one {column}. Keep one.")
        values.append(found[0][1])
    unused = [key for key in entries if key not in used]
    if not any(values):
        raise InputError(
            f"{file}: none of its paths is in {cases.root}. Write them relative to it, as in "
            f"{cases.table['path'].iloc[0]}."
        )
    if unused and column == "label":
        cases = cases.noting(
            f"{len(unused)} path(s) of {Path(file).name} match nothing, such as {unused[0]}."
        )
    return values, cases


def _path_key(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).casefold()


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (" and others" if len(names) > 5 else "")
