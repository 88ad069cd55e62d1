"""Give rows their labels, and tell the classes of a study."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctlung._text import folded
from ctlung.errors import InputError
from ctlung.inputs.cases import Cases, some_of
from ctlung.inputs.path_tables import look_up
from ctlung.io.files import PathLike
from ctlung.nodules.finding import DOUBTFUL

UNDECIDED = "indeterminate"
MAX_CLASSES = 50

_POSITIVE_WORDS = {"malignant", "cancer", "cancerous", "tumor", "tumour", "nodule", "abnormal", "positive"}
_NEGATIVE_WORDS = {"benign", "healthy", "normal", "negative", "control"}
_NEGATIONS = ("non", "no ", "no_", "no-", "not ", "not_")


def with_labels(cases: Cases, labels: PathLike | None = None, classes: Sequence[str] | None = None) -> Cases:
    """The rows that have a label: their own, or that of the table ``labels`` (path, label).

    Only ``classes`` are kept; by default all but "indeterminate" and "doubtful". Letter case does not tell
    classes apart.
    """
    given = cases.table["label"].tolist()
    if labels is not None:
        given, unused = look_up(cases, labels, "label")
        if unused:
            cases = cases.noting(
                f"{len(unused)} path(s) of {Path(labels).name} match nothing, such as {unused[0]}."
            )
    keys = np.array([folded(label) for label in given], str)
    if not any(given):
        raise InputError(
            f"{cases.root}: has no labels. Sort images into a folder for each class, name a spreadsheet's "
            "column label, or give --labels, a table with the columns path and label."
        )
    cases = cases.without(keys == "", "without a label")
    keys = keys[keys != ""]
    if not classes:
        # Of several spellings, the one in lower case sorts last.
        decided = {label for label in given if folded(label) not in (UNDECIDED, DOUBTFUL)}
        spelling = {folded(label): label for label in sorted(decided)}
    else:
        spelling = {folded(label): label for label in classes}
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


def positive_class(classes: list[str], wanted: str | None) -> str | None:
    """The class that sensitivity is about. With more than two there is none.

    It is the ``wanted`` one, or the one named like a disease, or else the last by name.
    """
    by_key = {folded(name): name for name in classes}
    if wanted is not None:
        if len(classes) > 2 or folded(wanted) not in by_key:
            raise InputError(
                f"positive is {wanted}, but it must be one of two classes. There are {', '.join(classes)}."
            )
        return by_key[folded(wanted)]
    return by_key[max(by_key, key=lambda key: (_suspicion(key), key))] if len(classes) == 2 else None


def _suspicion(name: str) -> int:
    """1 for a lower-case name that speaks of disease, -1 for one that denies it, and else 0."""
    words = set(name.replace("_", " ").replace("-", " ").split())
    if name.startswith(_NEGATIONS) or words & _NEGATIVE_WORDS:
        return -1
    return 1 if words & _POSITIVE_WORDS else 0
