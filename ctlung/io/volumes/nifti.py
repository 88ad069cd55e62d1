"""The voxels of NIfTI-1 files.

SimpleITK reads the geometry. But it makes up the voxels of a cut-off file, turns NaN to 0, and for
``a.nii.gz`` returns those of an ``a.nii`` beside it. It also takes longer to import than a lung mask
takes to write.
"""

import math
from pathlib import Path

import numpy as np
from isal import igzip

from ctlung.io.geometry import Grid
from ctlung.io.hounsfield import NO_RESCALE
from ctlung.io.volumes.volume import Volume

# The fields that are used here, named as in nifti1.h, each with its type and its offset in bytes.
_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "datatype": ("i2", 70),
    "bitpix": ("i2", 72),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "scl_slope": ("f4", 112),
    "scl_inter": ("f4", 116),
    "xyzt_units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quatern": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "srow": ("(3,4)f4", 280),
    "magic": ("S4", 344),
}
_HEADER = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [kind for kind, _ in _FIELDS.values()],
        "offsets": [offset for _, offset in _FIELDS.values()],
    }
)
# Four bytes after the header say whether extensions follow.
_EXTENSION_FLAG = bytes(4)
_MIN_VOXEL_OFFSET = _HEADER.itemsize + len(_EXTENSION_FLAG)
# NumPy's type for each of NIfTI's codes.
_DATATYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8"}
_DATATYPES |= {256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_UNITS_MM = 2
_SCANNER_COORDINATES = 1
# NIfTI's x and y run against DICOM's. As a quaternion's (b, c, d), that is half a turn about z.
_TO_DICOM = np.array([[-1], [-1], [1]])
_HALF_TURN = (0, 0, 1)
# A voxel is sheared if its volume is less than this fraction of the product of its sides.
_MAX_SHEARED_FRACTION = 0.9999
_GZIP_MAGIC = b"\x1f\x8b"
_FAST_COMPRESSION = 1


def read_nifti(path: Path, grid: Grid) -> Volume:
    """The voxels of a file whose header SimpleITK found to describe ``grid``."""
    with path.open("rb") as plain:
        stream = igzip.open(plain) if plain.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC) else plain
        header, byte_order = _parse_header(stream.read(_HEADER.itemsize))
        if header["datatype"] not in _DATATYPES:
            raise OSError("its voxels are not real numbers")
        stored = np.empty(grid.shape, byte_order + _DATATYPES[header["datatype"]])
        stream.seek(max(int(header["vox_offset"]), _MIN_VOXEL_OFFSET))
        if stream.readinto(stored.reshape(-1).view(np.uint8).data) < stored.nbytes:
            raise EOFError("it ends early")
        stream.read(1)  # gzip checks the CRC at the end.
    has_orientation = header["qform_code"] != 0 or header["sform_code"] != 0
    notes = () if has_orientation else ("The file states no orientation, so left and right may be swapped.",)
    slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])
    is_scaled = slope != 0 and math.isfinite(slope) and math.isfinite(intercept)
    return Volume(
        stored, _sheared_grid(header, grid) or grid, (slope, intercept) if is_scaled else NO_RESCALE, notes
    )


def _parse_header(data: bytes) -> tuple[np.void, str]:
    """The header's fields, and the byte order in which it states its own size rightly."""
    if len(data) == _HEADER.itemsize:
        for byte_order in ("<", ">"):
            header = np.frombuffer(data, _HEADER.newbyteorder(byte_order))[0]
            if header["sizeof_hdr"] == _HEADER.itemsize:
                return header, byte_order
    raise OSError("it is not NIfTI-1")


def _sheared_grid(header: np.void, grid: Grid) -> Grid | None:
    """The sform's grid if it has the shear of a tilted gantry. ITK then falls back on the qform."""
    if header["sform_code"] == 0:
        return None
    affine = header["srow"] * _TO_DICOM
    sform = Grid(grid.shape, affine[:, 3], affine[:, :3].T[::-1])
    voxel_mm3 = abs(np.linalg.det(sform.steps_mm))
    return sform if 0 < voxel_mm3 < _MAX_SHEARED_FRACTION * sform.spacing_mm.prod() else None


def write_nifti(labels: np.ndarray, grid: Grid, path: Path) -> None:
    """Write integers that lie on a scan's grid, compressed if the name ends in .gz."""
    affine = np.column_stack([*grid.steps_mm[::-1], grid.origin_mm]) * _TO_DICOM
    # A view of plain bytes, so that the fields that are not named here are written as zeros.
    content = bytearray(_HEADER.itemsize)
    header = np.frombuffer(content, _HEADER)[0]
    header["sizeof_hdr"], header["magic"] = _HEADER.itemsize, b"n+1"
    header["dim"] = (labels.ndim, *grid.shape[::-1], 1, 1, 1, 1)
    header["datatype"] = next(code for code, name in _DATATYPES.items() if np.dtype(name) == labels.dtype)
    header["bitpix"] = 8 * labels.itemsize
    # The first value says that the axes are right-handed.
    header["pixdim"] = (1, *grid.spacing_mm[::-1], 0, 0, 0, 0)
    header["xyzt_units"] = _UNITS_MM
    header["vox_offset"] = _MIN_VOXEL_OFFSET
    header["scl_slope"], header["scl_inter"] = NO_RESCALE
    header["qform_code"] = header["sform_code"] = _SCANNER_COORDINATES
    header["quatern"], header["qoffset"], header["srow"] = _HALF_TURN, affine[:, 3], affine
    is_gzip = path.suffix == ".gz"
    # Without a time stamp, the same mask always gives the same bytes.
    with igzip.IGzipFile(path, "wb", _FAST_COMPRESSION, mtime=0) if is_gzip else path.open("wb") as stream:
        stream.write(content + _EXTENSION_FLAG)
        for image in labels:
            stream.write(np.ascontiguousarray(image).data.cast("B"))
