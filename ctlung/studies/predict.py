"""Apply a study's model to images or to a feature table."""

from typing import Unpack

import numpy as np
import pandas as pd

from ctlung._types import checks_types
from ctlung.batch.runner import check_workers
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
from ctlung.learning.model import Model, load_model
from ctlung.studies.rows.columns import probability_columns
from ctlung.studies.rows.measuring import read_columns
from ctlung.studies.rows.reading import find_input, require_scans_for


@checks_types
def predict(model: Model | PathLike, source: Source, **keywords: Unpack[ImageKeywords]) -> pd.DataFrame:
    """Label each region, slice or table row with a study's model.

    Images are measured as the model's training rows were; a scan without marks gives its best detected
    nodule.

    Parameters
    ----------
    model : Model or path
        A study's model.npz.
    source : path or DataFrame
        What a study takes; labels are not needed.
    masks, points, annotations, regions, rescale, bridge_gaps, spacing_mm, orientation, workers
        As in `ctlung.feature_table`.

    Returns
    -------
    DataFrame
        ``path``, ``label`` and ``probability_<class>``. The label follows the model's ``threshold``. If a
        path has several rows, ``region`` tells them apart. What cannot be read or measured keeps a row
        without a label, and a last column, ``problem``, says why.

    Raises
    ------
    InputError
        If the model cannot be applied to the input, or an option does not apply to either.
    """
    require_keywords("predict", keywords, ImageKeywords)
    marks, loading = options_from(keywords, MarkOptions), options_from(keywords, LoadOptions)
    workers = keywords.get("workers")
    check_workers(workers, None)
    model = model if isinstance(model, Model) else load_model(model)
    found = find_input(source, marks)
    require_scans_for(loading, found)
    if model.settings.get("whole_images"):
        finding = f"{found.root}: is judged in whole slices by this model"
        refuse_options(given(marks), finding, "give a model of marked regions")

    if "backbone" in model.settings and isinstance(found, FoundImages):
        from ctlung.studies.deep.features import deep_features

        cases = deep_features(model, found, loading, workers)
    else:
        cases = read_columns(found, model.columns, model.settings, loading, workers, detect=True)
    return _predictions(model, cases)


def _predictions(model: Model, cases: Cases) -> pd.DataFrame:
    empty = cases.unmeasured
    probabilities = np.full((len(empty), len(model.classes)), np.nan)
    probabilities[~empty] = model.predict_proba(cases.table[~empty])
    table = cases.table[["path", "region"]].assign(
        label=np.where(empty, "", model.labels_for(probabilities).astype(str)),
        **probability_columns(model.classes, probabilities),
        problem=np.where(empty, "All its features are empty.", ""),
    )
    if cases.failures:
        failed = pd.DataFrame(cases.failures, columns=["path", "region", "problem"]).assign(label="")
        table = pd.concat([table, failed])
    if table["path"].is_unique:
        table = table.drop(columns="region")
    if not any(table["problem"]):
        table = table.drop(columns="problem")
    return table.reset_index(drop=True)
