"""``ctlung study iteo``."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from cyclopts import Parameter

from ctlung.cli.options import Flag, Input, Loading, Marks, OutputFolder, Workers, keywords_of
from ctlung.cli.study.shared import Columns, LabelsAndSplits, Slices, run_and_save


@Parameter(name="*", group="Method")
@dataclass
class _IteoOptions:
    """The method's own options.

    Parameters
    ----------
    binary_glcm
        Take the GLCM of the mask itself, and not of the grey values inside it.
    hidden
        The MLP's hidden units.
    rounds
        ITEO's rounds in fitting the MLP.
    form
        The published ITEO is pulled toward the origin.
    """

    binary_glcm: Flag = False
    hidden: int = 10
    rounds: int = 500
    form: Literal["centered", "published"] = "centered"


def iteo(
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
    method: _IteoOptions | None = None,
) -> int:
    """Train and score Shan and Rezaei's method: Kapur threshold, GLCM features and an ITEO-trained MLP.

    Parameters
    ----------
    path
        Scans with masks or LIDC XML; scans or pictures in a folder for each class; or a feature spreadsheet.
    """
    from ctlung.studies.iteo import study_iteo

    keywords = keywords_of(splits, marks, loading, method)
    run = partial(study_iteo, path, slices=slices, columns=columns, workers=workers, **keywords)
    return run_and_save(run, output, splits)
