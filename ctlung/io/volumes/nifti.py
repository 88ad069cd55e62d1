"""The voxels of NIfTI-1 files.

SimpleITK reads the geometry. But it makes up the voxels of a cut-off file, turns NaN to 0, and for
``a.nii.gz`` returns those of an ``a.nii`` beside it. It also takes longer to import than a lung mask
takes to write.
"""

import math
import struct
from pathlib import Path

import numpy as np
from isal import igzip

from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import Volume

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8"}
_TYPES |= {256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
# NIfTI's x and y run against DICOM's.
_TO_DICOM = np.array([[-1], [-1], [1]])


def read_nifti(path: Path, grid: Grid) -> Volume:
    """The voxels of a file whose header SimpleITK found to describe ``grid``."""
    with path.open("rb") as plain:
        stream = igzip.open(plain) if plain.peek(2)[:2] == b"\x1f\x8b" else plain
        header = stream.read(348)
        order = {b"\x5c\1\0\0": "<", b"\0\0\1\x5c": ">"}.get(header[:4])
        if not order:
            raise OSError("it is not NIfTI-1")
        (code,) = struct.unpack_from(order + "h", header, 70)
        offset, slope, intercept = struct.unpack_from(order + "3f", header, 108)
        if code not in _TYPES:
            raise OSError("its voxels are not real numbers")
        stored = np.empty(grid.shape, order + _TYPES[code])
        stream.seek(max(int(offset), 352))
        if stream.readinto(stored.reshape(-1).view(np.uint8).data) < stored.nbytes:
            raise EOFError("it ends early")
        stream.read(1)  # gzip checks the CRC at the end.
    qform, sform = struct.unpack_from(order + "2h", header, 252)
    notes = () if qform or sform else ("The file states no orientation, so left and right may be swapped.",)
    affine = np.reshape(struct.unpack_from(order + "12f", header, 280), (3, 4)) * _TO_DICOM
    sheared = Grid(grid.shape, affine[:, 3], affine[:, :3].T[::-1])
    # ITK cannot hold the shear of a tilted gantry, and falls back on the qform, which lacks it.
    if sform and 0 < abs(np.linalg.det(sheared.steps_mm)) < 0.9999 * sheared.spacing_mm.prod():
        grid = sheared
    scaled = slope != 0 and math.isfinite(slope + intercept)
    return Volume(stored, grid, (slope, intercept) if scaled else (1.0, 0.0), notes)


def write_nifti(labels: np.ndarray, grid: Grid, path: Path) -> None:
    """Write integers that lie on a scan's grid."""
    code = next(code for code, name in _TYPES.items() if np.dtype(name) == labels.dtype)
    affine = np.column_stack([*grid.steps_mm[::-1], grid.origin_mm]) * _TO_DICOM
    header = bytearray(352)
    struct.pack_into("=i", header, 0, 348)
    struct.pack_into("=8h", header, 40, 3, *grid.shape[::-1], 1, 1, 1, 1)
    struct.pack_into("=2h", header, 70, code, 8 * labels.itemsize)
    struct.pack_into("=4f", header, 76, 1, *grid.spacing_mm[::-1])
    struct.pack_into("=3f3xB", header, 108, len(header), 1, 0, 2)  # data offset, no scaling, millimetres
    # Both forms, in scanner coordinates. The quaternion is half a turn about z.
    struct.pack_into("=2h18f", header, 252, 1, 1, 0, 0, 1, *affine[:, 3], *affine.ravel())
    header[344:348] = b"n+1\0"
    with igzip.IGzipFile(path, "wb", 1, mtime=0) if path.suffix == ".gz" else path.open("wb") as stream:
        stream.write(header)
        for image in labels:
            stream.write(np.ascontiguousarray(image).data.cast("B"))
