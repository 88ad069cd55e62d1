"""Read chosen files of one commit with git, from a local clone or from a URL."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ctlung.errors import InputError
from training.data.folder import write_file

# Files are downloaded and read this many at a time. It bounds the memory, and what a broken download loses.
_BATCH_FILES = 250
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--filter=blob:none", "origin")


def run_git(repository: Path, *arguments: str, lines: Sequence[str] = ()) -> bytes:
    """What git prints when it is given ``lines`` as its input."""
    environment = {
        **os.environ,
        # GitHub answers for a repository that is gone by asking for a password.
        "GIT_TERMINAL_PROMPT": "0",
        # A folder that is no repository must not be taken for the repository around it.
        "GIT_CEILING_DIRECTORIES": str(repository.resolve().parent),
    }
    try:
        result = subprocess.run(
            ["git", "-C", str(repository), *arguments],
            input="".join(f"{line}\n" for line in lines).encode(),
            capture_output=True,
            env=environment,
        )
    except FileNotFoundError:
        raise InputError("git: is not on the PATH. Install git 2.29 or later.") from None
    if result.returncode:
        raise GitError(" ".join(result.stderr.decode(errors="replace").split()))
    return result.stdout


class GitError(InputError):
    """Git failed, with this message."""


def stored_objects(repository: Path) -> set[str]:
    """The IDs of the commits, folders and files on disk. Asking for one by name could download it."""
    listing = run_git(repository, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    return set(listing.decode().split())


class Snapshot:
    """The files of one commit in a local clone, which is only read."""

    def __init__(self, repository: Path, commit: str) -> None:
        self.repository = repository
        self.commit = commit

    @cached_property
    def _blob_ids(self) -> dict[str, str]:
        """Git's ID of each file's content, by the file's path."""
        listing = run_git(self.repository, "ls-tree", "-r", "-z", self.commit).decode(errors="replace")
        entries = (entry.split("\t", 1) for entry in listing.split("\0") if entry)
        return {path: mode_type_id.split()[-1] for mode_type_id, path in entries}

    def names(self, folder: str) -> list[str]:
        """The paths of the files below a folder, relative to it. No file is read or downloaded."""
        prefix = f"{folder}/"
        return sorted(path.removeprefix(prefix) for path in self._blob_ids if path.startswith(prefix))

    def read(self, path: str) -> bytes:
        [(_, content)] = self.read_many([path])
        return content

    def read_many(self, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each path with its content."""
        stored = stored_objects(self.repository)
        for start in range(0, len(paths), _BATCH_FILES):
            batch = paths[start : start + _BATCH_FILES]
            if missing := [path for path in batch if self._blob_ids[path] not in stored]:
                self._fetch(missing)
            blob_ids = [self._blob_ids[path] for path in batch]
            output = run_git(self.repository, "cat-file", "--batch=%(objectsize)", lines=blob_ids)
            # Each file comes as its size, a newline, its content and a newline.
            position = 0
            for path in batch:
                content_start = output.index(b"\n", position) + 1
                content_end = content_start + int(output[position:content_start])
                yield path, output[content_start:content_end]
                position = content_end + 1

    def copy(self, targets: Mapping[str, Path]) -> None:
        """Write the file at each path of the commit to its target."""
        for path, content in self.read_many(list(targets)):
            write_file(targets[path], content)

    def _fetch(self, paths: Sequence[str]) -> None:
        raise InputError(
            f"{self.repository}: lacks the content of {paths[0]}. "
            "Pass a complete clone, or leave it out of --clone to download the files."
        )


class RemoteSnapshot(Snapshot):
    """The files of one commit at a URL. Only those that are read are downloaded, into ``repository``."""

    def __init__(self, repository: Path, commit: str, url: str) -> None:
        super().__init__(repository, commit)
        self.url = url
        repository.mkdir(parents=True, exist_ok=True)
        run_git(repository, "init", "--quiet", "--bare")
        run_git(repository, "config", "remote.origin.url", url)
        if commit not in stored_objects(repository):
            self._download("--depth=1", commit)

    def _fetch(self, paths: Sequence[str]) -> None:
        self._download("--stdin", lines=[self._blob_ids[path] for path in paths])

    def _download(self, *arguments: str, lines: Sequence[str] = ()) -> None:
        try:
            # Without negotiation the server does not assume that we have the files of our commits.
            run_git(
                self.repository, "-c", "fetch.negotiationAlgorithm=noop", *_FETCH, *arguments, lines=lines
            )
        except GitError as error:
            raise InputError(
                f"{self.url}: commit {self.commit} could not be downloaded ({error}). "
                "Run the command again, or pass a local clone with --clone."
            ) from None
