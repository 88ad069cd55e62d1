"""``cubes/``: 64³ voxels around each LIDC nodule, the readers' consensus mask, and a table of both."""

from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from ctlung.scan import equal_diameter_mm
from training.data.folder import DataFolder
from training.data.held_out import held_out_patients
from training.data.nodule_matching import matching_nodules
from training.data.sources import Sources
from training.data.volumes import write_voxels

# The source stores this range as gray levels from 0 to 255.
_MIN_HU, _MAX_HU = -1024, 300
_MAX_GRAY = 255
_CENTER = ["x_mm", "y_mm", "z_mm"]


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("cubes"):
        return
    with data.writing("cubes") as folder:
        snapshot = sources.open("cubes")
        names = [name for name in snapshot.names("data/img") if _patient(name) not in held_out_patients()]
        snapshot.copy({f"data/img/{name}": folder / "image" / name for name in names})
        snapshot.copy({f"data/seg/{name}": folder / "mask" / name for name in names})
        for name in names:
            _convert_to_hu(folder / "image" / name)
        cubes = pd.DataFrame([_measure(folder / "mask" / name) for name in names])
        _with_annotations(cubes, data).round(2).to_csv(folder / "cubes.csv", index=False)


def _patient(name: str) -> str:
    """``LIDC-IDRI-0003`` for ``LIDC-IDRI-0003-1-2.nii.gz``."""
    return name.rsplit("-", 2)[0]


def _convert_to_hu(file: Path) -> None:
    image = sitk.ReadImage(file)
    hu = _MIN_HU + sitk.GetArrayFromImage(image) * ((_MAX_HU - _MIN_HU) / _MAX_GRAY)
    write_voxels(file, hu.round().astype(np.int16), image)


def _measure(mask_file: Path) -> dict[str, str | float]:
    mask = sitk.ReadImage(mask_file)
    indices_xyz = np.argwhere(sitk.GetArrayViewFromImage(mask))[:, ::-1]
    center_mm = mask.TransformContinuousIndexToPhysicalPoint(indices_xyz.mean(axis=0).tolist())
    return {
        "cube": mask_file.name.removesuffix(".nii.gz"),
        "patient_id": _patient(mask_file.name),
        **dict(zip(_CENTER, center_mm, strict=True)),
        "diameter_mm": equal_diameter_mm(len(indices_xyz) * np.prod(mask.GetSpacing())),
    }


def _with_annotations(cubes: pd.DataFrame, data: DataFolder) -> pd.DataFrame:
    """Add each cube's series, its nodule of ``lidc/nodules.csv`` with the ratings, and its role in LUNA16."""
    scans = pd.read_csv(data.path / "lidc/scans.csv", usecols=["patient_id", "series_uid"])
    nodules = pd.read_csv(data.path / "lidc/nodules.csv", dtype={"readings": "Int64"})
    targets = pd.read_csv(data.path / "luna16/annotations.csv")
    luna16_series = (data.path / "luna16/seriesuids.csv").read_text().split()

    # No patient with two scans has a cube.
    cubes = cubes.merge(scans[scans.patient_id.isin(cubes.patient_id)], on="patient_id", validate="m:1")
    cubes["nodule"] = matching_nodules(cubes, data)
    ratings = nodules.set_index("nodule")[["readings", "malignancy_median", "texture_median"]]
    cubes = cubes.join(ratings, on="nodule")
    cubes["luna16_scan"] = cubes.series_uid.isin(luna16_series).astype(int)
    cubes["luna16_target"] = cubes.cube.isin(_cubes_in_targets(cubes, targets)).astype(int)
    return cubes


def _cubes_in_targets(cubes: pd.DataFrame, targets: pd.DataFrame) -> pd.Series:
    """The cubes whose center lies within a target's radius, which is LUNA16's rule for a hit."""
    pairs = cubes.merge(targets, left_on="series_uid", right_on="seriesuid", suffixes=("", "_target"))
    offsets_mm = pairs[_CENTER].to_numpy() - pairs[["coordX", "coordY", "coordZ"]].to_numpy()
    return pairs.cube[np.linalg.norm(offsets_mm, axis=1) < pairs.diameter_mm_target / 2]
