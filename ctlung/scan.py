"""A CT volume with its geometry: the only code that knows the axis order."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ctlung.errors import InputError

Triple = tuple[float, float, float]
Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Scan:
    """An axial volume whose indices grow toward the head, the back and the patient's left.

    Attributes
    ----------
    hu : ndarray
        Hounsfield units, indexed (slice, row, column).
    spacing_mm : tuple of float
        Voxel size, in the order of ``hu``.
    origin_mm : tuple of float
        DICOM patient (x, y, z) of the centre of ``hu[0, 0, 0]``.
    notes : tuple of str
        What loading repaired or left out.
    """

    hu: np.ndarray
    spacing_mm: Triple
    origin_mm: Triple = (0.0, 0.0, 0.0)
    patient_id: str = ""
    series_uid: str = ""
    notes: tuple[str, ...] = ()

    @property
    def voxel_volume_mm3(self) -> float:
        return float(np.prod(self.spacing_mm))

    def to_world(self, index: ArrayLike) -> np.ndarray:
        """Patient (x, y, z) in mm of fractional (slice, row, column) indices, shaped (..., 3)."""
        return (np.asarray(index, float) * self.spacing_mm)[..., ::-1] + self.origin_mm

    def to_index(self, point_mm: ArrayLike) -> np.ndarray:
        """Fractional (slice, row, column) of patient (x, y, z) points in mm, shaped (..., 3)."""
        return (np.asarray(point_mm, float) - self.origin_mm)[..., ::-1] / self.spacing_mm

    def crop(self, box: Box) -> "Scan":
        """A view of ``hu[box]`` that keeps its patient coordinates."""
        corner = [part.indices(size)[0] for part, size in zip(box, self.hu.shape, strict=True)]
        x, y, z = self.to_world(corner).tolist()
        return replace(self, hu=self.hu[box], origin_mm=(x, y, z))

    def require_hu(self) -> None:
        """Raise `InputError` if the values are plainly not Hounsfield units."""
        if self.hu.min() >= 0:
            raise InputError("The scan has no negative values, so they are not Hounsfield units.")


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box:
    """The slices that hold all of a non-empty mask and ``margin`` voxels around it, inside the array."""
    box: list[slice] = []
    for axis, extra in enumerate(np.broadcast_to(margin, mask.ndim).tolist()):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        filled = np.flatnonzero(mask[tuple(box)].any(axis=others))
        box.append(slice(max(int(filled[0]) - extra, 0), min(int(filled[-1]) + 1 + extra, mask.shape[axis])))
    return tuple(box)
