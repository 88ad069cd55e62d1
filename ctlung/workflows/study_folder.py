"""Tell a study's own files from the user's."""

import json
from collections.abc import Iterable
from pathlib import Path

from ctlung.errors import InputError
from ctlung.io.files import PathLike

_ALWAYS_WRITTEN = ("metrics.json", "model.npz", "predictions.csv", "report.html", "roc.png")


def files_of_study(folder: PathLike) -> list[str]:
    """The files that a study wrote in a folder; none if it holds no study."""
    try:
        metrics = json.loads(Path(folder, "metrics.json").read_bytes())
        return [Path(name).name for name in metrics["files"]] if "ctlung_version" in metrics else []
    except (OSError, ValueError, LookupError, TypeError):
        return []


def check_study_folder(folder: PathLike, names: Iterable[str] = _ALWAYS_WRITTEN) -> None:
    """Refuse a folder in which saving a study would replace something else."""
    nearest = next(place for place in (Path(folder), *Path(folder).absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file. Give a folder for the results.")
    own = files_of_study(folder)
    for name in names:
        if name not in own and Path(folder, name).exists():
            raise InputError(
                f"{Path(folder, name)}: is no study's file, and would be replaced. Give another folder."
            )
