"""LIDC-IDRI's XML files, as they are written: pixels of the source images, not yet placed on a scan."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from ctlung.errors import InputError
from ctlung.io.files import READ_ERRORS, START_BYTES, File, Opener
from ctlung.io.limits import MAX_MATRIX, MAX_XML_BYTES, MIB

# The XML's name for each rating, and ours.
RATINGS = {
    "subtlety": "subtlety",
    "internalStructure": "internal_structure",
    "calcification": "calcification",
    "sphericity": "sphericity",
    "margin": "margin",
    "lobulation": "lobulation",
    "spiculation": "spiculation",
    "texture": "texture",
    "malignancy": "malignancy",
}
_FAULTS = (ParseError, ValueError, LookupError, OverflowError, *READ_ERRORS)
_MAX_OUTLINE_PIXELS = 100_000


@dataclass(frozen=True, eq=False)
class Outline:
    """Points (row, column) on one image. With ``inclusion`` false, they go round a hole."""

    z_mm: float
    image_uid: str
    inclusion: bool
    points: np.ndarray


@dataclass(frozen=True, eq=False)
class Finding:
    """One reader's mark. ``kind`` is "nodule" (3 mm or more, outlined), "small" or "non-nodule"."""

    kind: str
    reader: int
    name: str
    ratings: dict[str, int]
    outlines: tuple[Outline, ...]


@dataclass(frozen=True, eq=False)
class Reads:
    """All that one file holds. ``readers`` is their number."""

    series_uid: str
    readers: int
    findings: tuple[Finding, ...]


def index_series(files: Iterable[File], opener: Opener) -> dict[str, list[File]]:
    """The CT reads among ``files`` by series UID, from their first lines."""
    found: dict[str, list[File]] = {}
    for file in files:
        with opener.open(file) as stream:
            named = re.search(rb"<(?:\w+:)?SeriesInstanceUid>\s*([\d.]+)\s*<", stream.read(START_BYTES))
        if named:
            found.setdefault(named[1].decode(), []).append(file)
    return found


def read_xml(file: File) -> Reads | None:
    """The reads of a CT scan, or None for those of a radiograph."""
    try:
        with Opener() as opener, opener.open(file) as stream:
            if opener.size(file) > MAX_XML_BYTES:
                raise ValueError(f"it is past the limit of {MAX_XML_BYTES // MIB} MiB")
            root = ElementTree.fromstring(stream.read(), forbid_dtd=True)
        # The files differ in their namespace, so it is dropped.
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        if root.tag == "IdriReadMessage":
            return None
        if root.tag != "LidcReadMessage":
            raise ValueError("it has no LidcReadMessage")
        sessions = root.findall("readingSession")
        findings = [
            _finding(mark, reader)
            for reader, session in enumerate(sessions, 1)
            for mark in session
            if mark.tag == "nonNodule"
            or (mark.tag == "unblindedReadNodule" and mark.find("roi/edgeMap") is not None)
        ]
        return Reads(_text(root, "ResponseHeader/SeriesInstanceUid"), len(sessions), tuple(findings))
    except DefusedXmlException as error:
        raise InputError(
            f"{file}: declares a DTD or entities, which LIDC's XML never does. Use TCIA's file."
        ) from error
    except _FAULTS as error:
        raise InputError(f"{file}: is not valid LIDC XML ({error}). Download it again.") from error


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _finding(mark: Element, reader: int) -> Finding:
    if mark.tag == "nonNodule":
        return Finding("non-nodule", reader, _text(mark, "nonNoduleID"), {}, (_outline(mark, "locus"),))
    outlines = tuple(
        _outline(roi, "edgeMap") for roi in mark.findall("roi") if roi.find("edgeMap") is not None
    )
    given = {name: _text(mark, f"characteristics/{tag}") for tag, name in RATINGS.items()}
    # A rating of 0 is on none of the scales: it was left blank.
    ratings = {name: int(text) for name, text in given.items() if text and int(text) != 0}
    kind = "nodule" if any(len(outline.points) > 1 for outline in outlines) else "small"
    return Finding(kind, reader, _text(mark, "noduleID"), ratings, outlines)


def _outline(element: Element, tag: str) -> Outline:
    pairs = [(int(_text(point, "yCoord")), int(_text(point, "xCoord"))) for point in element.findall(tag)]
    points, z_mm = np.array(pairs, np.int64), float(_text(element, "imageZposition"))
    if not (pairs and points.min() >= 0 and points.max() < MAX_MATRIX and np.isfinite(z_mm)):
        raise ValueError("a mark lies outside any image")
    if np.abs(np.diff(points, axis=0)).sum() > _MAX_OUTLINE_PIXELS:
        raise ValueError(f"an outline is longer than {_MAX_OUTLINE_PIXELS:,} pixels")
    return Outline(
        z_mm, _text(element, "imageSOP_UID"), _text(element, "inclusion").upper() != "FALSE", points
    )
