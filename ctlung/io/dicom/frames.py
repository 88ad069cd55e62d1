"""The images in one DICOM CT file: where each lies in the patient, and how its pixels are stored."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from pydicom.uid import UncompressedTransferSyntaxes

from ctlung.io.dicom.tags import FRAME_GROUPS, STACK_LABELS, PixelData, Tags
from ctlung.io.files import File
from ctlung.io.hounsfield import Rescale
from ctlung.io.limits import MAX_SLICES

# A file without a file meta header states no transfer syntax.
_UNCOMPRESSED = ("", *UncompressedTransferSyntaxes)
_BIT_DEPTHS = (8, 16, 32)
_RESCALE_TAGS = ("RescaleSlope", "RescaleIntercept")
# Values beyond these come from damage, not from a scanner.
_MAX_POSITION_MM = 1e5
_MIN_PIXEL_MM, _MAX_PIXEL_MM = 1e-3, 100
_MAX_COSINE_ERROR = 0.01


class SliceError(Exception):
    """Why a CT file cannot be used, worded to follow "the slice"."""


class PixelLayout(NamedTuple):
    """Where and how a file stores its pixels. ``offset`` and ``deflated_at`` are as in `PixelData`."""

    syntax: str
    offset: int
    deflated_at: int | None
    frame_count: int
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    is_signed: bool
    padding_value: int | None
    is_lossy: bool
    file_bytes: int

    @property
    def is_uncompressed(self) -> bool:
        """Whether the pixels are a plain array, if perhaps in a file that is deflated as a whole."""
        return self.syntax in _UNCOMPRESSED

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.bits_allocated // 8


class Frame(NamedTuple):
    """One CT image: a file, or one frame of a multi-frame file.

    ``origin_mm`` is the patient (x, y, z) of its first pixel. ``orientation`` is the direction along a row
    and then that down a column. ``labels`` are its undecoded `STACK_LABELS`. An instance number or a
    thickness that the file lacks is 0.
    """

    file: File
    uid: str
    index_in_file: int
    instance_number: float
    origin_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing_mm: tuple[float, ...]
    thickness_mm: float
    rescale: Rescale
    rescale_tag_count: int
    kernel: str
    labels: tuple[bytes, ...]
    layout: PixelLayout
    # In an enhanced file, where the frame's own functional group lies, counted like ``layout.offset``.
    group_offset: int | None

    @property
    def identity(self) -> Hashable:
        """What copies of one image share, wherever their files lie and however they are compressed."""
        geometry = (self.origin_mm, self.orientation, self.pixel_spacing_mm, self.thickness_mm)
        values = (self.rescale, self.rescale_tag_count, self.kernel)
        return self.uid or self.file, self.index_in_file, self.instance_number, geometry, values, self.labels


def normal_of(frame: Frame) -> np.ndarray:
    """The unit normal of an image that points toward the head, the back or the left."""
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    return normal / np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])


def heights_of(frames: Sequence[Frame]) -> np.ndarray:
    """How far along their normal parallel images lie, in mm."""
    return np.array([frame.origin_mm for frame in frames]) @ normal_of(frames[0])


def frames_of(
    file: File,
    uid: str,
    tags: Tags,
    frame_tags: list[tuple[Tags, int | None]],
    pixel_data: PixelData,
    file_bytes: int,
) -> tuple[Frame, ...]:
    """The images of a CT file, from `Tags.of_frames`. Raises `SliceError` if one cannot be placed or read."""
    layout = _layout_of(tags, pixel_data, file_bytes)
    _check_layout(layout, pixel_data.length)
    if layout.frame_count > 1 and FRAME_GROUPS not in tags:
        raise SliceError("has several frames, but no position for each")
    if len(frame_tags) != layout.frame_count:
        raise SliceError(f"has {layout.frame_count} frames, but positions for {len(frame_tags)}")
    return tuple(
        _frame(file, uid, layout, index, own, offset) for index, (own, offset) in enumerate(frame_tags)
    )


def _layout_of(tags: Tags, pixel_data: PixelData, file_bytes: int) -> PixelLayout:
    bits_allocated = tags.uint16("BitsAllocated")
    bits_stored = tags.uint16("BitsStored", default=bits_allocated)
    return PixelLayout(
        syntax=tags.text("TransferSyntaxUID"),
        offset=pixel_data.offset,
        deflated_at=pixel_data.deflated_at,
        # Some exporters write 0 in a file of one frame.
        frame_count=max(int(tags.number("NumberOfFrames", default=1)), 1),
        rows=tags.uint16("Rows"),
        columns=tags.uint16("Columns"),
        bits_allocated=bits_allocated,
        bits_stored=bits_stored,
        high_bit=tags.uint16("HighBit", default=bits_stored - 1),
        is_signed=tags.uint16("PixelRepresentation") == 1,
        padding_value=tags.uint16("PixelPaddingValue") if "PixelPaddingValue" in tags else None,
        is_lossy=tags.get("LossyImageCompression") == b"01",
        file_bytes=file_bytes,
    )


def _check_layout(layout: PixelLayout, stated_bytes: int) -> None:
    needed_bytes = layout.frame_count * layout.frame_bytes
    has_bit_depth = layout.bits_allocated in _BIT_DEPTHS and 1 <= layout.bits_stored <= layout.bits_allocated
    if needed_bytes == 0 or not has_bit_depth:
        raise SliceError("has no valid matrix size or bit depth")
    if layout.frame_count > MAX_SLICES:
        raise SliceError(f"has {layout.frame_count:,} frames, past the limit of {MAX_SLICES:,}")
    if not layout.is_uncompressed:
        return
    if layout.deflated_at is None and layout.file_bytes < layout.offset + min(stated_bytes, needed_bytes):
        raise SliceError(f"is cut off after {layout.file_bytes:,} of {layout.offset + needed_bytes:,} bytes")
    # Less than a row too much is padding. More means that the matrix is misstated.
    row_bytes = layout.frame_bytes // layout.rows
    if not needed_bytes <= stated_bytes < needed_bytes + row_bytes:
        raise SliceError(f"has {stated_bytes:,} bytes of pixels where its matrix needs {needed_bytes:,}")


def _frame(
    file: File, uid: str, layout: PixelLayout, index: int, tags: Tags, group_offset: int | None
) -> Frame:
    origin_mm = tags.numbers("ImagePositionPatient", 3)
    if not origin_mm or max(map(abs, origin_mm)) > _MAX_POSITION_MM:
        raise SliceError("has no valid ImagePositionPatient")
    orientation = tags.numbers("ImageOrientationPatient", 6)
    if not orientation or not _is_orthonormal(orientation):
        raise SliceError("has no valid ImageOrientationPatient")
    spacing_mm = tags.numbers("PixelSpacing", 2)
    if not spacing_mm or min(spacing_mm) < _MIN_PIXEL_MM or max(spacing_mm) > _MAX_PIXEL_MM:
        raise SliceError("has no valid PixelSpacing")
    return Frame(
        file=file,
        uid=uid,
        index_in_file=index,
        instance_number=tags.number("InstanceNumber", default=0),
        origin_mm=origin_mm,
        orientation=orientation,
        pixel_spacing_mm=spacing_mm,
        thickness_mm=tags.number("SliceThickness", default=0),
        rescale=_rescale_of(tags),
        rescale_tag_count=len(tags.keys() & _RESCALE_TAGS),
        kernel=tags.text("ConvolutionKernel"),
        labels=tuple([tags.get(keyword, b"") for keyword in STACK_LABELS]),
        layout=layout,
        group_offset=group_offset,
    )


def _rescale_of(tags: Tags) -> Rescale:
    """An absent slope or intercept changes nothing, but one that is no number is a fault."""
    slope = tags.number("RescaleSlope", default=math.nan) if "RescaleSlope" in tags else 1.0
    intercept = tags.number("RescaleIntercept", default=math.nan) if "RescaleIntercept" in tags else 0.0
    if slope == 0 or math.isnan(slope) or math.isnan(intercept):
        raise SliceError("has no valid RescaleSlope or RescaleIntercept")
    return slope, intercept


def _is_orthonormal(orientation: tuple[float, ...]) -> bool:
    across, down = orientation[:3], orientation[3:]
    cosine = across[0] * down[0] + across[1] * down[1] + across[2] * down[2]
    return max(abs(math.hypot(*across) - 1), abs(math.hypot(*down) - 1), abs(cosine)) < _MAX_COSINE_ERROR
