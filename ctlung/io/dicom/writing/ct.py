"""Write a scan as a DICOM CT series."""

import hashlib
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from ctlung._types import checks_types
from ctlung.errors import InputError
from ctlung.io.files import PathLike
from ctlung.io.grids.geometry import Grid
from ctlung.scan import Acquisition, Scan

_STORED = np.iinfo(np.int16)
# As scanners store them.
_USUAL_INTERCEPT = -1024
_PADDING_VALUE = -2000
# The lung window, which viewers then open with.
_WINDOW_CENTER_HU, _WINDOW_WIDTH_HU = -600, 1500
_AXIAL = [1, 0, 0, 0, 1, 0]
# The relative error that rounded slice positions leave in a step.
_STEP_TOLERANCE = 0.01

# The standard asks for these, and lets them be empty.
_EMPTY = (
    *("PatientName", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID"),
    *("AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator", "KVP", "AcquisitionNumber"),
    "Laterality",
)


@checks_types
def save_dicom(
    scan: Scan,
    folder: PathLike,
    *,
    description: str = "",
    series_uid: str | None = None,
    padding: np.ndarray | None = None,
    deflate: bool = False,
) -> list[Path]:
    """Write one file a slice, as a new study.

    Whole Hounsfield units are kept exactly; fractional ones to 16 bits. Of the scan's acquisition, the files
    keep the date, the frame of reference, the kernel, the kVp and a known use of contrast. They keep the
    slice thickness unless the slices were restacked or respaced. Their manufacturer is ctlung.

    Parameters
    ----------
    scan : Scan
        What to write.
    folder : path
        Made if missing. Files in it are never overwritten.
    description : str
        The series description.
    series_uid : str, optional
        By default a new one is derived from the content, so that no archive mixes the files with the
        scan's source.
    padding : ndarray of bool, optional
        Pixels of each slice to store as padding, as scanners do outside their field of view.
    deflate : bool
        Compress the files losslessly.

    Returns
    -------
    list of Path
        The files, from foot to head.

    References
    ----------
    DICOM PS3.3, A.3, CT Image IOD.
    """
    paths = [Path(folder, f"slice-{number:04d}.dcm") for number in range(1, len(scan.hu) + 1)]
    if taken := next((path for path in paths if path.exists()), None):
        raise InputError(f"{taken}: it exists already. Save the series to an empty folder.")
    stored, slope, intercept = _stored_values(scan.hu)
    if series_uid is None:
        series_uid = _derived_uid(scan, stored, slope, intercept)

    image = _series_header(scan, series_uid)
    image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian if deflate else ExplicitVRLittleEndian
    image.SeriesDescription = description
    image.RescaleSlope, image.RescaleIntercept, image.RescaleType = _decimal(slope), _decimal(intercept), "HU"
    if padding is not None:
        value = _PADDING_VALUE if stored.min() > _PADDING_VALUE else _STORED.min
        stored[:, padding] = value
        image.add_new("PixelPaddingValue", "SS", value)

    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(paths):
        image.InstanceNumber = index + 1
        image.SOPInstanceUID = generate_uid(entropy_srcs=[series_uid, f"slice {index}"])
        image.ImagePositionPatient = [_decimal(value) for value in scan.to_world((index, 0, 0))]
        image.SliceLocation = image.ImagePositionPatient[2]
        image.PixelData = stored[index].tobytes()
        image.save_as(path, enforce_file_format=True)
    return paths


def _derived_uid(scan: Scan, stored: np.ndarray, slope: float, intercept: float) -> str:
    identity = repr((scan.patient_id, scan.series_uid, scan.spacing_mm, scan.origin_mm, slope, intercept))
    sources = [identity, hashlib.sha256(stored.data).hexdigest()]
    if scan.acquisition != Acquisition():
        sources.append(repr(scan.acquisition))
    return generate_uid(entropy_srcs=sources)


def _decimal(value: float) -> str:
    return format_number_as_ds(float(value))


def _stored_values(hu: np.ndarray) -> tuple[np.ndarray, float, float]:
    """16-bit values, with the slope and the intercept that turn them back."""
    low, high = float(hu.min()), float(hu.max())
    if not np.isfinite([low, high]).all():
        raise InputError("scan: it holds NaN or infinity, which DICOM cannot store. Replace them first.")
    if hu.dtype.kind in "iu" and _STORED.min < low <= high <= _STORED.max:
        intercept = _USUAL_INTERCEPT if high - _USUAL_INTERCEPT <= _STORED.max else 0
        return hu.astype("<i2", order="C") - intercept, 1, intercept
    # One step short of each end, so that rounding cannot overflow and the lowest value is free for padding.
    slope = (high - low) / (2 * (_STORED.max - 1)) if high > low else 1
    middle = (low + high) / 2
    return np.rint((hu - middle) / slope).astype("<i2", order="C"), slope, middle


def _series_header(scan: Scan, series_uid: str) -> Dataset:
    image = Dataset()
    image.file_meta = FileMetaDataset()
    for keyword in _EMPTY:
        setattr(image, keyword, None)
    image.SpecificCharacterSet = "ISO_IR 192"
    image.SOPClassUID, image.Modality, image.Manufacturer = CTImageStorage, "CT", "ctlung"
    image.ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    image.PatientID, image.PatientPosition = scan.patient_id, "HFS"
    image.SeriesInstanceUID, image.SeriesNumber = series_uid, 1
    image.StudyInstanceUID = generate_uid(entropy_srcs=[series_uid, "study"])
    image.FrameOfReferenceUID = generate_uid(entropy_srcs=[series_uid, "frame"])
    image.ImageOrientationPatient = _AXIAL
    image.SliceThickness, *image.PixelSpacing = map(_decimal, scan.spacing_mm)
    image.Rows, image.Columns = scan.hu.shape[1:]
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 16, 16, 15, 1
    image.WindowCenter, image.WindowWidth = _WINDOW_CENTER_HU, _WINDOW_WIDTH_HU
    _add_acquisition(image, scan)
    return image


def _add_acquisition(image: Dataset, scan: Scan) -> None:
    acquisition = scan.acquisition
    if acquisition.date is not None:
        image.StudyDate = acquisition.date.isoformat().replace("-", "")
    if acquisition.frame_of_reference_uid:
        image.FrameOfReferenceUID = acquisition.frame_of_reference_uid
    if acquisition.kernel:
        image.ConvolutionKernel = acquisition.kernel
    if acquisition.kvp is not None:
        image.KVP = _decimal(acquisition.kvp)
    if acquisition.slice_thickness_mm is not None and _has_source_slices(scan):
        image.SliceThickness = _decimal(acquisition.slice_thickness_mm)
    # Only a scan with contrast may have this element, so a known absence cannot be written.
    if acquisition.contrast:
        image.ContrastBolusAgent = "UNSPECIFIED AGENT"


def _has_source_slices(scan: Scan) -> bool:
    """Whether the scan's slices follow each other as its source images did, or it has no source."""
    if scan.source is None or len(scan.source.origins_mm) == 1:
        return True
    source_steps_mm = np.abs(np.diff(scan.source.origins_mm, axis=0))
    tolerance_mm = _STEP_TOLERANCE * scan.spacing_mm[0]
    return np.allclose(source_steps_mm.mean(axis=0), Grid.of(scan).steps_mm[0], rtol=0, atol=tolerance_mm)
