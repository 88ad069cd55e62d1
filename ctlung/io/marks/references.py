"""Which series a DICOM SEG or RTSTRUCT was drawn on."""

from enum import IntEnum
from typing import NamedTuple

from ctlung.errors import InputError
from ctlung.scan import Scan


class SeriesIdentity(NamedTuple):
    """What a series can be known by. Whatever is not known is empty."""

    series_uid: str = ""
    image_uids: frozenset[str] = frozenset()
    frame_of_reference_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""


class Link(IntEnum):
    """The most that a file of contours is known to share with a series."""

    NOTHING = 0
    STUDY = 1
    FRAME_OF_REFERENCE = 2
    SERIES = 3
    IMAGES = 4


class References(NamedTuple):
    """The UIDs that a file refers to, and its own study and patient.

    They ``may_be_stale`` if they name another study than the file's own: some anonymisers renew a file's
    UIDs, but not those that it refers to.
    """

    series_uids: frozenset[str]
    image_uids: frozenset[str]
    frame_of_reference_uids: frozenset[str]
    study_uid: str
    patient_id: str
    may_be_stale: bool = False

    def link_to(self, series: SeriesIdentity) -> Link:
        is_same_patient = self.patient_id == series.patient_id or not (self.patient_id and series.patient_id)
        is_named = series.series_uid in self.series_uids
        # Anonymisers have been known to give the images of different patients one UID.
        if (is_named or is_same_patient) and not self.image_uids.isdisjoint(series.image_uids):
            return Link.IMAGES
        if is_named:
            return Link.SERIES
        if not is_same_patient:
            return Link.NOTHING
        if series.frame_of_reference_uid in self.frame_of_reference_uids:
            return Link.FRAME_OF_REFERENCE
        lies_elsewhere = (
            series.frame_of_reference_uid and self.frame_of_reference_uids and not self.may_be_stale
        )
        is_same_study = self.study_uid != "" and self.study_uid == series.study_uid
        return Link.STUDY if is_same_study and not lies_elsewhere else Link.NOTHING

    @property
    def series(self) -> str:
        """For messages."""
        return ", ".join(sorted(self.series_uids)) or "not stated"


def require_link(references: References, scan: Scan, name: object) -> Link:
    """Raise `InputError` if the contours are known to be another scan's. A volume file has no links."""
    images = scan.source.uids if scan.source else ()
    known = scan.acquisition
    link = references.link_to(
        SeriesIdentity(
            scan.series_uid, frozenset(images), known.frame_of_reference_uid, known.study_uid, scan.patient_id
        )
    )
    if link or not (images or (scan.series_uid and references.series_uids)):
        return link
    if images and references.patient_id != scan.patient_id:
        where = f"another patient's series ({references.patient_id}), not on {scan.patient_id}"
    else:
        where = "a series of another study or frame of reference"
    raise InputError(
        f"{name}: was drawn on {where}. Load the series that it refers to ({references.series})."
    )
