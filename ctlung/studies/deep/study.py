"""The study of Roy et al.: a frozen DenseNet121, channel attention, adaptive GA selection and KNN."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from ctlung._checks import require_range
from ctlung._types import checks_types
from ctlung.deep.requirements import require_torch
from ctlung.deep.tiles import DEFAULT_BACKBONE
from ctlung.evaluation.splits import grouped_folds
from ctlung.inputs.labels import classes_of, positive_class
from ctlung.inputs.options import given
from ctlung.inputs.spreadsheet import Source, is_table
from ctlung.io.files import PathLike
from ctlung.learning.selection.adaptive_ga import AdaptiveGASelector, Fitness
from ctlung.studies.deep.features import maps_of
from ctlung.studies.deep.tiles import TileReader
from ctlung.studies.deep.training import MapTrainer, TableTrainer
from ctlung.studies.options import StudyKeywords, StudyOptions, study_options
from ctlung.studies.procedure import Method
from ctlung.studies.result import Study
from ctlung.studies.rows.measuring import FeatureReader
from ctlung.studies.rows.reading import read_study, refuse_for_table
from ctlung.studies.validation import run_study

_TITLE_FOR_TABLES = "Adaptive GA selection and KNN (Roy et al.)"
_TITLE_FOR_IMAGES = "Deep features, channel attention, adaptive GA selection and KNN (Roy et al.)"
_VIEWS_IN_ALL = 10_000
_USUAL_VIEWS = 6
_MAX_VIEWS = 100
_DEFAULT_EPOCHS = 25


@dataclass(frozen=True)
class _NetworkOptions:
    """The options of the backbone and the head, which only images pass through."""

    backbone: PathLike = DEFAULT_BACKBONE
    cache: PathLike | None = None
    views: int | None = None
    flatten: bool = False
    regularize: bool = True
    epochs: int = _DEFAULT_EPOCHS
    batch_size: int | None = None


@checks_types
def study_deep(
    source: Source,
    *,
    backbone: PathLike = DEFAULT_BACKBONE,
    cache: PathLike | None = None,
    views: int | None = None,
    flatten: bool = False,
    regularize: bool = True,
    epochs: int = _DEFAULT_EPOCHS,
    batch_size: int | None = None,
    fitness: Fitness = "subset",
    max_features: float = 0.25,
    **keywords: Unpack[StudyKeywords],
) -> Study:
    """Train the method of Roy et al., and score it out of fold. Images need the ``ctlung[deep]`` extra.

    The other keywords are those of `ctlung.study_iteo`.

    Parameters
    ----------
    source : path or DataFrame
        Pictures in a folder for each class, or scans with marked nodules. A feature table goes straight to
        selection and KNN, so the options from ``backbone`` to ``batch_size`` are refused for one.
    backbone : str or path
        A timm model's name, or a folder with its ``config.json`` and ``model.safetensors``.
    cache : path, optional
        A file that caches the backbone's maps, so that a later or interrupted run reuses them.
    views : int, optional
        Views of each picture to train on. By default 6, or as many as keep them to 10,000 in all.
    flatten, regularize, epochs, batch_size
        As in `ctlung.deep.DenseHead`.
    fitness, max_features
        As in `ctlung.learning.AdaptiveGASelector`.

    Returns
    -------
    Study
        The out-of-fold results beside the baselines', and the model trained on all rows.

    References
    ----------
    Roy A et al. Adaptive genetic algorithm based deep feature selector for cancer detection in lung
    histopathological images. Sci Rep 2025. doi:10.1038/s41598-025-86362-8
    """
    options = study_options("study_deep", keywords)
    network = _NetworkOptions(backbone, cache, views, flatten, regularize, epochs, batch_size)
    selector = AdaptiveGASelector(fitness, max_features=max_features, random_state=options.scoring.seed)
    selector.check_settings()
    settings = {"fitness": fitness, "max_features": max_features}
    if not is_table(source):
        return _study_images(source, selector, network, settings, options)
    cases, test = read_study(source, FeatureReader(), options)
    refuse_for_table(given(network), cases)
    method = Method("deep", _TITLE_FOR_TABLES, TableTrainer(selector), settings)
    return run_study(method, cases, test, options.scoring)


def _study_images(
    source: Source,
    selector: AdaptiveGASelector,
    network: _NetworkOptions,
    settings: Mapping[str, object],
    options: StudyOptions,
) -> Study:
    require_torch()
    from ctlung.deep.backbone import Backbone
    from ctlung.deep.head import DenseHead

    scoring = options.scoring
    head = DenseHead(
        flatten=network.flatten,
        regularize=network.regularize,
        epochs=network.epochs,
        batch_size=network.batch_size,
        random_state=scoring.seed,
    )
    head.check_settings()
    if network.views is not None:
        require_range("views", network.views, 1, _MAX_VIEWS)
    cases, test = read_study(source, TileReader(), options)
    # What the study would refuse is refused before the backbone's long work.
    positive_class(classes_of(cases), scoring.positive)
    grouped_folds(cases.labels, cases.groups, scoring.folds, scoring.seed)

    backbone = Backbone(network.backbone)
    views = network.views or int(np.clip(_VIEWS_IN_ALL // len(cases.table), 1, _USUAL_VIEWS))
    measured = {"backbone": backbone.name, "weights": backbone.fingerprint, "flatten": network.flatten}
    measured |= {"regularize": network.regularize, **cases.settings}
    settings = {
        **settings,
        **measured,
        "views": views,
        "epochs": network.epochs,
        "batch_size": network.batch_size,
    }

    tiles = cases.table["tile"].tolist()
    cases = replace(cases.assign(map=np.arange(len(tiles))), settings=measured)
    if test is not None:
        test = test.assign(map=len(tiles) + np.arange(len(test.table)))
        tiles += test.table["tile"].tolist()
    with maps_of(tiles, backbone, views=views, flatten=network.flatten, cache=network.cache) as maps:
        method = Method("deep", _TITLE_FOR_IMAGES, MapTrainer(selector, head, maps), settings)
        return run_study(method, cases, test, scoring)
