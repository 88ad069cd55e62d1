"""The folder being built. Each piece appears whole or not at all, so that a stopped run can resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataFolder:
    """The root of the data. A piece is a folder below it, such as ``cubes`` or ``scans/R_004``."""

    path: Path

    def has(self, piece: str) -> bool:
        folder = self.path / piece
        return folder.is_dir() and any(folder.iterdir())

    @contextmanager
    def writing(self, piece: str) -> Iterator[Path]:
        """Yield an empty folder, which becomes the piece if the block succeeds."""
        print(f"Writing {piece}", flush=True)
        staging = self.path / ".partial"
        shutil.rmtree(staging, ignore_errors=True)  # A run that was killed leaves one behind.
        staging.mkdir(parents=True)
        try:
            yield staging
            (self.path / piece).parent.mkdir(exist_ok=True)
            staging.rename(self.path / piece)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
