"""Start sooner, in ways that suit only a process that does nothing else."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep collections, and the exit, from walking the modules that are loaded here."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def start_lightly() -> None:
    """Skip what an audit would load and never use."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads costs the most
    with lasting_imports():
        import pyarrow as pa

        # Arrow imports pandas to ask whether a list is a Series, unless it has once failed to.
        sys.meta_path.insert(0, refusal := _NoPandas())
        try:
            pa.array([0])
        finally:
            sys.meta_path.remove(refusal)
        import splitgate.api.audit  # noqa: F401
