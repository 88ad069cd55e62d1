"""Time a job beside its peer, in turns, so that both meet the same load."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    job: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(
    job: str,
    ours: Callable[[], object],
    peer: str = "",
    theirs: Callable[[], object] | None = None,
    repeats: int = 5,
) -> Row:
    """The least wall time of each call over ``repeats`` turns."""
    calls = [ours] if theirs is None else [ours, theirs]
    turns = [[seconds_of(call) for call in calls] for _ in range(repeats)]
    least = [min(times) for times in zip(*turns, strict=True)]
    return Row(job, least[0], peer, *least[1:])
