"""From what the user names to the labelled, grouped rows of a study and of its second collection."""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeAlias

from ctlung.inputs.cases import Cases
from ctlung.inputs.groups import ungrouped, with_groups
from ctlung.inputs.labels import classes_of, with_labels
from ctlung.inputs.options import LabelOptions, MarkOptions, given, names_in, refuse_options
from ctlung.inputs.path_tables import read_path_table
from ctlung.inputs.search import FoundImages, find_images
from ctlung.inputs.spreadsheet import Source, is_table, read_spreadsheet
from ctlung.io.files import PathLike
from ctlung.io.options import LoadOptions
from ctlung.studies.options import StudyOptions

# Images that are listed but not yet read, or a table's rows.
Found: TypeAlias = FoundImages | Cases


class Reader(Protocol):
    """How a method makes rows of its input."""

    def read(self, found: Found, options: StudyOptions) -> Cases:
        """The rows to train on. It refuses those of the method's options that ``found`` has no use for."""

    def read_like(self, found: Found, training: Cases, options: StudyOptions) -> Cases:
        """The rows of a second collection, made as the ``training`` rows were."""


def read_study(source: Source, reader: Reader, options: StudyOptions) -> tuple[Cases, Cases | None]:
    """The rows of a study, and those of its second collection if it has one.

    Whatever can be refused without reading an image is refused first.
    """
    labelling, second = options.labelling, options.second
    for column, files in {
        "label": (labelling.labels, second.test_labels),
        "group": (labelling.groups, second.test_groups),
    }.items():
        for file in filter(None, files):
            read_path_table(file, column)
    found = find_input(source, options.marks)
    found_test = None if second.test is None else _find_second(second.test, options.marks)
    require_scans_for(options.loading, found, found_test)
    _require_patients(found, labelling)

    cases = _labelled(reader.read(found, options), labelling.labels, names_in(labelling.classes))
    classes = classes_of(cases)
    cases = with_groups(cases, labelling.groups, labelling.independent)
    if found_test is None:
        return cases, None
    test = reader.read_like(found_test, cases, options)
    test = _labelled(test, second.test_labels, classes)
    # Its groups only widen the intervals, so they are not demanded.
    return cases, with_groups(test, second.test_groups, independent=True)


def find_input(source: Source, marks: MarkOptions) -> Found:
    """List the images under ``source`` with their marks, or read it as a table."""
    if is_table(source):
        table = read_spreadsheet(source)
        refuse_for_table(given(marks), table)
        return table
    return find_images(source, marks, one_kind=True)


def _find_second(source: Source, marks: MarkOptions) -> Found:
    """A second collection has its marks under it. If those are masks, the same regions are chosen."""
    found = find_input(source, MarkOptions())
    if (
        marks.region_patterns
        and isinstance(found, FoundImages)
        and any(image.masks for image in found.images)
    ):
        return find_input(source, MarkOptions(regions=marks.regions))
    return found


def refuse_for_table(options: Mapping[str, object], table: Cases) -> None:
    """Refuse any ``options``, which are for images."""
    refuse_options(options, _finding(table), "give the images themselves")


def require_scans_for(loading: LoadOptions, found: Found, test: Found | None = None) -> None:
    """Refuse loading options if neither collection has a scan to load."""
    if not any(isinstance(each, FoundImages) and each.are_scans for each in (found, test)):
        finding = _finding(found) + ("" if test is None else ", and the second collection has no scans")
        refuse_options(given(loading), finding, "give scans")


def _finding(found: Found) -> str:
    return found.finding if isinstance(found, FoundImages) else f"{found.root}: is a table of features"


def _require_patients(found: Found, labelling: LabelOptions) -> None:
    if isinstance(found, Cases) or labelling.groups or labelling.independent:
        return
    if not any(image.patient_id for image in found.images):
        raise ungrouped(f"{found.root}: names no patient", [image.path for image in found.images])


def _labelled(cases: Cases, labels: PathLike | None, classes: Sequence[str]) -> Cases:
    cases = with_labels(cases, labels, classes)
    return cases.without(cases.unmeasured, "whose features are all empty")
