"""Numba's compiler, set up once for every hot loop."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile at first use, release the GIL, and keep the machine code for later runs."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
            return numba.njit(function, nogil=True, **options)

    return decorate
