"""Paths that ITK can open: on disk, with an ending in lower case, and in ASCII, which it needs on Windows."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctlung.io.files import File, Opener
from ctlung.io.volumes.names import TEXT_HEADER_BYTES, data_files, volume_suffix, with_data_file

_PLAIN_STEM = "volume"


def _is_plain(path: str) -> bool:
    return path.isascii() and path.isprintable()


@contextmanager
def readable_by_itk(file: File, header_only: bool) -> Iterator[File]:
    """The file itself if ITK can open it, and otherwise a temporary copy of it, or of its start."""
    suffix = volume_suffix(file)
    with Opener() as opener:
        holders = data_files(file, opener)
        for holder in holders:
            opener.size(holder)  # This names a missing data file, which ITK does not.
        is_plain = all(_is_plain(part.path) for part in (file, *holders))
        if is_plain and not file.member and file.path.endswith(suffix):
            yield file
            return
        folder = opener.enter_context(_plain_folder())
        header, voxels = folder / f"{_PLAIN_STEM}{suffix}", folder / f"{_PLAIN_STEM}.raw"
        for part, copy in zip((file, *holders), (header, voxels), strict=False):
            with opener.open(part) as source, copy.open("wb") as target:
                if header_only:
                    target.write(source.read(TEXT_HEADER_BYTES))
                else:
                    shutil.copyfileobj(source, target)
        if holders:
            header.write_bytes(with_data_file(header.read_bytes(), voxels.name))
        yield File(str(header))


@contextmanager
def writable_by_itk(path: Path) -> Iterator[Path]:
    """Yield a path to write to. What ITK writes there ends up at ``path``, with any data file beside it."""
    if _is_plain(str(path)):
        yield path
        return
    with _plain_folder() as folder:
        header = folder / f"{_PLAIN_STEM}{path.suffix}"
        yield header
        for voxels in set(folder.iterdir()) - {header}:
            name = path.stem + voxels.name.removeprefix(_PLAIN_STEM)
            header.write_bytes(with_data_file(header.read_bytes(), name))
            # Copied and not moved, so that they do not keep the temporary folder's permissions.
            shutil.copyfile(voxels, path.with_name(name))
        shutil.copyfile(header, path)


@contextmanager
def _plain_folder() -> Iterator[Path]:
    """A private temporary folder. On Windows the usual place lies under the user's name, in any alphabet."""
    places = (tempfile.gettempdir(), os.environ.get("PROGRAMDATA", ""))
    parent = next((place for place in places if place and _is_plain(place)), None)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)
