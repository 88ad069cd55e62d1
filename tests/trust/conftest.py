from dataclasses import replace

import numpy as np
import pytest

from ctlung.synthetic import make_chest
from ctlung.trust.checks import warnings_for


@pytest.fixture(scope="session")
def chest():
    return make_chest()


@pytest.fixture(scope="session")
def place_mm(chest):
    """Patient (x, y, z) of the chest's voxels, shaped to broadcast."""
    scan = chest.scan
    z, y, x = np.ix_(
        *(np.arange(size) * step for size, step in zip(scan.hu.shape, scan.spacing_mm, strict=True))
    )
    return tuple(along + start for along, start in zip((x, y, z), scan.origin_mm, strict=True))


@pytest.fixture
def warnings_with(chest):
    """The warnings of the synthetic chest with other values, lungs, nodules or fields of its scan."""

    def run(hu=chest.scan.hu, lungs=chest.lungs, nodules=(), **fields):
        return warnings_for(replace(chest.scan, hu=hu, **fields), lungs, nodules)

    return run
