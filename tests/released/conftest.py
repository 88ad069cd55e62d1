import shutil
from pathlib import Path

import pytest

from tests.released.write_files import write_balls, write_chests


@pytest.fixture(scope="session")
def stored():
    """The files of version 0.1.0. Tests only read them."""
    return Path(__file__).with_name("0.1.0")


@pytest.fixture
def copy_of(stored, tmp_path):
    return lambda name: shutil.copytree(stored / name, tmp_path / name)


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("balls")
    write_balls(folder)
    return folder


@pytest.fixture(scope="session")
def chests(stored, tmp_path_factory):
    return write_chests(stored / "chest.nii.gz", tmp_path_factory.mktemp("chests"))
