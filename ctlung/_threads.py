"""Spread one scan's array work over the cores, with a result that does not depend on how many there are."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Array work on one scan is bound by memory traffic beyond this.
_MAX_THREADS = 8


def thread_count() -> int:
    """Threads to use. Batch workers get OMP_NUM_THREADS from joblib or Dask, and so share the cores."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(limit) if limit.isdigit() else os.cpu_count() or 1, _MAX_THREADS))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since it splits a sum by their number, and the rounding can move a voxel."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@serial_blas()
def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``function`` of each item, in order. It gains only where ``function`` releases the GIL."""
    items = list(items)
    workers = min(thread_count(), len(items))
    if workers < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        # Some BLAS libraries keep a limit for each thread.
        return list(pool.map(serial_blas()(function), items))


def parts_of(count: int, size: int) -> list[slice]:
    """``range(count)`` cut into slices of at most ``size``."""
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
