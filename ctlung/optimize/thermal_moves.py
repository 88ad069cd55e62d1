"""How the objects of thermal exchange move in one round, and the random numbers that they use."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ctlung._compiling import compiled

_LEVY_INDEX = 1.5
_LEVY_SCALE = 0.01
_LEVY_POOL = 2**16


@compiled()
def singer(z: Any) -> Any:
    """The next value of the Singer map, with mu = 1.07."""
    return 1.07 * z * (7.86 + z * (-23.31 + z * (28.75 - 13.302875 * z)))


def levy_steps(count: int, rng: np.random.Generator) -> np.ndarray:
    """Heavy-tailed steps, by Mantegna's method."""
    tau = _LEVY_INDEX
    top = math.gamma(1 + tau) * math.sin(math.pi * tau / 2)
    bottom = math.gamma((1 + tau) / 2) * tau * 2 ** ((tau - 1) / 2)
    return rng.normal(0, (top / bottom) ** (1 / tau), count) / np.abs(rng.normal(size=count)) ** (1 / tau)


def flights(shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Random stretches of one pool of scaled steps: new ones would cost as much as a cheap objective."""
    size = math.prod(shape)
    spare = min(_LEVY_POOL, 100 * size)
    pool = _LEVY_SCALE * levy_steps(size + spare, rng)
    while True:
        for start in rng.integers(spare, size=100):
            yield pool[start : start + size].reshape(shape)


# In NumPy these are twenty passes over the population, which take a third as long as a small network does.
@compiled()
def cool(
    pool: np.ndarray,
    ranked: np.ndarray,
    origin: np.ndarray,
    best: np.ndarray,
    shrink: float,
    noise: np.ndarray,
    retained: np.ndarray,
    flight: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    redraws: np.ndarray,
    redraw_probability: float,
    moved: np.ndarray,
) -> None:
    """Write to ``moved`` the next positions of the objects ``pool[ranked]``, and step ``noise`` by `singer`.

    ``retained`` is each object's ``exp(-beta t)``. ``redraws`` holds three uniform numbers an object:
    whether to redraw a variable, which, and to where.
    """
    size, variables = moved.shape
    for rank in range(size):
        own, partner = pool[ranked[rank]], pool[ranked[(rank + size // 2) % size]]
        retention = retained[rank]
        chaos, steps, new = noise[rank], flight[rank], moved[rank]
        for j in range(variables):
            environment = origin[j] + (1 - shrink * chaos[j]) * (partner[j] - origin[j])
            value = environment + (own[j] - environment) * retention + steps[j] * (own[j] - best[j])
            new[j] = min(max(value, low[j]), high[j])
        for j in range(variables):
            chaos[j] = singer(chaos[j])
        if redraws[rank, 0] < redraw_probability:
            j = int(redraws[rank, 1] * variables)
            new[j] = low[j] + redraws[rank, 2] * (high[j] - low[j])
