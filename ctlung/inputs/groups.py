"""Keep what belongs together on one side of a split: within a study, and between two collections."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctlung._text import folded
from ctlung.errors import InputError
from ctlung.inputs.cases import Cases
from ctlung.inputs.path_tables import look_up
from ctlung.io.files import PathLike

# Among a few coarse features, equal rows are no sign of a copy.
_MIN_FEATURES_OF_A_COPY = 5


def with_groups(cases: Cases, groups: PathLike | None = None, independent: bool = False) -> Cases:
    """Number the groups that must stay on one side of a split.

    Rows are in one group if they share a patient, a series, a file, a value of their own column ``group``,
    or a group in the table ``groups`` (path, group). A row with neither patient nor group is refused, unless
    rows are ``independent``.
    """
    table = cases.table
    blank = [""] * len(table)
    listed = blank if groups is None else look_up(cases, groups, "group")[0]
    own = table["group"].tolist() if "group" in table else blank
    patients = table["patient_id"].tolist()
    if len(set(patients)) == 1 and patients[0] and (any(listed) or any(own) or independent):
        cases = cases.noting(f"Every row has the patient ID {patients[0]}, so it was not used for splitting.")
        patients = blank
    unknown = [
        path for path, *ties in zip(table["path"], patients, listed, own, strict=True) if not any(ties)
    ]
    if unknown and not independent:
        raise ungrouped(f"{groups}: gives no group" if groups else f"{cases.root}: names no patient", unknown)
    ties = [[folded(name) for name in names] for names in (patients, listed, own)]
    # One folder may hold the series of many patients.
    sources = [uid or path for uid, path in zip(table["series_uid"], table["path"], strict=True)]
    return cases.assign(group=_joined_groups([*ties, sources]))


def tied_by(cases: Cases, names: Sequence[str]) -> Cases:
    """Join the groups of rows that have the same name, such as a digest of their content."""
    return cases.assign(group=_joined_groups([cases.groups.astype(str).tolist(), names]))


def ungrouped(finding: str, paths: list[str]) -> InputError:
    """The refusal of rows that have no patient and no group."""
    return InputError(
        f"{finding} for {len(paths)} row(s), such as {paths[0]}, so one patient could be in both training "
        "and test. Give --groups, a table with the columns path and group; or --independent, if no two rows "
        "share a patient."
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
    graph = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def without_seen(test: Cases, training: Cases) -> Cases:
    """A second collection, less the patients and the rows that the first also holds."""
    patients = {folded(patient) for patient in training.table["patient_id"]} - {""}
    # One ID for all is what anonymising leaves, and names nobody.
    if len(patients) > 1:
        shared = np.array([folded(patient) in patients for patient in test.table["patient_id"]], bool)
        test = test.without(shared, "of the test collection whose patient is in the training one")
    rows = training.rows
    if rows.shape[1] >= _MIN_FEATURES_OF_A_COPY and np.any(rows % 1 > 0):
        seen = {row.tobytes() for row in np.nan_to_num(rows)}
        copied = [row.tobytes() in seen for row in np.nan_to_num(test.rows)]
        test = test.without(np.array(copied, bool), "of the test collection that repeat a training row")
    if test.table.empty:
        raise InputError(
            f"{test.root}: all its patients are also in {training.root}. Test on other patients."
        )
    return test
