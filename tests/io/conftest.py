import pytest

from ctlung import Scan
from tests.io.series import made_up_patient, real_patient


@pytest.fixture(scope="session", params=["made-up", "real"])
def patient(request):
    return made_up_patient() if request.param == "made-up" else real_patient(request.getfixturevalue("data"))


@pytest.fixture(scope="session")
def phantom():
    return made_up_patient()


@pytest.fixture
def scan(phantom):
    return Scan(phantom.hu, tuple(phantom.spacing), tuple(phantom.origin))
