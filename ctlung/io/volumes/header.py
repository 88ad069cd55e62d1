"""What a volume file says of its voxels, how far that is believed, and what the user states instead."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ctlung._checks import per_axis
from ctlung.errors import InputError
from ctlung.io.grids.geometry import Grid
from ctlung.io.limits import check_volume_size
from ctlung.scan import Triple, why_too_large

NO_SPACING = "the file states none"
NO_ORIENTATION = "the file states no orientation"
BLANK = (
    "the file's geometry is blank (voxels of exactly 1 mm, from the origin), as when an array is saved alone"
)

_MIN_VOXEL_MM3 = 1e-12
# Cubes around a nodule are often resampled to 1 mm and saved bare. Two axes this long make a chest.
_MIN_CHEST_VOXELS = 200
# For each letter of an orientation, its direction in patient (x, y, z).
_DIRECTIONS = dict(zip("LPSRAI", [*np.eye(3), *-np.eye(3)], strict=True))


@dataclass(frozen=True, eq=False)
class VolumeHeader:
    """A file holds ``layers`` volumes on ``grid``. ``fields`` are the keys and values that a tool added.

    The two reasons are those of `Scan`. `checked` adds the ones that hold for every format.
    """

    grid: Grid
    layers: int = 1
    notes: tuple[str, ...] = ()
    why_no_spacing: str = ""
    why_no_orientation: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)

    @property
    def all_notes(self) -> tuple[str, ...]:
        """The notes, with one for each reason."""
        notes = list(self.notes)
        if self.why_no_spacing:
            notes.append(f"The voxel size is not known: {self.why_no_spacing}.")
        elif self.why_no_orientation:
            notes.append(f"Left and right may be swapped: {self.why_no_orientation}.")
        return tuple(notes)

    def require_one_layer(self, name: object) -> None:
        if self.layers > 1:
            raise InputError(
                f"{name}: holds several values for each voxel (colour, time or layers). Save one 3-D volume."
            )


def is_valid(grid: Grid) -> bool:
    """Whether a grid is finite, and its voxels have a volume."""
    is_finite = np.isfinite(grid.origin_mm).all() and np.isfinite(grid.steps_mm).all()
    return bool(is_finite and abs(np.linalg.det(grid.steps_mm)) > _MIN_VOXEL_MM3)


def is_blank(grid: Grid) -> bool:
    """Whether a grid is what libraries write when they are told nothing."""
    return not grid.origin_mm.any() and np.array_equal(np.abs(grid.steps_mm), np.eye(3)[::-1])


def checked(header: VolumeHeader, name: object) -> VolumeHeader:
    """Refuse an invalid or oversized grid, and doubt a blank or impossible one."""
    grid = header.grid
    if not is_valid(grid) or min(*grid.shape, header.layers) < 1:
        raise InputError(f"{name}: its size, voxel size, origin or orientation is invalid. Export it again.")
    check_volume_size(grid.shape, name, header.layers)
    upright = grid.upright()
    is_blank_chest = is_blank(grid) and sorted(grid.shape)[1] >= _MIN_CHEST_VOXELS
    why_no_spacing = BLANK if is_blank_chest else why_too_large(upright.shape, upright.spacing_mm)
    return replace(
        header,
        why_no_spacing=header.why_no_spacing or why_no_spacing,
        why_no_orientation=header.why_no_orientation or (BLANK if is_blank(grid) else ""),
    )


def restated(header: VolumeHeader, spacing_mm: Triple | None, orientation: str | None) -> VolumeHeader:
    """The header with what the user states, as `ctlung.load_scan` takes it."""
    if orientation is not None:
        steps_mm = directions_of(orientation)[::-1] * header.grid.spacing_mm[:, None]
        note = f"The file's axes were taken to run toward {orientation.upper()}, as stated."
        grid = replace(header.grid, steps_mm=steps_mm)
        header = replace(header, grid=grid, why_no_orientation="", notes=(*header.notes, note))
    if spacing_mm is not None:
        order, _ = header.grid.axes()
        sizes_mm = per_axis("spacing_mm", spacing_mm, 3)
        scales = sizes_mm[np.argsort(order)] / header.grid.spacing_mm
        note = "The voxels were taken to be {:g} x {:g} x {:g} mm, as stated.".format(*sizes_mm)
        grid = replace(header.grid, steps_mm=header.grid.steps_mm * scales[:, None])
        header = replace(header, grid=grid, why_no_spacing="", notes=(*header.notes, note))
    return header


def directions_of(orientation: str) -> np.ndarray:
    """Row i is the patient (x, y, z) direction that letter i names."""
    directions = np.array([_DIRECTIONS.get(letter, np.zeros(3)) for letter in orientation.upper()])
    if len(directions) != 3 or np.linalg.det(directions) == 0:
        raise InputError(
            f"orientation is {orientation!r}. Give a letter for where each of the file's axes runs: "
            "one of L and R, one of P and A, and one of S and I. DICOM's columns, rows and slices are LPS."
        )
    return directions
