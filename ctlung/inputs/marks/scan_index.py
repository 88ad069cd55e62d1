"""Find the scan that a row of a table names by its series UID, its path or its patient."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from ctlung._text import folded
from ctlung.errors import InputError
from ctlung.inputs.marks.names import stem
from ctlung.inputs.problems import shown
from ctlung.inputs.regions import MarkedImage, describe_matches
from ctlung.io.sources import ScanSource

KEYS = ("series_uid", "path", "patient_id")
_UID = re.compile(r"\d+(\.\d+){3,}")


class ScanIndex:
    """Scans by whatever a row may call them: the path, a folder on it, the patient or the series."""

    def __init__(self, images: list[MarkedImage]) -> None:
        self._known: dict[str, list[MarkedImage]] = defaultdict(list)
        for image in images:
            for name in _names_of(image):
                self._known[name].append(image)

    @property
    def names(self) -> list[str]:
        return list(self._known)

    def called(self, name: str) -> list[MarkedImage]:
        return self._known.get(_spelled(name), [])

    def owner(self, row: Mapping[str, str]) -> MarkedImage:
        """The one scan that all of a row's `KEYS` agree on. Raises `InputError` otherwise."""
        names = {key: row[key] for key in KEYS if row.get(key)}
        subject = ", ".join(map(shown, names.values()))
        matches = {key: self.called(name) for key, name in names.items()}
        first, *others = [each for each in matches.values() if each] or [[]]
        owners = [image for image in first if all(image in other for other in others)]
        if first and not owners:
            raise InputError(f"{subject} name different scans. Correct the row.")
        if not matches.get("series_uid"):
            owners = _not_contradicted(owners, names, matches, subject)
        if len(owners) != 1:
            raise InputError(f"{subject} {describe_matches(owners)}. Give the scan's path or series_uid.")
        return owners[0]


def _not_contradicted(
    owners: list[MarkedImage], names: dict[str, str], matches: dict[str, list[MarkedImage]], subject: str
) -> list[MarkedImage]:
    """Without a UID that settles it, a name that fits no scan rules out those known by another."""
    if "path" in names and not matches["path"]:
        return []
    # The patient's other series must not stand in for the one that is named.
    if _UID.fullmatch(names.get("series_uid", "")):
        owners = [image for image in owners if not image.series_uid]
    if (
        "patient_id" in names
        and not matches["patient_id"]
        and owners
        and all(each.patient_id for each in owners)
    ):
        raise InputError(
            f"{subject} disagree: that scan's patient is {owners[0].patient_id}. Correct the row."
        )
    return owners


def _spelled(name: str) -> str:
    return folded(stem(PurePosixPath(name.replace("\\", "/")).as_posix()))


def _names_of(image: MarkedImage) -> set[str]:
    path = PurePosixPath(_spelled(image.path))
    names = [str(path), *path.parts, *map(str, path.parents[:-1]), image.patient_id, image.series_uid]
    if isinstance(image.source, ScanSource):
        names += [str(image.source.path), image.source.path.name]
    return {_spelled(name) for name in names if name}
