"""Values that cannot be changed, for results that must agree with what they save."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np


class ReadOnlyMapping(Mapping[str, Any]):
    """A copy of a dict that cannot be changed. Unlike `types.MappingProxyType`, it can be pickled."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def read_only(value: Any) -> Any:
    """An equal value whose arrays, lists and dicts cannot be changed, also within a frozen dataclass.

    What could still change is copied, so the caller's own objects stay as they are, and apart from the copy.
    """
    if isinstance(value, np.ndarray):
        can_change = any(array.flags.writeable for array in _with_base(value))
        return lock(value.copy()) if can_change else value
    if isinstance(value, dict):
        return ReadOnlyMapping(value)
    if type(value) in (list, tuple):
        return tuple(map(read_only, value))
    if is_dataclass(value) and not isinstance(value, type):
        parts = {part.name: read_only(getattr(value, part.name)) for part in fields(value) if part.init}
        return replace(value, **parts)
    return value


def lock(array: np.ndarray) -> np.ndarray:
    """Make an array that nobody else holds read-only in place, which saves `read_only` the copy."""
    for each in _with_base(array):
        each.flags.writeable = False
    return array


def _with_base(array: np.ndarray) -> list[np.ndarray]:
    """The array, and the one that it is a view of."""
    return [array, array.base] if isinstance(array.base, np.ndarray) else [array]
