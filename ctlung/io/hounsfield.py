"""From a file's values on its own grid to a `Scan` in Hounsfield units."""

from dataclasses import dataclass

import numpy as np

from ctlung.errors import InputError
from ctlung.io.geometry import Grid, to_axial
from ctlung.io.spacing import Spacing
from ctlung.scan import AIR_HU, Planes, Scan, why_not_hu

Rescale = tuple[float, float]
CLIPPED_NOTE = "Values above 32767 were clipped."
_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True, eq=False)
class Volume:
    """A file's voxels as stored, with the file's own (slope, intercept)."""

    stored: np.ndarray
    grid: Grid
    rescale: Rescale = (1.0, 0.0)
    notes: tuple[str, ...] = ()
    # Keeps alive the SimpleITK image that ``stored`` is a view of.
    owner: object = None


def combined(own: Rescale, stated: Rescale | None) -> Rescale:
    """A file's own (slope, intercept), followed by the one that the user stated."""
    if stated is None:
        return own
    if np.shape(stated) != (2,) or not np.isfinite(stated).all() or stated[0] == 0:
        raise InputError(f"rescale must be (slope, intercept) with a slope other than 0, not {stated}.")
    return float(stated[0] * own[0]), float(stated[0] * own[1] + stated[1])


def rescale_note(stated: Rescale | None) -> tuple[str, ...]:
    return (
        () if stated is None else (f"The values were mapped to HU as {stated[0]:g} * value {stated[1]:+g}.",)
    )


def rescale_into(target: np.ndarray, stored: np.ndarray, slope: float, intercept: float) -> bool:
    """Write ``slope * stored + intercept``, and tell whether any value had to be clipped to fit int16."""
    if target.dtype.kind == "f":
        target[...] = stored * slope + intercept
        return False
    ends = [float(end) * slope + intercept for end in (stored.min(), stored.max())]
    clipped = min(ends) < _INT16.min or max(ends) > _INT16.max
    if clipped or slope != 1 or stored.dtype.itemsize != 2:
        target[...] = (stored * slope + intercept).clip(_INT16.min, _INT16.max)
    else:
        # Sums that wrap around in 16 bits are right whenever the result fits.
        np.add(stored, np.int64(intercept).astype(np.int16), out=target, dtype=np.int16, casting="unsafe")
    return max(ends) > _INT16.max


def build_scan(
    values: np.ndarray,
    grid: Grid,
    source: Planes,
    name: object,
    *,
    spacing: Spacing | None = None,
    patient_id: str = "",
    series_uid: str = "",
    notes: tuple[str, ...] = (),
) -> Scan:
    """Turn padding to air in place, even out the slices, and bring them to the axial grid."""
    upright, axial = grid.upright(), grid.axial()
    finding = why_not_hu(values, min((upright.spacing_mm * upright.shape)[1:]))
    if finding:
        notes += (f"The values are not Hounsfield units: {finding}.",)
    elif (lowest := _raise_to_air(values)) < AIR_HU:
        notes += (f"Padding and other values below air (down to {lowest:g} HU) were set to {AIR_HU} HU.",)
    if spacing:
        values = spacing.apply(values)
    order, flips = grid.axes()
    if upright.skewed_axes().any():
        notes += (f"The slices are tilted by {upright.tilt_degrees():.1f} degrees and were resampled.",)
    elif order[0] != 0:
        notes += (
            f"The slices are {'coronal' if order[1] == 0 else 'sagittal'} and were restacked as axial.",
        )
    elif order != (0, 1, 2) or set(flips) - {0}:
        notes += ("The slices are stored flipped or turned, and were put in the standard orientation.",)
    hu = to_axial(values, grid, values.min() if finding else AIR_HU, name)
    x, y, z = axial.origin_mm.tolist()
    between, down, across = axial.spacing_mm.round(9).tolist()
    return Scan(hu, (between, down, across), (x, y, z), patient_id, series_uid, notes, source)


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
