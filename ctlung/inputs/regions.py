"""An image with its marks, and its regions: LIDC outlines, masks, points or a whole picture."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ctlung.batch.journal import file_stamps
from ctlung.boxes import Box, bounding_box, grown, margin_voxels, reframed, tightened
from ctlung.errors import InputError
from ctlung.inputs.options import LoadOptions
from ctlung.io.files import File, Opener
from ctlung.io.marks.masks import load_labels
from ctlung.io.pictures import load_picture
from ctlung.io.sources import ScanSource
from ctlung.io.volumes.names import data_files
from ctlung.scan import Scan, Triple

Unmarked = Literal["refuse", "nodule", "slices"]

DEFAULT_CONSENSUS = 0.5
SLICE_PREFIX = "slice "

# No feature or tile looks farther from its region.
_CONTEXT_MM = 40
_MAX_LABELS = 1000
# A picture's mask that is brighter than this is drawn in white, and not numbered.
_MID_GREY = 127


class Problem(NamedTuple):
    """A row of the table of failures."""

    path: str
    item: str
    reason: str


class Point(NamedTuple):
    """A place inside a nodule, as patient (x, y, z)."""

    name: str
    position_mm: Triple
    label: str


@dataclass(frozen=True)
class Region:
    """One marked region. ``image`` is a picture, or its scan cut to 40 mm around it.

    ``mask`` has the shape of ``image``, and is None for a whole picture or slice. ``facts`` are its
    columns in a table, such as ``path``, ``patient_id``, ``label`` and LIDC's ratings.
    """

    image: Scan | np.ndarray
    mask: np.ndarray | None
    facts: dict[str, object]


def cut_out(scan: Scan, box: Box, mask: np.ndarray) -> tuple[Scan, np.ndarray]:
    """A view of the scan around a box, and that box's mask on the view's grid."""
    wide = grown(box, margin_voxels(_CONTEXT_MM, scan.spacing_mm), scan.hu.shape)
    return scan.crop(wide), reframed(box, mask.astype(bool, copy=False), wide)


@dataclass(eq=False)
class MarkedImage:
    """A scan or picture that was found, with whatever marks it. It can be pickled, and holds no pixels."""

    path: str
    source: ScanSource | Path
    patient_id: str = ""
    label: str = ""
    masks: dict[str, Path] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    annotations: File | None = None

    @property
    def series_uid(self) -> str:
        return self.source.series_uid if isinstance(self.source, ScanSource) else ""

    @property
    def is_marked(self) -> bool:
        return bool(self.masks or self.points or self.annotations)

    @property
    def key(self) -> str:
        return f"{self.path}\n{self.source.key}" if isinstance(self.source, ScanSource) else self.path

    @cached_property
    def stamp(self) -> object:
        """Plain data that changes whenever the image or its marks do."""
        files = [self.source] if isinstance(self.source, Path) else [*self.source.files]
        files += [*self.masks.values(), *([Path(self.annotations.path)] if self.annotations else [])]
        with Opener() as opener, suppress(OSError, InputError):
            files += [
                Path(raw.path) for mask in self.masks.values() for raw in data_files(File(str(mask)), opener)
            ]
        problem = "" if isinstance(self.source, Path) else self.source.problem
        return [file_stamps(files), problem, self.patient_id, self.label, list(self.masks), self.points]

    def regions(
        self,
        loading: LoadOptions,
        *,
        consensus: float = DEFAULT_CONSENSUS,
        unmarked: Unmarked = "refuse",
        check: Callable[[Scan], None] = Scan.require_hu,
    ) -> Iterator[Region | Problem]:
        """Load the image and yield its regions, or a `Problem` for each mark that cannot be used.

        ``consensus`` is the fraction of LIDC readers that a voxel needs. A scan without marks is refused, or
        with ``unmarked`` gives its best detected "nodule" or each of its "slices".
        ``check`` sees the whole scan first.
        """
        if isinstance(self.source, Path):
            yield from self._of_picture(load_picture(self.source))
            return
        if unmarked == "refuse" and not self.is_marked and not self.source.problem:
            raise InputError(
                f"{self.path}: has no mask or LIDC annotation. Give --masks, --points or --annotations, or "
                "let `ctlung analyze` find its nodules."
            )
        scan = loading.load(self.source)
        check(scan)
        if self.points:
            yield from self._at_points(scan)
        elif self.masks:
            yield from self._in_masks(scan)
        elif self.annotations:
            yield from self._annotated(scan, consensus)
        elif unmarked == "slices":
            yield from self.slices(scan)
        else:
            yield self._detected(scan)

    def slices(self, scan: Scan) -> Iterator[Region]:
        """Each whole slice of the loaded scan, from the feet up."""
        for index in range(len(scan.hu)):
            one = scan.crop((slice(index, index + 1), slice(None), slice(None)))
            yield Region(one, None, self.facts(f"{SLICE_PREFIX}{index + 1}", z_mm=one.origin_mm[2]))

    def facts(self, region: str, **more: object) -> dict[str, object]:
        """The identifiers of one of its regions, with ``more`` columns added or replaced."""
        identifiers = {"path": self.path, "region": region, "patient_id": self.patient_id}
        return {**identifiers, "label": self.label, "series_uid": self.series_uid, **more}

    def _region(self, name: str, scan: Scan, box: Box, mask: np.ndarray, **more: object) -> Region:
        size = scan.size_of(box, mask)
        x, y, z = size.center_mm
        facts = self.facts(name, x_mm=x, y_mm=y, z_mm=z, notes=" ".join(scan.notes))
        facts |= {"diameter_mm": size.diameter_mm, "volume_mm3": size.volume_mm3}
        return Region(*cut_out(scan, box, mask), facts | more)

    def _of_picture(self, picture: np.ndarray) -> Iterator[Region | Problem]:
        if not self.masks:
            yield Region(picture, None, self.facts(""))
        for name, file in self.masks.items():
            try:
                mask = load_picture(file)
                # Smoothing and JPEG leave faint values around a white mask.
                mask = mask > (mask.max() / 2 if mask.max() > _MID_GREY else 0)
                if mask.shape != picture.shape or not mask.any():
                    raise InputError(f"{name}: is empty, or not the size of {self.path}. Export it again.")
            except InputError as error:
                yield Problem(self.path, name, str(error))
            else:
                yield Region(picture, mask, self.facts(name))

    def _in_masks(self, scan: Scan) -> Iterator[Region | Problem]:
        for name, file in self.masks.items():
            try:
                parts = _split_labels(load_labels(file, scan), name)
            except InputError as error:
                yield Problem(self.path, name, str(error))
                continue
            for value, (box, mask) in parts.items():
                yield self._region(name if len(parts) == 1 else f"{name}#{value}", scan, box, mask)

    def _at_points(self, scan: Scan) -> Iterator[Region | Problem]:
        from ctlung.nodules.outline.outliner import segment_nodule

        for point in self.points:
            try:
                mask = segment_nodule(scan, point.position_mm)
            except InputError as error:
                yield Problem(self.path, point.name, str(error))
                continue
            box = bounding_box(mask)
            yield self._region(point.name, scan, box, mask[box], label=point.label or self.label)

    def _annotated(self, scan: Scan, level: float) -> Iterator[Region | Problem]:
        from ctlung.io.lidc.annotations import load_annotations

        annotations = load_annotations(scan, self.annotations)
        notes = " ".join((*scan.notes, *annotations.notes))
        for number, nodule in enumerate(annotations.nodules, 1):
            name, mask = f"nodule {number}", nodule.consensus(level)
            if not mask.any():
                yield Problem(self.path, name, f"No voxel has {level:.0%} of its readers. Lower --consensus.")
                continue
            ratings = {f"{quality}_rating": value for quality, value in nodule.ratings.items()}
            facts = {"label": nodule.label, "readers": nodule.readers, **ratings, "notes": notes}
            yield self._region(name, scan, nodule.box, mask, **facts)

    def _detected(self, scan: Scan) -> Region:
        from ctlung.nodules.detection.detector import detect_nodules
        from ctlung.nodules.finding import is_doubtful

        found = detect_nodules(scan)
        if not found:
            raise InputError(
                f"{self.path}: has no marks, and no nodule was detected. Give a mask or a point."
            )
        best, notes = found[0], list(scan.notes)
        if is_doubtful(best):
            notes.append(f"The best finding is doubtful, with a detection score of {best.score:.2f}.")
        return self._region("detected", scan, best.box, best.mask, notes=" ".join(notes))


def describe_matches(owners: list[MarkedImage]) -> str:
    """Say that a mark fits no image, or several."""
    examples = " and ".join(owner.path for owner in owners[:2])
    return f"matches {len(owners)} scans, such as {examples}" if owners else "matches no scan"


def _split_labels(labels: np.ndarray, name: str) -> dict[int, tuple[Box, np.ndarray]]:
    """The box and mask of each value other than 0."""
    marked = labels != 0
    if not marked.any():
        raise InputError(f"{name}: the mask is empty. Mark at least one voxel, or remove the file.")
    frame = bounding_box(marked)
    labels = labels[frame]
    values = np.unique(labels[marked[frame]])
    if len(values) > _MAX_LABELS or (values % 1).any() or values[0] < 0:
        raise InputError(f"{name}: holds grey values, not up to {_MAX_LABELS} labels. Threshold it first.")
    parts = {}
    for value in values:
        box, mask = tightened(frame, labels == value)
        # A view would keep an array of the whole frame alive for each label.
        parts[int(value)] = box, mask.copy()
    return parts
