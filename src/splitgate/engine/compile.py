"""Compile hot loops with numba, but only once the work is large enough to repay it."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

# Cached code loads in a third of this. The rest keeps modest files from ever waiting to compile.
_LOADING_SECONDS = 0.3

_lock = threading.Lock()
_registered: set[Callable[..., Any]] = set()
_interpreted_seconds = 0.0


def pays_to_compile(seconds: float) -> bool:
    """Given a guess at a job's time in plain Python. Many small jobs add up to a large one."""
    global _interpreted_seconds
    # A job that large is seldom the only one.
    _interpreted_seconds += seconds if 4 * seconds < _LOADING_SECONDS else 4 * seconds
    return _interpreted_seconds > _LOADING_SECONDS


def _type_of(value: Any) -> Any:
    """Everything about an argument that its machine code depends on."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return value.dtype.str, value.ndim, layout, flags.aligned, flags.writeable
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), *map(_type_of, value)
    return type(value).__name__


class Kernel(Generic[P, R]):
    """A loop over arrays and integers that allocates nothing, and returns only integers.

    `helpers` are the plain functions that it calls.
    """

    def __init__(self, loop: Callable[P, R], *helpers: Callable[..., Any]) -> None:
        self.loop, self.helpers = loop, helpers
        self.variants: dict[Any, Callable[..., Any]] = {}

    def compiled(self, *arguments: P.args, **_: P.kwargs) -> R:
        types = _type_of(arguments)
        if types not in self.variants:
            with _lock:
                if types not in self.variants:
                    self.variants[types] = self._load(types, arguments)
        result: R = self.variants[types](*arguments)
        return result

    def sized(self, seconds: float) -> Callable[P, R]:
        """The loop for a job that would take about this long in plain Python."""
        return self.compiled if pays_to_compile(seconds) else np.errstate(over="ignore")(self.loop)

    def _load(self, types: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        from splitgate.engine import native

        files = sorted({native.__file__, *map(inspect.getfile, (self.loop, *self.helpers))})
        sources = [Path(file).read_bytes() for file in files]
        path = native.cache_file(repr((self.loop.__name__, types, sources)))
        if (code := native.read_cached(path)) is None:
            jitted = self._jit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
            code = native.object_code(jitted, arguments)
            if code is None:  # a numba that lays calls out differently can still make them itself
                return self._jit()  # type: ignore[no-any-return]
            native.write_cached(path, code)
        return native.load(code, arguments)

    def _jit(self, **options: bool) -> Any:
        import numba
        from numba.extending import register_jitable

        for helper in set(self.helpers) - _registered:
            register_jitable(_nrt=False)(helper)
        _registered.update(self.helpers)
        return numba.njit(nogil=True, _nrt=False, **options)(self.loop)
