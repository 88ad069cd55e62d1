"""One stack of parallel CT images: its geometry, what is wrong with it, and its loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctlung.errors import InputError
from ctlung.io.dicom.header import Frame
from ctlung.io.dicom.pixels import read_hu
from ctlung.io.geometry import Grid, as_stored
from ctlung.io.hounsfield import Rescale, build_scan, combined, rescale_note
from ctlung.io.limits import check_volume_size
from ctlung.io.spacing import Spacing, even_spacing, usual_step
from ctlung.scan import Planes, Scan


def normal_of(frame: Frame) -> np.ndarray:
    """The unit normal of an image that points toward the head, the back or the left."""
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    return normal / np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])


def heights_of(frames: Sequence[Frame]) -> np.ndarray:
    """How far along their normal parallel images lie, in mm."""
    return np.array([frame.position for frame in frames]) @ normal_of(frames[0])


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames at distinct positions, in increasing order along their normal."""

    frames: tuple[Frame, ...]
    name: str
    notes: tuple[str, ...] = ()

    @cached_property
    def planes(self) -> Planes:
        first = self.frames[0]
        across, down = (np.array(v) / np.linalg.norm(v) for v in np.reshape(first.orientation, (2, 3)))
        return Planes(
            np.array([frame.position for frame in self.frames]),
            down * first.pixel_spacing[0],
            across * first.pixel_spacing[1],
            (first.pixels.rows, first.pixels.columns),
            tuple(frame.uid for frame in self.frames),
            tuple(frame.file for frame in self.frames),
            as_in_dicom=True,
        )

    @cached_property
    def spacing(self) -> Spacing:
        heights = heights_of(self.frames)
        if len(heights) == 1:
            thickness = self.frames[0].thickness
            return Spacing(heights, heights[0], thickness if 0.01 < thickness < 100 else 1.0, np.zeros(1))
        count = round(np.ptp(heights) / usual_step(heights)) + 1
        check_volume_size((count, *self.planes.shape), self.name)
        return even_spacing(heights)

    @cached_property
    def _advance(self) -> np.ndarray:
        """The move from slice to slice for each mm of height, which under gantry tilt is not the normal."""
        if len(self.frames) == 1:
            return normal_of(self.frames[0])
        origins, heights = self.planes.origins_mm, self.spacing.heights
        return (origins[-1] - origins[0]) / (heights[-1] - heights[0])

    @cached_property
    def grid(self) -> Grid:
        """The grid of the images once their steps are even."""
        planes, spacing = self.planes, self.spacing
        origin = planes.origins_mm[0] + (spacing.start - spacing.heights[0]) * self._advance
        steps = np.array([spacing.step * self._advance, planes.row_step_mm, planes.column_step_mm])
        return Grid((len(spacing.index), *planes.shape), origin, steps)

    def _place(self, k: int) -> str:
        axis = np.abs(normal_of(self.frames[0])).argmax()
        return f"{'xyz'[axis]} = {self.frames[k].position[axis]:g}"

    def _hole(self, k: int) -> str:
        missing = self.spacing.heights[k + 1] - self.spacing.heights[k] - self.spacing.step
        return f"{missing:.4g} mm are missing between {self._place(k)} and {self._place(k + 1)}"

    def check(self, bridge_gaps: bool = False) -> None:
        """Raise `InputError` for whatever the headers show that cannot be repaired."""
        check_volume_size(self.grid.shape, self.name)
        origins, heights = self.planes.origins_mm, self.spacing.heights
        aside = origins - heights[:, None] * self._advance
        shifts = np.linalg.norm(aside - np.median(aside, axis=0), axis=1)
        if shifts.max() > max(0.5 * self.grid.spacing_mm[1:].min(), 0.15):
            raise InputError(
                f"{self.frames[shifts.argmax()].file}: the slice lies {shifts.max():.3g} mm to the side of "
                "the others in its series. Export the series again, with one field of view."
            )
        if len(self.frames) == 1 and self.grid.upright().skewed_axes().any():
            raise InputError(
                f"{self.frames[0].file}: a lone tilted slice cannot be made axial. Load its whole series."
            )
        check_volume_size(self.grid.axial().shape, self.name)
        if (holes := self.spacing.holes()) and not bridge_gaps:
            raise InputError(
                f"{self.name}: slices are {self.spacing.step:.4g} mm apart, but {self._hole(holes[0])} "
                f"(after {self.frames[holes[0]].file.name}). Download the series again, or interpolate "
                "across the gap with bridge_gaps=True or --bridge-gaps."
            )
        barest = min(self.frames, key=lambda frame: frame.rescale_tags)
        if any(f.rescale_tags > barest.rescale_tags and f.rescale != barest.rescale for f in self.frames):
            raise InputError(
                f"{barest.file}: lacks the RescaleSlope or RescaleIntercept that the other slices have. "
                "Download the series again."
            )

    def repairs(self) -> tuple[str, ...]:
        """What loading will repair or leave out, as far as the headers tell."""
        notes, spacing = list(self.notes), self.spacing
        notes += [f"{self._hole(k)}; the gap was bridged by interpolation." for k in spacing.holes()]
        if not spacing.is_even:
            gaps, made = np.diff(spacing.heights), np.count_nonzero(spacing.index % 1)
            odd = int(np.abs(gaps - spacing.step).argmax())
            notes.append(
                f"Slices are missing or unevenly spaced (steps of {gaps.min():.4g} to {gaps.max():.4g} mm, "
                f"worst after {self._place(odd)}); {made} of {len(spacing.index)} were interpolated for "
                f"even steps of {spacing.step:.4g} mm."
            )
        if len(self.frames) == 1:
            notes.append(f"There is one slice; it is taken to be {spacing.step:g} mm thick.")
        if not self.frames[0].rescale_tags:
            notes.append("The files have no RescaleSlope and RescaleIntercept.")
        if any(frame.pixels.lossy for frame in self.frames):
            notes.append("The images went through lossy compression.")
        return tuple(notes)

    def load(self, patient_id: str, series_uid: str, rescale: Rescale | None, bridge_gaps: bool) -> Scan:
        self.check(bridge_gaps)
        rescales = [combined(frame.rescale, rescale) for frame in self.frames]
        notes = self.repairs() + rescale_note(rescale)
        whole = all(gain.is_integer() and shift.is_integer() for gain, shift in rescales)
        stored = Grid((len(self.frames), *self.planes.shape), self.grid.origin_mm, self.grid.steps_mm)
        # Filled through a view, so that a flipped series needs no second copy.
        values = as_stored(np.empty(stored.upright().shape, np.int16 if whole else np.float32), stored)
        notes += read_hu(self.frames, rescales, values)
        return build_scan(
            values,
            self.grid,
            self.planes,
            self.name,
            spacing=self.spacing,
            patient_id=patient_id,
            series_uid=series_uid,
            notes=notes,
        )
