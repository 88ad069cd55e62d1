import os
from pathlib import Path

import pytest

import ctlung
from ctlung.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def own_notes_of_scans(tmp_path_factory):
    """Saving a result notes its scan's place in the user's home, and tests must not."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if not os.environ.get("CTLUNG_DATA"):
        pytest.skip("needs real data: set CTLUNG_DATA (see docs/data.md)")
    return Path(os.environ["CTLUNG_DATA"])


@pytest.fixture
def run_command(capsys):
    """Run ``ctlung ARGUMENTS`` in this process, and return (exit status, stdout, stderr)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real_scans(data):
    """The two whole scans that every data folder has, by name."""
    return {name: ctlung.load_scan(data / "scans" / name) for name in ("LIDC-IDRI-0001", "R_004")}


@pytest.fixture(scope="session")
def dice():
    return lambda one, other: 2 * (one & other).sum() / (one.sum() + other.sum())
