"""The LIDC-IDRI readers' annotations, placed on a scan and grouped into nodules."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctlung.boxes import Box
from ctlung.errors import InputError
from ctlung.io.files import File, Opener, PathLike, existing, walk
from ctlung.io.geometry import Grid
from ctlung.io.lidc.xml import RATINGS, Finding, Outline, Reads, enclosed, index_series, read_xml
from ctlung.io.limits import MAX_OUTLINED_VOXELS
from ctlung.io.marks.placing import PlaneSpace, space_of
from ctlung.scan import Scan, Triple, equal_diameter_mm


@dataclass(frozen=True)
class Mark:
    """A point that one reader marked: a nodule under 3 mm, or a non-nodule."""

    reader: int
    center_mm: Triple


@dataclass(frozen=True, eq=False)
class Reading:
    """One reader's outline and ratings of a nodule of 3 mm or more.

    ``reader`` counts from 1 within a scan. ``mask`` covers ``scan.hu[box]``, and holds the pixels strictly
    inside the outlines, less the holes. ``ratings`` lacks those that the reader left blank.
    """

    reader: int
    name: str
    ratings: dict[str, int]
    outlines: tuple[Outline, ...]
    box: Box
    mask: np.ndarray

    def full_mask(self, scan: Scan) -> np.ndarray:
        return scan.paste(self.box, self.mask)

    def __repr__(self) -> str:
        return f"<Reading {self.name!r} of reader {self.reader}: {self.mask.sum()} voxels, {self.ratings}>"


@dataclass(frozen=True, eq=False)
class AnnotatedNodule:
    """Readings whose masks overlap.

    ``votes`` counts, for each voxel of ``scan.hu[box]``, the readers who included it. The centre and the
    volume are those of the default `consensus`.
    """

    readings: tuple[Reading, ...]
    box: Box
    votes: np.ndarray
    center_mm: Triple
    volume_mm3: float

    @property
    def readers(self) -> int:
        """How many readers outlined it. One of them may have done so in two parts."""
        return len({reading.reader for reading in self.readings})

    @property
    def diameter_mm(self) -> float:
        return equal_diameter_mm(self.volume_mm3)

    @property
    def ratings(self) -> dict[str, float]:
        """The median of each of the nine ratings, or NaN if no reader gave it."""
        given = {
            name: [r.ratings[name] for r in self.readings if name in r.ratings] for name in RATINGS.values()
        }
        return {name: float(np.median(values)) if values else np.nan for name, values in given.items()}

    @property
    def malignancy_rating(self) -> float:
        return self.ratings["malignancy"]

    @property
    def label(self) -> str:
        """By the median malignancy rating: "benign" below 3, "malignant" above, or "indeterminate"."""
        rating = self.malignancy_rating
        return "benign" if rating < 3 else "malignant" if rating > 3 else "indeterminate"

    def consensus(self, level: float = 0.5) -> np.ndarray:
        """The voxels of ``box`` that at least this share of its readers included: 0 is any, 1 is all."""
        return _consensus(self.votes, self.readers, level)

    def full_mask(self, scan: Scan, level: float = 0.5) -> np.ndarray:
        """The `consensus` on the scan's whole grid."""
        return scan.paste(self.box, self.consensus(level))

    def __repr__(self) -> str:
        place = ", ".join(f"{value:.1f}" for value in self.center_mm)
        size = f"{self.diameter_mm:.1f} mm"
        return f"<AnnotatedNodule: {size} at ({place}), {self.readers} reader(s), {self.label}>"


@dataclass(frozen=True, eq=False)
class Annotations:
    """All marks on one scan. Nodules run from foot to head, and ``notes`` says what was left out."""

    series_uid: str
    readers: int
    nodules: tuple[AnnotatedNodule, ...]
    small_nodules: tuple[Mark, ...]
    non_nodules: tuple[Mark, ...]
    notes: tuple[str, ...]


def find_annotations(path: PathLike) -> dict[str, File]:
    """The LIDC XML file of each CT series at or under ``path``, also in ZIP archives, by series UID."""
    with Opener() as opener:
        files = list(walk(existing(path)))
        for archive in [file for file in files if file.path.lower().endswith(".zip")]:
            files += opener.members(archive.path)
        found = index_series([file for file in files if file.name.lower().endswith(".xml")], opener)
    return {uid: _one_of(copies) for uid, copies in found.items()}


def _one_of(copies: list[File]) -> File:
    # TCIA ships one corrected file beside the one it replaces. The other repeats have the same readings.
    return min(copies, key=lambda file: "correction" not in file.name.lower())


def load_annotations(scan: Scan, path: PathLike | File | None = None) -> Annotations:
    """The LIDC-IDRI annotations of a scan.

    Parameters
    ----------
    scan : Scan
        Loaded from DICOM, or from a LUNA16 .mhd file named by its series UID.
    path : path, optional
        An XML file, or a folder or ZIP archive to search by series UID. By default, beside the slices.
    """
    name = scan.patient_id or "The scan"
    if not (scan.series_uid and scan.source and scan.source.as_in_dicom):
        raise InputError(f"{name}: annotations refer to the pixels of a DICOM series. Load that series.")
    if isinstance(path, File):
        file: File | None = path
    elif path is not None and str(path).lower().endswith(".xml"):
        file = File(str(existing(path)))
    else:
        beside = [Path(disk) if member else Path(disk).parent for disk, member in scan.source.files[:1]]
        folders = beside if path is None else [Path(path)]
        file = find_annotations(folders[0]).get(scan.series_uid) if folders else None
    if file is None:
        where = f"under {path}" if path else "beside the scan"
        raise InputError(
            f"{name}: no LIDC XML for {scan.series_uid} {where}. Pass the collection's XML folder."
        )
    reads = read_xml(file)
    if reads is None or reads.series_uid != scan.series_uid:
        subject = f"series {reads.series_uid}" if reads else "a radiograph"
        raise InputError(f"{file}: annotates {subject}, not {scan.series_uid}. Pass its folder to search it.")
    return place_reads(reads, scan, file)


def place_reads(reads: Reads, scan: Scan, name: object) -> Annotations:
    space = space_of(scan.source or Grid.of(scan).planes(), scan)
    readings, notes = [], []
    points: dict[str, list[Mark]] = {"small": [], "non-nodule": []}
    room = MAX_OUTLINED_VOXELS
    for finding in reads.findings:
        images = [_image_of(outline, space) for outline in finding.outlines]
        title = f"{finding.name!r} of reader {finding.reader}"
        if any((outline.points >= space.planes.shape).any() for outline in finding.outlines):
            if finding.kind == "nodule":
                raise InputError(f"{name}: {title} lies outside the images. Load the series as TCIA has it.")
            notes.append(f"{title} is a point outside the images, and was left out.")
            continue
        drawn = [(k, outline) for k, outline in zip(images, finding.outlines, strict=True) if k is not None]
        if len(drawn) < len(images):
            notes.append(f"{title} is marked on {len(images) - len(drawn)} slice(s) that the scan lacks.")
        if drawn and finding.kind != "nodule":
            x, y, z = space.to_world(drawn[0][0], *drawn[0][1].points[0]).tolist()
            points[finding.kind].append(Mark(finding.reader, (x, y, z)))
        elif drawn:
            reading = _reading(finding, drawn, space, scan, room, name)
            room -= reading.mask.size
            if reading.mask.any():
                readings.append(reading)
            else:
                notes.append(f"{title} encloses no voxel of the scan, and was left out.")
    nodules = sorted(
        (_nodule(group, scan) for group in _overlapping(readings)), key=lambda n: n.center_mm[::-1]
    )
    return Annotations(
        reads.series_uid,
        reads.readers,
        tuple(nodules),
        tuple(points["small"]),
        tuple(points["non-nodule"]),
        tuple(notes),
    )


def _image_of(outline: Outline, space: PlaneSpace) -> int | None:
    """The source image of an outline: the one with its UID, or failing that the one at its z."""
    if outline.image_uid and space.planes.uids.count(outline.image_uid) == 1:
        return space.planes.uids.index(outline.image_uid)
    distances = np.abs(space.planes.origins_mm[:, 2] - outline.z_mm)
    return int(distances.argmin()) if distances.min() < 0.2 else None


def _reading(
    finding: Finding, drawn: list[tuple[int, Outline]], space: PlaneSpace, scan: Scan, room: int, name: object
) -> Reading:
    pixels = np.concatenate([np.insert(outline.points, 0, k, axis=1) for k, outline in drawn])
    corner, shape = pixels.min(axis=0), np.ptp(pixels, axis=0) + 1
    if max(shape[0], len(drawn)) * shape[1:].prod() > room:
        raise InputError(f"{name}: its outlines span over {MAX_OUTLINED_VOXELS:,} voxels. Use TCIA's file.")
    block = np.zeros(shape, bool)
    for k, outline in sorted(drawn, key=lambda pair: not pair[1].inclusion):
        image, points = block[k - corner[0]], outline.points - corner[1:]
        if outline.inclusion:
            image |= enclosed(points, image.shape)
        else:
            image &= ~enclosed(points, image.shape)
            image[tuple(points.T)] = False
    return Reading(
        finding.reader, finding.name, finding.ratings, finding.outlines, *space.place(block, corner, scan)
    )


def _within(inner: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def _overlap(a: Reading, b: Reading) -> bool:
    shared = tuple(
        slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a.box, b.box, strict=True)
    )
    if any(part.start >= part.stop for part in shared):
        return False
    return bool((a.mask[_within(shared, a.box)] & b.mask[_within(shared, b.box)]).any())


def _overlapping(readings: list[Reading]) -> list[list[Reading]]:
    groups: list[list[Reading]] = []
    for reading in readings:
        joined = [group for group in groups if any(_overlap(reading, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append(sorted([*itertools.chain(*joined), reading], key=lambda member: member.reader))
    return groups


def _nodule(readings: list[Reading], scan: Scan) -> AnnotatedNodule:
    box = tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*(reading.box for reading in readings), strict=True)
    )
    readers = sorted({reading.reader for reading in readings})
    included = np.zeros((len(readers), *(part.stop - part.start for part in box)), bool)
    for reading in readings:
        included[readers.index(reading.reader)][_within(reading.box, box)] |= reading.mask
    votes = included.sum(axis=0, dtype=np.uint8)
    voxels = np.argwhere(_consensus(votes, len(readers), 0.5))
    x, y, z = scan.to_world(voxels.mean(axis=0) + np.array([part.start for part in box])).tolist()
    return AnnotatedNodule(tuple(readings), box, votes, (x, y, z), len(voxels) * scan.voxel_volume_mm3)


def _consensus(votes: np.ndarray, readers: int, level: float) -> np.ndarray:
    if not 0 <= level <= 1:
        raise InputError(f"level must be a share of the readers from 0 to 1, not {level}.")
    return votes >= max(1, level * readers)
