"""Results do not depend on the number of threads."""

from dataclasses import replace

import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ctlung import analyze, load_scan
from ctlung._threads import map_threads
from ctlung.nodules.outline.outliner import Outliner
from ctlung.synthetic import make_chest


def blas_threads():
    """The least of any loaded BLAS, since one that NumPy does not call may have been loaded late."""
    counts = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    if not counts:
        pytest.skip("this BLAS has no thread setting")
    return min(counts)


@pytest.fixture
def three_blas_threads():
    with threadpool_limits(3, "blas"):
        yield


@pytest.mark.parametrize("threads", ["1", "4"])
def test_blas_has_one_thread_however_many_share_the_work(three_blas_threads, monkeypatch, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert map_threads(lambda _: blas_threads(), range(3)) == [1, 1, 1]
    assert blas_threads() == 3


def test_an_outline_is_drawn_with_one_blas_thread(three_blas_threads):
    chest, shipped, counts = make_chest(), Outliner.shipped(), set()

    def rays(rows):
        counts.add(blas_threads())
        return shipped.rays(rows)

    replace(shipped, rays=rays).outline(chest.scan, chest.scan.to_index(chest.nodules[0].center_mm))
    assert counts == {1}


def test_a_real_mass_measures_the_same_on_any_number_of_threads(data, monkeypatch):
    scan, tables = load_scan(data / "thinned/LUNG1-001.nii.gz"), []
    for threads in (1, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        with threadpool_limits(threads):
            tables.append(analyze(scan).features)
    pd.testing.assert_frame_equal(*tables, check_exact=True)
