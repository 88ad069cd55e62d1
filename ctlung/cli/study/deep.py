"""``ctlung study deep``."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from ctlung.cli.options import Flag, Input, Loading, Marks, OutputFolder, Workers, keywords_of
from ctlung.cli.study.shared import Columns, LabelsAndSplits, run_and_save


@Parameter(name="*", group="Method")
@dataclass
class _DeepOptions:
    """The method's own options.

    Parameters
    ----------
    backbone
        A timm model's name, or a folder with its config.json and model.safetensors.
    cache
        The file that caches the backbone's maps. By default it is in the output folder.
    views
        Views of each picture to train on. By default 6, or fewer for over 1,666 pictures.
    flatten
        Feed the whole map to the dense layers, as published: 26 million weights.
    regularize
        Standardised input, dropout, label smoothing and a falling learning rate. The paper has none.
    epochs
        Passes of the head over the pictures.
    batch_size
        By default 16, or what keeps an epoch to 64 steps.
    fitness
        Score a subset as a whole, or by its mean mRMR score as published.
    max_features
        The most features to keep: a number such as 20, or a fraction such as 0.25. 1 is all.
    """

    backbone: str = "densenet121.tv_in1k"
    cache: Path | None = None
    views: int | None = None
    flatten: Flag = False
    regularize: bool = True
    epochs: int = 25
    batch_size: int | None = None
    fitness: Literal["subset", "published"] = "subset"
    max_features: float = 0.25


def deep(
    path: Input,
    /,
    *,
    output: OutputFolder,
    columns: Columns = (),
    splits: LabelsAndSplits | None = None,
    marks: Marks | None = None,
    loading: Loading | None = None,
    workers: Workers = None,
    method: _DeepOptions | None = None,
) -> int:
    """Train and score the method of Roy et al.: DenseNet121, channel attention, adaptive GA selection, KNN.

    Parameters
    ----------
    path
        Pictures in a folder for each class; scans with masks or LIDC XML; or a feature spreadsheet.
    """
    from ctlung.inputs.spreadsheet import is_table
    from ctlung.io.ownership import STATE_FOLDER
    from ctlung.studies.deep.study import study_deep

    keywords = keywords_of(splits, marks, loading, method)
    if not is_table(path) and keywords.get("cache") is None:
        keywords["cache"] = output / STATE_FOLDER / "maps.sqlite"
    run = partial(study_deep, path, columns=columns, workers=workers, **keywords)
    return run_and_save(run, output, splits)
