"""Write DICOM contours as other tools do, without using ctlung."""

import highdicom
import numpy as np
from pydicom import FileMetaDataset, uid

from tests.io.series import item, renumbered

_TISSUE = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
# highdicom copies these from the source images.
BLANK = dict.fromkeys(
    ["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"]
)


def complete_slices(patient, layout="supine", **changes):
    return renumbered(patient.slices(layout), **BLANK, **changes)


def rectangle(patient, level, rows, columns):
    """A contour around the voxels ``[rows[0]:rows[1], columns[0]:columns[1]]``, at a fractional slice."""
    (top, bottom), (left, right) = np.subtract(rows, 0.5), np.subtract(columns, 0.5)
    return patient.world(
        [(level, *at) for at in [(top, left), (top, right), (bottom, right), (bottom, left)]]
    )


def structure_set(slices, structures, kind="CLOSED_PLANAR"):
    """``structures`` has a list of contours, each of patient points, for each name."""
    first = slices[0]
    images = [item(ReferencedSOPInstanceUID=ds.SOPInstanceUID) for ds in slices]
    series = item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=images)
    study = item(ReferencedSOPInstanceUID=first.StudyInstanceUID, RTReferencedSeriesSequence=[series])
    frame = first.FrameOfReferenceUID
    return item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        SpecificCharacterSet="ISO_IR 192",
        Modality="RTSTRUCT",
        PatientID=first.PatientID,
        StudyInstanceUID=first.StudyInstanceUID,
        SeriesInstanceUID=uid.generate_uid(),
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for number, name in enumerate(structures, 1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=[_contour(points, kind) for points in contours])
            for number, contours in enumerate(structures.values(), 1)
        ],
    )


def _contour(points, kind):
    return item(
        ContourGeometricType="POINT" if len(points) == 1 else kind,
        NumberOfContourPoints=len(points),
        ContourData=np.round(points, 4).ravel().tolist(),
    )


def save_structures(dataset, path, implicit_vr=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    syntax = uid.ImplicitVRLittleEndian if implicit_vr else uid.ExplicitVRLittleEndian
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    dataset.save_as(path, enforce_file_format=True)
    return path


def segmentation(slices, masks):
    """A binary SEG of named masks, which are indexed like the slices."""
    segments = [
        highdicom.seg.SegmentDescription(number, name, _TISSUE, _TISSUE, "MANUAL")
        for number, name in enumerate(masks, 1)
    ]
    frames = np.stack(list(masks.values()), axis=-1)
    uids = uid.generate_uid(), 9, uid.generate_uid(), 1
    return highdicom.seg.Segmentation(slices, frames, "BINARY", segments, *uids, *"abcd")


def block(patient, *box):
    mask = np.zeros(patient.hu.shape, bool)
    mask[box] = True
    return mask
