"""The headers of NIfTI-1, NIfTI-2 and Analyze 7.5 files, as nifti1.h and nifti2.h define them.

ITK departs from those rules: it prefers pixdim to the sform, refuses a shear, and lacks NIfTI-2. nibabel
keeps them, and the tests hold this module to it, but it takes longer to import than a scan takes to load.
"""

import math
from dataclasses import replace
from typing import IO

import numpy as np

from ctlung.io.grids.geometry import Grid
from ctlung.io.volumes.header import BLANK, NO_ORIENTATION, NO_SPACING, VolumeHeader, is_blank, is_valid

# The fields that are used here, each with its type and its offset in bytes: in NIfTI-1, and in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
    "magic": (("S4", 344), ("S4", 4)),
}


def _layout(version: int, size: int) -> np.dtype:
    formats, offsets = zip(*(versions[version - 1] for versions in _FIELDS.values()), strict=True)
    return np.dtype({"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": size})


NIFTI_1, NIFTI_2 = _layout(1, 348), _layout(2, 540)
# NIfTI's x and y run against DICOM's.
TO_DICOM = np.array([[-1], [-1], [1]])

# Analyze 7.5 has none of these, and other fields where NIfTI has its units and its forms.
_MAGICS = (b"n+1", b"ni1", b"n+2", b"ni2")
_MAX_DIMENSIONS = 7
_SPACE_UNIT_BITS = 0b111
# The millimetres in a metre and in a micron, by NIfTI's codes.
_UNIT_MM = {1: 1000, 3: 0.001}
# Below this, a quaternion's first part squared is the rounding of the other three, as in nifti1_io.c.
_QUATERNION_ROUNDING = 1e-7
_SAME_SIZE_FRACTION = 0.01


def read_fields(stream: IO[bytes]) -> np.void:
    """The header at the start of a stream, in the byte order in which it states its own size rightly."""
    data = stream.read(NIFTI_2.itemsize)
    for layout in (NIFTI_1, NIFTI_2, NIFTI_1.newbyteorder(), NIFTI_2.newbyteorder()):
        if len(data) >= layout.itemsize:
            fields = np.frombuffer(data, layout, count=1)[0]
            if fields["sizeof_hdr"] == layout.itemsize and 1 <= fields["dim"][0] <= _MAX_DIMENSIONS:
                return fields
    raise OSError("it does not begin like NIfTI or Analyze")


def header_of(fields: np.void) -> VolumeHeader:
    """The geometry is the sform's, the qform's or pixdim's: the first that is stated and not blank."""
    dimensions, *sizes = fields["dim"].tolist()
    columns, rows, slices, *further = sizes[:dimensions] + [1] * (3 - dimensions)
    is_nifti = fields["magic"] in _MAGICS
    unit_mm = _UNIT_MM.get(fields["xyzt_units"] & _SPACE_UNIT_BITS, 1) if is_nifti else 1

    def grid_of(affine: np.ndarray) -> Grid:
        affine_mm = affine.astype(float) * TO_DICOM * unit_mm
        return Grid((slices, rows, columns), affine_mm[:, 3], affine_mm[:, :3].T[::-1])

    pixdim = np.abs(fields["pixdim"][1:4].astype(float))
    is_stated = np.isfinite(pixdim) & (pixdim > 0)
    pixdim[~is_stated] = 1
    # Without a form, the axes are taken as DICOM's, as ITK takes them.
    by_pixdim = grid_of(np.eye(3, 4) * pixdim[:, None] * TO_DICOM)
    forms = {"sform_code": fields["srow"], "qform_code": _qform(fields, pixdim)}
    grids = [grid_of(affine) for code, affine in forms.items() if is_nifti and fields[code] > 0]
    grids = list(filter(is_valid, grids))
    layers = math.prod(further)

    if not grids:
        why_no_spacing = "" if is_stated[:dimensions].all() else NO_SPACING
        return VolumeHeader(by_pixdim, layers, (), why_no_spacing, NO_ORIENTATION)
    grid, *others = [each for each in grids if not is_blank(each)] or grids[:1]
    if is_blank(grid) and not is_blank(by_pixdim):
        sized = replace(grid, steps_mm=grid.steps_mm * by_pixdim.spacing_mm[:, None])
        note = "The voxel size was taken from pixdim, since the file's affine is blank."
        return VolumeHeader(sized, layers, (note,), why_no_orientation=BLANK)
    notes: tuple[str, ...] = ()
    if not np.allclose(grid.spacing_mm, by_pixdim.spacing_mm, rtol=_SAME_SIZE_FRACTION, atol=0):
        notes = ("The voxel size was taken from the file's sform, and its pixdim gives another.",)
    is_disputed = any(other.axes() != grid.axes() for other in others)
    doubt = "the file's qform and sform disagree on the directions, and the sform was followed"
    return VolumeHeader(grid, layers, notes, why_no_orientation=doubt if is_disputed else "")


def _qform(fields: np.void, pixdim: np.ndarray) -> np.ndarray:
    """The 3 x 4 affine of the quaternion (a, b, c, d), of which the file holds the last three parts."""
    axis = fields["quatern"].astype(float)
    a_squared = 1 - axis @ axis
    if a_squared < _QUATERNION_ROUNDING:
        a_squared, axis = 0.0, axis / np.linalg.norm(axis)
    cross_product = np.cross(np.eye(3), axis)
    rotation = np.eye(3) + 2 * np.sqrt(a_squared) * cross_product + 2 * cross_product @ cross_product
    # The sign of pixdim[0] says whether the axes are left-handed.
    handedness = (1, 1, -1 if fields["pixdim"][0] < 0 else 1)
    return np.column_stack([rotation * pixdim * handedness, fields["qoffset"]])
