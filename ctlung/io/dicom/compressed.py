"""Decode the compressed pixels of DICOM files."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from ctlung.errors import InputError
from ctlung.io.dicom.frames import PixelLayout

# GDCM ends the whole process on some damaged headers, so it decodes only JPEG, and only after a check.
_PLUGINS = dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), "pillow")
_PLUGINS |= dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls") | {uid.RLELossless: "pydicom"}

_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_START_OF_FRAME = (0xFFC0, 0xFFC1, 0xFFC3, 0xFFF7)  # baseline, extended, lossless, JPEG-LS
_START_OF_SCAN = 0xFFDA
# Huffman and quantisation tables, restart interval, JPEG-LS parameters, comment, and application data.
_OTHER_SEGMENTS = (0xFFC4, 0xFFDB, 0xFFDD, 0xFFF8, 0xFFFE, *range(0xFFE0, 0xFFF0))
_JPEG_SEGMENTS = {*_START_OF_FRAME, _START_OF_SCAN, *_OTHER_SEGMENTS}
_MARKER_BYTES = _LENGTH_BYTES = 2
_BASELINE_BITS = 8
_JPEG_BIT_DEPTHS = range(2, 17)
# Encoders may pad before a marker, and after the image.
_MAX_FILL_BYTES = 64
_TAIL_BYTES = 16


def _undecodable_format(syntax: str, bits_stored: int) -> str:
    """The name of a compression that no installed decoder reads, or ""."""
    if syntax in ("", *uid.UncompressedTransferSyntaxes):
        return ""
    try:
        plugins = get_decoder(syntax).available_plugins
    except NotImplementedError:
        plugins = ()
    # GDCM and Pillow read this syntax only with 8 bits.
    if syntax == uid.JPEGExtended12Bit and bits_stored > _BASELINE_BITS and "pylibjpeg" not in plugins:
        return "12-bit JPEG"
    name = uid.UID(syntax).name
    return "" if plugins else f"HTJ2K, {name}" if "High-Throughput" in name else name


def require_decodable(syntax: str, bits_stored: int, name: object) -> None:
    """Raise `InputError` for an `_undecodable_format`."""
    if compression := _undecodable_format(syntax, bits_stored):
        raise InputError(
            f"{name}: is compressed in a format that ctlung does not decode ({compression}). "
            "Export it uncompressed, or decompress it with another DICOM tool."
        )


def decoded_images(stream: IO[bytes], layout: PixelLayout, indices: list[int]) -> Iterator[np.ndarray]:
    """The stored values of some frames of a compressed file."""
    stream.seek(layout.offset)
    encoded = list(generate_frames(stream.read(), number_of_frames=layout.frame_count))
    syntax = uid.UID(layout.syntax)
    options: dict[str, Any] = {
        "rows": layout.rows,
        "columns": layout.columns,
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "bits_allocated": layout.bits_allocated,
        "bits_stored": layout.bits_stored,
        "pixel_representation": int(layout.is_signed),
        "photometric_interpretation": "MONOCHROME2",
        "decoding_plugin": _PLUGINS.get(syntax, ""),
    }
    for index in indices:
        # JPEG decoders make up the rest of a stream that lacks its end marker.
        if syntax != uid.RLELossless and _END_OF_IMAGE not in encoded[index][-_TAIL_BYTES:]:
            raise EOFError("the compressed image ends early")
        if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
            _check_jpeg_header(encoded[index], layout)
        image, _ = get_decoder(syntax).as_array(encapsulate([encoded[index]]), **options)
        yield image


def _check_jpeg_header(data: bytes, layout: PixelLayout) -> None:
    """Raise unless the segments chain up to the scan and describe the image that the DICOM header does."""
    offset, marker, frame_header = len(_START_OF_IMAGE), None, b""
    while marker != _START_OF_SCAN:
        ahead = data[offset : offset + _MAX_FILL_BYTES]
        # Of a run of 0xFF, the last begins the marker and the others are fill.
        offset += len(ahead) - len(ahead.lstrip(b"\xff")) - 1
        marker, length = struct.unpack_from(">HH", data, offset)
        if marker not in _JPEG_SEGMENTS or length < _LENGTH_BYTES:
            raise ValueError("the JPEG header is damaged")
        end = offset + _MARKER_BYTES + length
        if marker in _START_OF_FRAME:
            frame_header = data[offset + _MARKER_BYTES + _LENGTH_BYTES : end]
        offset = end
    bits, rows, columns, components = struct.unpack_from(">BHHB", frame_header)
    is_same_image = (rows, columns, components) == (layout.rows, layout.columns, 1)
    if not (data.startswith(_START_OF_IMAGE) and bits in _JPEG_BIT_DEPTHS and is_same_image):
        raise ValueError("the JPEG header does not match the DICOM header")
