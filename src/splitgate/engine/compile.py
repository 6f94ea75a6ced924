"""Compile hot loops with numba, but only once the work is large enough to repay it."""

from __future__ import annotations

import hashlib
import inspect
import marshal
import os
import pickle
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

_LOADING_SECONDS = 0.8  # to import numba and read its cache
_SECONDS_PER_ROW = 2e-6  # to fold, hash and join a short text without numba
_PATIENCE_SECONDS = 60  # with another process that is compiling the same loop

_lock = threading.Lock()
_registered: set[Callable[..., Any]] = set()
_interpreted_seconds = 0.0


def pays_to_compile(seconds: float) -> bool:
    """Given a guess at a job's time in plain Python. Many small jobs add up to a large one."""
    global _interpreted_seconds
    # A job that large is seldom the only one.
    _interpreted_seconds += seconds if 4 * seconds < _LOADING_SECONDS else 4 * seconds
    return _interpreted_seconds > _LOADING_SECONDS


def expect_rows(rows: int) -> None:
    """Compile from the first job on, if keying this many rows is sure to come to that."""
    global _interpreted_seconds
    if rows * _SECONDS_PER_ROW > _LOADING_SECONDS:
        _interpreted_seconds += rows * _SECONDS_PER_ROW


def _type_of(value: Any) -> Any:
    """Everything about an argument that its machine code depends on."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return value.dtype.str, value.ndim, layout, flags.aligned, flags.writeable
    if isinstance(value, tuple):
        return type(value).__name__, getattr(value, "_fields", ()), *map(_type_of, value)
    return type(value).__name__


class Kernel(Generic[P, R]):
    """A loop in the Python that numba compiles. `helpers` are the plain functions that it calls."""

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
        import numba
        from numba.extending import register_jitable

        for helper in set(self.helpers) - _registered:
            register_jitable(helper)
        _registered.update(self.helpers)
        signature = tuple(map(numba.typeof, arguments))
        # numba notices a change only in the loop's own file, so the rest names the folder.
        recipe = types, np.__version__, [*map(_definition, (self.loop, *self.helpers))]
        name = f"{self.loop.__name__}-{hashlib.sha256(pickle.dumps(recipe)).hexdigest()[:32]}"
        # Where nothing can be written, each process compiles for itself.
        with suppress(OSError, RuntimeError), _cache_folder(name) as folder:
            # With no other locator, numba cannot fall back on a folder in the install.
            with _numba_settings(
                CACHE_DIR=str(folder), CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator"
            ):
                cached = numba.njit(nogil=True, cache=True)(self.loop)
            return _only_for(signature, cached)
        return _only_for(signature, numba.njit(nogil=True)(self.loop))


def _only_for(signature: tuple[Any, ...], jitted: Any) -> Callable[..., Any]:
    """Compile or load now, so that no later call touches the cache."""
    if inspect.isfunction(jitted):  # the user has set NUMBA_DISABLE_JIT
        return np.errstate(over="ignore")(jitted)
    jitted.compile(signature)
    jitted.disable_compile()
    return jitted  # type: ignore[no-any-return]


def _definition(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Its code and the constants that it names, as loaded: the files may have changed since."""
    names = list(_names_in(function.__code__))
    values = [*map(function.__globals__.get, names)]
    values += (cell.cell_contents for cell in function.__closure__ or ())
    for module in [*filter(inspect.ismodule, values)]:
        values += map(vars(module).get, names)
    constants = [
        getattr(value, "_fields", None) if callable(value) else value
        for value in values
        if not inspect.ismodule(value)
    ]
    # Later versions of marshal write the same code in more than one way.
    return marshal.dumps(function.__code__, 2), function.__defaults__, constants


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):  # such as a comprehension
        yield from _names_in(inner)


@contextmanager
def _numba_settings(**settings: str) -> Iterator[None]:
    """numba reads these as it decorates a function, so the user's own are back at once."""
    from numba import config

    before = {name: getattr(config, name) for name in settings}
    vars(config).update(settings)
    try:
        yield
    finally:
        vars(config).update(before)


def cache_root() -> Path:
    root = Path(
        os.environ.get("SPLITGATE_CACHE_DIR")
        or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "splitgate")
    ).absolute()
    root.mkdir(0o700, parents=True, exist_ok=True)
    return root


@contextmanager
def _cache_folder(name: str) -> Iterator[Path]:
    """A folder for numba's cache, locked, and emptied unless it is as it was last left.

    numba has no lock and no checksum of its own, and damaged machine code could give any answer.
    """
    from filelock import FileLock

    root = cache_root()
    folder, seal = root / name, root / f"{name}.sha256"
    with FileLock(root / f"{name}.lock", timeout=_PATIENCE_SECONDS):
        sealed = seal.read_bytes() if seal.exists() else None
        if folder.exists() and _checksum(folder) != sealed:
            shutil.rmtree(folder)
        yield folder
        if (checksum := _checksum(folder)) != sealed:
            seal.write_bytes(checksum)


def _checksum(folder: Path) -> bytes:
    files = [(file.name, file.read_bytes()) for file in sorted(folder.rglob("*.nb[ci]"))]
    return hashlib.sha256(marshal.dumps(files, 2)).hexdigest().encode()
