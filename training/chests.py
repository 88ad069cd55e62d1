"""The whole scans of other collections than LIDC, and the lesions in them. docs/data.md describes them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from ctlung.io.listing import find_scans
from training.cache import cached
from training.data.sources import LISTS
from training.datasets import WholeScan, marked_scans, may_train
from training.run import NO_FOLD, Run

# Of the kinds in the list of lesions, the one that a clinician marked. The others are model-labelled.
_MARKED_TUMOUR = "marked tumour"

# Their opacities are too many to list, so they teach nothing of what is normal.
_WITH_PNEUMONIA = ("COVID-CT-MD-P001", "COVID-CT-MD-cap001", "RICORD-000082")
# Two kernels of one acquisition.
_PATIENT_OF_CHEST = {"Lung_Dx-A0001-B": "Lung_Dx-A0001", "Lung_Dx-A0001-L": "Lung_Dx-A0001"}
_MARK_COLUMNS = ["x_mm", "y_mm", "z_mm", "diameter_mm"]


@dataclass(frozen=True, eq=False)
class Chest(WholeScan):
    """A scan of ``chests/`` without pneumonia. Its ``marks`` are all that may be disease.

    Its ``fold`` is `NO_FOLD` if its licence lets it train no model, so that the shipped ones can score it.

    Attributes
    ----------
    tumours : ndarray
        Those of the marks that a clinician drew as a tumour.
    """

    name: str
    tumours: np.ndarray

    def __str__(self) -> str:
        return self.name


@cache
@cached
def chests(run: Run) -> list[Chest]:
    """Those that the data holds, which may be none."""
    lesions, found = pd.read_csv(LISTS / "chest_lesions.csv"), []
    for row in pd.read_csv(LISTS / "chests.csv").itertuples():
        image = next(run.data.glob(f"chests/{row.chest}/ct*"), None)
        if image is None or row.chest in _WITH_PNEUMONIA:
            continue
        fold = run.fold_of(_PATIENT_OF_CHEST.get(row.chest, row.chest)) if may_train(row.licence) else NO_FOLD
        marks = lesions[lesions.chest == row.chest]
        found.append(
            Chest(
                source=next(source for source in find_scans(image) if not source.problem),
                fold=fold,
                marks=marks[_MARK_COLUMNS].to_numpy(float),
                in_luna16=False,
                name=row.chest,
                tumours=marks[marks.kind == _MARKED_TUMOUR][_MARK_COLUMNS].to_numpy(float),
            )
        )
    return found[:: run.size.nodule_stride]


def training_chests(run: Run) -> list[Chest]:
    return [chest for chest in chests(run) if chest.fold != NO_FOLD]


def training_scans(run: Run) -> list[WholeScan]:
    """Every whole scan that may train, and in which whatever is not marked is normal."""
    return [*marked_scans(run), *training_chests(run)]
