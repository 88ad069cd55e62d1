"""Write files so that a crash or a full disk leaves the earlier version whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_PREFIX = ".ctlung-partial-"


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name to write to. It replaces ``path`` if the block succeeds."""
    path = Path(path)
    with atomic_files(path.parent) as staging:
        yield staging / path.name


@contextmanager
def atomic_files(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder to write in. If the block succeeds, its files replace those in ``folder``."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
    try:
        yield staging
        moves = {file: folder / file.relative_to(staging) for file in staging.rglob("*") if file.is_file()}
        for file, target in moves.items():
            if target.is_dir():
                raise IsADirectoryError(f"{target} is a folder, so the file of that name cannot be written.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        for file, target in moves.items():
            file.replace(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
