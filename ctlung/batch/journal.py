"""Each finished job's result on disk, valid only for the models, settings and input files that gave it."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ctlung import __version__
from ctlung.errors import InputError

FORMAT_VERSION = 1

_FILE_NAME_LENGTH = 32
_MAX_QUOTED_LENGTH = 20


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_stamps(files: Iterable[Path]) -> str:
    """A digest that changes when any of the files is replaced or written to, even with its old date."""
    stamps: list[object] = []
    for file in files:
        try:
            status = file.stat()
            stamps.append([file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
        except OSError:
            stamps.append(None)
    return _digest(stamps)


def _installation() -> list[object]:
    """What any job's result may depend on besides its settings: version, models and feature columns."""
    # Imported here, since listing an input needs only `file_stamps`.
    from ctlung.features.sets import SETS
    from ctlung.learning.shipped import shipped_models_digest

    return [__version__, shipped_models_digest(), [feature_set.names for feature_set in SETS.values()]]


class Journal:
    """A folder with one small file a job: a line that seals what it was made from, then the result.

    ``settings`` and each job's ``source`` and result are data that JSON can hold. A result is given back only
    for equal settings and source, and the same version, shipped models and feature columns.
    """

    def __init__(self, folder: Path, settings: object) -> None:
        self.folder = folder
        self._settings = _digest([_installation(), settings])
        folder.mkdir(parents=True, exist_ok=True)
        marker = folder / "format"
        found = marker.read_text(errors="replace").strip() if marker.is_file() else ""
        if found not in ("", str(FORMAT_VERSION)):
            raise InputError(
                f"{folder}: holds a run in format {found[:_MAX_QUOTED_LENGTH]}, and this version reads "
                f"{FORMAT_VERSION}. Choose another output."
            )
        marker.write_text(f"{FORMAT_VERSION}\n")

    def _file(self, key: str) -> Path:
        return self.folder / f"{_digest(key)[:_FILE_NAME_LENGTH]}.json"

    def _seal(self, source: object, text: bytes) -> bytes:
        return _digest([self._settings, source, hashlib.sha256(text).hexdigest()]).encode()

    def put(self, key: str, source: object, result: object) -> None:
        """Store the result of the job ``key``, in place of any earlier one."""
        text = json.dumps(result).encode()
        self._file(key).write_bytes(self._seal(source, text) + b"\n" + text)

    def get(self, key: str, source: object) -> Any:
        """The result, or None if there is none, it was cut off, or it was made from something else."""
        file = self._file(key)
        seal, _, text = (file.read_bytes() if file.is_file() else b"").partition(b"\n")
        return json.loads(text) if seal == self._seal(source, text) else None

    def read(self, key: str, source: object) -> Any:
        """The result of a job that is known to be done."""
        if (result := self.get(key, source)) is None:
            raise InputError(f"{self.folder}: another run has changed it. Run one at a time for an output.")
        return result
