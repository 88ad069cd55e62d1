"""What one DICOM file holds, from its header alone.

pydicom walks the elements, but the few values needed are taken from their bytes: building a Dataset for each
slice would take longer than reading the pixels.
"""

import math
import re
from dataclasses import dataclass
from io import BytesIO
from typing import IO, Any, NamedTuple

from isal import isal_zlib
from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.dataelem import convert_raw_data_element
from pydicom.filereader import data_element_generator
from pydicom.uid import UID_dictionary

from ctlung.io.files import File
from ctlung.io.limits import MAX_HEADER_BYTES, MAX_SLICES

_TAGS = {
    0x00020002: "MediaStorageSOPClassUID",
    0x00020003: "MediaStorageSOPInstanceUID",
    0x00020010: "TransferSyntaxUID",
    0x00080005: "SpecificCharacterSet",
    0x00080008: "ImageType",
    0x00080016: "SOPClassUID",
    0x00080018: "SOPInstanceUID",
    0x00080032: "AcquisitionTime",
    0x00080060: "Modality",
    0x0008103E: "SeriesDescription",
    0x00089007: "ImageType",  # FrameType
    0x00100020: "PatientID",
    0x00180050: "SliceThickness",
    0x00181210: "ConvolutionKernel",
    0x0020000E: "SeriesInstanceUID",
    0x00200011: "SeriesNumber",
    0x00200012: "AcquisitionNumber",
    0x00200013: "InstanceNumber",
    0x00200032: "ImagePositionPatient",
    0x00200037: "ImageOrientationPatient",
    0x00200100: "TemporalPosition",
    0x00209056: "StackID",
    0x00209128: "TemporalPosition",
    0x00209156: "FrameAcquisitionNumber",
    0x00280002: "SamplesPerPixel",
    0x00280004: "PhotometricInterpretation",
    0x00280008: "NumberOfFrames",
    0x00280010: "Rows",
    0x00280011: "Columns",
    0x00280030: "PixelSpacing",
    0x00280100: "BitsAllocated",
    0x00280101: "BitsStored",
    0x00280102: "HighBit",
    0x00280103: "PixelRepresentation",
    0x00280120: "PixelPaddingValue",
    0x00281052: "RescaleIntercept",
    0x00281053: "RescaleSlope",
    0x00282110: "LossyImageCompression",
    0x52009229: "SharedGroups",
    0x52009230: "FrameGroups",
}
RAW_DEFLATE = -isal_zlib.MAX_WBITS
_PIXEL_DATA = 0x7FE00010
_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_OTHER_MODALITIES = ("MR", "PT", "NM", "US", "CR", "DX", "MG", "XA", "SEG", "SR", "RTDOSE", "RTSTRUCT")
_REPORT_TYPES = re.compile(r"SCREEN|DOSE.?(INFO|REPORT)|\bPROT\b")
_NATIVE = ("", *uid.UncompressedTransferSyntaxes)
# What may tell apart two stacks that share a series UID and a geometry.
STACK_LABELS = (
    "StackID",
    "AcquisitionNumber",
    "FrameAcquisitionNumber",
    "TemporalPosition",
    "ImageType",
    "SeriesDescription",
    "SeriesNumber",
    "SliceThickness",
    "AcquisitionTime",
)


class Pixels(NamedTuple):
    """Where and how a file stores its pixels. In a deflated file, ``offset`` counts from ``deflated_at``."""

    syntax: str
    offset: int
    deflated_at: int
    frames: int
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    padding: int | None
    lossy: bool
    file_bytes: int

    @property
    def is_native(self) -> bool:
        return self.syntax in _NATIVE

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.bits_allocated // 8


class Frame(NamedTuple):
    """One CT image: a file, or one frame of a multi-frame file."""

    file: File
    uid: str
    frame: int
    instance: float
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    thickness: float
    rescale: tuple[float, float]
    rescale_tags: int
    kernel: str
    labels: tuple[bytes, ...]
    pixels: Pixels


@dataclass(slots=True)
class Header:
    """``passed_over`` says what the file is if not a CT slice, and ``fault`` why a slice is unusable."""

    file: File
    size: int = 0
    uid: str = ""
    is_ct: bool = False
    patient_id: str = ""
    series_uid: str = ""
    series_number: str = ""
    description: str = ""
    frames: tuple[Frame, ...] = ()
    passed_over: str = ""
    fault: str = ""


class _Values(dict[str, Any]):
    """The undecoded values of the wanted elements, by keyword."""

    def code(self, keyword: str) -> str:
        return self.get(keyword, b"").decode("latin1").strip(" \0").upper()

    def text(self, keyword: str) -> str:
        value = self.get(keyword) or b""
        if value.isascii() and b"\x1b" not in value:
            return value.decode().strip(" \0")
        encodings = convert_encodings(self["SpecificCharacterSet"].decode().strip().split("\\"))
        return decode_bytes(value, encodings, set()).strip(" \0")

    def numbers(self, keyword: str, count: int) -> tuple[float, ...]:
        """``count`` finite numbers, or none."""
        try:
            found = tuple(map(float, self[keyword].rstrip(b"\0").replace(b",", b".").split(b"\\")))
        except (KeyError, ValueError):
            return ()
        return found if len(found) == count and math.isfinite(sum(found)) else ()

    def short(self, keyword: str, default: int = 0) -> int:
        big = self.get("TransferSyntaxUID", b"").startswith(b"1.2.840.10008.1.2.2")
        return int.from_bytes(self[keyword][:2], "big" if big else "little") if keyword in self else default


def read_header(file: File, stream: IO[bytes], start: bytes, size: int) -> Header:
    """Read on from the first bytes, ``start``, only as far as the pixels."""
    while True:
        values = _Values(SpecificCharacterSet=b"ISO_IR 100")
        found = _walk(start, values)
        passed_over = _other_kind(values, bool(found))
        if (
            found
            or passed_over
            or len(start) >= MAX_HEADER_BYTES
            or not (more := stream.read(7 * len(start)))
        ):
            break
        start += more
    header = Header(file, size, passed_over=passed_over)
    try:
        header.uid = values.text("SOPInstanceUID") or values.text("MediaStorageSOPInstanceUID")
        header.is_ct = _sop_class(values) in _CT_CLASSES or values.text("Modality") == "CT"
        header.patient_id = values.text("PatientID")
        header.series_uid = values.text("SeriesInstanceUID")
        header.series_number = values.text("SeriesNumber")
        header.description = values.text("SeriesDescription")
        if not passed_over:
            _add_frames(header, values, found, size)
    except Exception:  # pydicom raises errors of many kinds on damaged bytes.
        header.fault = "has a damaged header"
    return header


def _walk(data: bytes, values: _Values) -> tuple[int, int, int] | None:
    """Collect the wanted values. Returns the pixels' (offset, length, deflated_at) if ``data`` gets there."""
    stream = BytesIO(data)
    stream.seek(132 if data[128:132] == b"DICM" else 0)
    found = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if int(tag) == _PIXEL_DATA:
            found.append((stream.tell(), length, deflated_at))
        # A run of zeros would be walked eight bytes at a time.
        return bool(found) or not (length or tag)

    def collect(little_endian: bool, stop_when: Any) -> None:
        # Files that misstate their VR encoding are common, so look at the first element.
        vr = stream.getvalue()[stream.tell() + 4 : stream.tell() + 6]
        implicit = not (vr.isalpha() and vr.isupper())
        for element in data_element_generator(stream, implicit, little_endian, stop_when):
            keyword = _TAGS.get(int(element.tag))
            if keyword and element.value:
                if keyword.endswith("Groups"):
                    values[keyword] = element
                elif len(element.value) == getattr(element, "length", None):
                    values[keyword] = element.value

    deflated_at = 0
    try:
        collect(True, lambda tag, vr, length: tag >> 16 != 2)
        syntax = values.text("TransferSyntaxUID")
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            deflated_at = stream.tell()
            stream = BytesIO(
                isal_zlib.decompressobj(RAW_DEFLATE).decompress(data[deflated_at:], MAX_HEADER_BYTES)
            )
        collect(syntax != uid.ExplicitVRBigEndian, at_pixels)
    except Exception:  # pydicom raises errors of many kinds where the bytes end or are damaged.
        return None
    return found[0] if found else None


def _sop_class(values: _Values) -> str:
    return values.code("SOPClassUID") or values.code("MediaStorageSOPClassUID")


def _other_kind(values: _Values, has_pixels: bool) -> str:
    """What a file is, if it is known not to be a CT slice."""
    sop_class, modality, image_type = _sop_class(values), values.code("Modality"), values.code("ImageType")
    # In a CT object, an unknown modality is taken for damage and not for another kind of image.
    if modality in _OTHER_MODALITIES or (
        modality.isalnum() and modality != "CT" and sop_class not in _CT_CLASSES
    ):
        return f"{modality}, not CT"
    if "LOCALIZER" in image_type or "SCOUT" in image_type or "TOPOGRAM" in image_type:
        return "scout"
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "DICOMDIR"
    if sop_class not in _CT_CLASSES and sop_class in UID_dictionary:
        name = UID_dictionary[sop_class][0]
        # A damaged UID may happen to be that of a service.
        if "Storage" in name:
            return f"{name.removesuffix(' Storage')}, not a CT slice"
    if not has_pixels:
        return ""
    if sop_class not in _CT_CLASSES and not modality:
        return "DICOM of no stated modality, not CT"
    if values.short("SamplesPerPixel", 1) == 3 or "COLOR" in values.code("PhotometricInterpretation"):
        return "colour picture"
    placed = values.keys() & {"ImagePositionPatient", "ImageOrientationPatient", "FrameGroups"}
    if _REPORT_TYPES.search(image_type) or ("SECONDARY" in image_type and not placed):
        return "dose report or screen capture"
    return ""


def _add_frames(header: Header, values: _Values, found: tuple[int, int, int] | None, size: int) -> None:
    if not found:
        header.fault = "is cut off or damaged before its pixels"
        return
    offset, length, deflated_at = found
    allocated = values.short("BitsAllocated")
    stored = values.short("BitsStored", allocated)
    pixels = Pixels(
        values.text("TransferSyntaxUID"),
        offset,
        deflated_at,
        max(1, int(*values.numbers("NumberOfFrames", 1))),
        values.short("Rows"),
        values.short("Columns"),
        allocated,
        stored,
        values.short("HighBit", stored - 1),
        values.short("PixelRepresentation") == 1,
        values.short("PixelPaddingValue") if "PixelPaddingValue" in values else None,
        values.get("LossyImageCompression") == b"01",
        size,
    )
    needed = pixels.frames * pixels.frame_bytes
    if not needed or allocated not in (8, 16, 32) or not 1 <= stored <= allocated:
        header.fault = "has no valid matrix size or bit depth"
    elif pixels.frames > MAX_SLICES:
        header.fault = f"has {pixels.frames:,} frames, past the limit of {MAX_SLICES:,}"
    elif pixels.is_native and not deflated_at and size < offset + min(length, needed):
        header.fault = f"is cut off after {size:,} of {offset + needed:,} bytes"
    elif pixels.is_native and not needed <= length < needed + pixels.frame_bytes // pixels.rows:
        header.fault = f"has {length:,} bytes of pixels where its matrix needs {needed:,}"
    elif pixels.frames > 1 and "FrameGroups" not in values:
        header.fault = "has several frames, but no position for each"
    else:
        each = [values]
        if "FrameGroups" in values:
            shared = values | next(iter(_functional_groups(values, "SharedGroups")), {})
            each = [_Values(shared | own) for own in _functional_groups(values, "FrameGroups")]
        frames = [_frame(header, own, number, pixels) for number, own in enumerate(each)]
        if len(frames) != pixels.frames:
            header.fault = f"has {pixels.frames} frames, but positions for {len(frames)}"
        if not header.fault:
            header.frames = tuple(frames)


def _functional_groups(values: _Values, keyword: str) -> list[dict[str, bytes]]:
    """For each item of an enhanced file's sequence, the wanted values one level down."""
    if keyword not in values:
        return []
    element = values[keyword]
    items = (convert_raw_data_element(element) if element.is_raw else element).value
    return [
        {
            _TAGS[int(inner.tag)]: inner.value
            for macro in item
            if macro.VR == "SQ" and macro.value and not macro.tag.is_private
            for inner in macro.value[0].values()
            if int(inner.tag) in _TAGS and inner.value
        }
        for item in items
    ]


def _frame(header: Header, values: _Values, number: int, pixels: Pixels) -> Frame:
    position = values.numbers("ImagePositionPatient", 3)
    orientation = values.numbers("ImageOrientationPatient", 6)
    spacing = values.numbers("PixelSpacing", 2)
    slope, intercept = values.numbers("RescaleSlope", 1), values.numbers("RescaleIntercept", 1)
    if not position or max(map(abs, position)) > 1e5:
        header.fault = "has no valid ImagePositionPatient"
    elif not orientation or not _is_orthonormal(orientation):
        header.fault = "has no valid ImageOrientationPatient"
    elif not spacing or not 1e-3 <= min(spacing) <= max(spacing) <= 100:
        header.fault = "has no valid PixelSpacing"
    elif slope == (0,) or any(
        key in values and not values.numbers(key, 1) for key in ("RescaleSlope", "RescaleIntercept")
    ):
        header.fault = "has no valid RescaleSlope or RescaleIntercept"
    return Frame(
        header.file,
        header.uid,
        number,
        sum(values.numbers("InstanceNumber", 1)),
        position,
        orientation,
        spacing,
        sum(values.numbers("SliceThickness", 1)),
        (sum(slope) or 1.0, sum(intercept, 0.0)),
        len(slope + intercept),
        values.text("ConvolutionKernel"),
        tuple([values.get(keyword, b"") for keyword in STACK_LABELS]),
        pixels,
    )


def _is_orthonormal(orientation: tuple[float, ...]) -> bool:
    a, b, c, d, e, f = orientation
    return max(abs(math.hypot(a, b, c) - 1), abs(math.hypot(d, e, f) - 1), abs(a * d + b * e + c * f)) < 0.01
