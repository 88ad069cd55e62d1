"""The real cubes and whole scans, without the held-out patients. docs/data.md describes them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ctlung.errors import InputError
from ctlung.io.lidc.annotations import find_annotations, load_annotations
from ctlung.io.listing import find_scans
from ctlung.io.loading import load_scan
from ctlung.io.marks.masks import load_mask
from ctlung.io.sources import ScanSource
from ctlung.scan import Scan, Triple, equal_diameter_mm
from training.augment import coarsened
from training.cache import cached, cached_and_mapped
from training.data.held_out import held_out_patients
from training.run import Run

# LUNA16 takes a nodule for certain if this many of the four readers outlined it.
AGREEING_READERS = 3
# LUNA16's diameter for a finding that was marked by a point only.
NO_DIAMETER = -1.0
# On LIDC's texture scale, from 1 to 5.
GROUND_GLASS_UP_TO_TEXTURE, SOLID_FROM_TEXTURE = 2, 4

_OPEN_LICENCES = ("CC BY", "CC0")
# On LIDC's scale of calcification, every lower value is a pattern of calcium.
_NOT_CALCIFIED = 6
# A solid nodule this large can stand for a mass.
_DONOR_MIN_DIAMETER_MM = 12


@dataclass(frozen=True, eq=False)
class Cube:
    """One nodule's surroundings, the readers' consensus, its row of ``cubes.csv``, and its patient's fold."""

    scan: Scan
    mask: np.ndarray
    row: pd.Series
    fold: int

    @property
    def name(self) -> str:
        return str(self.row.cube)

    @property
    def center_mm(self) -> np.ndarray:
        return self.row[["x_mm", "y_mm", "z_mm"]].to_numpy(float)

    @property
    def is_agreed(self) -> bool:
        return bool(self.row.readings >= AGREEING_READERS)

    @property
    def is_solid(self) -> bool:
        return bool(self.row.texture_median >= SOLID_FROM_TEXTURE)

    @property
    def is_donor(self) -> bool:
        """Whether its shape can be enlarged to make a mass."""
        return bool(_are_donors(self.row))


@dataclass(frozen=True, eq=False)
class WholeScan:
    """A scan of ``scans/``, not yet loaded.

    Attributes
    ----------
    marks : ndarray or None
        A row of patient (x, y, z) and diameter in mm for all that any reader marked. None if no reader saw
        the scan, so that nothing in it is known to be normal.
    in_luna16 : bool
        Whether LUNA16's tables say which of those are targets, so that a detector can be scored on it.
    """

    source: ScanSource
    fold: int
    marks: np.ndarray | None
    in_luna16: bool

    def __str__(self) -> str:
        """Its name in the cache. One patient may have several scans, and an ID may hold any character."""
        return hashlib.sha256(self.source.key.encode()).hexdigest()[:12]

    def load(self, run: Run) -> Scan:
        scan, stride = replace(self.source.load(), source=None), run.size.pixel_stride
        return scan if stride == 1 else coarsened(scan, (1, stride, stride))


def may_train(licence: str) -> bool:
    """Whether data of this licence may train a model that anyone can use."""
    return licence in _OPEN_LICENCES


def radius_mm_of(scan: Scan, mask: np.ndarray) -> float:
    """Of the ball with the mask's volume."""
    return equal_diameter_mm(np.count_nonzero(mask) * scan.voxel_volume_mm3) / 2


def nodule_table(run: Run, kind: str) -> pd.DataFrame:
    """The rows of ``cubes.csv`` or ``crops.csv`` that this run uses."""
    table = pd.read_csv(run.data / kind / f"{kind}.csv")
    table = table[~table.patient_id.isin(held_out_patients())]
    is_used = np.arange(len(table)) % run.size.nodule_stride == 0
    if kind == "cubes":
        # However few are used, each fold needs a donor.
        donors = table[_are_donors(table)]
        is_used |= table.index.isin(donors.groupby(donors.patient_id.map(run.fold_of)).head(1).index)
    return table[is_used].reset_index(drop=True)


def load_nodule(data: Path, kind: str, name: str) -> tuple[Scan, np.ndarray]:
    """The image and the readers' mask of one of the "cubes", "crops" or "tumours"."""
    scan = load_scan(data / kind / "image" / f"{name}.nii.gz")
    return scan, load_mask(data / kind / "mask" / f"{name}.nii.gz", scan)


@cache
def cubes(run: Run) -> list[Cube]:
    hu, masks, spacings_mm, origins_mm = _stacked_cubes(run)
    return [
        Cube(
            Scan(
                np.asarray(hu[number]),
                spacings_mm[number],
                origins_mm[number],
                row.patient_id,
                row.series_uid,
            ),
            np.asarray(masks[number]),
            row,
            run.fold_of(row.patient_id),
        )
        for number, row in nodule_table(run, "cubes").iterrows()
    ]


@cached_and_mapped
def _stacked_cubes(run: Run) -> tuple[np.ndarray, np.ndarray, list[Triple], list[Triple]]:
    """The images, the masks, the spacings and the origins of all cubes."""
    names = nodule_table(run, "cubes").cube
    scans, masks = zip(*(load_nodule(run.data, "cubes", name) for name in names), strict=True)
    spacings_mm, origins_mm = [scan.spacing_mm for scan in scans], [scan.origin_mm for scan in scans]
    return np.stack([scan.hu for scan in scans]), np.stack(masks), spacings_mm, origins_mm


def _are_donors(rows: pd.DataFrame | pd.Series) -> pd.Series:
    is_large_and_solid = (rows.diameter_mm >= _DONOR_MIN_DIAMETER_MM) & (
        rows.texture_median >= SOLID_FROM_TEXTURE
    )
    return is_large_and_solid & (rows.readings >= AGREEING_READERS)


@cache
def calcified_fractions(run: Run) -> pd.Series:
    """For each LIDC nodule, the fraction of its readers who saw calcium."""
    readings = pd.read_csv(run.data / "lidc" / "readings.csv")
    return (readings.calcification < _NOT_CALCIFIED).groupby(readings.nodule).mean()


@cache
def mean_textures(run: Run) -> pd.Series:
    """For each LIDC nodule, the mean of its readers' ratings of texture."""
    return pd.read_csv(run.data / "lidc" / "readings.csv").groupby("nodule").texture.mean()


@cache
@cached
def whole_scans(run: Run) -> list[WholeScan]:
    """Every usable series under ``scans/``, however many a user has added."""
    sources = [
        source
        for source in find_scans(run.data / "scans")
        if not source.problem and source.patient_id not in held_out_patients()
    ]
    in_luna16 = luna16_series(run)
    return [
        WholeScan(source, run.fold_of(source.patient_id), _marks(run, source), source.series_uid in in_luna16)
        for source in sources
    ]


def marked_scans(run: Run) -> list[WholeScan]:
    """The scans in which whatever no reader marked is normal."""
    scans = [scan for scan in whole_scans(run) if scan.marks is not None]
    if not scans:
        raise InputError(f"{run.data}: has no annotated LIDC scan. Fill it with `python -m training.data`.")
    return scans


def _marks(run: Run, source: ScanSource) -> np.ndarray | None:
    """From LUNA16's tables, or for the LIDC scans that it left out, from the readers' XML."""
    if source.series_uid in luna16_series(run):
        return luna16_marks(run, source.series_uid)
    file = _xml_files(run).get(source.series_uid)
    if file is None:
        return None
    annotations = load_annotations(source.load(), file)
    outlined = [(*nodule.center_mm, nodule.diameter_mm) for nodule in annotations.nodules]
    points = [
        (*mark.center_mm, NO_DIAMETER) for mark in (*annotations.small_nodules, *annotations.non_nodules)
    ]
    return np.reshape([*outlined, *points], (-1, 4))


@cache
def _xml_files(run: Run) -> dict:
    return find_annotations(run.data / "scans") | find_annotations(run.data / "lidc")


@cache
def luna16_series(run: Run) -> frozenset[str]:
    return frozenset((run.data / "luna16" / "seriesuids.csv").read_text().split())


@cache
def luna16_tables(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The challenge's targets, and its irrelevant findings."""
    folder = run.data / "luna16"
    return pd.read_csv(folder / "annotations.csv"), pd.read_csv(folder / "annotations_excluded.csv")


def luna16_marks(run: Run, series_uid: str) -> np.ndarray:
    """The rows of `WholeScan.marks` in both of LUNA16's tables."""
    return _luna16_marks_by_series(run).get(series_uid, np.empty((0, 4)))


@cache
def _luna16_marks_by_series(run: Run) -> dict[str, np.ndarray]:
    columns = ["coordX", "coordY", "coordZ", "diameter_mm"]
    return {uid: rows[columns].to_numpy() for uid, rows in pd.concat(luna16_tables(run)).groupby("seriesuid")}
