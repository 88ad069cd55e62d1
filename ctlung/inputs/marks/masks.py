"""Give each mask file to its scan: by the series it refers to, by the result it is in, or by name."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ctlung.errors import InputError
from ctlung.inputs.marks.names import Names
from ctlung.inputs.marks.results import ResultIndex, is_in_result
from ctlung.inputs.marks.scan_index import ScanIndex
from ctlung.inputs.problems import Problem
from ctlung.inputs.regions import MarkedImage, describe_matches
from ctlung.io.files import READ_ERRORS, File, Opener
from ctlung.io.marks.formats import format_of_file
from ctlung.io.marks.references import Link, References
from ctlung.io.sources import ScanSource


def is_dicom_contours(file: File) -> bool:
    """Whether a mask file says which series it was drawn on."""
    known = format_of_file(file)
    return known is not None and known.read_references is not None


def add_masks(
    every: list[MarkedImage], chosen: list[MarkedImage], masks: dict[str, File], are_named: bool
) -> list[Problem]:
    """Give ``chosen`` their masks. The others of ``every`` count too, so that theirs go to nobody else.

    ``are_named`` says that the user pointed at these masks, and they were not merely found.
    """
    if not masks:
        return []
    pairing = _Pairing(every)
    matches, refusals = {}, {}
    for name, file in masks.items():
        try:
            if (owners := pairing.owners(name, file)) is not None:
                matches[name] = owners
        except InputError as error:
            refusals[name] = str(error)
    # A lone image takes masks of any name, unless the names are seen to mean something. It then checks them.
    takes_all = len(chosen) == 1 and not any(len(owners) == 1 for owners in matches.values())
    if takes_all and are_named:
        for name in [name for name in refusals if not is_in_result(masks[name])]:
            matches[name] = []
            del refusals[name]

    wanted, problems = set(chosen), [Problem(name, "", reason) for name, reason in refusals.items()]
    for name in (name for name in masks if name in matches):
        owners = chosen if takes_all else [owner for owner in matches[name] if owner in wanted]
        if len(owners) == 1:
            if not _is_second_copy(masks[name], owners[0]):
                owners[0].masks[name] = masks[name]
        elif owners or not matches[name]:
            problems.append(
                Problem(name, "", f"The mask {describe_matches(owners)}. Name it like its image.")
            )
    return problems


def _is_second_copy(file: File, image: MarkedImage) -> bool:
    """Whether an image has this DICOM object already. Equal mask volumes may be two readers'."""
    if not image.masks or not is_dicom_contours(file):
        return False
    with Opener() as opener, suppress(*READ_ERRORS):

        def content(each: File) -> bytes:
            return opener.enter_context(opener.open(each, buffered=True)).read()

        same_size = [each for each in image.masks.values() if opener.size(each) == opener.size(file)]
        return any(content(each) == content(file) for each in same_size)
    return False


class _Pairing:
    def __init__(self, images: list[MarkedImage]) -> None:
        self._images = images
        self._by_name: Names[MarkedImage] = Names()
        self._by_uid_or_patient: dict[str, list[MarkedImage]] = defaultdict(list)
        self._by_row, self._results = ScanIndex(images), ResultIndex()
        for image in images:
            self._by_name.add(image, image.path, image.patient_id, image.series_uid)
            for key in {image.series_uid, image.patient_id} - {""}:
                self._by_uid_or_patient[key].append(image)

    def owners(self, name: str, file: File) -> list[MarkedImage] | None:
        """The images that a mask fits best, or None if it is to be left alone."""
        if is_in_result(file):
            row = self._results.identifiers(Path(file.folder))
            if row is None:
                return None
            if row:
                return [self._by_row.owner(row)]
        known = format_of_file(file)
        if known and known.read_references:
            return self._of_contours(name, known.read_references(file))
        return self._by_name.of_mask(name)

    def _of_contours(self, name: str, references: References) -> list[MarkedImage]:
        keys = (*references.series_uids, references.patient_id)
        candidates = [image for key in keys for image in self._by_uid_or_patient.get(key, [])]
        links = {
            image: references.link_to(image.source.identity)
            for image in candidates or self._images
            if isinstance(image.source, ScanSource)
        }
        best = max(links.values(), default=Link.NOTHING)
        owners = [image for image, link in links.items() if link == best]
        if best == Link.NOTHING:
            # A scan that was converted to a volume file has no UIDs, and goes by its name.
            named = (
                self._by_name.of_mask(name) or self._by_name.of_mask(references.patient_id) or self._images
            )
            owners = [image for image in named if not image.series_uid]
        if len(owners) == 1:
            return owners
        raise InputError(
            f"The mask was drawn on a series that is not one CT scan of the input ({references.series}). "
            "Add that series, or give the mask together with its scan alone."
        )
