"""Run jobs in local processes, for work that is mostly Python and so gains nothing from threads."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import replace

from splitgate.engine.runtime import current, running
from splitgate.errors import SplitgateError

_IDLE_SECONDS = 30  # after which a worker ends, even if this process was killed


@contextmanager
def safe_path() -> Iterator[None]:
    """A process started in the block does not import a `random.py` from the current folder."""
    is_ours = "PYTHONSAFEPATH" not in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop("PYTHONSAFEPATH", None)


@contextmanager
def in_processes() -> Iterator[None]:
    """Inside the block, jobs run in a process for each core, unless they run on Dask anyway.

    They must return their rows, and keep none in the scratch.
    """
    engine = current()
    if engine.remote or engine.width < 2:
        yield
        return
    # Unlike multiprocessing's, these workers do not run the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    try:
        with (
            safe_path(),
            ProcessPoolExecutor(engine.width, timeout=_IDLE_SECONDS) as pool,
            running(replace(engine, submit=pool.submit, remote=True)),
        ):
            yield
    except BrokenExecutor:
        raise SplitgateError(
            "a worker process ended, perhaps for lack of memory; set --memory-limit, which starts "
            "fewer"
        ) from None
