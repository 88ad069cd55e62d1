"""The study of Shan and Rezaei: Kapur mask, GLCM features, ITEO selection and an ITEO-trained MLP."""

from functools import partial
from typing import Unpack

from ctlung._types import checks_types
from ctlung.features.sets import sets_of
from ctlung.inputs.cases import Cases
from ctlung.inputs.options import refuse_options
from ctlung.inputs.spreadsheet import Source, is_table
from ctlung.learning.export import export_model
from ctlung.learning.networks.iteo_mlp import ITEOMLPClassifier
from ctlung.learning.selection.iteo import ITEOSelector
from ctlung.optimize.thermal import Form
from ctlung.studies.options import StudyKeywords, study_options
from ctlung.studies.procedure import Fitted, Method, filled
from ctlung.studies.result import Study
from ctlung.studies.rows.measuring import FeatureReader
from ctlung.studies.rows.reading import read_study
from ctlung.studies.validation import run_study

_TITLE = "Kapur threshold, GLCM features and an ITEO-trained MLP (Shan and Rezaei)"
_OTHER_GLCM_SETS = ("kapurmask", "glcm2d", "glcm")


@checks_types
def study_iteo(
    source: Source,
    *,
    slices: bool = False,
    binary_glcm: bool = False,
    hidden: int = 10,
    rounds: int = 500,
    form: Form = "centered",
    **keywords: Unpack[StudyKeywords],
) -> Study:
    """Train Shan and Rezaei's method, and score it out of fold.

    Parameters
    ----------
    source : path or DataFrame
        Scans with masks or LIDC XML; scans or pictures in a folder for each class; or a feature table.
    slices : bool
        Make a row of each whole slice, as the paper does. Scans without any marks are always taken so.
    binary_glcm : bool
        Take the GLCM of the mask itself, as the paper seems to have done, and not of the values inside.
        Of a table, that is the set ``kapurmask``.
    hidden, rounds, form
        The MLP's hidden units, ITEO's rounds in fitting it, and "centered" or "published" ITEO.

    Returns
    -------
    Study
        The out-of-fold results beside the baselines', and the model trained on all rows.

    Other Parameters
    ----------------
    labels, groups : path, optional
        Tables that give a ``label`` or a ``group`` to each ``patient_id``, or ``path`` under ``source``.
    independent : bool
        Your word that rows which name no patient and no group are of different patients.
    classes : names, optional
        The labels to keep. By default all but "indeterminate".
    merge_classes : list of str, optional
        ``"NAME"`` joins the labels that begin with it, and ``"NAME=PATTERN,PATTERN"`` those that fit.
    positive : str, optional
        Which of two classes is positive. By default the one named like a disease, or else neither.
    test, test_labels, test_groups : optional
        A second collection to score the final model on.
    folds : int
        Folds of the cross-validation, by default 5.
    seed : int
        Decides the folds and every random draw. By default 0.
    shuffle_labels : bool
        A check of the procedure: the result should be at chance.
    masks, points, annotations, regions, rescale, bridge_gaps, spacing_mm, orientation, workers
        As in `ctlung.feature_table`.
    columns, exclude : names, optional
        The columns to learn from, and those not to; ``*`` stands for any text.
    trust : names, optional
        Your word that these columns are real features, though they look like the label or a numbering.

    Raises
    ------
    InputError
        If the input cannot be used, or an option does not apply to it.

    References
    ----------
    Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO Algorithm. Comput Intell
    Neurosci 2021:6078524. doi:10.1155/2021/6078524
    """
    options = study_options("study_iteo", keywords)
    reader = FeatureReader(("kapurmask" if binary_glcm else "kapur",), _OTHER_GLCM_SETS, slices)
    cases, test = read_study(source, reader, options)
    if binary_glcm and is_table(source) and "kapurmask" not in sets_of(cases.features):
        finding = f"{cases.root}: is a table whose features are not of the set kapurmask"
        refuse_options({"binary_glcm": True}, finding, "give the images themselves")
    train = partial(_train, hidden=hidden, rounds=rounds, form=form, seed=options.scoring.seed)
    settings = {"features": cases.features, "hidden": hidden, "rounds": rounds, "form": form}
    return run_study(Method("iteo", _TITLE, train, settings), cases, test, options.scoring)


def _train(cases: Cases, hidden: int, rounds: int, form: Form, seed: int) -> Fitted:
    selector = ITEOSelector(form=form, random_state=seed)
    network = ITEOMLPClassifier(
        hidden, max_iter=rounds, form=form, class_weight="balanced", random_state=seed
    )
    pipeline = filled(selector, network).fit(cases.rows, cases.labels, iteoselector__groups=cases.groups)
    selected = [name for name, used in zip(cases.features, selector.support_, strict=True) if used]
    return Fitted(
        export_model(pipeline, cases.features),
        details={"selected": selected, "selection_mcc": selector.mcc_, "training_mse": network.history_[-1]},
        histories={
            ("Round of selection", "1 - MCC"): selector.history_,
            ("Round of training", "Mean squared error"): network.history_,
        },
    )
