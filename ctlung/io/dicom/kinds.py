"""Tell CT slices from the other DICOM files that lie among them."""

import re

from pydicom import uid

from ctlung.io.dicom.tags import FRAME_GROUPS, Tags

_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_OTHER_MODALITIES = ("MR", "PT", "NM", "US", "CR", "DX", "MG", "XA", "SEG", "SR", "RTDOSE", "RTSTRUCT")
_SCOUT_TYPES = re.compile(r"LOCALIZER|SCOUT|TOPOGRAM")
_REPORT_TYPES = re.compile(r"SCREEN|DOSE.?(INFO|REPORT)|\bPROT\b")
_COLOR_SAMPLES = 3


def is_ct(tags: Tags) -> bool:
    """Whether a file's class or modality says CT. It may still be a scout or a report."""
    return _sop_class(tags) in _CT_CLASSES or tags.text("Modality") == "CT"


def other_kind(tags: Tags, is_complete: bool) -> str:
    """What a file is, if it is known not to be a CT slice, or "".

    ``is_complete`` says that the tags were read as far as the pixels, so that an absent one means something.
    """
    sop_class, modality, image_type = _sop_class(tags), tags.code("Modality"), tags.code("ImageType")
    has_ct_class = sop_class in _CT_CLASSES
    # In a CT object, an unknown modality is taken for damage and not for another kind of image.
    if modality in _OTHER_MODALITIES or (modality.isalnum() and modality != "CT" and not has_ct_class):
        return f"{modality}, not CT"
    if _SCOUT_TYPES.search(image_type):
        return "scout"
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "DICOMDIR"
    if not has_ct_class and sop_class in uid.UID_dictionary:
        name = uid.UID(sop_class).name
        # A damaged UID may happen to be that of a service.
        if "Storage" in name:
            return f"{name.removesuffix(' Storage')}, not a CT slice"
    if not is_complete:
        return ""
    if not has_ct_class and not modality:
        return "DICOM of no stated modality, not CT"
    if tags.uint16("SamplesPerPixel") == _COLOR_SAMPLES or "COLOR" in tags.code("PhotometricInterpretation"):
        return "colour picture"
    is_placed = "ImagePositionPatient" in tags or "ImageOrientationPatient" in tags or FRAME_GROUPS in tags
    if _REPORT_TYPES.search(image_type) or ("SECONDARY" in image_type and not is_placed):
        return "dose report or screen capture"
    return ""


def _sop_class(tags: Tags) -> str:
    return tags.code("SOPClassUID") or tags.code("MediaStorageSOPClassUID")
