"""What one DICOM file holds, from its header alone."""

from dataclasses import dataclass
from typing import IO

from ctlung.io.dicom.derived import derived_kind, spectral_note
from ctlung.io.dicom.frames import Frame, SliceError, frames_of
from ctlung.io.dicom.kinds import UNUSABLE_CAPTURE, is_capture, is_ct, other_kind
from ctlung.io.dicom.tags import PixelData, Tags, read_tags
from ctlung.io.files import File
from ctlung.io.limits import MAX_HEADER_BYTES

NOT_DICOM = "does not begin like a DICOM file"
_CAPTURE_NOTE = "The slices are stored as secondary captures, which another program made of the scanner's."
# A header that goes on is walked anew, on this many times as many bytes.
_GROWTH = 8


@dataclass(slots=True)
class Header:
    """``passed_over`` says what the file is if not a CT slice, and ``fault`` why a slice is unusable.

    A file that is passed over ``resembles_scan`` if a user could well take it for a CT slice.
    """

    file: File
    file_bytes: int = 0
    uid: str = ""
    is_ct: bool = False
    patient_id: str = ""
    series_uid: str = ""
    study_uid: str = ""
    frame_of_reference_uid: str = ""
    series_number: str = ""
    description: str = ""
    frames: tuple[Frame, ...] = ()
    notes: tuple[str, ...] = ()
    passed_over: str = ""
    resembles_scan: bool = False
    fault: str = ""

    @property
    def names_ct_series(self) -> bool:
        return self.is_ct and self.series_uid != ""

    @property
    def refusal(self) -> str:
        """The fault, as a message."""
        return f"{self.file}: the slice {self.fault}. Download or export the series again."


def read_header(file: File, stream: IO[bytes], start: bytes, file_bytes: int) -> Header:
    """Read on from the first bytes, ``start``, only as far as the pixels."""
    tags, pixel_data, kind = _read_far_enough(stream, start)
    header = Header(file, file_bytes, passed_over=kind, resembles_scan=kind == UNUSABLE_CAPTURE)
    try:
        header.uid = tags.text("SOPInstanceUID") or tags.text("MediaStorageSOPInstanceUID")
        header.is_ct = is_ct(tags)
        header.patient_id = tags.text("PatientID")
        header.series_uid = tags.text("SeriesInstanceUID")
        header.study_uid = tags.text("StudyInstanceUID")
        header.frame_of_reference_uid = tags.text("FrameOfReferenceUID")
        header.series_number = tags.text("SeriesNumber")
        header.description = tags.text("SeriesDescription")
        if header.passed_over:
            return header
        if pixel_data is None:
            raise SliceError("is cut off or damaged before its pixels")
        frame_tags = tags.of_frames()
        first, _ = frame_tags[0]
        if derived := derived_kind(first):
            header.passed_over, header.resembles_scan = derived, True
            return header
        header.frames = frames_of(file, header.uid, tags, frame_tags, pixel_data, file_bytes)
        header.notes = spectral_note(first) + ((_CAPTURE_NOTE,) if is_capture(tags) else ())
    except SliceError as error:
        header.fault = str(error)
    except Exception:  # pydicom raises errors of many kinds on damaged bytes.
        header.fault = "has a damaged header"
    return header


def _read_far_enough(stream: IO[bytes], start: bytes) -> tuple[Tags, PixelData | None, str]:
    """Read until the pixels are reached, the file shows that it is of an `other_kind`, or it ends."""
    while True:
        tags, pixel_data = read_tags(start)
        kind = other_kind(tags, is_complete=pixel_data is not None)
        if pixel_data is not None or kind or len(start) >= MAX_HEADER_BYTES:
            break
        more = stream.read((_GROWTH - 1) * len(start))
        if not more:
            break
        start += more
    return tags, pixel_data, kind
