"""Measure images as the rows of a study or a prediction: their marked regions, or their whole slices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ctlung.batch.progress import progress
from ctlung.batch.runner import Failure, run_jobs
from ctlung.errors import InputError
from ctlung.features.kapur_glcm import SLICE_PIXEL_MM
from ctlung.features.patch import WINDOW_HU, Patch
from ctlung.features.sets import SETS, GlcmSettings, Measurement, chosen_sets, require_hu_for
from ctlung.io.files import PathLike
from ctlung.io.hounsfield import Rescale
from ctlung.io.lidc import load_annotations
from ctlung.io.masks import load_labels
from ctlung.io.pictures import load_picture
from ctlung.scan import Scan
from ctlung.workflows.regions import MarkedImage, Problem, Region
from ctlung.workflows.regions_search import find_regions
from ctlung.workflows.study_cases import UNDECIDED, Cases

_AGREEING_READERS = 3
_FACTS = ("path", "region", "patient_id", "label", "diameter_mm")


@dataclass(frozen=True)
class ImageReader:
    """How images become rows. The options are those of `ctlung.feature_table`.

    With ``slices`` a row is a whole slice, and with None it is so if no scan has marks. Otherwise a scan
    without marks is left out, or with ``detect`` gives its best detected nodule.
    """

    sets: tuple[str, ...]
    slices: bool | None = None
    detect: bool = False
    glcm: GlcmSettings | None = None
    rescale: Rescale | None = None
    bridge_gaps: bool = False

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
        bare = [
            image for image in images if are_scans and not (image.masks or image.points or image.annotations)
        ]
        slices = are_scans and len(bare) == len(images) if self.slices is None else self.slices
        notes = ["Each row is a whole slice."] if slices else []
        if bare and not (slices or self.detect):
            notes.append(
                f"Left out {len(bare)} scan(s) without a mask or annotation, such as {bare[0].path}."
            )
            images = [image for image in images if image not in bare]

        jobs = run_jobs(replace(self, slices=slices)._measure, list(enumerate(images)), workers)
        results = {index: result for (index, _), result in progress(jobs, "Measuring", len(images))}
        rows: list[list[object]] = []
        for index, image in enumerate(images):
            result = results[index]
            items = [Problem(image.path, "", result.reason)] if isinstance(result, Failure) else result
            problems += [item for item in items if isinstance(item, Problem)]
            rows += [item for item in items if isinstance(item, list)]
        if not rows:
            raise InputError(
                problems[0].reason if problems else f"{path}: has no marked region. Give --masks."
            )
        features = tuple(name for each in self.sets for name in SETS[each].names)
        table = pd.DataFrame(rows, columns=[*_FACTS, *features]).astype({"diameter_mm": float})
        settings = {"whole_images": True} if slices else {}
        return Cases(Path(path), table, features, tuple(notes), tuple(problems), settings)

    def _measure(self, job: tuple[int, MarkedImage]) -> list[list[object] | Problem]:
        _, image = job
        regions = (
            self._slices(image)
            if self.slices
            else image.regions(
                unmarked="nodule",
                rescale=self.rescale,
                bridge_gaps=self.bridge_gaps,
                check=lambda scan: require_hu_for(scan, self.sets),
            )
        )
        return [
            region
            if isinstance(region, Problem)
            else [
                *map(region.facts.get, _FACTS),
                *Measurement(region.image, region.mask, self.glcm).features(self.sets).values(),
            ]
            for region in regions
        ]

    def _slices(self, image: MarkedImage) -> Iterator[Region]:
        facts: dict[str, object] = {"path": image.path, "patient_id": image.patient_id}
        if isinstance(image.source, Path):
            hu = np.interp(Patch(load_picture(image.source), None).native_square, (0, 1), WINDOW_HU)
            yield Region(
                Scan(hu[None], (SLICE_PIXEL_MM,) * 3), None, facts | {"region": "", "label": image.label}
            )
            return
        scan = image.source.load(rescale=self.rescale, bridge_gaps=self.bridge_gaps)
        require_hu_for(scan, self.sets)
        for index, label in enumerate(slice_labels(image, scan)):
            one = scan.crop((slice(index, index + 1), slice(None), slice(None)))
            yield Region(one, None, facts | {"region": f"slice {index + 1}", "label": label})


def slice_labels(image: MarkedImage, scan: Scan) -> list[str]:
    """ "nodule" where a slice cuts a mask, or a nodule of three or more readers; else "healthy".

    Slices with only other LIDC marks are undecided. Without any marks, each slice has its scan's label.
    """
    if not (image.masks or image.annotations):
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
