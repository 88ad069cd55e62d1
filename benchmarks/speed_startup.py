"""What a user waits for before any work begins."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Row, measure


def _python(*arguments: str, **variables: str) -> None:
    subprocess.run([sys.executable, *arguments], env=os.environ | variables, check=True, capture_output=True)


def rows() -> Iterator[Row]:
    yield measure("`import ctlung`, with Python's own start", partial(_python, "-c", "import ctlung"))
    yield measure("`ctlung --help`", partial(_python, "-m", "ctlung", "--help"))
    with tempfile.TemporaryDirectory() as folder:
        demo = partial(
            _python, "-m", "ctlung", "demo", "-o", f"{folder}/out", NUMBA_CACHE_DIR=f"{folder}/numba"
        )
        yield measure("`ctlung demo`, first run, which compiles", demo, repeats=1)
        yield measure("`ctlung demo`, later runs", demo, repeats=3)
