"""Give rows their labels, and tell the classes of a study."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from ctlung._text import fits, folded
from ctlung.errors import InputError
from ctlung.inputs.cases import Cases, some_of
from ctlung.inputs.path_tables import look_up
from ctlung.inputs.search import SPLIT_FOLDERS
from ctlung.io.files import PathLike
from ctlung.learning.class_names import begins_with, known_positive, likely_pairs
from ctlung.nodules.finding import DOUBTFUL

UNDECIDED = "indeterminate"
MAX_CLASSES = 50


def with_labels(cases: Cases, labels: PathLike | None, merges: Sequence[str]) -> Cases:
    """Each row with its own label or that of the table ``labels``, merged, or with "" if it has none."""
    if labels is not None:
        found = look_up(cases, labels, "label")
        cases = cases.assign(label=found.values, listed_patient=found.patients)
        if found.unused:
            cases = cases.noting(
                f"{len(found.unused)} row(s) of {Path(labels).name} match nothing, such as {found.unused[0]}."
            )
    elif cases.labels_are_predicted:
        raise InputError(
            f"{cases.root}: its column label holds what ctlung predicted, which is no truth to learn from. "
            "Add a column named diagnosis, or give --labels."
        )
    if not any(cases.labels):
        raise InputError(
            f"{cases.root}: has no labels. Sort images into a folder for each class, name a spreadsheet's "
            "column label, or give --labels, a table with the columns label and path or patient_id."
        )
    merged = {label: _merged(label, merges) for label in set(cases.labels.tolist())}
    return cases.assign(label=[merged[label] for label in cases.labels.tolist()])


def _merged(label: str, merges: Sequence[str]) -> str:
    """A merge is ``NAME``, which takes the labels that begin with it, or ``NAME=PATTERN,PATTERN``."""
    for name, has_patterns, patterns in (merge.partition("=") for merge in merges if label):
        is_taken = any(fits(label, each) for each in patterns.split(",")) if has_patterns else False
        if is_taken or (not has_patterns and begins_with(label, name)):
            return name.strip()
    return label


def require_merged(merges: Sequence[str], labels: Sequence[str]) -> None:
    """Refuse a merge that took no label, which is a slip."""
    for merge in merges:
        if merge.partition("=")[0].strip() not in set(labels) - {""}:
            raise InputError(
                f"No label fits the merge {merge!r}; there are {some_of(sorted(set(labels) - {''}))}. "
                "Give a class's first words, or NAME=PATTERN,PATTERN."
            )


def in_classes(cases: Cases, classes: Sequence[str]) -> Cases:
    """The rows of ``classes``; by default of all but "indeterminate" and "doubtful".

    Letter case does not tell classes apart.
    """
    given = cases.labels.tolist()
    keys = np.array([folded(label) for label in given], str)
    cases = cases.without(keys == "", "without a label")
    keys = keys[keys != ""]
    # Of several spellings, the one in lower case sorts last.
    spelling = {folded(label): label for label in classes or sorted(decided(given))}
    unwanted = ~np.isin(keys, list(spelling))
    cases = cases.without(unwanted, f"labelled {some_of(np.unique(keys[unwanted]).tolist())}")
    if cases.table.empty:
        raise InputError(
            f"{cases.root}: has only the labels {some_of(np.unique(keys).tolist())}. Check the labels."
        )
    return cases.assign(label=[spelling[key] for key in keys[~unwanted]])


def decided(labels: Sequence[str]) -> set[str]:
    """The labels that name a class."""
    return {label for label in labels if folded(label) not in ("", UNDECIDED, DOUBTFUL)}


def require_one_spelling(
    root: object, labels: Sequence[str], paths: Sequence[str], test: Sequence[str]
) -> None:
    """Refuse labels that are probably other names of one class. ``test`` are a second collection's."""
    own, tested = ({folded(label): label for label in decided(each)} for each in (labels, test))
    if len(own | tested) > MAX_CLASSES:
        return
    if pairs := likely_pairs(list((tested | own).values())):
        listed = "; ".join(f"{short} and {long}" for short, long in pairs)
        merges = dict.fromkeys(
            short if begins_with(long, short) else f"{short}={long}" for short, long in pairs
        )
        raise InputError(
            f"{root}: these labels are probably one class each: {listed}. Join them with --merge-classes "
            f"{shlex.join(merges)}, or if they do differ, name all classes with --classes."
        )
    strangers = [tested[key] for key in sorted(tested.keys() - own.keys())] or _of_one_split(labels, paths)
    if strangers:
        raise InputError(
            f"{root}: the labels {some_of(strangers)} are not on both sides of its split into training and "
            "test. Join each to its class with --merge-classes NAME=OTHER, or name the classes to keep with "
            "--classes."
        )


def _of_one_split(labels: Sequence[str], paths: Sequence[str]) -> list[str]:
    """If two folders such as train and test each have a class that the other lacks, those classes."""
    by_split: dict[str, set[str]] = defaultdict(set)
    for label, path in zip(labels, paths, strict=True):
        for split in SPLIT_FOLDERS.intersection(PurePosixPath(path.lower()).parts[:-1]):
            by_split[split] |= set(map(folded, decided([label])))
    for one in by_split.values():
        for other in by_split.values():
            if one - other and other - one:
                return sorted(one ^ other)
    return []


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
    """The class that sensitivity is about: the ``wanted`` one of two, or one named like a disease."""
    if wanted is None:
        return known_positive(classes)
    by_key = {folded(name): name for name in classes}
    if len(classes) > 2 or folded(wanted) not in by_key:
        raise InputError(
            f"positive is {wanted}, but it must be one of two classes. There are {', '.join(classes)}."
        )
    return by_key[folded(wanted)]
