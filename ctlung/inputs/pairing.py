"""Tell by their names which image a mask, or a row of a table, belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from ctlung.io.pictures import PICTURE_SUFFIXES
from ctlung.io.volumes.reading import volume_stem

Image = TypeVar("Image")

_MASK_WORD = re.compile(r"(mask|seg|segmentation|label|roi|gtv)s?(tr|ts)?")
# Words that say what a file is, and not whose.
_ROLE_WORD = re.compile(rf"{_MASK_WORD.pattern}|(image|img|ct|scan|vol|volume|dicom)s?(tr|ts)?")
_FINDING_WORD = re.compile(r"(nodule|lesion|tumou?r|reader|rater)s?")


def stem(path: str) -> str:
    """A path without the ending of an image format. Other dots, as in a UID, stay."""
    suffix = PurePosixPath(path).suffix.lower()
    return path[: -len(suffix)] if suffix in (*PICTURE_SUFFIXES, ".dcm", ".zip") else volume_stem(path)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+|/", name.casefold())


def _identity(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word != "/" and not _ROLE_WORD.fullmatch(word))


def is_role_folder(name: str) -> bool:
    return not _identity(_words(name))


def is_named_as_mask(path: str) -> bool:
    return any(_MASK_WORD.fullmatch(word) for word in _words(stem(path)))


class Names(Generic[Image]):
    """Images by the names that others may know them by."""

    def __init__(self) -> None:
        self._by_path: dict[tuple[str, ...], list[Image]] = defaultdict(list)
        self._by_name: dict[tuple[str, ...], list[Image]] = defaultdict(list)

    def add(self, image: Image, path: str, *names: str) -> None:
        # nnU-Net ends an image's name, but not its mask's, with the channel.
        paths = {stem(path), stem(path).removesuffix("_0000")}
        for identity in {_identity(_words(spelling)) for spelling in paths}:
            self._by_path[identity].append(image)
        own_names = [*names, *(part for spelling in paths for part in spelling.split("/"))]
        for identity in {_identity(_words(name)) for name in own_names} - {()}:
            self._by_name[identity].append(image)

    def of_mask(self, path: str) -> list[Image]:
        """The images that fit a mask best: one, unless it fits none or is ambiguous."""
        ambiguous: list[Image] = []
        for identity in _shortened(_words(stem(path))):
            if images := self._by_path.get(identity):
                return images
        for part in reversed(stem(path).split("/")):
            for identity in _shortened(_words(part)):
                images = self._by_name.get(identity, [])
                if len(images) == 1 and not ambiguous:
                    return images
                ambiguous = ambiguous or images
        return ambiguous


def _shortened(words: list[str]) -> Iterator[tuple[str, ...]]:
    """A mask's identity, and then without each ending such as ``_mask_2`` or ``/nodule3``."""
    yield _identity(words)
    for cut in range(len(words) - 1, -1, -1):
        is_role = _MASK_WORD.fullmatch(words[cut]) or _FINDING_WORD.fullmatch(words[cut])
        if (is_role and "/" not in words[cut:]) or (words[cut] == "/" and "/" not in words[cut + 1 :]):
            yield _identity(words[:cut])
