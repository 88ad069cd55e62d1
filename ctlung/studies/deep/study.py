"""The study of Roy et al.: a frozen DenseNet121, channel attention, adaptive GA selection and KNN."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ctlung._checks import require_range
from ctlung.batch.progress import counting
from ctlung.deep.cache import Maps, extract_maps
from ctlung.deep.requirements import require_torch
from ctlung.deep.tiles import DEFAULT_BACKBONE
from ctlung.errors import InputError
from ctlung.evaluation.splits import grouped_folds
from ctlung.inputs.cases import Cases, classes_of, joined_groups
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.learning.adaptive_ga import AdaptiveGASelector, Fitness
from ctlung.learning.model import Model
from ctlung.studies.deep.tiles import TileReader, TileSequence, with_digests
from ctlung.studies.deep.training import MapTrainer, Trainer, feature_names
from ctlung.studies.images import ImageReader
from ctlung.studies.preparing import prepare, prepare_test, read_cases, read_like, require_inputs
from ctlung.studies.procedure import positive_class, run_study
from ctlung.studies.result import Study
from ctlung.studies.tables import Source, is_table

if TYPE_CHECKING:
    from ctlung.deep.backbone import Backbone

_VIEWS_IN_ALL = 10_000
_USUAL_VIEWS = 6
_MAX_VIEWS = 100


def study_deep(
    source: Source,
    *,
    labels: PathLike | None = None,
    groups: PathLike | None = None,
    independent: bool = False,
    classes: Sequence[str] | None = None,
    positive: str | None = None,
    test: Source | None = None,
    test_labels: PathLike | None = None,
    test_groups: PathLike | None = None,
    folds: int = 5,
    seed: int = 0,
    shuffle_labels: bool = False,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    columns: Sequence[str] | None = None,
    rescale: Rescale | None = None,
    bridge_gaps: bool = False,
    workers: int | None = None,
    backbone: PathLike = DEFAULT_BACKBONE,
    cache: PathLike | None = None,
    views: int | None = None,
    flatten: bool = False,
    regularize: bool = True,
    epochs: int = 25,
    batch_size: int | None = None,
    fitness: Fitness = "subset",
    max_features: float = 0.25,
) -> Study:
    """Train the method of Roy et al., and score it out of fold. Images need the ``ctlung[deep]`` extra.

    Options that are not listed here are those of `ctlung.study_iteo`.

    Parameters
    ----------
    source : path or DataFrame
        Pictures in a folder for each class, or scans with marked nodules. A feature table goes straight to
        selection and KNN.
    backbone : str or path
        A timm model's name, or a folder with its ``config.json`` and ``model.safetensors``.
    cache : path, optional
        A file that keeps the backbone's maps, so that a later or interrupted run reuses them.
    views : int, optional
        Views of each picture to train on. By default 6, or as many as keep them to 10,000 in all.
    flatten, regularize, epochs, batch_size
        As in `ctlung.deep.DenseHead`.
    fitness, max_features
        As in `ctlung.learning.AdaptiveGASelector`.
    """
    require_inputs(source, labels, groups, test, test_labels, test_groups)
    require_range("seed", seed, 0, 2**32 - 1)
    selector = AdaptiveGASelector(fitness, max_features=max_features, random_state=seed)
    selector.check_settings()
    settings: dict[str, object] = {"fitness": fitness, "max_features": max_features}
    run = partial(run_study, "deep", folds=folds, seed=seed, positive=positive, shuffle_labels=shuffle_labels)

    if is_table(source):
        cases = prepare(
            read_cases(source, ImageReader(()), [], columns), labels, groups, independent, classes
        )
        second = None
        if test is not None:
            second = read_like(test, cases.features, cases.settings, workers=workers)
            second = prepare_test(second, cases, test_labels, test_groups)
        trainer = Trainer(selector)
        study = run(
            "Adaptive GA selection and KNN (Roy et al.)", cases, trainer, test=second, settings=settings
        )
        study.figures["t-SNE"] = trainer.plot_tsne(seed)
        return study

    require_torch()
    from ctlung.deep.backbone import Backbone
    from ctlung.deep.head import DenseHead

    if columns:
        raise InputError(f"{source}: holds images, which have no columns to choose from. Drop --columns.")
    head = DenseHead(
        flatten=flatten, regularize=regularize, epochs=epochs, batch_size=batch_size, random_state=seed
    )
    head.check_settings()
    require_range("views", 1 if views is None else views, 1, _MAX_VIEWS)
    reader = TileReader(rescale=rescale, bridge_gaps=bridge_gaps, workers=workers)
    cases = prepare(reader.read(source, masks, points, annotations), labels, groups, independent, classes)
    cases = with_digests(cases)
    cases = cases.assign(
        group=joined_groups([cases.groups.astype(str).tolist(), cases.table["digest"].tolist()])
    )
    second = None if test is None else _second_collection(reader, test, cases, test_labels, test_groups)
    # What the study would refuse is refused before the backbone's long work.
    positive_class(classes_of(cases), positive)
    grouped_folds(cases.labels, cases.groups, folds, seed)

    network = Backbone(backbone)
    views = views or int(np.clip(_VIEWS_IN_ALL // len(cases.table), 1, _USUAL_VIEWS))
    measured = {"backbone": network.name, "weights": network.fingerprint, "flatten": flatten}
    measured |= {"regularize": regularize, **cases.settings}
    settings |= {**measured, "views": views, "epochs": epochs, "batch_size": batch_size}
    tiles = [*cases.table["tile"], *(second.table["tile"] if second else ())]
    cases = replace(cases.assign(map=np.arange(len(cases.table))), settings=measured)
    second = second and second.assign(map=np.arange(len(cases.table), len(tiles)))
    with tempfile.TemporaryDirectory() as scratch:
        maps = _extract(tiles, network, views, flatten, cache or Path(scratch, "maps"))
        trainer = MapTrainer(selector, head, maps)
        title = "Deep features, channel attention, adaptive GA selection and KNN (Roy et al.)"
        study = run(title, cases, trainer, test=second, settings=settings)
    study.figures["t-SNE"] = trainer.plot_tsne(seed)
    return study


def _second_collection(
    reader: TileReader, test: Source, cases: Cases, labels: PathLike | None, groups: PathLike | None
) -> Cases:
    if is_table(test):
        raise InputError("The test collection is a table, but the study is of images. Give it images too.")
    second = with_digests(
        prepare_test(_of_kind(reader.read(test), cases.settings["input"]), cases, labels, groups)
    )
    repeated = second.table["digest"].isin(cases.table["digest"]).to_numpy()
    if repeated.all():
        raise InputError(f"{test}: all its pictures are also in {cases.root}. Test on other pictures.")
    return second.without(repeated, "of the test collection that repeat a training picture")


def _of_kind(cases: Cases, kind: str) -> Cases:
    if cases.settings["input"] != kind:
        raise InputError(
            f"{cases.root}: holds {cases.settings['input']}, but the model is of {kind}. Give those."
        )
    return cases


def _extract(tiles: list, backbone: "Backbone", views: int, flatten: bool, cache: PathLike) -> Maps:
    with counting("Backbone", len(tiles)) as step:
        return extract_maps(
            TileSequence(tiles), backbone, views=views, pooled=not flatten, cache=cache, on_tile=step
        )


def deep_features(
    model: Model,
    source: PathLike,
    *,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    rescale: Rescale | None = None,
    bridge_gaps: bool = False,
    workers: int | None = None,
) -> Cases:
    """The rows of ``source``, with the features that a deep study's model needs."""
    settings = model.settings
    require_torch()
    from ctlung.deep.backbone import Backbone
    from ctlung.deep.head import DenseHead

    cases = TileReader("nodule", rescale, bridge_gaps, workers).read(source, masks, points, annotations)
    cases = with_digests(_of_kind(cases, settings["input"]), skip_unreadable=True)
    backbone = Backbone(settings["backbone"])
    if backbone.fingerprint != settings["weights"]:
        raise InputError(
            f"Backbone {backbone.name} has other weights than when the model was trained. "
            "Restore them, or run the study again."
        )
    head = DenseHead(flatten=settings["flatten"], regularize=settings["regularize"])
    head.weights_ = dict(model.arrays)
    with tempfile.TemporaryDirectory() as scratch:
        tiles = cases.table["tile"].tolist()
        features = head.transform(_extract(tiles, backbone, 1, head.flatten, Path(scratch, "maps")))
    names = feature_names(features.shape[1])
    return replace(cases.assign(**dict(zip(names, features.T, strict=True))), features=tuple(names))
