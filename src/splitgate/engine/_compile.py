"""Compile hot loops with numba, but only once the work is large enough to repay loading it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

_LOADING_SECONDS = 0.4  # to import numba and read cached code

_lock = threading.RLock()
_registered: set[Callable[..., Any]] = set()
_interpreted_seconds = 0.0


def pays_to_compile(seconds: float) -> bool:
    """Given a guess at a job's time in plain Python. Many small jobs add up to a large one."""
    global _interpreted_seconds
    _interpreted_seconds += seconds
    return _interpreted_seconds > _LOADING_SECONDS


class Kernel(Generic[P, R]):
    """A loop over arrays. `helpers` are the plain functions that it calls."""

    def __init__(self, loop: Callable[P, R], *helpers: Callable[..., Any]) -> None:
        self.loop, self.helpers = loop, helpers

    @cached_property
    def compiled(self) -> Callable[P, R]:
        with _lock:
            import numba
            from numba.extending import register_jitable

            for helper in set(self.helpers) - _registered:
                register_jitable(helper)
            _registered.update(self.helpers)
            compiled: Callable[P, R]
            try:
                compiled = numba.njit(nogil=True, cache=True)(self.loop)
            except RuntimeError:  # neither the install nor the user's cache can be written to
                compiled = numba.njit(nogil=True)(self.loop)
            return compiled

    def sized(self, seconds: float) -> Callable[P, R]:
        """The loop for a job that would take about this long in plain Python."""
        return self.compiled if pays_to_compile(seconds) else np.errstate(over="ignore")(self.loop)
