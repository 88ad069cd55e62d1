"""The shipped models of Shan and Rezaei and of Agrawal et al.: their studies, on the labelled crops."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ctlung.learning.model import Model
from ctlung.studies.iteo import study_iteo
from ctlung.studies.modular import study_modular
from ctlung.studies.result import Study
from training.cache import cached
from training.datasets import nodule_table
from training.run import FULL, Run

_STUDIES: dict[str, Callable[..., Study]] = {"iteo": study_iteo, "modular": study_modular}
# A full run uses each study's defaults.
_MINIATURE_OPTIONS: dict[str, dict[str, Any]] = {
    "iteo": {"rounds": 10},
    "modular": {
        "bases": ["histogram"],
        "classifiers": ["mlp"],
        "population": 4,
        "generations": 1,
        "epochs": 20,
    },
}
METHODS = tuple(_STUDIES)


@cached
def paper_study(run: Run, method: str) -> tuple[Model, str]:
    """The study's model, and the text of its out-of-fold results."""
    crops = nodule_table(run, "crops")
    options = {} if run.size == FULL else _MINIATURE_OPTIONS[method]
    with tempfile.TemporaryDirectory() as scratch:
        # A study reads all that its folder holds, so it gets one with this run's crops alone.
        folder, labels = Path(scratch, "crops"), Path(scratch, "labels.csv")
        for part in ("image", "mask"):
            (folder / part).mkdir(parents=True)
            for name in crops.crop:
                shutil.copy(run.data / "crops" / part / f"{name}.nii.gz", folder / part)
        write_crop_labels(crops, labels)
        workers = None if run.workers < 0 else run.workers
        study = _STUDIES[method](folder, labels=labels, folds=run.size.folds, workers=workers, **options)
    trained_on = f"the readers' labels of {len(study.predictions):,} crops from LIDC-IDRI"
    return replace(study.model, trained_on=trained_on), str(study)


def write_crop_labels(crops: pd.DataFrame, file: Path) -> Path:
    """Write rows of ``crops.csv`` as the table of labels that a study takes."""
    crops.assign(path="image/" + crops.crop + ".nii.gz")[["path", "label"]].to_csv(file, index=False)
    return file
