"""Small conversions that several parts make with SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk


def read_series(folder: Path) -> sitk.Image:
    """The DICOM series in a folder, in Hounsfield units."""
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), sitk.sitkInt16)


def write_voxels(path: Path, voxels_zyx: np.ndarray, grid: sitk.Image | None = None) -> None:
    """Write voxels with the geometry of ``grid``, or by default as 1 mm cubes from the origin."""
    image = sitk.GetImageFromArray(voxels_zyx)
    if grid is not None:
        image.CopyInformation(grid)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path)
