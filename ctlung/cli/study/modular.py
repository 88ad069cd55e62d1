"""``ctlung study modular``."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from cyclopts import Parameter

from ctlung.cli.options import Flag, Input, Loading, Marks, Names, OutputFolder, Workers, keywords_of
from ctlung.cli.study.shared import Columns, LabelsAndSplits, OptionalNames, Slices, run_and_save
from ctlung.optimize.breeding import Breeding, Crossover, Mutation, Progression, Selection, Weighting

_SEARCH = Parameter(group="Genetic search")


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
        The fraction of a training fold that fits the weights; the rest gives the fitness.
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
    compare: OptionalNames = ()
    paper_budget: Annotated[Flag, _SEARCH] = False
    population: Annotated[int | None, _SEARCH] = None
    generations: Annotated[int | None, _SEARCH] = None
    epochs: Annotated[int | None, _SEARCH] = None


def modular(
    path: Input,
    /,
    *,
    output: OutputFolder,
    slices: Slices = False,
    columns: Columns = (),
    splits: LabelsAndSplits | None = None,
    marks: Marks | None = None,
    loading: Loading | None = None,
    workers: Workers = None,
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
    keywords = keywords_of(splits, marks, loading, method)
    run = partial(
        study_modular, path, slices=slices, columns=columns, workers=workers, breeding=breeding, **keywords
    )
    return run_and_save(run, output, splits)
