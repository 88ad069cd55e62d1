"""The study of Shan and Rezaei: Kapur mask, GLCM features, ITEO selection and an ITEO-trained MLP."""

from collections.abc import Sequence
from functools import partial

from ctlung.inputs.cases import Cases
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.learning.export import export_model
from ctlung.learning.iteo_mlp import ITEOMLPClassifier
from ctlung.learning.iteo_selector import ITEOSelector
from ctlung.optimize.thermal import Form
from ctlung.studies.images import ImageReader
from ctlung.studies.preparing import prepare, prepare_test, read_cases, read_like, require_inputs
from ctlung.studies.procedure import Fitted, filled, run_study
from ctlung.studies.result import Study
from ctlung.studies.tables import Source


def study_iteo(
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
    slices: bool = False,
    columns: Sequence[str] | None = None,
    rescale: Rescale | None = None,
    bridge_gaps: bool = False,
    workers: int | None = None,
    binary_glcm: bool = False,
    hidden: int = 10,
    rounds: int = 500,
    form: Form = "centered",
) -> Study:
    """Train Shan and Rezaei's method, and score it out of fold.

    Parameters
    ----------
    source : path or DataFrame
        Scans with masks or LIDC XML; scans or pictures in a folder for each class; or a feature table.
    labels, groups : path, optional
        Tables of ``path, label`` and ``path, group``, with paths relative to ``source``.
    independent : bool
        Your word that rows which name no patient and no group are of different patients.
    classes : names, optional
        The labels to keep. By default all but "indeterminate".
    positive : str, optional
        Which of two classes is positive. By default the one named like a disease, else the last by name.
    test, test_labels, test_groups : optional
        A second collection to score the final model on.
    folds, seed : int
    shuffle_labels : bool
        A check of the procedure: the result should be at chance.
    masks, points, annotations, rescale, bridge_gaps, workers
        As in `ctlung.feature_table`.
    slices : bool
        Make a row of each whole slice, as the paper does. Scans without any marks are always taken so.
    columns : names, optional
        The columns to learn from; ``*`` stands for any text.
    binary_glcm : bool
        Take the GLCM of the mask itself, as the paper seems to have done, and not of the values inside.
    hidden, rounds, form
        The MLP's hidden units, ITEO's rounds in fitting it, and "centered" or "published" ITEO.
    """
    require_inputs(source, labels, groups, test, test_labels, test_groups)
    sets = ("kapurmask",) if binary_glcm else ("kapur",)
    reader = ImageReader(
        sets,
        slices or None,
        rescale=rescale,
        bridge_gaps=bridge_gaps,
        needs_patients=not (groups or independent),
    )
    preferred = [sets, ["kapurmask"], ["glcm2d"], ["glcm"]]
    cases = read_cases(source, reader, preferred, columns, masks, points, annotations, workers)
    cases = prepare(cases, labels, groups, independent, classes)
    second = None
    if test is not None:
        second = read_like(
            test, cases.features, cases.settings, rescale=rescale, bridge_gaps=bridge_gaps, workers=workers
        )
        second = prepare_test(second, cases, test_labels, test_groups)
    return run_study(
        "iteo",
        "Kapur threshold, GLCM features and an ITEO-trained MLP (Shan and Rezaei)",
        cases,
        partial(_train, hidden=hidden, rounds=rounds, form=form, seed=seed),
        test=second,
        folds=folds,
        seed=seed,
        positive=positive,
        shuffle_labels=shuffle_labels,
        settings={"features": cases.features, "hidden": hidden, "rounds": rounds, "form": form},
    )


def _train(cases: Cases, hidden: int, rounds: int, form: Form, seed: int) -> Fitted:
    selector = ITEOSelector(form=form, random_state=seed)
    network = ITEOMLPClassifier(
        hidden, max_iter=rounds, form=form, class_weight="balanced", random_state=seed
    )
    pipeline = filled(selector, network).fit(cases.rows, cases.labels, iteoselector__groups=cases.groups)
    kept = [name for name, used in zip(cases.features, selector.support_, strict=True) if used]
    return Fitted(
        export_model(pipeline, cases.features),
        details={"selected": kept, "selection_mcc": selector.mcc_, "training_mse": network.history_[-1]},
        histories={
            ("Round of selection", "1 - MCC"): selector.history_,
            ("Round of training", "Mean squared error"): network.history_,
        },
    )
