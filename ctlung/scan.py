"""A CT volume with its geometry: the only code that knows the axis order."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctlung.boxes import Box, corner_of
from ctlung.errors import InputError

if TYPE_CHECKING:
    import SimpleITK

Triple = tuple[float, float, float]

AIR_HU = -1024
# A field this wide cannot lie inside a body without showing lung or air.
_WIDE_FIELD_MM = 200


@dataclass(frozen=True, eq=False)
class Planes:
    """Parallel images in patient space, laid out as their files store them.

    ``origins_mm[k]`` is the patient (x, y, z) of image k's first pixel, and the two steps lead to the next
    row and the next column. For DICOM, ``uids`` and ``files`` give each image's SOP Instance UID and its
    (path, member of a ZIP archive or ""). ``as_in_dicom`` is false if a converter may have flipped them.
    """

    origins_mm: np.ndarray
    row_step_mm: np.ndarray
    column_step_mm: np.ndarray
    shape: tuple[int, int]
    uids: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()
    as_in_dicom: bool = False


class MaskSize(NamedTuple):
    """A mask's centroid as patient (x, y, z), and the volume of its voxels."""

    center_mm: Triple
    volume_mm3: float

    @property
    def diameter_mm(self) -> float:
        return equal_diameter_mm(self.volume_mm3)


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """An axial volume whose indices grow toward the head, the back and the patient's left.

    ``Scan(array, spacing_mm)`` wraps a NumPy array in that order, and ``numpy.asarray(scan)`` is ``hu``.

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
    source : Planes or None
        The images it was loaded from, on which annotations and DICOM SEG objects are drawn.

    Examples
    --------
    >>> Scan(np.full((4, 8, 8), -800, np.int16), (2.5, 0.7, 0.7))
    <Scan: 4 x 8 x 8 voxels of 2.5 x 0.7 x 0.7 mm, z 0 to 7.5 mm, int16 -800 to -800>
    """

    hu: np.ndarray
    spacing_mm: Triple
    origin_mm: Triple = (0.0, 0.0, 0.0)
    patient_id: str = ""
    series_uid: str = ""
    notes: tuple[str, ...] = ()
    source: Planes | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.hu) != 3:
            raise InputError(
                f"A scan is indexed (slice, row, column), but the array has shape {np.shape(self.hu)}. "
                "For one slice, pass image[None]."
            )
        if np.shape(self.spacing_mm) != (3,) or not all(0 < step < np.inf for step in self.spacing_mm):
            raise InputError(f"spacing_mm must be three positive sizes, not {self.spacing_mm}.")

    def __repr__(self) -> str:
        name = f" {self.patient_id}" if self.patient_id else ""
        top = self.to_world((len(self.hu) - 1, 0, 0))[2]
        values = f" {self.hu.min():g} to {self.hu.max():g}" if self.hu.size else ""
        return (
            f"<Scan{name}: {describe_grid(self.hu.shape, self.spacing_mm)}, "
            f"z {self.origin_mm[2]:g} to {top:g} mm, {self.hu.dtype}{values}"
            + "".join(f"\n  {note}" for note in self.notes)
            + ">"
        )

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.hu, dtype, copy=copy)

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

    def paste(self, box: Box, mask: np.ndarray) -> np.ndarray:
        """The mask of ``hu[box]``, on the whole grid."""
        full = np.zeros(self.hu.shape, bool)
        full[box] = mask
        return full

    def size_of(self, box: Box, mask: np.ndarray) -> MaskSize:
        """Measure a non-empty mask of ``hu[box]``.

        Returns
        -------
        MaskSize
            Its ``center_mm``, ``volume_mm3`` and ``diameter_mm``.
        """
        voxels = np.argwhere(mask)
        x, y, z = self.to_world(voxels.mean(axis=0) + corner_of(box)).tolist()
        return MaskSize((x, y, z), len(voxels) * self.voxel_volume_mm3)

    def to_sitk(self, mask: np.ndarray | None = None) -> "SimpleITK.Image":
        """A SimpleITK image of the scan, or of a mask on its grid. ``load_scan`` takes one back."""
        import SimpleITK

        image = SimpleITK.GetImageFromArray(self.hu if mask is None else self.as_labels(mask), isVector=False)
        image.SetSpacing([float(step) for step in self.spacing_mm[::-1]])
        # Rounded as in NIfTI, so that ITK finds a saved mask to lie in the same space.
        image.SetOrigin(np.array(self.origin_mm, np.float32).tolist())
        return image

    def as_labels(self, mask: np.ndarray) -> np.ndarray:
        """A bool or label mask as the smallest unsigned integers. Raises if it is not on this grid."""
        mask = np.asarray(mask)
        if mask.shape != self.hu.shape:
            raise InputError(
                f"The mask has shape {mask.shape}, but the scan has {self.hu.shape}. "
                "Pass a mask on the scan's grid."
            )
        if mask.dtype in (bool, np.uint8):
            return mask.view(np.uint8)
        if not 0 <= mask.min() <= mask.max() < 2**32 or (mask.dtype.kind == "f" and (mask % 1).any()):
            raise InputError("The mask has negative or fractional values. Pass bools or whole-number labels.")
        return mask.astype(np.min_scalar_type(int(mask.max())), copy=False)

    def require_hu(self) -> None:
        """Raise `InputError` if the values are plainly not Hounsfield units."""
        finding = why_not_hu(self.hu, min(np.multiply(self.hu.shape, self.spacing_mm)[1:]))
        if finding:
            raise InputError(
                f"{self.patient_id or 'The scan'}: the values are not Hounsfield units (HU): {finding}. "
                "If it is CT, state HU = slope * value + intercept with rescale=(slope, intercept) or "
                "--rescale SLOPE INTERCEPT."
            )


def why_not_hu(values: np.ndarray, field_mm: float) -> str:
    """What shows that a volume ``field_mm`` wide is not in HU, or "". Judged from some 20,000 voxels."""
    sample = values[tuple(slice(size // 64, None, size // 32 + 1) for size in values.shape)].astype("f4")
    low, high = sample.min(), sample.max()
    if not np.isfinite(low + high):
        return "some are not numbers"
    if low == high:
        return ""

    def share(start: float, stop: float) -> float:
        return np.count_nonzero((sample > start) & (sample < stop)) / sample.size

    fills_8_bits = low >= 0 and high <= 255 and values.min() == 0 and 250 <= values.max() <= 255
    span = f"they run from {low:.4g} to {high:.4g}"
    if (low >= -10 and high <= 10) or values.dtype.itemsize == 1 or fills_8_bits:
        return f"{span}, as after scaling or in a mask"
    if share(AIR_HU, -40) < 0.005 and share(900, 1150) > max(0.02, share(600, 850)):
        return "soft tissue lies near 1000 instead of 0, as when an intercept of -1024 is missing"
    # Padding is one value, whereas air that was shifted down keeps its noise.
    if share(low + 10, -1100) > 0.25 and share(-200, 200) < 0.02:
        return "much lies far below air, as when an intercept was applied twice"
    if share(4000, np.inf) > 0.5 or (field_mm >= _WIDE_FIELD_MM and low > -300):
        return f"{span}, with no air or lung near -1000"
    return ""


def describe_grid(shape: tuple[int, ...], spacing_mm: ArrayLike) -> str:
    sizes = " x ".join(f"{step:.4g}" for step in np.asarray(spacing_mm))
    return f"{' x '.join(map(str, shape))} voxels of {sizes} mm"


def equal_diameter_mm(volume_mm3: float) -> float:
    """The diameter of the sphere of this volume, which is what ``diameter_mm`` always means."""
    return float(np.cbrt(6 * volume_mm3 / np.pi))
