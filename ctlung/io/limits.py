"""The largest input that is read. Each limit is checked before memory is taken."""

import math

from ctlung.errors import InputError

MOST_MATRIX = 4096
MOST_SLICES = 10_000
MOST_VOXELS = 2**31
MOST_FILE_BYTES = 5 * 2**30
MOST_ARCHIVE_BYTES = 200 * 2**30
MOST_HEADER_BYTES = 64 * 2**20
MOST_XML_BYTES = 16 * 2**20
MOST_OUTLINED_VOXELS = 100_000_000
MOST_PICTURE_PIXELS = 80_000_000


def check_volume_size(shape: tuple[int, ...], name: object) -> None:
    """Refuse a (slices, rows, columns) that is past a limit."""
    if shape[0] > MOST_SLICES or max(shape[1:]) > MOST_MATRIX or math.prod(shape) > MOST_VOXELS:
        raise InputError(
            f"{name}: {' x '.join(map(str, shape))} voxels is past the limit of {MOST_SLICES:,} slices, "
            f"{MOST_MATRIX} rows or columns and {MOST_VOXELS:,} voxels. If the header is right, crop it."
        )
