"""Measure images as the rows of a study or a prediction: their marked regions, or their whole slices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ctlung.batch.progress import progress
from ctlung.batch.runner import Failure, run_jobs
from ctlung.errors import InputError
from ctlung.features.kapur_glcm import SLICE_PIXEL_MM
from ctlung.features.patch import WINDOW_HU, Patch
from ctlung.features.sets import SETS, GlcmSettings, Measurement, chosen_sets, require_hu_for
from ctlung.inputs.cases import UNDECIDED, Cases, ungrouped
from ctlung.inputs.regions import MarkedImage, Problem, Region
from ctlung.inputs.search import find_regions
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.io.lidc.annotations import load_annotations
from ctlung.io.marks.masks import load_labels
from ctlung.io.pictures import load_picture
from ctlung.scan import Scan

_AGREEING_READERS = 3
_FACTS = ("path", "region", "patient_id", "series_uid", "label", "diameter_mm")


@dataclass(frozen=True)
class ImageReader:
    """How images become rows. The options are those of `ctlung.feature_table`.

    With ``slices`` a row is a whole slice, and with None it is so if no scan has marks. Otherwise a scan
    without marks is left out, or with ``detect`` gives its best detected nodule. ``needs_patients``
    refuses input that names none before it is measured.
    """

    sets: tuple[str, ...]
    slices: bool | None = None
    detect: bool = False
    glcm: GlcmSettings | None = None
    rescale: Rescale | None = None
    bridge_gaps: bool = False
    needs_patients: bool = False

    def read(
        self,
        path: PathLike,
        masks: PathLike | None = None,
        points: PathLike | None = None,
        annotations: PathLike | None = None,
        workers: int | None = None,
    ) -> Cases:
        if self.slices and points is not None:
            raise InputError(
                "Whole slices are labelled by masks or annotations, not by points. Drop one option."
            )
        images, problems = find_regions(path, masks=masks, points=points, annotations=annotations)
        are_scans = not any(isinstance(image.source, Path) for image in images)
        chosen_sets(self.sets, are_scans)
        if self.needs_patients and not any(image.patient_id for image in images):
            raise ungrouped(f"{path}: names no patient", [image.path for image in images])
        bare = [image for image in images if are_scans and not _is_marked(image)]
        slices = are_scans and len(bare) == len(images) if self.slices is None else self.slices
        notes = ["Each row is a whole slice."] if slices else []
        if bare and not (slices or self.detect):
            notes.append(
                f"Left out {len(bare)} scan(s) without a mask or annotation, such as {bare[0].path}."
            )
            images = list(filter(_is_marked, images))

        rows, failed = rows_of(images, replace(self, slices=slices)._measure, workers, "Measuring")
        problems += failed
        if not rows:
            raise InputError(
                problems[0].reason if problems else f"{path}: has no marked region. Give --masks."
            )
        features = tuple(name for each in self.sets for name in SETS[each].names)
        table = pd.DataFrame(rows, columns=[*_FACTS, *features]).astype({"diameter_mm": float})
        if slices and len(bare) == len(images) and _sorted_slice_by_slice(table):
            table["label"] = _top_folders(table)
        settings = {"whole_images": True} if slices else {}
        return Cases(Path(path), table, features, tuple(notes), tuple(problems), settings)

    def _measure(self, image: MarkedImage) -> list[list[object] | Problem]:
        if self.slices:
            return list(map(self._row, self._slices(image)))
        check = partial(require_hu_for, sets=self.sets)
        regions = image.regions(
            unmarked="nodule", rescale=self.rescale, bridge_gaps=self.bridge_gaps, check=check
        )
        return [region if isinstance(region, Problem) else self._row(region) for region in regions]

    def _row(self, region: Region) -> list[object]:
        features = Measurement(region.image, region.mask, self.glcm).features(self.sets)
        return [*map(region.facts.get, _FACTS), *features.values()]

    def _slices(self, image: MarkedImage) -> Iterator[Region]:
        facts: dict[str, object] = {
            "path": image.path,
            "patient_id": image.patient_id,
            "series_uid": image.series_uid,
        }
        if isinstance(image.source, Path):
            hu = np.interp(Patch(load_picture(image.source), None).native_square, (0, 1), WINDOW_HU)
            yield Region(
                Scan(hu[None], (SLICE_PIXEL_MM,) * 3), None, facts | {"region": "", "label": image.label}
            )
            return
        scan = image.source.load(rescale=self.rescale, bridge_gaps=self.bridge_gaps)
        require_hu_for(scan, self.sets)
        for index, (path, label) in enumerate(
            zip(_slice_paths(image, scan), slice_labels(image, scan), strict=True)
        ):
            one = scan.crop((slice(index, index + 1), slice(None), slice(None)))
            yield Region(one, None, facts | {"path": path, "region": f"slice {index + 1}", "label": label})


def rows_of(
    images: list[MarkedImage],
    job: Callable[[MarkedImage], list[list[object] | Problem]],
    workers: int | None,
    description: str,
) -> tuple[list[list[object]], list[Problem]]:
    """What ``job`` gives for each image, in their order."""
    results = dict(progress(run_jobs(job, images, workers), description, len(images)))
    items: list[list[object] | Problem] = []
    for image in images:
        result = results[image]
        items += [Problem(image.path, "", result.reason)] if isinstance(result, Failure) else result
    return [item for item in items if isinstance(item, list)], [
        item for item in items if isinstance(item, Problem)
    ]


def _is_marked(image: MarkedImage) -> bool:
    return bool(image.masks or image.points or image.annotations)


def _slice_paths(image: MarkedImage, scan: Scan) -> list[str]:
    """Each slice's own file, so that it can have its own label; or the scan's path, if it has none."""
    planes = scan.source
    if (
        planes is None
        or isinstance(image.source, Path)
        or len({file for file, _ in planes.files}) != len(scan.hu)
    ):
        return [image.path] * len(scan.hu)
    files = (Path(planes.files[index][0]) for index in planes.origins_mm[:, 2].argsort())
    return [Path(image.path, file.relative_to(image.source.path)).as_posix() for file in files]


def _top_folders(table: pd.DataFrame) -> list[str]:
    return [path.partition("/")[0] if "/" in path else "" for path in table["path"]]


def _sorted_slice_by_slice(table: pd.DataFrame) -> bool:
    """Whether the slices of one series lie in several top folders, which must then be classes."""
    known = table.assign(folder=_top_folders(table)).query("series_uid != ''")
    return bool((known.groupby("series_uid")["folder"].nunique() > 1).any())


def slice_labels(image: MarkedImage, scan: Scan) -> list[str]:
    """ "nodule" where a slice cuts a mask, or a nodule of three or more readers; else "healthy".

    Slices with only other LIDC marks are undecided. Without any marks, each slice has its scan's label.
    """
    if not _is_marked(image):
        return [image.label] * len(scan.hu)
    cut, doubtful = np.zeros((2, len(scan.hu)), bool)
    for file in image.masks.values():
        cut |= load_labels(file, scan).any(axis=(1, 2))
    if image.annotations:
        marks = load_annotations(scan, image.annotations)
        for nodule in marks.nodules:
            doubtful[nodule.box[0]] = True
            if nodule.readers >= _AGREEING_READERS:
                cut[nodule.box[0]] |= nodule.consensus().any(axis=(1, 2))
        for mark in (*marks.small_nodules, *marks.non_nodules):
            doubtful[np.clip(round(scan.to_index(mark.center_mm)[0]), 0, len(cut) - 1)] = True
    return np.select([cut, doubtful], ["nodule", UNDECIDED], "healthy").tolist()
