"""Write files so that a crash, a full disk or a locked file leaves the earlier versions whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ctlung.errors import InputError
from ctlung.io.files import PathLike

# Files are written in a folder whose name begins so, and moved out of it when they are whole.
STAGING_PREFIX = ".ctlung-partial-"
_RANDOM_NAME_BYTES = 6


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name to write to. It replaces ``path`` if the block succeeds."""
    path = Path(path)
    with atomic_files(path.parent) as staging:
        yield staging / path.name


@contextmanager
def atomic_files(folder: PathLike) -> Iterator[Path]:
    """Yield an empty folder to write in. If the block succeeds, its files replace those in ``folder``."""
    with staging_folder(Path(folder)) as staging:
        yield staging
        move_out(staging)


@contextmanager
def staging_folder(parent: Path, prefix: str = STAGING_PREFIX) -> Iterator[Path]:
    """Yield a new folder in ``parent``, and remove it afterwards."""
    # Not mkdtemp: on Windows, files keep its owner-only permissions when they are moved out.
    staging = parent / (prefix + secrets.token_hex(_RANDOM_NAME_BYTES))
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def move_out(staging: Path, obsolete: Iterable[Path] = ()) -> None:
    """Move a `staging_folder`'s files into its parent, and remove ``obsolete`` ones there: all or none."""
    written = [file for file in staging.rglob("*") if file.is_file()]
    # For each target, the file that replaces it, or None to remove it.
    changes: dict[Path, Path | None] = dict.fromkeys(obsolete)
    for file in written:
        target = staging.parent / file.relative_to(staging)
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder, so the file of that name cannot be written.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
        changes[target] = file

    with staging_folder(staging) as backups, ExitStack() as undo:
        for number, (target, source) in enumerate(changes.items(), 1):
            # Nothing can fail after the last change, so it needs no way back.
            backup = _backed_up(target, backups / str(number)) if number < len(changes) else None
            try:
                _put(source, target)
            except PermissionError as error:
                raise in_use(target) from error
            undo.callback(_put, backup, target)
        undo.pop_all()


def in_use(file: Path) -> InputError:
    """The refusal of a file that cannot be replaced, as on Windows while Excel shows it."""
    return InputError(
        f"{file}: is open in another program, or read-only, so no result beside it was replaced. "
        "Close it and run this again."
    )


def _put(source: Path | None, target: Path) -> None:
    if source is None:
        target.unlink()
    else:
        source.replace(target)


def _backed_up(file: Path, backup: Path) -> Path | None:
    """A second name for a file, which itself stays in place in case of a crash. None if there is no file."""
    if not file.exists():
        return None
    try:
        backup.hardlink_to(file)
    except OSError:  # FAT and some network drives have no links.
        shutil.copy2(file, backup)
    return backup
