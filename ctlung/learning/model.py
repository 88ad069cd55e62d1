"""A fitted model as data: its columns, classes, steps and feature settings, and the file that holds them."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ctlung.errors import InputError
from ctlung.io.atomic import atomic_file
from ctlung.learning.steps import STEPS, Step, run_steps
from ctlung.learning.trees import Trees

FORMAT_VERSION = 2
# Format 1 lacks `threshold` and `trained_on`.
_READABLE_VERSIONS = (1, 2)

_MAX_BYTES = 2**31
_STEP_NAMES = {kind: name for name, kind in STEPS.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Named features in, class probabilities out. `export_model` and `load_model` make one.

    Attributes
    ----------
    columns : tuple of str
        The features it needs.
    classes : tuple
        In the order of the probabilities.
    steps : tuple
        Scaling, selection and the classifier.
    settings : mapping
        How the features are measured, and anything else that JSON can hold.
    arrays : mapping
        Arrays that measuring the features needs, such as the head of a deep network.
    threshold : float or None
        For two classes, the probability from which the positive one is given.
    trained_on : str
        What it learned from, in words.
    """

    columns: tuple[str, ...]
    classes: tuple[Any, ...]
    steps: tuple[Step, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    threshold: float | None = None
    trained_on: str = ""

    def __repr__(self) -> str:
        steps = ", ".join(_STEP_NAMES[type(step)] for step in self.steps)
        return f"<Model of {list(self.classes)} from {len(self.columns)} features: {steps}>"

    def predict_proba(self, table: Any) -> np.ndarray:
        """The probabilities, shaped (rows, classes), for a DataFrame or a mapping from name to values.

        Columns are found by name, in any order and letter case; others are ignored. A bare array is taken
        only by a model that was fitted on one.
        """
        rows = self._rows_of(table)
        if np.isinf(rows).any():
            raise self._refusal(np.isinf(rows), "is infinite")
        probabilities = run_steps(self.steps, rows)
        undefined = np.isnan(probabilities).any(axis=1, keepdims=True)
        if undefined.any():
            raise self._refusal(undefined & np.isnan(rows), "is empty")
        return probabilities

    def predict(self, table: Any) -> np.ndarray:
        """The most probable class of each row."""
        return np.array(self.classes)[self.predict_proba(table).argmax(axis=1)]

    def _refusal(self, cells: np.ndarray, finding: str) -> InputError:
        row, column = np.unravel_index(cells.argmax(), cells.shape)
        return InputError(f"{self.columns[column]} {finding} in row {row + 1}. Correct it, or drop the row.")

    def _rows_of(self, table: Any) -> np.ndarray:
        if not hasattr(table, "keys"):
            if self.columns != unnamed_columns(len(self.columns)):
                raise InputError("An array has no column names to check. Give a DataFrame or a dict.")
            rows = np.atleast_2d(np.asarray(table, float))
            if rows.shape[1:] != (len(self.columns),):
                raise InputError(f"The array has shape {rows.shape}. Give {len(self.columns)} columns.")
            return rows
        columns = []
        for name in find_columns(self.columns, list(table.keys())):
            try:
                columns.append(np.asarray(table[name], float))
            except (TypeError, ValueError) as error:
                raise InputError(f"Column {name} must hold only numbers: {error}.") from None
        return np.column_stack(columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an npz file of arrays and JSON."""
        arrays = {f"array_{name}": np.asarray(array) for name, array in self.arrays.items()}
        header = {
            "format_version": FORMAT_VERSION,
            "columns": self.columns,
            "classes": self.classes,
            "settings": dict(self.settings),
            "threshold": self.threshold,
            "trained_on": self.trained_on,
            "steps": _encode(self.steps, arrays),
        }
        arrays["model"] = np.frombuffer(json.dumps(header, default=np.generic.item).encode(), np.uint8)
        with atomic_file(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)


def unnamed_columns(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def column_key(name: object) -> str:
    """A name as spreadsheets are read: in lower case, with underscores between its words."""
    return re.sub(r"\W+", "_", str(name).casefold()).strip("_")


def find_columns(wanted: tuple[str, ...], present: list[Any]) -> list[Any]:
    """The name under which each wanted column is present."""
    spellings: dict[str, list[Any]] = {}
    for name in present:
        spellings.setdefault(column_key(name), []).append(name)
    found, missing = [], []
    for name in wanted:
        alike = spellings.get(column_key(name), [])
        matches = [other for other in alike if other == name] or alike
        if len(matches) > 1:
            raise InputError(f"The table has {len(matches)} columns named {name}. Keep one.")
        found += matches
        missing += [] if matches else [name]
    if missing:
        listed = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
        raise InputError(
            f"The table lacks {len(missing)} of the model's {len(wanted)} columns: {listed}. "
            "Give it the features that the model was fitted on."
        )
    return found


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file. It holds only data, so no code in it can run."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise InputError(f"{path} unpacks to more than 2 GB, which no model needs. Check the file.")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(arrays["model"].tobytes())
        if header["format_version"] not in _READABLE_VERSIONS:
            raise InputError(
                f"{path} has model format {header['format_version']}, and this ctlung reads formats "
                f"up to {FORMAT_VERSION}. Upgrade ctlung, or train the model again."
            )
        model = Model(
            tuple(header["columns"]),
            tuple(header["classes"]),
            _decode(header["steps"], arrays),
            dict(header["settings"]),
            {
                name.removeprefix("array_"): array
                for name, array in arrays.items()
                if name.startswith("array_")
            },
            header.get("threshold"),
            header.get("trained_on", ""),
        )
        trial = run_steps(model.steps, np.zeros((1, len(model.columns))))
        if trial.shape != (1, len(model.classes)) or not np.isfinite(trial).all():
            raise ValueError("its steps do not give a probability for each class")
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{path}: no such file. Give the model.npz that a study wrote.") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is not a ctlung model, or is damaged ({error}). Give the model.npz that a study wrote."
        ) from None
    return model


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """``value`` as JSON, with its arrays moved to ``arrays``."""
    if isinstance(value, np.ndarray):
        name = f"step_{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Trees):
        return {"trees": {name: _encode(array, arrays) for name, array in value.to_arrays().items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if type(value) in _STEP_NAMES:
        parts = {part.name: _encode(getattr(value, part.name), arrays) for part in fields(value)}
        return {"step": _STEP_NAMES[type(value)], **parts}
    return value


def _decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"step": name}:
            return STEPS[name](**{key: _decode(value[key], arrays) for key in value if key != "step"})
        case {"array": name}:
            return arrays[name]
        case {"trees": nodes}:
            return Trees.from_arrays({name: _decode(part, arrays) for name, part in nodes.items()})
        case list():
            return tuple(_decode(item, arrays) for item in value)
    return value
