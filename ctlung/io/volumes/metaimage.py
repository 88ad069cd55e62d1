"""Checks of MetaImage files, for the damage that ITK crashes on or makes up voxels for."""

import re
from typing import IO

from isal import isal_zlib

from ctlung.io.files import File, Opener
from ctlung.io.volumes.names import TEXT_HEADER_BYTES, data_files

_TEN_OR_MORE_DIMENSIONS = re.compile(rb"\nNDims\s*=\s*\d\d")
_END_OF_ATTACHED_HEADER = re.compile(rb"ElementDataFile\s*=\s*LOCAL[^\n]*\n", re.IGNORECASE)
_COMPRESSED = re.compile(rb"CompressedData\s*=\s*T", re.IGNORECASE)
# With this window size, zlib takes both its own header and gzip's.
_ZLIB_OR_GZIP = 32 + isal_zlib.MAX_WBITS
_CHUNK_BYTES = 65536


def check_dimensions(header: bytes) -> None:
    """Raise `OSError` for a header on which ITK would end the whole process."""
    if _TEN_OR_MORE_DIMENSIONS.search(header):
        raise OSError("it has too many dimensions")


def check_voxel_data(file: File, needed_bytes: int) -> None:
    """Raise `EOFError` unless the file, or the one that it names, holds all the voxels."""
    with Opener() as opener:
        with opener.open(file) as stream:
            header = stream.read(TEXT_HEADER_BYTES)
        if attached := _END_OF_ATTACHED_HEADER.search(header):
            header, holders, offset = header[: attached.end()], [file], attached.end()
        else:
            holders, offset = data_files(file, opener), 0
        for holder in holders:
            if _COMPRESSED.search(header):
                with opener.open(holder) as stream:
                    stream.seek(offset)
                    is_whole = _inflates_to(stream, needed_bytes)
            else:
                is_whole = opener.size(holder) - offset >= needed_bytes
            if not is_whole:
                raise EOFError(f"{holder.name} ends early")


def _inflates_to(stream: IO[bytes], needed_bytes: int) -> bool:
    """Whether a compressed stream comes to its proper end, and has yielded enough by then."""
    inflater, inflated_bytes = isal_zlib.decompressobj(_ZLIB_OR_GZIP), 0
    while inflated_bytes <= needed_bytes and (chunk := stream.read(_CHUNK_BYTES)):
        inflated_bytes += len(inflater.decompress(chunk))
    return inflater.eof and inflated_bytes >= needed_bytes
