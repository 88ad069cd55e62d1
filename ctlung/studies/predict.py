"""Apply a model to images or to a feature table."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from ctlung._types import checks_types
from ctlung.batch.runner import check_workers
from ctlung.features.origins import NODULES, origin_of
from ctlung.inputs.cases import Cases
from ctlung.inputs.options import (
    ImageKeywords,
    MarkOptions,
    given,
    options_from,
    refuse_options,
    require_keywords,
)
from ctlung.inputs.search import FoundImages
from ctlung.inputs.spreadsheet import Source
from ctlung.io.files import PathLike
from ctlung.io.options import LoadOptions
from ctlung.learning.class_names import is_negative, malignant_class
from ctlung.learning.model import Model, load_model
from ctlung.nodules.malignancy.scoring import SHIPPED, load_malignancy_model
from ctlung.studies.rows.columns import probability_columns
from ctlung.studies.rows.fitness import misfits, require_origin
from ctlung.studies.rows.measuring import read_columns, read_nodules
from ctlung.studies.rows.reading import find_input, pictures_in, require_scans_for, with_looks

# What says which of a scan's findings it was judged by, besides the finding's number.
_PLACE = ["x_mm", "y_mm", "z_mm", "diameter_mm"]


@checks_types
def predict(model: Model | PathLike, source: Source, **keywords: Unpack[ImageKeywords]) -> pd.DataFrame:
    """Label each region, slice or table row with a model.

    Images are measured as the model's training rows were. A scan without marks is judged by the most
    suspicious of its findings that are not doubtful.

    Parameters
    ----------
    model : Model, path or str
        A study's model.npz or its folder, or a shipped model: "best", "iteo" or "modular".
    source : path or DataFrame
        What a study takes; labels are not needed.
    masks, points, annotations, regions, rescale, bridge_gaps, spacing_mm, orientation, workers
        As in `ctlung.feature_table`.

    Returns
    -------
    DataFrame
        ``path``, ``label`` and ``probability_<class>``. The label follows the model's ``threshold``. If a
        path has several rows, ``region`` tells them apart; a finding also has its place and diameter. What
        cannot be read, is almost empty or is unlike what the model learned from keeps a row without a label,
        and a last column, ``problem``, says why.

    Raises
    ------
    InputError
        If the model cannot be applied to the input, or an option does not apply to either.
    """
    require_keywords("predict", keywords, ImageKeywords)
    marks, loading = options_from(keywords, MarkOptions), options_from(keywords, LoadOptions)
    workers = keywords.get("workers")
    check_workers(workers, None)
    model = _loaded(model)
    found = find_input(source, marks)
    require_scans_for(loading, found)
    is_of_cores = "core_measurement" in model.settings
    require_origin(
        found, NODULES if is_of_cores else origin_of(model.settings, model.trained_on), "the model"
    )
    if model.settings.get("whole_images"):
        finding = f"{found.root}: is judged in whole slices by this model"
        refuse_options(given(marks), finding, "give a model of marked regions")

    pictures = pictures_in(found)
    found = pictures.found if pictures else found
    if "backbone" in model.settings and isinstance(found, FoundImages):
        from ctlung.studies.deep.features import deep_features

        cases = deep_features(model, found, loading, workers)
    elif is_of_cores and isinstance(found, FoundImages):
        scorer = load_malignancy_model(model)
        model, cases = scorer.model, read_nodules(found, scorer, loading, workers)
    else:
        cases = read_columns(found, model.columns, model.settings, loading, workers, detect=True)
    return _predictions(model, with_looks(cases, pictures))


def _loaded(model: Model | PathLike) -> Model:
    if isinstance(model, str) and model.casefold() in SHIPPED:
        shipped = load_malignancy_model(model).model
        return replace(shipped, settings={**shipped.settings, "input": NODULES})
    if not isinstance(model, Model):
        path = Path(model).expanduser()
        model = load_model(path / "model.npz" if path.is_dir() else path)
    model.require_true_labels("The model")
    return model


def _predictions(model: Model, cases: Cases) -> pd.DataFrame:
    problems = np.array(misfits(cases, model.settings))
    is_fit = problems == ""
    probabilities = np.full((len(problems), len(model.classes)), np.nan)
    if is_fit.any():
        probabilities[is_fit] = model.predict_proba(cases.table[is_fit])
    table = cases.table[["path", "region"]].assign(
        label=np.where(is_fit, model.labels_for(probabilities).astype(str), ""),
        **probability_columns(model.classes, probabilities),
    )
    are_findings = cases.is_of_images and cases.table["score"].notna().any()
    table = table.assign(**(cases.table[_PLACE] if are_findings else {}), problem=problems)
    if are_findings:
        table = table[_is_deciding(cases.table, _suspicion(model, probabilities))]
    if cases.failures:
        failed = pd.DataFrame(cases.failures, columns=["path", "region", "problem"]).assign(label="")
        table = pd.concat([table, failed])
    if table["path"].is_unique and not are_findings:
        table = table.drop(columns="region")
    if not any(table["problem"]):
        table = table.drop(columns="problem")
    return table.reset_index(drop=True)


def _suspicion(model: Model, probabilities: np.ndarray) -> np.ndarray:
    """The probability of the malignant or positive class, or else of all that are not named as harmless."""
    positive = model.settings.get("positive")
    index = malignant_class(model.classes, positive)
    if index is None and positive is not None:
        index = model.positive_index
    suspicious = [at for at, name in enumerate(model.classes) if not is_negative(name)]
    # Where every class counts, all findings tie at 1, and the detector's best comes first.
    return probabilities[:, suspicious if index is None else [index]].sum(axis=1).round(9)


def _is_deciding(rows: pd.DataFrame, suspicion: np.ndarray) -> np.ndarray:
    """Every marked region, and of each other scan the most suspicious finding."""
    rows = rows.assign(suspicion=np.nan_to_num(suspicion, nan=-1)).reset_index(drop=True)
    worst = rows[rows["score"].notna()].groupby(["path", "series_uid"])["suspicion"].idxmax()
    return (rows["score"].isna() | rows.index.isin(worst)).to_numpy()
