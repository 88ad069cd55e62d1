"""The cubes around proven cancers. docs/data.md describes them."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import ndimage

from ctlung.scan import Scan
from ctlung.segmentation.morphology import fill_holes, largest_piece
from training.cache import cached_and_mapped
from training.datasets import load_nodule, may_train
from training.run import NO_FOLD, Run

# Clinicians' masks take in some lung, which is darker than this.
TUMOUR_ABOVE_HU = -700

# The source names no patient for these tumours, but this one is also among the chests.
_PATIENT_OF_TUMOUR = {"patient_297": "R01-001"}
_STEP_MM = (1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Tumour:
    """A cancer's surroundings and the clinician's mask.

    Its ``fold`` is `NO_FOLD` if its licence lets it train no model, so that the shipped ones can score it.
    """

    name: str
    scan: Scan
    drawn: np.ndarray
    diameter_mm: float
    fold: int

    @cached_property
    def tissue(self) -> np.ndarray:
        """The clinician's mask without the lung that it takes in."""
        return self.drawn & (self.scan.hu > TUMOUR_ABOVE_HU)

    @cached_property
    def mask(self) -> np.ndarray:
        """What an outline should be: the tissue in one piece, with its cavities."""
        return fill_holes(largest_piece(self.tissue), per_slice=True)

    @property
    def deepest_index(self) -> np.ndarray:
        depth = ndimage.distance_transform_edt(self.tissue)
        return np.array(np.unravel_index(depth.argmax(), depth.shape), float)


@cache
def tumours(run: Run) -> list[Tumour]:
    """Every tumour of the data, which may have none."""
    table = _tumour_table(run)
    if table.empty:
        return []
    folds = [
        run.fold_of(_PATIENT_OF_TUMOUR.get(row.tumour, row.tumour)) if may_train(row.licence) else NO_FOLD
        for row in table.itertuples()
    ]
    return [
        Tumour(row.tumour, Scan(np.asarray(hu), _STEP_MM), np.asarray(drawn), row.diameter_mm, fold)
        for row, fold, hu, drawn in zip(table.itertuples(), folds, *_stacked_tumours(run), strict=True)
    ]


def training_tumours(run: Run) -> list[Tumour]:
    return [tumour for tumour in tumours(run) if tumour.fold != NO_FOLD]


def _tumour_table(run: Run) -> pd.DataFrame:
    file = run.data / "tumours" / "tumours.csv"
    return pd.read_csv(file)[:: run.size.nodule_stride] if file.exists() else pd.DataFrame()


@cached_and_mapped
def _stacked_tumours(run: Run) -> tuple[np.ndarray, np.ndarray]:
    names = _tumour_table(run).tumour
    scans, masks = zip(*(load_nodule(run.data, "tumours", name) for name in names), strict=True)
    return np.stack([scan.hu for scan in scans]), np.stack(masks)
