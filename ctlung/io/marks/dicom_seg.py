"""DICOM SEG objects, to and from label volumes on a scan's grid."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ctlung import __version__
from ctlung.boxes import bounding_box
from ctlung.errors import InputError
from ctlung.io.atomic import atomic_file
from ctlung.io.files import File, Opener, PathLike, is_dicom
from ctlung.io.geometry import ROUNDING_VOXELS, Grid, as_stored
from ctlung.io.limits import check_volume_size
from ctlung.io.marks.formats import MaskFormat
from ctlung.io.marks.placing import place_images, space_of
from ctlung.scan import Planes, Scan

if TYPE_CHECKING:
    from highdicom.seg import SegmentDescription
    from pydicom import Dataset

# Segmentation Storage, and Label Map Segmentation Storage.
_SOP_CLASSES = (b"1.2.840.10008.5.1.4.1.1.66.4", b"1.2.840.10008.5.1.4.1.1.66.7")
# A file states its own class this early. Further on it may name those of the files that it refers to.
_OWN_CLASS_BYTES = 512
# Frames whose positions in mm agree to so many decimals lie on one image.
_POSITION_DECIMALS = 2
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


class _SegmentFrame(NamedTuple):
    """One segment on one image. ``bits`` are its pixels, packed eight to a byte."""

    segment: int
    origin_mm: tuple[float, ...]
    bits: np.ndarray

    @property
    def image(self) -> tuple[float, ...]:
        return tuple(round(value, _POSITION_DECIMALS) for value in self.origin_mm)


def is_seg(start: bytes) -> bool:
    """Whether a file's first bytes are those of a DICOM SEG."""
    return is_dicom(start) and any(sop_class in start[:_OWN_CLASS_BYTES] for sop_class in _SOP_CLASSES)


def read_seg(path: Path, scan: Scan) -> list[np.ndarray]:
    """The segment numbers on the scan's grid. Where segments overlap, they are in different layers."""
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            seg = pydicom.dcmread(path, force=True, defer_size="1 MB")
            if seg.get("Modality") != "SEG":
                raise InputError(f"{path}: is not a mask. Give one NIfTI, NRRD, MetaImage or DICOM SEG file.")
            check_volume_size((1, seg.Rows, seg.Columns), path)
            return _placed_layers(seg, path, scan)
    except InputError:
        raise
    except Exception as error:  # pydicom raises errors of many kinds on damaged bytes.
        raise InputError(f"{path}: the DICOM SEG is cut off or damaged. Download it again.") from error


# A TCIA download has a SEG for each reader and nodule beside the XML that they were made from.
FORMAT = MaskFormat("DICOM SEG", read_seg, (".dcm",), is_seg, taken_beside_scans=False)


def _placed_layers(seg: "Dataset", path: Path, scan: Scan) -> list[np.ndarray]:
    from pydicom.pixels import iter_pixels

    series = [item.SeriesInstanceUID for item in seg.get("ReferencedSeriesSequence", [])]
    from_dicom = bool(scan.source and scan.source.files)
    if from_dicom and scan.series_uid not in series and seg.get("PatientID", "") != scan.patient_id:
        raise InputError(
            f"{path}: was drawn on another patient's series ({seg.get('PatientID')}), not on "
            f"{scan.patient_id}. Load the scan that it belongs to."
        )
    drawn = _planes_of(seg)
    is_label_map = seg.SegmentationType == "LABELMAP"
    layers = [] if is_label_map else _without_overlap(_segment_frames(seg, drawn))
    # Frames that name their source images lie on those; others on the grid that the scan was resampled to.
    lattices = [Grid.of(scan).planes(), scan.source]
    if seg.PerFrameFunctionalGroupsSequence[0].get("DerivationImageSequence"):
        lattices.reverse()
    for lattice in filter(None, lattices):
        if is_label_map:
            attempts = [place_images(iter_pixels(seg), drawn, lattice, scan)]
        else:
            attempts = [_place_frames(frames, drawn, lattice, scan) for frames in layers]
        placed = [labels for labels in attempts if labels is not None]
        if len(placed) == len(attempts):
            return placed
    raise InputError(
        f"{path}: the mask's geometry is not the scan's. Mask: {_describe(drawn)}. Scan: {Grid.of(scan)}. "
        f"Load the series it was drawn on ({', '.join(series) or 'not stated'})."
    )


def _macro(seg: "Dataset", group: "Dataset", keyword: str) -> "Dataset":
    """A functional group of one frame: its own, or else the one that all frames share."""
    return (group.get(keyword) or seg.SharedFunctionalGroupsSequence[0].get(keyword))[0]


def _planes_of(seg: "Dataset") -> Planes:
    groups = seg.PerFrameFunctionalGroupsSequence
    orientation = _macro(seg, groups[0], "PlaneOrientationSequence").ImageOrientationPatient
    across, down = np.array(orientation, float).reshape(2, 3)
    row_mm, column_mm = map(float, _macro(seg, groups[0], "PixelMeasuresSequence").PixelSpacing)
    origins_mm = [_macro(seg, group, "PlanePositionSequence").ImagePositionPatient for group in groups]
    return Planes(np.array(origins_mm, float), down * row_mm, across * column_mm, (seg.Rows, seg.Columns))


def _describe(drawn: Planes) -> str:
    row_mm, column_mm = drawn.pixel_spacing_mm
    first, last = drawn.origins_mm[[0, -1]].round(_POSITION_DECIMALS).tolist()
    directions = np.round([drawn.row_step_mm / row_mm, drawn.column_step_mm / column_mm], 3).tolist()
    return (
        f"{len(drawn.origins_mm)} frames of {drawn.shape[0]} x {drawn.shape[1]} pixels of "
        f"{row_mm:.4g} x {column_mm:.4g} mm, from {first} to {last} along {directions}"
    )


def _segment_frames(seg: "Dataset", drawn: Planes) -> Iterator[_SegmentFrame]:
    """The frames of a binary SEG, or of a fractional one cut at one half."""
    from pydicom.pixels import iter_pixels

    # A whole number, so that the pixels need not be converted to floats.
    half = math.ceil(seg.get("MaximumFractionalValue", 1) / 2)
    groups = seg.PerFrameFunctionalGroupsSequence
    for image, group, origin_mm in zip(iter_pixels(seg), groups, drawn.origins_mm.tolist(), strict=True):
        segment = _macro(seg, group, "SegmentIdentificationSequence").ReferencedSegmentNumber
        yield _SegmentFrame(segment, tuple(origin_mm), np.packbits(image >= half))


def _without_overlap(frames: Iterator[_SegmentFrame]) -> list[list[_SegmentFrame]]:
    """Deal the frames out to layers: each to the first in which no other frame has any of its pixels."""
    layers: dict[int, list[_SegmentFrame]] = defaultdict(list)
    # For each image, the packed pixels that each layer has on it so far.
    taken: dict[tuple[float, ...], list[np.ndarray]] = defaultdict(list)
    for frame in frames:
        on_image = taken[frame.image]
        layer = next((k for k, bits in enumerate(on_image) if not (bits & frame.bits).any()), len(on_image))
        if layer == len(on_image):
            on_image.append(np.zeros_like(frame.bits))
        on_image[layer] |= frame.bits
        layers[layer].append(frame)
    return list(layers.values())


def _place_frames(frames: list[_SegmentFrame], drawn: Planes, onto: Planes, scan: Scan) -> np.ndarray | None:
    """`place_images` for some of the frames that lie at ``drawn``."""
    rows, columns = drawn.shape
    dtype = np.min_scalar_type(max(frame.segment for frame in frames))
    images = (
        np.unpackbits(frame.bits, count=rows * columns).reshape(rows, columns) * dtype.type(frame.segment)
        for frame in frames
    )
    origins_mm = np.array([frame.origin_mm for frame in frames])
    return place_images(images, replace(drawn, origins_mm=origins_mm), onto, scan)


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
    import highdicom
    from pydicom.uid import generate_uid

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


def _segment_descriptions(count: int, names: Sequence[str] | None) -> list["SegmentDescription"]:
    import highdicom
    from pydicom.sr.coding import Code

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


def _source_headers(files: Sequence[tuple[str, str]]) -> list["Dataset"]:
    import pydicom

    headers: list[Dataset] = []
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
