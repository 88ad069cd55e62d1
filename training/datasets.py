"""The real cubes and scans, kept as plain arrays under ``CTLUNG_DATA/derived`` so that they load at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

import ctlung
from benchmarks.timing import data_folder
from ctlung.scan import Scan, equal_diameter_mm
from training.folds import fold_of


@dataclass(frozen=True, eq=False)
class Cube:
    """One nodule's surroundings, the readers' consensus, and its row of ``cubes.csv``."""

    scan: Scan
    mask: np.ndarray
    row: pd.Series

    @property
    def fold(self) -> int:
        return fold_of(self.row.patient_id)


def equal_radius_mm(scan: Scan, mask: np.ndarray) -> float:
    return equal_diameter_mm(np.count_nonzero(mask) * scan.voxel_volume_mm3) / 2


def derived(name: str) -> Path:
    path = data_folder() / "derived" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def kept(name: str, make: Callable[[], Any]) -> Any:
    """What ``make`` returns, made once, so that a long run resumes. Delete the file to make it again."""
    path = derived(f"{name}.joblib")
    if not path.exists():
        joblib.dump(make(), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return joblib.load(path, mmap_mode="c")


@cache
def cubes() -> list[Cube]:
    folder = data_folder() / "cubes"
    table = pd.read_csv(folder / "cubes.csv")

    def read() -> tuple:
        scans = [ctlung.load_scan(folder / "image" / f"{name}.nii.gz") for name in table.cube]
        masks = [
            ctlung.load_mask(folder / "mask" / f"{name}.nii.gz", s)
            for name, s in zip(table.cube, scans, strict=True)
        ]
        return np.stack([s.hu for s in scans]), np.stack(masks), [(s.spacing_mm, s.origin_mm) for s in scans]

    hu, masks, grids = kept("cubes", read)
    return [
        Cube(Scan(np.asarray(hu[n]), *grids[n], row.patient_id, row.series_uid), np.asarray(masks[n]), row)
        for n, row in table.iterrows()
    ]


@cache
def whole_scans() -> list[Scan]:
    scans = []
    for folder in sorted((data_folder() / "scans").iterdir()):
        scan = kept(
            f"scans/{folder.name}", lambda folder=folder: replace(ctlung.load_scan(folder), source=None)
        )
        scans.append(replace(scan, hu=np.asarray(scan.hu), patient_id=folder.name))
    return scans


@cache
def luna16(name: str) -> pd.DataFrame:
    """``annotations`` (the targets) or ``annotations_excluded`` (the irrelevant findings)."""
    return pd.read_csv(data_folder() / "luna16" / f"{name}.csv")
