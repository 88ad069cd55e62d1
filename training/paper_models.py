"""Rebuild the shipped models of Shan and Rezaei and of Agrawal et al. from the labelled crops.

``python -m training.paper_models [FOLDER]`` runs both studies with their defaults and prints their
out-of-fold results. With FOLDER, it also saves each study's page and figures there.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import ctlung
from benchmarks.timing import data_folder

MODELS = Path(ctlung.__file__).parent / "nodules/malignancy/models"


def write_crop_labels(crops: Path, file: Path) -> Path:
    table = pd.read_csv(crops / "crops.csv")
    table.assign(path="image/" + table["crop"] + ".nii.gz")[["path", "label"]].to_csv(file, index=False)
    return file


def main(folder: str | None = None) -> None:
    crops = data_folder() / "crops"
    with tempfile.TemporaryDirectory() as scratch:
        labels = write_crop_labels(crops, Path(scratch, "labels.csv"))
        for name, run in (("iteo", ctlung.study_iteo), ("modular", ctlung.study_modular)):
            study = run(crops, labels=labels)
            study.model.save(MODELS / f"malignancy_{name}.npz")
            print(study, end="\n\n")
            if folder:
                study.save(Path(folder, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
