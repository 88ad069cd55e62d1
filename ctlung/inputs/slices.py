"""Whole slices as the rows of a study, each with its own path and label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctlung.features.kapur_glcm import SLICE_PIXEL_MM
from ctlung.features.patch import WINDOW_HU, Patch
from ctlung.inputs.cases import Cases
from ctlung.inputs.labels import UNDECIDED
from ctlung.inputs.marks.choosing import choose_regions
from ctlung.inputs.regions import MarkedImage, Region
from ctlung.io.lidc.annotations import load_annotations
from ctlung.io.options import LoadOptions
from ctlung.io.pictures import load_picture
from ctlung.scan import Scan
from ctlung.segmentation.picture_levels import guess_hu

_AGREEING_READERS = 3


def labelled_slices(
    image: MarkedImage, loading: LoadOptions, check: Callable[[Scan], None], own_levels: bool
) -> Iterator[Region]:
    """Each slice of a scan, which ``check`` sees first; or a picture, as one slice.

    A picture's HU are guessed from its ``own_levels``. Earlier models took black to white for a fixed window.
    """
    if isinstance(image.source, Path):
        picture = load_picture(image.source)
        hu = (
            guess_hu(picture)
            if own_levels
            else np.interp(Patch(picture, None).native_square, (0, 1), WINDOW_HU)
        )
        yield Region(Scan(hu[None], (SLICE_PIXEL_MM,) * 3), None, image.facts(""))
        return
    scan = image.source.load_with(loading)
    check(scan)
    paths = _slice_paths(image.path, image.source.path, scan)
    for region, path, label in zip(image.slices(scan), paths, slice_labels(image, scan), strict=True):
        yield replace(region, facts=region.facts | {"path": path, "label": label})


def _slice_paths(path: str, folder: Path, scan: Scan) -> list[str]:
    """Each slice's own file, so that it can have its own label; or the scan's ``path``, if it has none."""
    planes = scan.source
    if planes is None or len({file for file, _ in planes.files}) != len(scan.hu):
        return [path] * len(scan.hu)
    files = (Path(planes.files[index][0]) for index in planes.origins_mm[:, 2].argsort())
    return [Path(path, file.relative_to(folder)).as_posix() for file in files]


def slice_labels(image: MarkedImage, scan: Scan) -> list[str]:
    """Label a slice "nodule" if it cuts a mask, or a nodule of three or more readers; else "healthy".

    Slices with only other LIDC marks are undecided. Without any marks, each slice has its scan's label.
    """
    if not image.is_marked:
        return [image.label] * len(scan.hu)
    cut, doubtful = np.zeros((2, len(scan.hu)), bool)
    for _, _, (box, mask), _ in choose_regions(image.masks, scan, image.choice).require_readable():
        cut[box[0]] |= mask.any(axis=(1, 2))
    if image.annotations:
        marks = load_annotations(scan, image.annotations)
        for nodule in marks.nodules:
            doubtful[nodule.box[0]] = True
            if nodule.readers >= _AGREEING_READERS:
                cut[nodule.box[0]] |= nodule.consensus().any(axis=(1, 2))
        for mark in (*marks.small_nodules, *marks.non_nodules):
            doubtful[np.clip(round(scan.to_index(mark.center_mm)[0]), 0, len(cut) - 1)] = True
    return np.select([cut, doubtful], ["nodule", UNDECIDED], "healthy").tolist()


def with_folder_labels(slices: Cases) -> Cases:
    """If the slices of one series lie in several top folders, those must be classes, and label every row."""
    folders = [path.partition("/")[0] if "/" in path else "" for path in slices.table["path"]]
    in_series = slices.table[["series_uid"]].assign(folder=folders).query("series_uid != ''")
    is_sorted_by_slice = (in_series.groupby("series_uid")["folder"].nunique() > 1).any()
    return slices.assign(label=folders) if is_sorted_by_slice else slices
