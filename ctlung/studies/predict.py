"""Apply a study's model to images or to a feature table."""

from typing import Any

import numpy as np
import pandas as pd

from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.learning.model import Model, load_model
from ctlung.studies.preparing import read_like, unmeasured
from ctlung.studies.tables import Source, is_table


def predict(
    model: Model | PathLike,
    source: Source,
    *,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    rescale: Rescale | None = None,
    bridge_gaps: bool = False,
    workers: int | None = None,
) -> pd.DataFrame:
    """A row of ``path``, ``label`` and ``probability_<class>`` for each region, slice or table row.

    Images are measured as the model's training rows were; a scan without marks gives its best detected
    nodule. If a path has several rows, ``region`` tells them apart. What cannot be read or measured keeps
    a row without a label, and a last column, ``problem``, says why.

    Parameters
    ----------
    model : Model or path
        A study's model.npz.
    source : path or DataFrame
        What a study takes; labels are not needed.
    masks, points, annotations, rescale, bridge_gaps, workers
        As in `ctlung.feature_table`.
    """
    model = model if isinstance(model, Model) else load_model(model)
    marks = {"masks": masks, "points": points, "annotations": annotations}
    reading: dict[str, Any] = {**marks, "rescale": rescale, "bridge_gaps": bridge_gaps, "workers": workers}
    if "backbone" in model.settings and not is_table(source):
        from ctlung.studies.deep.study import deep_features

        cases = deep_features(model, source, **reading)
    else:
        cases = read_like(source, model.columns, model.settings, detect=True, **reading)
    empty = unmeasured(cases)
    chances = np.full((len(empty), len(model.classes)), np.nan)
    chances[~empty] = model.predict_proba(cases.table[~empty])
    table = cases.table.reindex(columns=["path", "region"], fill_value="").assign(
        label=np.where(empty, "", np.array(model.classes, str)[chances.argmax(axis=1)]),
        **{f"probability_{name}": column for name, column in zip(model.classes, chances.T, strict=True)},
        problem=np.where(empty, "All its features are empty.", ""),
    )
    failed = pd.DataFrame(cases.failures, columns=["path", "region", "problem"]).assign(label="")
    table = pd.concat([table, failed] if cases.failures else [table], ignore_index=True)
    unneeded = {"region": table["path"].is_unique, "problem": not any(table["problem"])}
    return table.drop(columns=[name for name, drop in unneeded.items() if drop])
