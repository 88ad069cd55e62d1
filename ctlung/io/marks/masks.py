"""Load a mask of any format onto a scan's grid, and save one."""

import functools
import operator
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctlung.errors import InputError
from ctlung.io.atomic import atomic_files
from ctlung.io.files import READ_ERRORS, PathLike, existing, walk
from ctlung.io.geometry import Grid
from ctlung.io.marks.formats import format_of_file, mask_formats
from ctlung.io.volumes.names import NIFTI_SUFFIXES, VOLUME_SUFFIXES, volume_suffix
from ctlung.io.volumes.nifti import write_nifti
from ctlung.scan import Scan


def load_mask(path: PathLike, scan: Scan, label: int | None = None) -> np.ndarray:
    """Load a mask from NIfTI, NRRD, MetaImage or DICOM SEG onto a scan's grid.

    Flips, swapped axes and rounding are undone. Any other difference in geometry raises `InputError`.

    Parameters
    ----------
    path : path
        The file, or a folder that holds nothing else.
    scan : Scan
        The scan that it was drawn on.
    label : int, optional
        One value or segment number. By default all but 0 are taken.

    Returns
    -------
    ndarray of bool
        Shaped like ``scan.hu``.

    References
    ----------
    DICOM PS3.3, A.51, Segmentation IOD.
    """
    masks = (layer != 0 if label is None else layer == label for layer in _read_layers(path, scan))
    mask = functools.reduce(operator.ior, masks)
    if label is not None and not mask.any():
        raise InputError(f"{path}: no voxel has label {label}. Choose one that it holds, or none.")
    return mask


def load_labels(path: PathLike, scan: Scan) -> np.ndarray:
    """Like `load_mask`, but keep each label or segment number. Segments that overlap raise `InputError`.

    Returns
    -------
    ndarray of unsigned int
        Shaped like ``scan.hu``, with 0 outside every label.
    """
    layers = _read_layers(path, scan)
    if len(layers) > 1:
        raise InputError(f"{path}: its segments overlap. Load each with load_mask(..., label=).")
    return layers[0]


def _read_layers(path: PathLike, scan: Scan) -> Sequence[np.ndarray]:
    """A file's label volumes on the scan's grid: several if its regions overlap."""
    files = [Path(file.path) for file in walk(existing(path))]
    mask_format = format_of_file(files[0]) if len(files) == 1 else None
    if mask_format is None:
        names = ", ".join(known.name for known in mask_formats())
        raise InputError(f"{path}: is not a mask. Give one file in one of these formats: {names}.")
    try:
        layers = mask_format.read(files[0], scan)
    except InputError:
        raise
    except (ValueError, *READ_ERRORS) as error:
        raise InputError(
            f"{path}: cannot be read as {mask_format.name} ({error}). Copy or export it again."
        ) from error
    try:
        return [scan.as_labels(layer) for layer in layers]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def save_mask(mask: np.ndarray, scan: Scan, path: PathLike) -> None:
    """Write a mask in patient coordinates, as NIfTI, NRRD or MetaImage.

    Parameters
    ----------
    mask : ndarray
        Bools or whole-number labels, shaped like ``scan.hu``.
    scan : Scan
        The scan that gives it its geometry.
    path : path
        Its ending chooses the format: .nii, .nii.gz, .nrrd, .nhdr, .mha or .mhd.

    Returns
    -------
    None

    References
    ----------
    The NIfTI-1 header, as ``nifti1.h`` defines it.
    """
    if not str(path).endswith(VOLUME_SUFFIXES):
        raise InputError(f"{path}: end the mask's name in one of {', '.join(VOLUME_SUFFIXES)}.")
    path, labels = Path(path).expanduser(), scan.as_labels(mask)
    # A folder, because .mhd and .nhdr come with a second file.
    with atomic_files(path.parent) as staging:
        if volume_suffix(path) in NIFTI_SUFFIXES:
            write_nifti(labels, Grid.of(scan), staging / path.name)
            return
        import SimpleITK

        try:
            SimpleITK.WriteImage(scan.to_sitk(labels), str(staging / path.name), useCompression=True)
        except RuntimeError as error:
            raise OSError(f"{path}: could not be written. Check the free space.") from error
