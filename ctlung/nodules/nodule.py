"""One finding, with its outline and measurements."""

from dataclasses import dataclass, field

import numpy as np

from ctlung.boxes import Box
from ctlung.scan import Scan, Triple, equal_diameter_mm


@dataclass(frozen=True)
class Nodule:
    """A nodule or mass.

    Attributes
    ----------
    center_mm : tuple of float
        DICOM patient (x, y, z) of the outline's centroid.
    score : float
        The probability, from 0 to 1, that it is a nodule and not normal anatomy. It is not malignancy.
    diameter_mm : float
        Of the sphere of equal volume.
    long_axis_mm, short_axis_mm : float
        The greatest width in any axial slice, and the width at a right angle to it in that slice.
    side : str
        The patient's "right" or "left".
    type : str
        "solid", "part-solid", "ground-glass" or "calcified".
    box, mask
        The outline is ``mask`` on ``scan.hu[box]``.
    """

    center_mm: Triple
    score: float
    diameter_mm: float
    volume_mm3: float
    long_axis_mm: float
    short_axis_mm: float
    mean_hu: float
    side: str
    type: str
    box: Box = field(repr=False, compare=False)
    mask: np.ndarray = field(repr=False, compare=False)

    def __repr__(self) -> str:
        place = ", ".join(f"{value:.1f}" for value in self.center_mm)
        kind = f"{self.diameter_mm:.1f} mm, {self.type}, {self.side}"
        return f"<Nodule: {kind}, at ({place}) mm, score {self.score:.2f}>"

    def full_mask(self, scan: Scan) -> np.ndarray:
        """The outline on the whole grid of the scan that it was found in."""
        return scan.paste(self.box, self.mask)


def measure_nodule(scan: Scan, box: Box, mask: np.ndarray, score: float, side: str, type: str) -> Nodule:
    part = scan.crop(box)
    x, y, z = part.to_world(np.argwhere(mask).mean(axis=0)).tolist()
    volume_mm3 = np.count_nonzero(mask) * scan.voxel_volume_mm3
    diameter_mm = equal_diameter_mm(volume_mm3)
    long_mm, short_mm = axial_axes_mm(mask, scan.spacing_mm[1:])
    mean_hu = float(part.hu[mask].mean())
    return Nodule(
        (x, y, z), score, diameter_mm, volume_mm3, long_mm, short_mm, mean_hu, side, type, box, mask
    )


def axial_axes_mm(mask: np.ndarray, pixel_mm: tuple[float, ...]) -> tuple[float, float]:
    """The long and short axis, as callipers measure them: to the outer edge of the pixels."""
    angles = np.arange(90) * np.pi / 90
    directions = np.stack([np.sin(angles), np.cos(angles)]) * np.array(pixel_mm)[:, None]
    # Only the ends of each row can be extreme.
    slices, rows = np.nonzero(mask.any(axis=2))
    first = mask[slices, rows].argmax(axis=1)
    last = mask.shape[2] - 1 - mask[slices, rows, ::-1].argmax(axis=1)
    ends = np.stack([np.column_stack([rows, columns]) @ directions for columns in (first, last)])
    starts = np.flatnonzero(np.diff(slices, prepend=-1))
    widths = np.maximum.reduceat(ends.max(axis=0), starts) - np.minimum.reduceat(ends.min(axis=0), starts)
    # Centres lie inside the outline by a quarter pixel where it is widest, and by half where it is flat.
    widths += 0.75 * np.linalg.norm(directions, axis=0)
    level, angle = np.unravel_index(widths.argmax(), widths.shape)
    return float(widths[level, angle]), float(widths[level, (angle + 45) % 90])
