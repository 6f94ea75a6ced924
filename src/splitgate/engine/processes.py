"""Run jobs in local processes, for work that is mostly Python and so gains nothing from threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing import current_process
from typing import TypeVar

from splitgate.engine.runtime import current, in_background, run_each, running
from splitgate.errors import SplitgateError

J = TypeVar("J")
R = TypeVar("R")

_IDLE_SECONDS = 30  # after which a worker ends, even if this process was killed


def side_by_side(work: Callable[[J], R], jobs: Sequence[J], most: int) -> list[R]:
    """Each job's result, from up to `most` processes of this machine, this one among them.

    They are for jobs that take much memory, so under a limit they run in turn.
    """
    engine = current()
    shares = min(most, engine.width, len(jobs))
    if shares < 2 or engine.limit or engine.remote or current_process().daemon:
        return list(map(work, jobs))
    # This process need not wait for its imports, so it takes the last job, and no fewer than any.
    own, *others = (jobs[::-1][start::shares] for start in range(shares))
    with in_processes(shares - 1):
        theirs = in_background(lambda: list(run_each(partial(_in_turn, work), others)))
        with running(engine):
            done = [_in_turn(work, own), *theirs()]
    return [done[at % shares][at // shares] for at in reversed(range(len(jobs)))]


def _in_turn(work: Callable[[J], R], jobs: Sequence[J]) -> list[R]:
    return list(map(work, jobs))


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
def in_processes(workers: int | None = None) -> Iterator[None]:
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
            ProcessPoolExecutor(workers or engine.width, timeout=_IDLE_SECONDS) as pool,
            running(replace(engine, submit=pool.submit, remote=True)),
        ):
            yield
    except BrokenExecutor:
        raise SplitgateError(
            "a worker process ended, perhaps for lack of memory; set --memory-limit, which starts "
            "fewer"
        ) from None
