"""Write a mask as a DICOM SEG."""

import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from ctlung import __version__
from ctlung._types import checks_types
from ctlung.boxes import bounding_box
from ctlung.errors import InputError
from ctlung.io.atomic import atomic_file
from ctlung.io.files import File, Opener, PathLike
from ctlung.io.grids.geometry import ROUNDING_VOXELS, Grid, as_stored
from ctlung.io.marks.placing import space_of
from ctlung.scan import Planes, Scan

# The length of a DICOM long string.
_MAX_NAME_CHARACTERS = 64
# High, so that viewers list it after the scanner's series.
_SERIES_NUMBER = 1000
_REQUIRED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
# The standard lets these be empty, and some anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"),
    *("AccessionNumber", "ReferringPhysicianName"),
)


@checks_types
def save_seg(mask: np.ndarray, scan: Scan, path: PathLike, names: Sequence[str] | None = None) -> None:
    """Write a mask as a binary DICOM SEG that refers to the scan's DICOM files.

    Like any DICOM object, the file repeats the patient's name and birth date from the source.

    Parameters
    ----------
    mask : ndarray
        Bools or whole-number labels, shaped like ``scan.hu``. Label k becomes segment k, coded as a nodule.
    scan : Scan
        Loaded from DICOM files that are still in place.
    path : path
        The file to write.
    names : sequence of str, optional
        What to call each segment. By default "Nodule 1", "Nodule 2" and so on.

    Returns
    -------
    None

    References
    ----------
    DICOM PS3.3, A.51, Segmentation IOD.
    """
    labels = scan.as_labels(mask)
    if not (scan.source and scan.source.files):
        raise InputError(
            f"{path}: a DICOM SEG needs a scan that was loaded from DICOM. Use save_mask instead."
        )
    segments = _segment_descriptions(max(int(labels.max()), 1), names)
    planes, frames = _frames(labels, scan, scan.source)
    # Only the images that the mask reaches are written, so only their headers are read.
    reached = bounding_box(frames)[0] if labels.any() else slice(0, 1)
    sources = _source_headers(scan.source.files[reached] if planes is scan.source else scan.source.files)
    row_mm, column_mm = planes.pixel_spacing_mm
    slice_mm = space_of(planes, scan).thickness_mm
    orientation = [*planes.column_step_mm / column_mm, *planes.row_step_mm / row_mm]
    with warnings.catch_warnings(action="ignore"):
        seg = highdicom.seg.Segmentation(
            sources,
            np.ascontiguousarray(frames[reached]),
            "BINARY",
            segments,
            series_instance_uid=generate_uid(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=generate_uid(),
            instance_number=1,
            manufacturer="ctlung",
            manufacturer_model_name="ctlung",
            software_versions=__version__,
            device_serial_number="0",
            series_description="ctlung segmentation, for research only",
            specific_character_set="ISO_IR 192",
            pixel_measures=highdicom.PixelMeasuresSequence([row_mm, column_mm], slice_mm, slice_mm),
            plane_orientation=highdicom.PlaneOrientationSequence("PATIENT", orientation),
            plane_positions=[
                highdicom.PlanePositionSequence("PATIENT", origin_mm)
                for origin_mm in planes.origins_mm[reached].tolist()
            ],
        )
        with atomic_file(Path(path).expanduser()) as temporary:
            seg.save_as(temporary)


def _segment_descriptions(count: int, names: Sequence[str] | None) -> list[highdicom.seg.SegmentDescription]:
    names = [f"Nodule {number}" for number in range(1, count + 1)] if names is None else list(names)
    are_valid = all(0 < len(name) <= _MAX_NAME_CHARACTERS and "\\" not in name for name in names)
    if len(names) < count or not are_valid:
        raise InputError(
            f"names must give each of the {count} labels 1 to {_MAX_NAME_CHARACTERS} characters, "
            "with no backslash."
        )
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "ctlung", Code("123105", "DCM", "Histogram Analysis"), __version__
    )
    category = Code("49755003", "SCT", "Morphologically Abnormal Structure")
    nodule = Code("27925004", "SCT", "Nodule")
    return [
        highdicom.seg.SegmentDescription(number, name, category, nodule, "AUTOMATIC", algorithm)
        for number, name in enumerate(names, 1)
    ]


def _frames(labels: np.ndarray, scan: Scan, source: Planes) -> tuple[Planes, np.ndarray]:
    """The labels on the source images if the scan is those voxel for voxel, and otherwise on its own grid."""
    own, origins_mm = Grid.of(scan), source.origins_mm
    if len(origins_mm) > 1:
        slice_step_mm = (origins_mm[-1] - origins_mm[0]) / (len(origins_mm) - 1)
        steps_mm = np.array([slice_step_mm, source.row_step_mm, source.column_step_mm])
        stored = Grid((len(origins_mm), *source.shape), origins_mm[0], steps_mm)
        unevenness_mm = np.abs(stored.planes().origins_mm - origins_mm).max()
        if unevenness_mm <= ROUNDING_VOXELS * stored.spacing_mm.min() and stored.upright().matches(own):
            return source, as_stored(labels, stored)
    return own.planes(), labels


def _source_headers(files: Sequence[tuple[str, str]]) -> list[pydicom.Dataset]:
    headers: list[pydicom.Dataset] = []
    with Opener() as opener:
        for file in dict.fromkeys(File(*file) for file in files):
            with opener.open(file) as stream:
                header = pydicom.dcmread(BytesIO(stream.read()), stop_before_pixels=True, force=True)
            for keyword in _REQUIRED_UIDS:
                if not header.get(keyword):
                    raise InputError(
                        f"{file}: has no {keyword} for a SEG to refer to. Use save_mask instead."
                    )
            for keyword in _MAY_BE_EMPTY:
                header.setdefault(keyword)
            headers.append(header)
    return headers
