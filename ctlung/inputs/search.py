"""Find the images under a path, and give each its marks."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ctlung.batch.progress import counting
from ctlung.errors import InputError
from ctlung.inputs.pairing import Names, is_named_as_mask, is_role_folder, stem
from ctlung.inputs.regions import MarkedImage, Point, Problem
from ctlung.io.atomic import is_result
from ctlung.io.files import PathLike, existing, walk
from ctlung.io.listing import Listing, ScanSource, survey
from ctlung.io.loading import choose_series
from ctlung.io.pictures import PICTURE_SUFFIXES
from ctlung.io.volumes.reading import volume_suffix

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_MAX_CLASSES_OF_SCANS = 10
_COORDINATES = ("x_mm", "y_mm", "z_mm")
_POINT_ALIASES = {
    **{name: (f"coord{name[0]}", f"center_{name}", f"centre_{name}", name[0]) for name in _COORDINATES},
    "path": ("file", "filename", "scan", "image"),
    "series_uid": ("SeriesInstanceUID", "series"),
    "patient_id": ("patient", "subject", "subject_id", "case", "case_id"),
    "region": ("name", "nodule", "nodule_id", "id"),
    "label": ("class",),
}


def list_input(path: PathLike) -> Listing:
    """What lies under a path, less the masks of earlier results."""
    with counting("Files listed") as count:
        listing = survey(path, count)
    return replace(listing, scans=[scan for scan in listing.scans if not is_result(scan.path)])


def relative_path(file: Path, root: PathLike) -> str:
    root = existing(root).absolute()
    return file.relative_to(root if root.is_dir() else root.parent).as_posix()


def find_regions(
    path: PathLike,
    *,
    masks: PathLike | None = None,
    points: PathLike | None = None,
    annotations: PathLike | None = None,
    series: str | None = None,
) -> tuple[list[MarkedImage], list[Problem]]:
    """The scans under ``path``, or if there are none its pictures, and the marks that belong to no image.

    Without ``masks``, ``points`` or ``annotations``, a scan takes the masks or else the LIDC XML found under
    ``path``. With ``points``, only scans that have one are returned.
    """
    if sum(marks is not None for marks in (masks, points, annotations)) > 1:
        raise InputError("More than one of masks, points and annotations is given. Give one kind of marks.")
    given = _mask_files(masks) if masks is not None else {}
    taken = {file.resolve() for file in given.values()}
    listing = list_input(path)
    listing = replace(listing, scans=[s for s in listing.scans if not taken or s.path.resolve() not in taken])
    loose = {Path(file.path): kind for file, kind in listing.passed_over.items() if not file.member}
    if not listing.scans and points is None and annotations is None:
        pictures = {relative_path(f, path): f for f in loose if _is_picture(f) and f.resolve() not in taken}
        if pictures:
            return _marked_pictures(pictures, given)

    scans = listing.require_scans()
    every = [MarkedImage(relative_path(scan.path, path), scan, _patient_of(scan)) for scan in scans]
    _label_by_folder(every, are_scans=True)
    images = every if series is None else [every[scans.index(choose_series(scans, series, path))]]
    if points is not None:
        problems = _add_points(images, points)
        return [image for image in images if image.points], problems
    beside = {relative_path(f, path): f for f, kind in loose.items() if kind == "mask" and not is_result(f)}
    problems = _add_masks(every, images, given or beside) if annotations is None else []
    if masks is None:
        _add_annotations(images, annotations or path)
    return images, problems


def _marked_pictures(
    pictures: dict[str, Path], masks: dict[str, Path]
) -> tuple[list[MarkedImage], list[Problem]]:
    def marked(names: Iterable[str]) -> list[MarkedImage]:
        images = [MarkedImage(name, pictures[name], _lidc_id(name)) for name in names]
        _label_by_folder(images, are_scans=False)
        return images

    beside = {} if masks else {name: file for name, file in pictures.items() if is_named_as_mask(name)}
    images = marked(name for name in pictures if name not in beside)
    problems = _add_masks(images, images, masks or beside)
    # Such a name as roi_001.png is no mask's if no picture has a mask.
    if not masks and not any(image.masks for image in images):
        return marked(pictures), []
    reason = "No mask matches this picture. Name one like it."
    problems += [Problem(image.path, "", reason) for image in images if not image.masks]
    return [image for image in images if image.masks], problems


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() in PICTURE_SUFFIXES and not file.name.startswith(".") and not is_result(file)


def _lidc_id(name: str) -> str:
    found = re.search(r"LIDC-IDRI-\d{4}", name.upper())
    return found[0] if found else ""


def _patient_of(scan: ScanSource) -> str:
    """A volume file's name may be a nodule's or a visit's, and to take it for a patient would leak."""
    return scan.patient_id if scan.is_dicom else _lidc_id(scan.key)


def _label_by_folder(images: list[MarkedImage], are_scans: bool) -> None:
    classes = defaultdict(list)
    for image in images:
        parts = PurePosixPath(image.path).parts[:-1]
        folders = [name for name in parts if name.lower() not in _SPLITS and not is_role_folder(name)]
        classes[folders[0] if folders else ""].append(image)
    if are_scans:
        # Scans are more often filed by patient than by class.
        cases = {image.patient_id or PurePosixPath(image.path).name for image in images}
        if not 2 <= len(classes) <= min(len(cases) / 2, _MAX_CLASSES_OF_SCANS):
            return
    for label, members in classes.items():
        for image in members:
            image.label = label


def _mask_files(path: PathLike) -> dict[str, Path]:
    files = [Path(file.path) for file in walk(existing(path).absolute()) if not file.name.startswith(".")]
    if existing(path).is_dir():
        files = [f for f in files if volume_suffix(f) or _is_picture(f) or f.suffix.lower() == ".dcm"]
    if not files:
        raise InputError(f"{path}: holds no masks. Give NIfTI, NRRD, MetaImage, DICOM SEG or picture files.")
    return {relative_path(file, path): file for file in files}


def _add_masks(every: list[MarkedImage], chosen: list[MarkedImage], masks: dict[str, Path]) -> list[Problem]:
    names: Names[MarkedImage] = Names()
    for image in every if masks else ():
        names.add(image, image.path, image.patient_id, image.series_uid)
    matches = {name: names.of_mask(name) for name in masks}
    # A lone image takes masks of any name, unless the names are seen to mean something.
    takes_all = len(chosen) == 1 and not any(len(owners) == 1 for owners in matches.values())
    wanted, problems = set(chosen), []
    for name, file in masks.items():
        owners = chosen if takes_all else [owner for owner in matches[name] if owner in wanted]
        if len(owners) == 1:
            owners[0].masks[name] = file
        elif owners or not matches[name]:
            problems.append(Problem(name, "", f"The mask {_mismatch(owners)}. Name it like its image."))
    return problems


def _mismatch(owners: list[MarkedImage]) -> str:
    examples = " and ".join(owner.path for owner in owners[:2])
    return f"matches {len(owners)} scans, such as {examples}" if owners else "matches no scan"


def _add_annotations(images: list[MarkedImage], path: PathLike) -> None:
    if unmarked := [image for image in images if image.series_uid and not image.masks]:
        from ctlung.io.lidc.annotations import find_annotations

        files = find_annotations(path)
        for image in unmarked:
            image.annotations = files.get(image.series_uid)


def _add_points(images: list[MarkedImage], path: PathLike) -> list[Problem]:
    from ctlung.io.tables.reading import read_table

    optional = [name for name in _POINT_ALIASES if name not in _COORDINATES]
    table = read_table(path, _COORDINATES, optional, numbers=_COORDINATES, aliases=_POINT_ALIASES)
    known = defaultdict(list)
    for image in images:
        for name in _names_of(image):
            known[name].append(image)
    problems = []
    for line, row in zip(table.index, table.to_dict("records"), strict=True):
        x, y, z = (row[name] for name in _COORDINATES)
        names = {key: row[key] for key in ("series_uid", "path", "patient_id") if row.get(key)}
        owners = _owners(names, known) if names else images
        if math.isnan(x + y + z):
            problems.append(Problem(Path(path).name, f"row {line}", "A coordinate is missing. Fill it in."))
        elif len(owners) == 1:
            owners[0].points.append(
                Point(row.get("region") or f"row {line}", (x, y, z), row.get("label", ""))
            )
        else:
            subject = ", ".join(names.values()) or "The row"
            reason = f"{subject} {_mismatch(owners)}. Give the scan's path or series_uid."
            problems.append(Problem(Path(path).name, f"row {line}", reason))
    if not any(image.points for image in images):
        detail = f"{problems[0].item}: {problems[0].reason}" if problems else "Add a row for each nodule."
        raise InputError(f"{path}: none of its {len(table)} points can be placed. {detail}")
    return problems


def _spelled(name: str) -> str:
    return stem(PurePosixPath(name.replace("\\", "/")).as_posix()).casefold()


def _names_of(image: MarkedImage) -> Iterable[str]:
    path = PurePosixPath(_spelled(image.path))
    names = [str(path), *path.parts, *map(str, path.parents[:-1]), image.patient_id, image.series_uid]
    names += [str(image.source.path)] if isinstance(image.source, ScanSource) else []
    return {_spelled(name) for name in names if name}


def _owners(names: dict[str, str], known: dict[str, list[MarkedImage]]) -> list[MarkedImage]:
    """The scans that a row's series UID, path or patient names, narrowed by each in turn."""
    owners: list[MarkedImage] = []
    for column, name in names.items():
        matches = known.get(_spelled(name), [])
        owners = [owner for owner in owners if owner in matches] or owners or matches
        if column == "path" and not owners:
            return []
    # The patient's other series must not stand in for the one that is named.
    uid = names.get("series_uid", "")
    is_uid = re.fullmatch(r"\d+(\.\d+){3,}", uid)
    return [owner for owner in owners if not (is_uid and owner.series_uid) or owner.series_uid == uid]
