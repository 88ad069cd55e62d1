"""The pixels of DICOM files, as stored and in Hounsfield units."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import IO, Any

import numpy as np
from isal import isal_zlib
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from ctlung._threads import map_threads
from ctlung.errors import InputError
from ctlung.io.dicom.header import RAW_DEFLATE, Frame, Pixels
from ctlung.io.files import File, Opener
from ctlung.io.hounsfield import CLIPPED_NOTE, Rescale, rescale_into
from ctlung.scan import AIR_HU

# No material in a scanner's field is this dense, so such a value in the corners is padding.
_IMPOSSIBLE_HU = 10_000
# GDCM ends the whole process on some damaged headers, so it decodes only JPEG, and only after a check.
_PLUGINS = dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), "pillow")
_PLUGINS |= dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls") | {uid.RLELossless: "pydicom"}
_START_OF_FRAME = (0xFFC0, 0xFFC1, 0xFFC3, 0xFFF7)
_START_OF_SCAN = 0xFFDA
_JPEG_SEGMENTS = {*_START_OF_FRAME, _START_OF_SCAN, 0xFFC4, 0xFFDB, 0xFFDD, 0xFFF8, 0xFFFE}
_JPEG_SEGMENTS |= set(range(0xFFE0, 0xFFF0))


def stored_images(frames: Sequence[Frame], opener: Opener) -> Iterator[np.ndarray]:
    """The stored values of frames of one file, which are given in the file's order."""
    file, pixels = frames[0].file, frames[0].pixels
    try:
        with opener.open(file) as stream:
            read = _native_images if pixels.is_native else _decoded_images
            for image in read(stream, pixels, [frame.frame for frame in frames]):
                yield _used_bits(image, pixels)
            if file.member:
                stream.read()  # zipfile checks the CRC at the end.
    except Exception as error:  # Each decoder has errors of its own.
        cause = " ".join(str(error).split()).rstrip(".")[:200]
        raise InputError(
            f"{file}: the pixels are cut off or cannot be decoded ({cause}). Download the series again."
        ) from error


def _native_images(stream: IO[bytes], pixels: Pixels, numbers: list[int]) -> Iterator[np.ndarray]:
    order = ">" if pixels.syntax == uid.ExplicitVRBigEndian else "<"
    dtype = np.dtype(f"{order}{'i' if pixels.signed else 'u'}{pixels.bits_allocated // 8}")
    size = pixels.frame_bytes
    if pixels.deflated_at:
        stream.seek(pixels.deflated_at)
        stream = BytesIO(_inflated(stream.read(), pixels.offset + pixels.frames * size))
    for number in numbers:
        stream.seek(pixels.offset + number * size)
        data = stream.read(size)
        if len(data) < size:
            raise EOFError("the file ends early")
        yield np.frombuffer(data, dtype).reshape(pixels.rows, pixels.columns)


def _inflated(packed: bytes, pixels_end: int) -> bytes:
    inflater = isal_zlib.decompressobj(RAW_DEFLATE)
    data = inflater.decompress(packed, pixels_end + 2**20)
    # Deflate has no checksum. Damage shows only if the stream does not end with the pixels or an element.
    after = data[pixels_end + pixels_end % 2 :]
    if not inflater.eof or (after and not (after[4:6].isalpha() and after[4:6].isupper())):
        raise EOFError("the deflated data does not end where it should")
    return data


def _decoded_images(stream: IO[bytes], pixels: Pixels, numbers: list[int]) -> Iterator[np.ndarray]:
    stream.seek(pixels.offset)
    encoded = list(generate_frames(stream.read(), number_of_frames=pixels.frames))
    syntax = uid.UID(pixels.syntax)
    options: dict[str, Any] = {
        "rows": pixels.rows,
        "columns": pixels.columns,
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "bits_allocated": pixels.bits_allocated,
        "bits_stored": pixels.bits_stored,
        "pixel_representation": int(pixels.signed),
        "photometric_interpretation": "MONOCHROME2",
        "decoding_plugin": _PLUGINS.get(syntax, ""),
    }
    for number in numbers:
        # JPEG decoders make up the rest of a stream that lacks its end marker.
        if syntax != uid.RLELossless and b"\xff\xd9" not in encoded[number][-16:]:
            raise EOFError("the compressed image ends early")
        if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
            _check_jpeg_header(encoded[number], pixels)
        yield get_decoder(syntax).as_array(encapsulate([encoded[number]]), **options)[0]


def _check_jpeg_header(data: bytes, pixels: Pixels) -> None:
    """Raise unless the segments chain up to the scan and describe the image that the DICOM header does."""
    at, marker, frame = 2, 0, b""
    while marker != _START_OF_SCAN:
        at += len(data[at : at + 64]) - len(data[at : at + 64].lstrip(b"\xff")) - 1
        marker, length = struct.unpack_from(">HH", data, at)
        if marker not in _JPEG_SEGMENTS or length < 2:
            raise ValueError("the JPEG header is damaged")
        if marker in _START_OF_FRAME:
            frame = data[at + 4 : at + 2 + length]
        at += 2 + length
    bits, *size = struct.unpack_from(">BHHB", frame)
    if data[:2] != b"\xff\xd8" or not 2 <= bits <= 16 or size != [pixels.rows, pixels.columns, 1]:
        raise ValueError("the JPEG header does not match the DICOM header")


def _used_bits(image: np.ndarray, pixels: Pixels) -> np.ndarray:
    """Drop the bits above BitsStored, which may hold an overlay, and extend the sign."""
    unused = 8 * image.itemsize - pixels.bits_stored
    if unused <= 0:
        return image
    low = min(pixels.high_bit + 1 - pixels.bits_stored, unused)
    # A HighBit that was left unchanged by mistake shows in low bits that are in use.
    if low < 0 or (low and (image & (2**low - 1)).any()):
        low = 0
    return (image << (unused - low)) >> unused


def _bright_padding(stored: np.ndarray, pixels: Pixels, slope: float, intercept: float) -> np.ndarray | None:
    """Padding above air. The tag is believed only if the corners hold its value, and only out there."""
    value = stored.item(0, 0)
    hu = value * slope + intercept
    declared = pixels.padding is not None and (pixels.padding - value) % 2 ** min(pixels.bits_stored, 16) == 0
    if hu <= -1000 or not (declared or hu > _IMPOSSIBLE_HU):
        return None
    if not value == stored.item(0, -1) == stored.item(-1, 0) == stored.item(-1, -1):
        return None
    same = stored == value
    return np.logical_and.accumulate(same, 1) | np.logical_and.accumulate(same[:, ::-1], 1)[:, ::-1]


def read_hu(frames: Sequence[Frame], rescales: Sequence[Rescale], volume: np.ndarray) -> tuple[str, ...]:
    """Fill ``volume`` with the rescaled frames, and return notes on what was changed."""
    by_file: dict[File, list[int]] = defaultdict(list)
    for k in sorted(range(len(frames)), key=lambda k: frames[k].frame):
        by_file[frames[k].file].append(k)
    notes: set[str] = set()

    def read_file(places: list[int]) -> None:
        for k, stored in zip(places, stored_images([frames[k] for k in places], opener), strict=True):
            padding = _bright_padding(stored, frames[k].pixels, *rescales[k])
            if padding is not None:
                stored = np.where(padding, stored.min(), stored)
            if rescale_into(volume[k], stored, *rescales[k]):
                notes.add(CLIPPED_NOTE)
            if padding is not None:
                volume[k][padding] = AIR_HU
                notes.add(f"Padding brighter than air was set to {AIR_HU} HU.")

    with Opener() as opener:
        map_threads(read_file, by_file.values())
    return tuple(sorted(notes))
