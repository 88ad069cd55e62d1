"""``ctlung study iteo`` and ``ctlung study modular``, and what every study's command shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from ctlung.cli.analyze import BridgeGaps, Flag, Output, RescaleOption, Workers, report_failures
from ctlung.optimize.breeding import Breeding, Crossover, Mutation, Progression, Selection, Weighting

if TYPE_CHECKING:
    from ctlung.studies.result import Study

Input = Annotated[Path, Parameter(name="INPUT")]
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())]
Slices = Annotated[
    Flag, Parameter(help="Make a row of each whole slice: positive where it cuts a mask or a nodule.")
]
Columns = Annotated[Names, Parameter(help="The columns to learn from; * stands for any text.")]
_METHOD = Parameter(group="Method")
_SEARCH = Parameter(group="Genetic search")


@Parameter(name="*", group="Labels and splits")
@dataclass
class StudyOptions:
    """What every study takes.

    Parameters
    ----------
    labels
        A table of path and label, with paths relative to INPUT.
    groups
        A table of path and group. A group stays on one side of every split.
    independent
        Your word that rows which name no patient are of different patients.
    classes
        The labels to keep. By default all but "indeterminate".
    positive
        Which of two classes is positive. By default the one named like a disease.
    test
        A second collection to score the final model on.
    test_labels
        Its table of labels.
    test_groups
        Its table of groups.
    folds
        Folds of the cross-validation.
    seed
        Decides the folds and every random draw.
    shuffle_labels
        A check of the procedure: the result should be at chance.
    """

    labels: Path | None = None
    groups: Path | None = None
    independent: Flag = False
    classes: Names = ()
    positive: str | None = None
    test: Path | None = None
    test_labels: Path | None = None
    test_groups: Path | None = None
    folds: int = 5
    seed: int = 0
    shuffle_labels: Flag = False


@Parameter(name="*", group="Loading")
@dataclass
class ImageOptions:
    """How images are found and loaded.

    Parameters
    ----------
    masks
        A mask file, or a folder of masks named like their images.
    points
        A table with x_mm, y_mm, z_mm and path, series_uid or patient_id.
    annotations
        The folder of LIDC XML files, if they are not under INPUT.
    """

    masks: Path | None = None
    points: Path | None = None
    annotations: Path | None = None
    rescale: RescaleOption = None
    bridge_gaps: BridgeGaps = False
    workers: Workers = None


def finish(run: Callable[[], "Study"], output: Path) -> int:
    """Check the folder, run the study, save it and print its results."""
    from ctlung.io.atomic import require_own
    from ctlung.studies.result import STUDY_FILES

    require_own(output, STUDY_FILES)
    study = run()
    study.save(output)
    print(f"{study}\n\nWrote {output / 'report.html'}, with metrics.json, model.npz and the figures.")
    return report_failures(study.failures, output / "metrics.json")


def iteo(
    path: Input,
    /,
    *,
    output: Output,
    slices: Slices = False,
    columns: Columns = (),
    options: StudyOptions | None = None,
    images: ImageOptions | None = None,
    binary_glcm: Annotated[Flag, _METHOD] = False,
    hidden: Annotated[int, _METHOD] = 10,
    rounds: Annotated[int, _METHOD] = 500,
    form: Annotated[Literal["centered", "published"], _METHOD] = "centered",
) -> int:
    """Train and score Shan and Rezaei's method: Kapur threshold, GLCM features and an ITEO-trained MLP.

    Parameters
    ----------
    path
        Scans with masks or LIDC XML; scans or pictures in a folder for each class; or a feature spreadsheet.
    binary_glcm
        Take the GLCM of the mask itself, and not of the grey values inside it.
    hidden
        The MLP's hidden units.
    rounds
        ITEO's rounds in fitting the MLP.
    form
        The published ITEO is pulled toward the origin.
    """
    from ctlung.studies.iteo import study_iteo

    shared = vars(options or StudyOptions()) | vars(images or ImageOptions())
    run = partial(study_iteo, path, slices=slices, columns=columns, **shared)
    return finish(partial(run, binary_glcm=binary_glcm, hidden=hidden, rounds=rounds, form=form), output)


@Parameter(name="*", group="Method")
@dataclass
class _ModularOptions:
    """The method's own options.

    Parameters
    ----------
    bases
        The knowledge bases.
    classifiers
        Also input_skip and cross_linked, two other modular wirings.
    activation
        By default the paper's for each knowledge base.
    rule
        The networks' learning rule.
    layers
        Hidden layers.
    training_share
        The share of a training fold that fits the weights; the rest gives the fitness.
    compare
        Extra tables, from activations, rules and shares.
    paper_budget
        Search with 50 members, 100 generations and 10,000 epochs, and not with 12, 8 and 500.
    population
        In place of the budget's.
    generations
        In place of the budget's.
    epochs
        In place of the budget's.
    """

    bases: Names = ("dct", "fft", "wht", "histogram")
    classifiers: Names = ("mlp", "generalized", "modular", "svm")
    activation: Literal["tanh", "linear_tanh"] | None = None
    rule: Literal[
        "step", "momentum", "conjugate_gradient", "levenberg_marquardt", "quickprop", "delta_bar_delta"
    ] = "momentum"
    layers: int = 1
    training_share: float = 0.8
    compare: Names = ()
    paper_budget: Annotated[Flag, _SEARCH] = False
    population: Annotated[int | None, _SEARCH] = None
    generations: Annotated[int | None, _SEARCH] = None
    epochs: Annotated[int | None, _SEARCH] = None


def modular(
    path: Input,
    /,
    *,
    output: Output,
    slices: Slices = False,
    columns: Columns = (),
    options: StudyOptions | None = None,
    images: ImageOptions | None = None,
    method: _ModularOptions | None = None,
    progression: Annotated[Progression, _SEARCH] = "generational",
    selection: Annotated[Selection, _SEARCH] = "roulette",
    weighting: Annotated[Weighting, _SEARCH] = "rank",
    crossover: Annotated[Crossover, _SEARCH] = "two_point",
    mutation: Annotated[Mutation, _SEARCH] = "uniform",
) -> int:
    """Train and score the method of Agrawal et al.: four knowledge bases by four GA-tuned classifiers.

    Parameters
    ----------
    path
        Scans with masks or LIDC XML; scans or pictures in a folder for each class; or a feature spreadsheet.
    """
    from ctlung.studies.modular import study_modular

    breeding = Breeding(
        progression, selection=selection, weighting=weighting, crossover=crossover, mutation=mutation
    )
    shared = (
        vars(options or StudyOptions()) | vars(images or ImageOptions()) | vars(method or _ModularOptions())
    )
    return finish(
        partial(study_modular, path, slices=slices, columns=columns, breeding=breeding, **shared), output
    )
