"""The pixels of DICOM files, as stored and in Hounsfield units."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import IO

import numpy as np
from pydicom import uid

from ctlung._threads import map_threads
from ctlung.errors import InputError
from ctlung.io.dicom.compressed import decoded_images
from ctlung.io.dicom.frames import Frame, PixelLayout
from ctlung.io.dicom.tags import has_explicit_vr, new_inflater
from ctlung.io.files import File, Opener
from ctlung.io.hounsfield import CLIPPED_NOTE, Rescale, rescale_into
from ctlung.io.limits import MIB
from ctlung.scan import AIR_HU

# Padding up to this value looks like the air around the patient, and can stay.
_MAX_DARK_PADDING_HU = -1000
# No material in a scanner's field is this dense, so such a value in the corners is padding.
_IMPOSSIBLE_HU = 10_000
_PADDING_TAG_BITS = 16
# Room for the elements that may follow the pixels of a deflated file.
_MAX_TRAILING_BYTES = MIB
_MAX_CAUSE_CHARACTERS = 200


def stored_images(frames: Sequence[Frame], opener: Opener) -> Iterator[np.ndarray]:
    """The stored values of frames of one file, which are given in the file's order."""
    file, layout = frames[0].file, frames[0].layout
    try:
        with opener.open(file) as stream:
            read = _uncompressed_images if layout.is_uncompressed else decoded_images
            for image in read(stream, layout, [frame.index_in_file for frame in frames]):
                yield _used_bits(image, layout)
            if file.member:
                stream.read()  # zipfile checks the CRC at the end.
    except MemoryError:
        raise
    except Exception as error:  # Each decoder has errors of its own.
        cause = " ".join(str(error).split()).rstrip(".")[:_MAX_CAUSE_CHARACTERS]
        raise InputError(
            f"{file}: the pixels are cut off or cannot be decoded ({cause}). Download the series again."
        ) from error


def _uncompressed_images(stream: IO[bytes], layout: PixelLayout, indices: list[int]) -> Iterator[np.ndarray]:
    byte_order = ">" if layout.syntax == uid.ExplicitVRBigEndian else "<"
    dtype = np.dtype(f"{byte_order}{'i' if layout.is_signed else 'u'}{layout.bits_allocated // 8}")
    frame_bytes = layout.frame_bytes
    if layout.deflated_at is not None:
        stream.seek(layout.deflated_at)
        stream = BytesIO(_inflated(stream.read(), layout.offset + layout.frame_count * frame_bytes))
    for index in indices:
        stream.seek(layout.offset + index * frame_bytes)
        data = stream.read(frame_bytes)
        if len(data) < frame_bytes:
            raise EOFError("the file ends early")
        yield np.frombuffer(data, dtype).reshape(layout.rows, layout.columns)


def _inflated(deflated: bytes, pixels_end: int) -> bytes:
    inflater = new_inflater()
    data = inflater.decompress(deflated, pixels_end + _MAX_TRAILING_BYTES)
    next_element = pixels_end + pixels_end % 2  # Values are padded to an even length.
    # Deflate has no checksum. Damage shows only if the stream does not end with the pixels or an element.
    if not inflater.eof or (len(data) > next_element and not has_explicit_vr(data, next_element)):
        raise EOFError("the deflated data does not end where it should")
    return data


def _used_bits(image: np.ndarray, layout: PixelLayout) -> np.ndarray:
    """Drop the bits outside BitsStored, which may hold an overlay, and extend the sign."""
    unused = 8 * image.itemsize - layout.bits_stored
    if unused <= 0:
        return image
    unused_below = max(min(layout.high_bit + 1 - layout.bits_stored, unused), 0)
    # A HighBit that was left unchanged by mistake shows in low bits that are in use.
    if unused_below > 0 and (image & (2**unused_below - 1)).any():
        unused_below = 0
    return (image << (unused - unused_below)) >> unused


def _bright_padding(stored: np.ndarray, layout: PixelLayout, rescale: Rescale) -> np.ndarray | None:
    """The mask of padding above air. The tag is believed only if the corners hold its value."""
    slope, intercept = rescale
    corner = stored.item(0, 0)
    corner_hu = corner * slope + intercept
    # Compared as bit patterns, because the tag may be signed where the pixels are not.
    modulus = 2 ** min(layout.bits_stored, _PADDING_TAG_BITS)
    is_declared = layout.padding_value is not None and layout.padding_value % modulus == corner % modulus
    if corner_hu <= _MAX_DARK_PADDING_HU or not (is_declared or corner_hu > _IMPOSSIBLE_HU):
        return None
    if not corner == stored.item(0, -1) == stored.item(-1, 0) == stored.item(-1, -1):
        return None
    # Tissue may have the same value, so only the runs that begin at the image's sides count.
    same = stored == corner
    from_left = np.logical_and.accumulate(same, axis=1)
    from_right = np.logical_and.accumulate(same[:, ::-1], axis=1)[:, ::-1]
    return from_left | from_right


def read_hu(frames: Sequence[Frame], rescales: Sequence[Rescale], volume: np.ndarray) -> tuple[str, ...]:
    """Fill ``volume[k]`` with ``frames[k]``, rescaled, and return notes on what was changed."""
    slices_by_file: dict[File, list[int]] = defaultdict(list)
    for k in sorted(range(len(frames)), key=lambda k: frames[k].index_in_file):
        slices_by_file[frames[k].file].append(k)
    notes: set[str] = set()

    def read_file(slices: list[int]) -> None:
        for k, stored in zip(slices, stored_images([frames[k] for k in slices], opener), strict=True):
            padding = _bright_padding(stored, frames[k].layout, rescales[k])
            if padding is not None:
                stored = np.where(padding, stored.min(), stored)
            if rescale_into(volume[k], stored, *rescales[k]):
                notes.add(CLIPPED_NOTE)
            if padding is not None:
                volume[k][padding] = AIR_HU
                notes.add(f"Padding brighter than air was set to {AIR_HU} HU.")

    with Opener() as opener:
        map_threads(read_file, slices_by_file.values())
    return tuple(sorted(notes))
