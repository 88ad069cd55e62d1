"""Make a row of each region of many images, whatever is taken from a region."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctlung.batch.progress import progress
from ctlung.batch.runner import Failure, run_jobs
from ctlung.errors import InputError
from ctlung.features.origins import NODULES, PICTURES
from ctlung.inputs.cases import CASE_FACTS, Cases
from ctlung.inputs.problems import Problem
from ctlung.inputs.regions import NO_CREDIBLE_FINDING, MarkedImage, Region
from ctlung.inputs.search import FoundImages
from ctlung.io.listing import describe_passed_over
from ctlung.scan import Scan

# Regions with fewer different values may be equal by chance.
_MIN_TELLING_VALUES = 8

RegionsOf = Callable[[MarkedImage], Iterable[Region | Problem]]


@dataclass(frozen=True)
class RowMaker:
    """The job for one image. ``values_of`` gives a value for each of ``columns``."""

    regions_of: RegionsOf
    values_of: Callable[[MarkedImage, Region], Iterable[object]]
    columns: Sequence[str]

    def __call__(self, image: MarkedImage) -> tuple[list[list[object]], list[Problem]]:
        rows, problems = [], []
        for region in self.regions_of(image):
            if isinstance(region, Problem):
                problems.append(region)
            else:
                facts = region.facts | {"content": _content_of(region)}
                rows.append([*map(facts.get, CASE_FACTS), *self.values_of(image, region)])
        return rows, problems


def _content_of(region: Region) -> str:
    """A digest of a scan's region that no flip or file format changes, or "" if it would say little."""
    if not isinstance(region.image, Scan):
        return ""
    values, counts = np.unique(
        region.image.hu if region.mask is None else region.image.hu[region.mask], return_counts=True
    )
    if len(values) < _MIN_TELLING_VALUES:
        return ""
    return hashlib.sha256(values.astype(np.float32).tobytes() + counts.tobytes()).hexdigest()


def read_images(found: FoundImages, maker: RowMaker, workers: int | None, description: str) -> Cases:
    """The rows of all images, in their order. What fails is listed; if all fails, the input is refused."""
    results = dict(progress(run_jobs(maker, found.images, workers), description, len(found.images)))
    rows, problems = [], list(found.problems)
    for image in found.images:
        result = results[image]
        if isinstance(result, Failure):
            problems.append(image.problem("", result.reason))
        else:
            own_rows, own_problems = result
            rows += own_rows
            problems += own_problems
    return image_cases(found, rows, maker.columns, problems)


def image_cases(
    found: FoundImages, rows: list[list[object]], columns: Sequence[str], problems: list[Problem]
) -> Cases:
    """``rows`` hold the `CASE_FACTS`, and then ``columns``."""
    # That a scan has no nodule is an answer, which a prediction gives in a row of its own.
    if not rows and not any(problem.reason == NO_CREDIBLE_FINDING for problem in problems):
        raise InputError(
            problems[0].reason if problems else f"{found.root}: has no marked region. Give --masks."
        )
    table = pd.DataFrame(rows, columns=[*CASE_FACTS, *columns])
    table = table.astype(dict.fromkeys(("x_mm", "y_mm", "z_mm", "diameter_mm", "score"), float))
    row_kind = "marked regions of CT scans" if found.are_scans else "pictures"
    notes = tuple(filter(None, [describe_passed_over(found.passed_over)]))
    return Cases(
        found.root,
        table,
        row_kind,
        notes=notes,
        failures=tuple(problems),
        settings={"input": NODULES if found.are_scans else PICTURES},
    )
