"""The largest input that is read. Each limit is checked before memory is taken."""

import math

from ctlung.errors import InputError

MIB = 2**20
GIB = 2**30

MAX_MATRIX = 4096
MAX_SLICES = 10_000
MAX_VOXELS = 2**31
MAX_FILE_BYTES = 5 * GIB
MAX_ARCHIVE_BYTES = 200 * GIB
MAX_HEADER_BYTES = 64 * MIB
MAX_XML_BYTES = 16 * MIB
MAX_OUTLINED_VOXELS = 100_000_000
MAX_PICTURE_PIXELS = 80_000_000


def check_volume_size(shape: tuple[int, ...], name: object, layers: int = 1) -> None:
    """Refuse a (slices, rows, columns) that is past a limit, alone or with all its layers."""
    if shape[0] > MAX_SLICES or max(shape[1:]) > MAX_MATRIX or layers * math.prod(shape) > MAX_VOXELS:
        sizes = shape if layers == 1 else (layers, *shape)
        raise InputError(
            f"{name}: {' x '.join(map(str, sizes))} voxels is past the limit of {MAX_SLICES:,} slices, "
            f"{MAX_MATRIX} rows or columns and {MAX_VOXELS:,} voxels. If the header is right, crop it."
        )
