"""Keep what belongs together on one side of a split: within a study, and between two collections."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctlung.errors import InputError
from ctlung.inputs.cases import Cases
from ctlung.inputs.path_tables import look_up
from ctlung.io.files import PathLike
from ctlung.io.tables.columns import patient_key

# A column whose name begins so holds further names of the rows' patients.
TIE_PREFIX = "also named by "


def with_groups(cases: Cases, groups: PathLike | None = None, independent: bool = False) -> Cases:
    """Number the groups that must stay on one side of a split.

    Rows are in one group if they share a patient, a series, a file, a value of their own column ``group``,
    or a group in the table ``groups`` (path, group). A row with neither patient nor group is refused, unless
    rows are ``independent``.
    """
    table = cases.table
    blank = [""] * len(table)
    listed = blank
    if groups is not None:
        found = look_up(cases, groups, "group")
        listed = found.values
        cases = _with_patients(cases, found.patients)
    cases = _with_patients(cases, table["listed_patient"].tolist() if "listed_patient" in table else blank)
    own = table["group"].tolist() if "group" in table else blank
    patients = cases.table["patient_id"].tolist()
    # One value for all names nobody.
    others = [cases.table[name].tolist() for name in cases.table if name.startswith(TIE_PREFIX)]
    others = [names for names in others if len(set(names) - {""}) > 1]
    if len(set(patients)) == 1 and patients[0] and (any(listed) or any(own) or others or independent):
        cases = cases.noting(f"Every row has the patient ID {patients[0]}, so it was not used for splitting.")
        patients = blank
    unknown = [
        path
        for path, *ties in zip(table["path"], patients, listed, own, *others, strict=True)
        if not any(ties)
    ]
    if unknown and not independent:
        raise ungrouped(f"{groups}: gives no group" if groups else f"{cases.root}: names no patient", unknown)
    ties = [list(map(patient_key, names)) for names in (patients, listed, own, *others)]
    # One folder may hold the series of many patients.
    sources = [uid or path for uid, path in zip(table["series_uid"], table["path"], strict=True)]
    return cases.assign(group=_joined_groups([*ties, sources]))


def _with_patients(cases: Cases, listed: list[str]) -> Cases:
    """A table of labels or groups names the patient of a row that has none, and ties the others too."""
    if not any(listed):
        return cases
    patients = [own or other for own, other in zip(cases.table["patient_id"], listed, strict=True)]
    return cases.assign(patient_id=patients, **{f"{TIE_PREFIX}table {cases.table.shape[1]}": listed})


def tied_by(cases: Cases, names: Sequence[str]) -> Cases:
    """Join the groups of rows that have the same name, such as a digest of their content."""
    return cases.assign(group=_joined_groups([cases.groups.astype(str).tolist(), names]))


def ungrouped(finding: str, paths: list[str]) -> InputError:
    """The refusal of rows that have no patient and no group."""
    return InputError(
        f"{finding} for {len(paths)} row(s), such as {paths[0]}, so one patient could be in both training "
        "and test. Give --groups, a table with the columns path and patient_id or group; or "
        "--independent, if no two rows share a patient."
    )


def _joined_groups(ties: Sequence[Sequence[str]]) -> np.ndarray:
    """A number for each row, equal for rows that any chain of shared, non-empty names connects.

    Each item of ``ties`` is one kind of name, such as the patient, for every row.
    """
    count = len(ties[0])
    edges = []
    for names in ties:
        first_row: dict[str, int] = {}
        edges += [(row, first_row.setdefault(name, row) if name else row) for row, name in enumerate(names)]
    return linked(np.array(edges), count)


def linked(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of ``count`` items, equal for those that a chain of pairs of indices connects."""
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def without_patients_of(test: Cases, training: Cases) -> Cases:
    """A second collection, less the patients and series that the first also holds under any name."""

    def names(cases: Cases, columns: list[str]) -> np.ndarray:
        return cases.table[columns].fillna("").map(patient_key).to_numpy(str)

    def columns(cases: Cases) -> list[str]:
        # Each collection may number its cases from 1.
        ties = [name for name in cases.table if name.startswith(TIE_PREFIX) and "case" not in name]
        # One ID for all is what anonymising leaves, and names nobody.
        return [name for name in ("patient_id", *ties) if cases is test or cases.table[name].nunique() > 1]

    seen = set(names(training, [*columns(training), "series_uid"]).ravel()) - {""}
    is_shared = np.array([not seen.isdisjoint(row) for row in names(test, [*columns(test), "series_uid"])])
    if is_shared.all():
        raise InputError(
            f"{test.root}: all its patients are also in {training.root}. Test on other patients."
        )
    return test.without(is_shared, "of the test collection whose patient is in the training one")
