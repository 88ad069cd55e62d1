"""Give each row of a table of points to its scan."""

import math
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from ctlung.errors import InputError
from ctlung.inputs.pairing import stem
from ctlung.inputs.regions import MarkedImage, Point, Problem, describe_matches
from ctlung.io.files import PathLike
from ctlung.io.sources import ScanSource
from ctlung.io.tables.columns import POINT_IDENTIFIERS
from ctlung.io.tables.reading import read_table

_COORDINATES = {
    f"{axis}_mm": (f"coord{axis}", f"center_{axis}_mm", f"centre_{axis}_mm", axis) for axis in "xyz"
}
_UID = re.compile(r"\d+(\.\d+){3,}")


def add_points(images: list[MarkedImage], path: PathLike) -> list[Problem]:
    """Add the table's points to ``images``, and return the rows that cannot be placed."""
    axes = list(_COORDINATES)
    aliases = {**_COORDINATES, **POINT_IDENTIFIERS}
    table = read_table(path, axes, list(POINT_IDENTIFIERS), numbers=axes, aliases=aliases)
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
            reason = f"{subject} {describe_matches(owners)}. Give the scan's path or series_uid."
            problems.append(Problem(Path(path).name, f"row {line}", reason))
    if not any(image.points for image in images):
        detail = f"{problems[0].item}: {problems[0].reason}" if problems else "Add a row for each nodule."
        raise InputError(f"{path}: none of its {len(table)} points can be placed. {detail}")
    return problems


def _spelled(name: str) -> str:
    return stem(PurePosixPath(name.replace("\\", "/")).as_posix()).casefold()


def _names_of(image: MarkedImage) -> set[str]:
    """Whatever a row may call the image: its path, a folder on it, its patient or its series."""
    path = PurePosixPath(_spelled(image.path))
    names = [str(path), *path.parts, *map(str, path.parents[:-1]), image.patient_id, image.series_uid]
    if isinstance(image.source, ScanSource):
        names.append(str(image.source.path))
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
    is_uid = _UID.fullmatch(uid)
    return [owner for owner in owners if not (is_uid and owner.series_uid) or owner.series_uid == uid]
