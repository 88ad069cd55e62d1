"""Find the images under a path, and give each its marks."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ctlung.batch.progress import counting
from ctlung.errors import InputError
from ctlung.inputs.options import MarkOptions, given, refuse_options
from ctlung.inputs.pairing import Names, is_named_as_mask, is_role_folder
from ctlung.inputs.points import add_points
from ctlung.inputs.regions import MarkedImage, Problem, describe_matches
from ctlung.io.atomic import is_result
from ctlung.io.files import PathLike, existing, walk
from ctlung.io.listing import MASK, Listing, survey
from ctlung.io.loading import choose_series
from ctlung.io.marks.formats import is_mask_file, mask_formats
from ctlung.io.pictures import PICTURE_SUFFIXES
from ctlung.io.sources import ScanSource

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_MAX_CLASSES_OF_SCANS = 10
_MIN_PATIENTS_PER_CLASS = 2


@dataclass(frozen=True)
class FoundImages:
    """The scans, or else the pictures, under ``root``. ``problems`` are the marks that belong to none."""

    root: Path
    images: list[MarkedImage]
    problems: list[Problem]
    are_scans: bool

    @property
    def finding(self) -> str:
        """The start of a message about what the input is."""
        return f"{self.root}: holds {'scans' if self.are_scans else 'pictures and no scans'}"


def list_input(path: PathLike) -> Listing:
    """What lies under a path, less the masks of earlier results."""
    with counting("Files listed") as count:
        listing = survey(path, count)
    return replace(listing, scans=[scan for scan in listing.scans if not is_result(scan.path)])


def relative_path(file: Path, root: PathLike) -> str:
    """A file's path below the input, with forward slashes. If the input is a file, that is its name."""
    root = existing(root).absolute()
    return file.relative_to(root if root.is_dir() else root.parent).as_posix()


def find_images(path: PathLike, marks: MarkOptions, series: str | None = None) -> FoundImages:
    """The scans under ``path``, or if there are none its pictures, each with its marks.

    Unless ``marks`` names others, a scan takes the masks or else the LIDC XML found under ``path``. With
    points, only scans that have one are returned.
    """
    if len(given(marks)) > 1:
        raise InputError("More than one of masks, points and annotations is given. Give one kind of marks.")
    masks = {} if marks.masks is None else _mask_files(marks.masks)
    taken = {file.resolve() for file in masks.values()}
    listing = list_input(path)
    listing = replace(listing, scans=[s for s in listing.scans if not taken or s.path.resolve() not in taken])
    loose = {Path(file.path): kind for file, kind in listing.passed_over.items() if not file.member}
    if not listing.scans:
        pictures = {relative_path(f, path): f for f in loose if _is_picture(f) and f.resolve() not in taken}
        if pictures:
            found = FoundImages(Path(path), *_marked_pictures(pictures, masks), are_scans=False)
            refuse_options(given(replace(marks, masks=None)), found.finding, "mark them with --masks")
            return found

    scans = listing.require_scans()
    every = [MarkedImage(relative_path(scan.path, path), scan, _patient_of(scan)) for scan in scans]
    _label_by_folder(every, are_scans=True)
    images = every if series is None else [every[scans.index(choose_series(scans, series, path))]]
    problems = []
    if marks.points is not None:
        problems = add_points(images, marks.points)
        images = [image for image in images if image.points]
    elif marks.annotations is not None:
        _add_annotations(images, marks.annotations)
        if not any(image.annotations for image in images):
            finding = f"{path}: has no DICOM series that an XML file in {marks.annotations} describes"
            refuse_options(given(marks), finding, "give the folder with these scans' XML")
    elif masks:
        problems = _add_masks(every, images, masks)
    else:
        beside = [file for file, kind in loose.items() if kind == MASK and not is_result(file)]
        problems = _add_masks(every, images, {relative_path(file, path): file for file in beside})
        _add_annotations(images, path)
    return FoundImages(Path(path), images, problems, are_scans=True)


def _marked_pictures(
    pictures: dict[str, Path], masks: dict[str, Path]
) -> tuple[list[MarkedImage], list[Problem]]:
    """The pictures with the given ``masks`` or those among them. If any has a mask, each needs one."""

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
    """Label each image by its top folder, passing over such folders as train and images."""
    classes = defaultdict(list)
    for image in images:
        parts = PurePosixPath(image.path).parts[:-1]
        folders = [name for name in parts if name.lower() not in _SPLITS and not is_role_folder(name)]
        classes[folders[0] if folders else ""].append(image)
    if are_scans:
        # Scans are more often filed by patient than by class.
        cases = {image.patient_id or PurePosixPath(image.path).name for image in images}
        if not 2 <= len(classes) <= min(len(cases) / _MIN_PATIENTS_PER_CLASS, _MAX_CLASSES_OF_SCANS):
            return
    for label, members in classes.items():
        for image in members:
            image.label = label


def _mask_files(path: PathLike) -> dict[str, Path]:
    files = [Path(file.path) for file in walk(existing(path).absolute()) if not file.name.startswith(".")]
    if existing(path).is_dir():
        files = list(filter(is_mask_file, files))
    if not files:
        formats = ", ".join(known.name for known in mask_formats())
        raise InputError(f"{path}: holds no masks. Give {formats} or picture files.")
    return {relative_path(file, path): file for file in files}


def _add_masks(every: list[MarkedImage], chosen: list[MarkedImage], masks: dict[str, Path]) -> list[Problem]:
    """Give ``chosen`` their masks. The others of ``every`` count too, so that theirs go to nobody else."""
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
            problems.append(
                Problem(name, "", f"The mask {describe_matches(owners)}. Name it like its image.")
            )
    return problems


def _add_annotations(images: list[MarkedImage], path: PathLike) -> None:
    if unmarked := [image for image in images if image.series_uid and not image.masks]:
        from ctlung.io.lidc.annotations import find_annotations

        files = find_annotations(path)
        for image in unmarked:
            image.annotations = files.get(image.series_uid)
