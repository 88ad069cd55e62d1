"""Masks in NIfTI, NRRD and MetaImage files."""

from pathlib import Path

import numpy as np

from ctlung.errors import InputError
from ctlung.io.files import File
from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import NO_RESCALE
from ctlung.io.marks.formats import MaskFormat
from ctlung.io.marks.placing import place_images
from ctlung.io.marks.words import hints_at_mask
from ctlung.io.resampling import to_axial
from ctlung.io.volumes.names import VOLUME_SUFFIXES
from ctlung.io.volumes.reading import read_volume
from ctlung.io.volumes.volume import Volume
from ctlung.scan import Scan

# Labels stored as floats may be this far from whole numbers.
_LABEL_TOLERANCE = 0.01
# A CT has more grey values than this among so many voxels, even one that was scaled to 8 bits.
_MAX_MASK_VALUES = 128
_SAMPLED_VOXELS = 100_000


def read_label_volume(path: Path, scan: Scan) -> list[np.ndarray]:
    """The file's labels on the scan's grid, as one layer."""
    volume = read_volume(File(str(path)))
    labels, grid = _labels_of(volume, path), volume.grid
    if not grid.upright().skewed_axes().any() and grid.axial().matches(Grid.of(scan)):
        return [to_axial(labels, grid, 0, path)]
    # A mask drawn on the source images of a scan that was resampled or cropped since.
    source = scan.source
    if source and sorted(grid.shape) == sorted((len(source.origins_mm), *source.shape)):
        placed = place_images(labels, grid.planes(), source, scan)
        if placed is not None:
            return [placed]
    raise InputError(
        f"{path}: the mask's geometry is not the scan's. Mask: {grid.upright()}. Scan: {Grid.of(scan)}. "
        "Check that they belong together, or resample the mask to scan.to_sitk()."
    )


def _labels_of(volume: Volume, path: Path) -> np.ndarray:
    """A volume's values as the smallest unsigned integers, indexed as in the file."""
    values = volume.stored
    if volume.rescale != NO_RESCALE:
        slope, intercept = volume.rescale
        values = values * np.float32(slope) + np.float32(intercept)
    is_whole = True
    if values.dtype.kind == "f":
        rounded = np.rint(values)
        is_whole = np.abs(rounded - values).max() <= _LABEL_TOLERANCE
        values = rounded
    if not is_whole or (values.dtype.kind != "u" and values.min() < 0):
        raise InputError(
            f"{path}: has negative or fractional values, so it is not a mask. "
            "Check that scan and mask are not swapped, or threshold it."
        )
    return values.astype(np.min_scalar_type(int(values.max())), copy=volume.owner is not None)


def is_label_volume(file: File, name: str, has_8_bits: bool) -> bool:
    """Whether a volume file among scans is a mask. Its voxels are read only if its name or type hints so."""
    if not (has_8_bits or hints_at_mask(name)):
        return False
    stored = read_volume(file).stored
    sample = stored.ravel()[:: stored.size // _SAMPLED_VOXELS + 1]
    return bool(sample.min() >= 0) and len(np.unique(sample)) <= _MAX_MASK_VALUES


# Scans come in these files too, so the listing asks `is_label_volume` about each.
FORMAT = MaskFormat("NIfTI, NRRD, MetaImage", read_label_volume, VOLUME_SUFFIXES, taken_beside_scans=False)
