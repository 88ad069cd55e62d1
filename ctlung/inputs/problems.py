"""What could not be used, said without the paths above the input, which can hold a person's name."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from ctlung.io.files import PathLike


class Problem(NamedTuple):
    """A row of the table of failures."""

    path: str
    item: str
    reason: str


class Roots:
    """The folders that the user named, or those that hold the files that the user named."""

    def __init__(self, *paths: PathLike | None) -> None:
        named = [Path(path).expanduser() for path in paths if path is not None]
        folders = [path.parent if path.is_file() else path for path in named]
        # The top of the file system names nobody, and every path begins with it.
        whole = {each for folder in folders for each in (folder.absolute(), folder.resolve()) if each.name}
        # An OSError shows its path as Python would, with doubled backslashes.
        spellings = {spelling for each in whole for spelling in (str(each), repr(str(each))[1:-1])}
        self._pattern = _starts_of_paths(sorted(spellings, key=len, reverse=True))

    def hidden_in(self, text: str) -> str:
        """The text with each path relative to the root that it lies under. A root itself becomes "."."""
        return self._pattern.sub(lambda found: "" if found["separator"] else ".", text)

    def problem(self, path: str, item: str, reason: str) -> Problem:
        return Problem(path, item, self.hidden_in(reason))


def _starts_of_paths(folders: Iterable[str]) -> re.Pattern[str]:
    never = "(?!)"
    choices = "|".join(map(re.escape, folders)) or never
    return re.compile(rf"(?<![\w./\\-])(?:{choices})(?:(?P<separator>[/\\]+)|(?![\w-]))")


def shown(typed_path: str) -> str:
    """A path from a user's table, as outputs may quote it: of an absolute one, only the last part."""
    is_absolute = PurePosixPath(typed_path).is_absolute() or PureWindowsPath(typed_path).is_absolute()
    return PureWindowsPath(typed_path).name if is_absolute else typed_path
