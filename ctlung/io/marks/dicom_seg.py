"""DICOM SEG objects, to and from label volumes on a scan's grid."""

import warnings
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels import iter_pixels
from pydicom.uid import generate_uid

from ctlung.boxes import bounding_box
from ctlung.errors import InputError
from ctlung.io.atomic import atomic_file
from ctlung.io.files import File, Opener, PathLike, walk
from ctlung.io.geometry import ROUNDING, Grid, as_stored
from ctlung.io.limits import check_volume_size
from ctlung.io.marks.placing import paste, space_of
from ctlung.scan import Planes, Scan

# The standard lets these be empty, and some anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"),
    *("AccessionNumber", "ReferringPhysicianName"),
)


def read_seg(path: Path, scan: Scan, segment: int | None, merge: bool) -> np.ndarray:
    """The segment numbers of a SEG file, or of the one file in a folder. With ``merge``, they may overlap."""
    files = list(walk(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            seg = (
                pydicom.dcmread(files[0].path, force=True, defer_size="1 MB")
                if len(files) == 1
                else Dataset()
            )
            if seg.get("Modality") != "SEG":
                raise InputError(f"{path}: is not a mask. Give one NIfTI, NRRD, MetaImage or DICOM SEG file.")
            return _place_seg(seg, path, scan, segment, merge)
    except InputError:
        raise
    except Exception as error:  # pydicom raises errors of many kinds on damaged bytes.
        raise InputError(f"{path}: the DICOM SEG is cut off or damaged. Download it again.") from error


def _place_seg(seg: Dataset, path: Path, scan: Scan, segment: int | None, merge: bool) -> np.ndarray:
    groups = list(seg.PerFrameFunctionalGroupsSequence)
    check_volume_size((1, seg.Rows, seg.Columns), path)
    series = [item.SeriesInstanceUID for item in seg.get("ReferencedSeriesSequence", [])]
    from_dicom = bool(scan.source and scan.source.files)
    if from_dicom and scan.series_uid not in series and seg.get("PatientID", "") != scan.patient_id:
        raise InputError(
            f"{path}: was drawn on another patient's series ({seg.get('PatientID')}), not on "
            f"{scan.patient_id}. Load the scan that it belongs to."
        )

    def macro(group: Dataset, keyword: str) -> Dataset:
        return (group.get(keyword) or seg.SharedFunctionalGroupsSequence[0].get(keyword))[0]

    orientation = macro(groups[0], "PlaneOrientationSequence").ImageOrientationPatient
    across, down = np.array(orientation, float).reshape(2, 3)
    row_mm, column_mm = map(float, macro(groups[0], "PixelMeasuresSequence").PixelSpacing)
    origins = np.array(
        [macro(group, "PlanePositionSequence").ImagePositionPatient for group in groups], float
    )
    drawn = Planes(origins, down * row_mm, across * column_mm, (seg.Rows, seg.Columns))
    numbers = [
        1
        if seg.SegmentationType == "LABELMAP"
        else macro(group, "SegmentIdentificationSequence").ReferencedSegmentNumber
        for group in groups
    ]

    def images() -> Iterator[np.ndarray]:
        taken: dict[tuple[float, ...], np.ndarray] = {}
        dtype = np.min_scalar_type(max(numbers))
        for image, number, origin in zip(iter_pixels(seg), numbers, origins.round(2).tolist(), strict=True):
            if seg.SegmentationType == "LABELMAP":
                yield image
                continue
            inside = image >= seg.get("MaximumFractionalValue", 1) / 2
            if not merge:
                bits = np.packbits(inside)
                before = taken.setdefault(tuple(origin), np.zeros_like(bits))
                if (before & bits).any():
                    raise InputError(f"{path}: its segments overlap. Load each with load_mask(..., label=).")
                before |= bits
            yield inside * dtype.type(number if segment in (None, number) else 0)

    # Frames that name their source images lie on those; others on the grid that the scan was resampled to.
    lattices = [Grid.of(scan).planes(), scan.source]
    for lattice in lattices[::-1] if groups[0].get("DerivationImageSequence") else lattices:
        if lattice and (labels := paste(images(), drawn, lattice, scan)) is not None:
            return labels
    raise InputError(
        f"{path}: the mask's geometry is not the scan's. Mask: {len(origins)} frames of {seg.Rows} x "
        f"{seg.Columns} pixels of {row_mm:.4g} x {column_mm:.4g} mm, from {origins[0].round(2).tolist()} to "
        f"{origins[-1].round(2).tolist()} along {[down.tolist(), across.tolist()]}. Scan: {Grid.of(scan)}. "
        f"Load the series it was drawn on ({', '.join(series) or 'not stated'})."
    )


def save_seg(mask: np.ndarray, scan: Scan, path: PathLike, names: Sequence[str] | None = None) -> None:
    """Write a bool or label mask as a binary DICOM SEG that refers to the scan's DICOM files.

    Label k becomes segment k, coded as a nodule and called ``names[k - 1]``. Like any DICOM object, the file
    repeats the patient's name and birth date from the source.
    """
    import highdicom
    from pydicom.sr.coding import Code

    labels = scan.as_labels(mask)
    if not (scan.source and scan.source.files):
        raise InputError(
            f"{path}: a DICOM SEG needs a scan that was loaded from DICOM. Use save_mask instead."
        )
    count = max(int(labels.max()), 1)
    names = [f"Nodule {number}" for number in range(1, count + 1)] if names is None else list(names)
    if len(names) < count or not all(0 < len(name) <= 64 and "\\" not in name for name in names):
        raise InputError(f"names must give each of the {count} labels 1 to 64 characters, with no backslash.")
    planes, frames = _frames(labels, scan, scan.source)
    # Only the images that the mask reaches are written, so only their headers are read.
    kept = bounding_box(frames)[0] if labels.any() else slice(0, 1)
    sources = _source_headers(scan.source.files[kept] if planes is scan.source else scan.source.files)
    sizes = np.linalg.norm([planes.row_step_mm, planes.column_step_mm], axis=1)
    between = space_of(planes, scan).thickness_mm
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "ctlung", Code("123105", "DCM", "Histogram Analysis"), version("ctlung")
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            name,
            Code("49755003", "SCT", "Morphologically Abnormal Structure"),
            Code("27925004", "SCT", "Nodule"),
            "AUTOMATIC",
            algorithm,
        )
        for number, name in enumerate(names, 1)
    ]
    orientation = [*planes.column_step_mm / sizes[1], *planes.row_step_mm / sizes[0]]
    with warnings.catch_warnings(action="ignore"):
        seg = highdicom.seg.Segmentation(
            sources,
            np.ascontiguousarray(frames[kept]),
            "BINARY",
            segments,
            series_instance_uid=generate_uid(),
            series_number=1000,
            sop_instance_uid=generate_uid(),
            instance_number=1,
            manufacturer="ctlung",
            manufacturer_model_name="ctlung",
            software_versions=version("ctlung"),
            device_serial_number="0",
            series_description="ctlung segmentation, for research only",
            specific_character_set="ISO_IR 192",
            pixel_measures=highdicom.PixelMeasuresSequence(sizes.tolist(), between, between),
            plane_orientation=highdicom.PlaneOrientationSequence("PATIENT", orientation),
            plane_positions=[
                highdicom.PlanePositionSequence("PATIENT", origin)
                for origin in planes.origins_mm[kept].tolist()
            ],
        )
        with atomic_file(Path(path).expanduser()) as temporary:
            seg.save_as(temporary)


def _frames(labels: np.ndarray, scan: Scan, source: Planes) -> tuple[Planes, np.ndarray]:
    """The labels on the source images if the scan is those voxel for voxel, and otherwise on its own grid."""
    own, origins = Grid.of(scan), source.origins_mm
    if len(origins) > 1:
        steps = [(origins[-1] - origins[0]) / (len(origins) - 1), source.row_step_mm, source.column_step_mm]
        stored = Grid((len(origins), *source.shape), origins[0], np.array(steps))
        even = np.abs(stored.planes().origins_mm - origins).max() <= ROUNDING * stored.spacing.min()
        if even and stored.upright().matches(own):
            return source, as_stored(labels, stored)
    return own.planes(), labels


def _source_headers(files: Sequence[tuple[str, str]]) -> list[Dataset]:
    headers: list[Dataset] = []
    with Opener() as opener:
        for file in dict.fromkeys(File(*file) for file in files):
            with opener.open(file) as stream:
                header = pydicom.dcmread(BytesIO(stream.read()), stop_before_pixels=True, force=True)
            for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"):
                if not header.get(keyword):
                    raise InputError(
                        f"{file}: has no {keyword} for a SEG to refer to. Use save_mask instead."
                    )
            for keyword in _MAY_BE_EMPTY:
                header.setdefault(keyword)
            headers.append(header)
    return headers
