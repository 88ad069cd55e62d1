"""A volume file's voxels as they are stored, and the scan that they make."""

from dataclasses import dataclass, replace

import numpy as np

from ctlung._threads import parts_of
from ctlung.errors import InputError
from ctlung.io.assembly import assemble_scan
from ctlung.io.hounsfield import (
    CLIPPED_NOTE,
    NO_RESCALE,
    Rescale,
    combined,
    keeps_integers,
    rescale_into,
    rescale_note,
)
from ctlung.io.limits import MIB
from ctlung.io.options import LoadOptions
from ctlung.io.volumes.header import VolumeHeader, restated
from ctlung.scan import AIR_HU, Scan

# The voxels are gone through in slabs of about this size, so that temporary arrays stay in the cache.
_SLAB_BYTES = MIB


@dataclass(frozen=True, eq=False)
class Volume:
    """A file's voxels as stored, indexed (layer, *header.grid.shape), with its own rescale."""

    header: VolumeHeader
    stored: np.ndarray
    rescale: Rescale = NO_RESCALE
    # Keeps alive the SimpleITK image that ``stored`` is a read-only view of.
    owner: object = None


def scan_from_volume(volume: Volume, options: LoadOptions, name: object, as_in_dicom: bool = False) -> Scan:
    """The volume as a scan, which may take over its array. ``as_in_dicom`` is as in `Planes`."""
    volume.header.require_one_layer(name)
    header = restated(volume.header, options.spacing_mm, options.orientation)
    values, value_notes = _rescaled(volume, options.rescale, name)
    as_in_header = volume.header.grid.planes() if options.states_geometry else None
    return replace(
        assemble_scan(values, header.grid, name, header.all_notes + value_notes),
        source=replace(header.grid.planes(), as_in_dicom=as_in_dicom, as_in_header=as_in_header),
        why_no_spacing=header.why_no_spacing,
        why_no_orientation=header.why_no_orientation,
    )


def _rescaled(volume: Volume, rescale: Rescale | None, name: object) -> tuple[np.ndarray, tuple[str, ...]]:
    """The first layer as int16 or float32, and notes on it. ``rescale`` follows the volume's own."""
    stored, total = volume.stored[0], combined(volume.rescale, rescale)
    slabs = parts_of(len(stored), max(1, _SLAB_BYTES // stored[0].nbytes))
    is_integer = stored.dtype.kind in "iu"
    if not is_integer and not (stored.dtype.kind == "f" and all(np.isfinite(stored[s]).all() for s in slabs)):
        raise InputError(f"{name}: some voxels are NaN or not real. Set them to {AIR_HU} and save it again.")
    is_whole = keeps_integers(total) and (
        is_integer or all(np.array_equal(stored[slab], np.rint(stored[slab])) for slab in slabs)
    )
    dtype = np.int16 if is_whole else np.float32
    in_place = stored.dtype == dtype and volume.owner is None
    values = stored if in_place else np.empty(stored.shape, dtype)
    notes = rescale_note(rescale)
    if not in_place or total != NO_RESCALE:
        was_clipped = [rescale_into(values[slab], stored[slab], *total) for slab in slabs]
        if any(was_clipped):
            notes += (CLIPPED_NOTE,)
    return values, notes
