"""``ctlung analyze`` and ``ctlung demo``, and the options that ``ctlung features`` shares with them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Series = Annotated[
    str | None, Parameter(group="Loading", help="Only this scan: its UID, number or description.")
]
RescaleOption = Annotated[
    tuple[float, float] | None,
    Parameter(group="Loading", negative=(), help="SLOPE INTERCEPT that turn other values into HU."),
]
BridgeGaps = Annotated[
    bool, Parameter(group="Loading", negative=(), help="Interpolate across more than two missing slices.")
]
Workers = Annotated[
    int | None, Parameter(group="Collections", help="Processes to use; by default one a core.")
]
Dask = Annotated[
    str | None, Parameter(group="Collections", help="Run on the Dask scheduler at this address instead.")
]
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The folder for the results.")]
Flag = Annotated[bool, Parameter(negative=())]

_MAX_SHOWN = 3


def analyze(
    path: Path,
    /,
    *,
    output: Output,
    model: str | None = None,
    min_score: float | None = None,
    seg: Flag = False,
    luna16: Annotated[Flag, Parameter(name="--luna16")] = False,
    series: Series = None,
    rescale: RescaleOption = None,
    bridge_gaps: BridgeGaps = False,
    workers: Workers = None,
    dask: Dask = None,
) -> int:
    """Find, outline and score the nodules of one or many scans. Run it again to resume a collection.

    Parameters
    ----------
    path
        A DICOM folder or ZIP, a NIfTI, NRRD or MetaImage file, or a folder of any number of them.
    model
        The malignancy model: a shipped one's name, or the model.npz of a study.
    min_score
        Keep findings from this detection score up. By default about one false positive a scan.
    seg
        Also write the nodules as DICOM SEG, which carries the patient's details.
    luna16
        Also write the findings in LUNA16's CSV form.
    """
    from ctlung.analysis.analyze import analyze
    from ctlung.analysis.result import Analysis

    result = analyze(
        path,
        model,
        output=output,
        min_score=min_score,
        seg=seg,
        luna16=luna16,
        series=series,
        rescale=rescale,
        bridge_gaps=bridge_gaps,
        workers=workers,
        dask=dask,
    )
    print(result)
    if isinstance(result, Analysis) or len(result.scans):
        print(f"Results are in {output}; open {output / 'report.html'}")
    return 0 if isinstance(result, Analysis) else report_failures(result.problems, output / "failures.csv")


def demo(*, output: Output = Path("ctlung-demo")) -> int:
    """Analyze the bundled synthetic chest."""
    from ctlung.synthetic import sample_path

    return analyze(sample_path(), output=output)


def report_failures(problems: Sequence[Sequence[str]], file: Path) -> int:
    """Print the first few failures, and return the exit status."""
    for path, item, reason in problems[:_MAX_SHOWN]:
        place = "" if path in reason else " ".join(filter(None, (path, item))) + ": "
        print(f"ctlung: {place}{reason}", file=sys.stderr)
    if problems:
        print(f"ctlung: {len(problems)} failure(s), all listed in {file}", file=sys.stderr)
    return 1 if problems else 0
