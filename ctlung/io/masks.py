"""Masks on a scan's grid, to and from files."""

from pathlib import Path

import numpy as np

from ctlung.errors import InputError
from ctlung.io.files import File, PathLike, existing
from ctlung.io.geometry import Grid, to_axial
from ctlung.io.volumes import VOLUME_SUFFIXES, grid_of, read_volume, volume_suffix, voxels_of
from ctlung.scan import Scan, describe_grid


def load_labels(path: PathLike, scan: Scan) -> np.ndarray:
    file = File(str(existing(path)))
    image = read_volume(file)
    grid = grid_of(image, file)
    if not grid.axial().matches(Grid.of(scan)):
        raise InputError(f"{path}: {describe_grid(grid.shape, grid.spacing)} does not fit the scan.")
    return to_axial(voxels_of(image, grid).copy(), grid, 0, file)


def load_mask(path: PathLike, scan: Scan, label: int | None = None) -> np.ndarray:
    labels = load_labels(path, scan)
    return labels != 0 if label is None else labels == label


def save_mask(mask: np.ndarray, scan: Scan, path: PathLike) -> None:
    import SimpleITK

    if not volume_suffix(path):
        raise InputError(f"{path}: a mask's name must end in one of {', '.join(VOLUME_SUFFIXES)}.")
    SimpleITK.WriteImage(scan.to_sitk(mask), str(Path(path)), useCompression=True, compressionLevel=1)
