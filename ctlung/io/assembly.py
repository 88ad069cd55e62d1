"""The last steps of loading any format: from rescaled values on a file's own grid to a `Scan`."""

import numpy as np

from ctlung._calibration import why_not_hu
from ctlung.io.grids.geometry import Grid
from ctlung.io.grids.resampling import to_axial
from ctlung.io.grids.spacing import EvenSlices
from ctlung.scan import AIR_HU, Scan

# Rounding takes the error of the vector arithmetic out of a voxel's size.
_SPACING_DECIMALS = 9


def assemble_scan(
    values: np.ndarray, grid: Grid, name: object, notes: tuple[str, ...], slices: EvenSlices | None = None
) -> Scan:
    """Turn padding to air in place, even out the slices, and bring them to the axial grid.

    ``values`` lie on ``grid`` once ``slices`` is applied to them. The scan's notes continue ``notes``.
    """
    upright, axial = grid.upright(), grid.axial()
    not_hu = why_not_hu(values, min((upright.spacing_mm * upright.shape)[1:]))
    if not_hu:
        notes += (f"The values are not Hounsfield units: {not_hu}.",)
    elif (lowest := _raise_to_air(values)) < AIR_HU:
        notes += (f"Padding and other values below air (down to {lowest:g} HU) were set to {AIR_HU} HU.",)
    if slices is not None:
        values = slices.apply(values)
    hu = to_axial(values, grid, values.min() if not_hu else AIR_HU, name)
    x, y, z = axial.origin_mm.tolist()
    slice_mm, row_mm, column_mm = axial.spacing_mm.round(_SPACING_DECIMALS).tolist()
    return Scan(hu, (slice_mm, row_mm, column_mm), (x, y, z), notes=notes + orientation_note(grid))


def orientation_note(grid: Grid) -> tuple[str, ...]:
    """What bringing a grid to a scan's takes, if that is worth a note."""
    upright, (order, flips) = grid.upright(), grid.axes()
    if upright.skewed_axes().any():
        return (f"The slices are tilted by {upright.tilt_degrees():.1f} degrees and were resampled.",)
    # Which of the patient's axes the stored slices follow each other along.
    plane = ("axial", "coronal", "sagittal")[order.index(0)]
    if plane != "axial":
        return (f"The slices are {plane} and were restacked as axial.",)
    # Slices that only run from head to foot are too common to mention.
    if order != (0, 1, 2) or flips not in ((), (0,)):
        return ("The slices are stored flipped or turned, and were put in the standard orientation.",)
    return ()


def _raise_to_air(values: np.ndarray) -> float:
    """Raise what lies below air, a slice at a time while it is in the cache. Returns the lowest value."""
    lowest = float(AIR_HU)
    # NumPy's vectorised maximum needs two arrays.
    air = np.full_like(values[0], AIR_HU)
    for image in values:
        if (low := float(image.min())) < AIR_HU:
            np.maximum(image, air, out=image)
            lowest = min(lowest, low)
    return lowest
