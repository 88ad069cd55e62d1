"""What goes wrong around a job, and not in its input, takes one line too."""

import json
import signal
import subprocess
import sys
import time

import nibabel
import numpy as np
import pytest
from PIL import Image

from ctlung.batch.runner import Failure, run_jobs
from ctlung.errors import NO_MEMORY

GIB = 2**30
# It runs the command with 3 GiB of address space.
WITH_LITTLE_MEMORY = (
    f"import resource, sys; resource.setrlimit(resource.RLIMIT_AS, ({3 * GIB},) * 2); "
    "from ctlung.cli.main import main; main(sys.argv[1:])"
)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.parametrize("suffix", [".nii", ".nrrd"])
def test_lack_of_memory(tmp_path, suffix):
    shape, path = (1024, 1024, 1000), tmp_path / f"huge{suffix}"
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_zooms((0.4, 0.4, 0.4))
    nrrd = "NRRD0004\ntype: float\ndimension: 3\nsizes: 1024 1024 1000\nspacings: .4 .4 .4\n"
    nrrd += "endian: little\nencoding: raw\n\n"
    with path.open("wb") as sparse:
        sparse.write(header.binaryblock if suffix == ".nii" else nrrd.encode())
        sparse.truncate(4 * GIB)
    command = [sys.executable, "-c", WITH_LITTLE_MEMORY, "analyze", path, "-o", tmp_path / "out"]
    stopped = subprocess.run(command, capture_output=True, text=True)
    assert (stopped.returncode, stopped.stderr) == (1, f"ctlung: {NO_MEMORY}\n")


def test_lack_of_memory_fails_one_job_of_many():
    results = dict(run_jobs(lambda size: len(np.empty(size, bool)), [2**60, 3], workers=1))
    assert results == {2**60: Failure(NO_MEMORY), 3: 3}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGTERM"])
def test_a_lost_scheduler(tmp_path, stop):
    pytest.importorskip("distributed")
    (tmp_path / "in").mkdir()
    for number in range(400):
        Image.fromarray(np.eye(40, dtype=np.uint8)).save(tmp_path / f"in/{number}.png")
    contact, quiet = tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL}
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        contact,
    ]
    dask = [sys.executable, "-m", "dask"]
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local], **quiet)]
    try:
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        processes.append(
            subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *local], **quiet)
        )
        command = [sys.executable, "-m", "ctlung", "features", tmp_path / "in", "-o", tmp_path / "out.csv"]
        processes.append(subprocess.Popen([*command, "--dask", address], stderr=subprocess.PIPE, text=True))
        wait_for(lambda: len(list(tmp_path.glob(".ctlung/out.csv/*.json"))) > 2)
        processes[0].send_signal(getattr(signal, stop))
        _, errors = processes[-1].communicate(timeout=60)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    lines = [line for line in errors.splitlines() if not line.startswith("Measuring")]
    assert lines == [f"ctlung: {address}: the Dask scheduler stopped. Start it and run this again."]
