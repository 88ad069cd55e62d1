"""From what the user names to the labelled, grouped rows of a study and of its second collection."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ctlung.errors import InputError
from ctlung.features.sets import SETS, GlcmSettings, sets_of
from ctlung.inputs.cases import Cases, classes_of, names_in, some_of, with_groups, with_labels
from ctlung.io.files import PathLike, existing
from ctlung.io.hounsfield import Rescale
from ctlung.io.tables.reading import read_table
from ctlung.learning.model import find_columns
from ctlung.studies.images import ImageReader
from ctlung.studies.tables import (
    SETS_WITH_LEVELS,
    Source,
    feature_columns,
    is_table,
    read_spreadsheet,
)


def require_inputs(
    source: Source,
    labels: PathLike | None,
    groups: PathLike | None,
    test: Source | None,
    test_labels: PathLike | None,
    test_groups: PathLike | None,
) -> None:
    """Refuse a mistyped path, or a table without its columns, before the long work starts."""
    for path in (source, test):
        if isinstance(path, str | os.PathLike):
            existing(path)
    if test is None and (test_labels or test_groups):
        raise InputError(
            f"{test_labels or test_groups}: describes a second collection, but none is given. Add --test."
        )
    for table, column in [
        (labels, "label"),
        (groups, "group"),
        (test_labels, "label"),
        (test_groups, "group"),
    ]:
        if table is not None:
            read_table(table, ["path", column])


def read_cases(
    source: Source,
    reader: ImageReader,
    preferred: Sequence[Sequence[str]],
    columns: Sequence[str] | None,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    workers: int | None = None,
) -> Cases:
    """Images measured by ``reader``, or a spreadsheet with the `feature_columns` of the other arguments."""
    cases = (
        read_spreadsheet(source)
        if is_table(source)
        else reader.read(source, masks, points, annotations, workers)
    )
    features = feature_columns(cases, preferred, names_in(columns or ()))
    if is_table(source):
        cases = cases.noting(f"The features are {len(features)} column(s): {some_of(features)}.")
    return with_features(cases, features)


def read_like(
    source: Source,
    columns: Sequence[str],
    settings: Mapping[str, Any],
    *,
    detect: bool = False,
    rescale: Rescale | None = None,
    bridge_gaps: bool = False,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    workers: int | None = None,
) -> Cases:
    """Rows with the ``columns`` of a model, measured with its ``settings``."""
    if is_table(source):
        cases = read_spreadsheet(source)
        ours, theirs = glcm_of(settings), glcm_of(cases.settings)
        if "glcm" in cases.settings and ours != theirs and SETS_WITH_LEVELS & set(sets_of(columns)):
            raise InputError(
                f"{cases.root}: was measured with {theirs}, but the model needs {ours}. Measure it again."
            )
    else:
        sets = tuple(sets_of(columns))
        measurable = {"diameter_mm", *(name for each in sets for name in SETS[each].names)}
        if foreign := [name for name in columns if name not in measurable] or ([] if sets else list(columns)):
            raise InputError(
                f"{source}: is no table, and the model needs columns that cannot be measured from images, "
                f"such as {foreign[0]}. Give a spreadsheet that has them."
            )
        reader = ImageReader(
            sets, bool(settings.get("whole_images")), detect, glcm_of(settings), rescale, bridge_gaps
        )
        cases = reader.read(source, masks, points, annotations, workers)
    return with_features(cases, tuple(columns))


def glcm_of(settings: Mapping[str, Any]) -> GlcmSettings:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return GlcmSettings(**{name: frozen(value) for name, value in settings.get("glcm", {}).items()})


def with_features(cases: Cases, features: tuple[str, ...]) -> Cases:
    """Find the columns by name, and check that they hold numbers."""
    columns = {}
    for name, found in zip(features, find_columns(features, list(cases.table)), strict=True):
        given = cases.table[found]
        values = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
        wrong = np.isinf(values) | (
            np.isnan(values) & given.notna().to_numpy() & (given != "").to_numpy(bool, na_value=False)
        )
        if wrong.any():
            raise InputError(
                f"{cases.root}: {found} is {given[wrong].iloc[0]} for {cases.table['path'][wrong].iloc[0]}. "
                "Give a number, or leave the cell empty."
            )
        columns[name] = values
    return replace(cases.assign(**columns), features=features)


def unmeasured(cases: Cases) -> np.ndarray:
    return cases.table[list(cases.features)].isna().all(axis=1).to_numpy() & bool(cases.features)


def prepare(
    cases: Cases,
    labels: PathLike | None = None,
    groups: PathLike | None = None,
    independent: bool = False,
    classes: Sequence[str] | None = None,
) -> Cases:
    """The rows that a study can use, with their labels and groups."""
    cases = with_labels(cases, labels, names_in(classes or ()))
    cases = cases.without(unmeasured(cases), "whose features are all empty")
    classes_of(cases)
    return with_groups(cases, groups, independent)


def prepare_test(
    test: Cases, training: Cases, labels: PathLike | None = None, groups: PathLike | None = None
) -> Cases:
    """`prepare` for a second collection. Its groups only widen the intervals, so they are not demanded."""
    test = with_labels(test, labels, classes_of(training))
    return with_groups(
        test.without(unmeasured(test), "whose features are all empty"), groups, independent=True
    )
