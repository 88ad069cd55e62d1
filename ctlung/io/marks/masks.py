"""Masks on a scan's grid, to and from files."""

from pathlib import Path

import numpy as np

from ctlung.errors import InputError
from ctlung.io.atomic import atomic_files
from ctlung.io.files import File, PathLike, existing
from ctlung.io.geometry import Grid, to_axial
from ctlung.io.marks.placing import paste
from ctlung.io.volumes.nifti import write_nifti
from ctlung.io.volumes.reading import VOLUME_SUFFIXES, read_volume, volume_suffix
from ctlung.scan import Scan


def load_mask(path: PathLike, scan: Scan, label: int | None = None) -> np.ndarray:
    """A bool mask on the scan's grid, from NIfTI, NRRD, MetaImage or DICOM SEG.

    Flips, swapped axes and rounding are undone. Any other difference in geometry raises `InputError`.
    ``label`` picks one value or segment number; by default all but 0 are taken.
    """
    labels = _read(path, scan, label, merge=True)
    if label is None:
        return labels != 0
    if not (mask := labels == label).any():
        raise InputError(f"{path}: no voxel has label {label}. Choose one that it holds, or none.")
    return mask


def load_labels(path: PathLike, scan: Scan) -> np.ndarray:
    """Like `load_mask`, but as unsigned integers that keep each label or segment number."""
    return _read(path, scan, None, merge=False)


def _read(path: PathLike, scan: Scan, segment: int | None, merge: bool) -> np.ndarray:
    path = existing(path)
    if not (volume_suffix(path) and path.is_file()):
        from ctlung.io.marks.dicom_seg import read_seg

        return read_seg(path, scan, segment, merge)
    volume = read_volume(File(str(path)))
    values, grid = volume.stored, volume.grid
    if volume.rescale != (1, 0):
        values = values * np.float32(volume.rescale[0]) + np.float32(volume.rescale[1])
    if values.dtype.kind != "u":
        whole = np.rint(values) if values.dtype.kind == "f" else values
        if not whole.min() >= 0 or (whole is not values and np.abs(whole - values).max() > 0.01):
            raise InputError(
                f"{path}: has negative or fractional values, so it is not a mask. "
                "Check that scan and mask are not swapped, or threshold it."
            )
        values = whole
    values = values.astype(np.min_scalar_type(int(values.max())), copy=volume.owner is not None)
    if not grid.upright().skewed_axes().any() and grid.axial().matches(Grid.of(scan)):
        return to_axial(values, grid, 0, path)
    # A mask drawn on the source images of a scan that was resampled or cropped since.
    source = scan.source
    if source and sorted(grid.shape) == sorted((len(source.origins_mm), *source.shape)):
        labels = paste(values, grid.planes(), source, scan)
        if labels is not None:
            return labels
    raise InputError(
        f"{path}: the mask's geometry is not the scan's. Mask: {grid.upright()}. Scan: {Grid.of(scan)}. "
        "Check that they belong together, or resample the mask to scan.to_sitk()."
    )


def save_mask(mask: np.ndarray, scan: Scan, path: PathLike) -> None:
    """Write a bool or label mask in patient coordinates, as NIfTI, NRRD or MetaImage by the path's ending."""
    if not str(path).endswith(VOLUME_SUFFIXES):
        raise InputError(f"{path}: end the mask's name in one of {', '.join(VOLUME_SUFFIXES)}.")
    path, labels = Path(path).expanduser(), scan.as_labels(mask)
    # A folder, because .mhd and .nhdr come with a second file.
    with atomic_files(path.parent) as staging:
        if volume_suffix(path).startswith(".nii"):
            write_nifti(labels, Grid.of(scan), staging / path.name)
            return
        import SimpleITK

        try:
            SimpleITK.WriteImage(scan.to_sitk(labels), str(staging / path.name), useCompression=True)
        except RuntimeError as error:
            raise OSError(f"{path}: could not be written. Check the free space.") from error
