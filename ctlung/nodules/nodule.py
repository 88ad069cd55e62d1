"""One finding, with its outline and measurements."""

import math
from dataclasses import dataclass, field

import numpy as np

from ctlung.boxes import Box
from ctlung.scan import Scan, Triple

TYPES = ("solid", "part-solid", "ground-glass", "calcified")


@dataclass(frozen=True)
class Nodule:
    """A nodule, or from 30 mm up, a mass.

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
    volume_mm3, mean_hu : float
        Of the outline's voxels.
    side : str
        The patient's "right" or "left".
    type : str
        "solid", "part-solid", "ground-glass" or "calcified".
    box, mask
        The outline is ``mask`` on ``scan.hu[box]``.
    solid_part_mm : float
        The long axis of a part-solid nodule's largest solid piece. It is 0 for ground glass, and
        ``long_axis_mm`` for a solid or calcified nodule.
    cavity_mm : float
        The long axis of its largest cavity, or 0 if it has none.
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
    solid_part_mm: float = math.nan
    cavity_mm: float = math.nan

    def __repr__(self) -> str:
        place = ", ".join(f"{value:.1f}" for value in self.center_mm)
        kind = f"{self.diameter_mm:.1f} mm, {self.type}, {self.side}"
        return f"<Nodule: {kind}, at ({place}) mm, score {self.score:.2f}>"

    def full_mask(self, scan: Scan) -> np.ndarray:
        """The outline on the whole grid of the scan that it was found in.

        Returns
        -------
        ndarray of bool
        """
        return scan.paste(self.box, self.mask)
