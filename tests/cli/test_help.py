import subprocess
import sys

import pytest

STUDIES = ["study iteo", "study modular", "study deep"]


@pytest.mark.parametrize("command", ["analyze", "features", "predict", *STUDIES])
def test_every_command_that_loads_scans_shows_the_loading_options(command, run_command):
    status, printed, _ = run_command(*command.split(), "--help")
    assert status == 0
    for text in ("Loading", "--rescale", "SLOPE INTERCEPT", "--bridge-gaps", "--workers"):
        assert text in printed


@pytest.mark.parametrize("command", ["analyze", "features", "predict", "study iteo", "study deep"])
def test_help_loads_no_numerical_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "ctlung", *command.split(), "--help"]
    lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "cyclopts" in imported and "numpy" not in imported
