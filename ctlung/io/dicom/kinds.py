"""Tell CT slices from the other DICOM files that lie among them."""

import re

from pydicom import uid

from ctlung.io.dicom.tags import FRAME_GROUPS, Tags

_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_OTHER_MODALITIES = ("MR", "PT", "NM", "US", "CR", "DX", "MG", "XA", "SEG", "SR", "RTDOSE", "RTSTRUCT")
_SCOUT_TYPES = re.compile(r"LOCALIZER|SCOUT|TOPOGRAM")
_REPORT_TYPES = re.compile(r"SCREEN|DOSE.?(INFO|REPORT)|\bPROT\b")
_REPORT = "dose report or screen capture"
_COLOR_SAMPLES = 3
_PLACE = ("ImagePositionPatient", "ImageOrientationPatient")
# Some converters and anonymisers store CT slices in these classes.
_CAPTURE_CLASSES = (uid.SecondaryCaptureImageStorage, uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage)
# "Other", and "workstation".
_UNSPECIFIC_MODALITIES = ("", "OT", "WSD")

# What `other_kind` calls a capture that may be a CT slice, but cannot be placed or is not said to be one.
UNUSABLE_CAPTURE = "secondary capture without CT's modality or positions"


def is_ct(tags: Tags) -> bool:
    """Whether a file's class or modality says CT. It may still be a scout or a report."""
    return _sop_class(tags) in _CT_CLASSES or tags.text("Modality") == "CT"


def is_capture(tags: Tags) -> bool:
    """Whether a file is stored as a secondary capture."""
    return _sop_class(tags) in _CAPTURE_CLASSES


def other_kind(tags: Tags, is_complete: bool) -> str:
    """What a file is, if it is known not to be a CT slice, or "".

    ``is_complete`` says that the tags were read as far as the pixels, so that an absent one means something.
    """
    sop_class, modality, image_type = _sop_class(tags), tags.code("Modality"), tags.code("ImageType")
    has_ct_class = sop_class in _CT_CLASSES
    if sop_class in _CAPTURE_CLASSES and modality in ("CT", *_UNSPECIFIC_MODALITIES):
        return _kind_of_capture(tags) if is_complete else ""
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
    if _is_color(tags):
        return "colour picture"
    if _REPORT_TYPES.search(image_type) or ("SECONDARY" in image_type and not _is_placed(tags)):
        return _REPORT
    return ""


def _kind_of_capture(tags: Tags) -> str:
    image_type = tags.code("ImageType")
    if _is_color(tags):
        return "colour picture"
    if _SCOUT_TYPES.search(image_type):
        return "scout"
    if _REPORT_TYPES.search(image_type):
        return _REPORT
    is_whole = FRAME_GROUPS in tags or all(keyword in tags for keyword in (*_PLACE, "PixelSpacing"))
    return "" if is_whole and tags.code("Modality") == "CT" else UNUSABLE_CAPTURE


def _is_color(tags: Tags) -> bool:
    return tags.uint16("SamplesPerPixel") == _COLOR_SAMPLES or "COLOR" in tags.code(
        "PhotometricInterpretation"
    )


def _is_placed(tags: Tags) -> bool:
    return any(keyword in tags for keyword in (*_PLACE, FRAME_GROUPS))


def _sop_class(tags: Tags) -> str:
    return tags.code("SOPClassUID") or tags.code("MediaStorageSOPClassUID")
