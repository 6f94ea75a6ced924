"""The engine: it runs one function over many jobs, on threads or on Dask, and owns the scratch."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

# Arrow would import it on first use, perhaps in a thread. It runs Python's parser, which in 3.11
# is not safe there.
import numpy.ma  # noqa: F401
import pyarrow as pa

from splitgate.engine.progress import tracked
from splitgate.engine.scratch import TINY_ROOM, Scope, Scratch, temporary_folder
from splitgate.engine.settings import EngineSettings, Sizes
from splitgate.engine.urls import is_s3
from splitgate.errors import InputError, SplitgateError

J = TypeVar("J")
R = TypeVar("R")

_MOST_THREADS = 16
_BYTES_PER_THREAD = 500 * 10**6
_MOST_ROWS = 2**31 - 1  # row numbers are int32


@dataclass(frozen=True)
class Engine:
    scratch: Scratch = field(default_factory=Scratch)
    limit: int | None = None
    width: int = 1  # jobs that run at once
    job_bytes: int = Sizes.job_bytes  # or less, under a memory limit
    sizes: Sizes = field(default_factory=Sizes)
    submit: Callable[..., Any] | None = None  # returns a future; None runs jobs in this thread
    remote: bool = False
    threads: list[threading.Thread] = field(default_factory=list)  # started in the background
    scope: Scope = field(default_factory=Scope)

    @property
    def shares_no_folder(self) -> bool:
        """Whether jobs run where this machine's files cannot be opened."""
        return self.remote and self.scratch.objects is not None


_current: ContextVar[Engine] = ContextVar("engine", default=Engine())  # noqa: B039 (it is frozen)
current = _current.get


@contextmanager
def running(engine: Engine) -> Iterator[None]:
    token = _current.set(engine)
    try:
        yield
    finally:
        _current.reset(token)


def sized(sizes: Sizes) -> AbstractContextManager[None]:
    """Cut work to these sizes inside the block, and in the engines that start there."""
    return running(replace(current(), sizes=sizes))


@contextmanager
def start_engine(settings: EngineSettings, *, spill_all: bool = False) -> Iterator[Engine]:
    """Tables that were made inside the block cannot be read after it."""
    with ExitStack() as stack:
        sizes = current().sizes
        held = min(sizes.held_bytes, (settings.limit or sys.maxsize) // 20)
        url = settings.scratch if is_s3(settings.scratch or "") else None
        scratch = Scratch.under(
            None if url else settings.scratch,
            0 if settings.dask else min(held, TINY_ROOM) if spill_all else held,
            shared=settings.dask not in (None, "local"),
        )
        stack.callback(scratch.remove)
        if url:
            from splitgate.engine.object_scratch import leased_prefix

            scratch.objects = stack.enter_context(leased_prefix(url))
        threads: list[threading.Thread] = []
        # They end once their jobs are cancelled, and none may write after the scratch is gone.
        stack.callback(_join_all, threads)
        engine = Engine(
            scratch,
            settings.limit,
            _threads(settings.limit),
            sizes.job_bytes,
            sizes,
            threads=threads,
        )
        if settings.limit:
            share = settings.limit // (24 * engine.width)
            engine = replace(engine, job_bytes=min(engine.job_bytes, share))
        if settings.dask:
            from splitgate.engine.dask import connect

            submit, width = stack.enter_context(connect(settings.dask, scratch, engine.width))
            engine = replace(engine, submit=submit, width=width, remote=True)
        elif engine.width > 1:
            pool = ThreadPoolExecutor(engine.width, "splitgate")
            stack.callback(pool.shutdown, cancel_futures=True)
            engine = replace(engine, submit=pool.submit)
        stack.callback(scratch.close)
        with running(engine):
            yield engine


@contextmanager
def temporary_scratch() -> Iterator[None]:
    """Free the pieces that are kept inside the block when it ends. Nothing may read them later."""
    engine = replace(current(), scope=Scope())
    with running(engine):
        yield
    engine.scratch.clear(engine.scope)  # after a failure, the run's end does


def _join_all(threads: list[threading.Thread]) -> None:
    for thread in threads:
        thread.join()


def _threads(limit: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, limit // _BYTES_PER_THREAD if limit else 99, _MOST_THREADS))


def run_each(
    work: Callable[[J], R], jobs: Sequence[J], label: str | None = None, *, small: bool = False
) -> Iterator[R]:
    """Yield each job's result, in order. A job may be run twice, and `work` must pickle."""
    engine = current()
    here = not engine.submit or (not engine.remote and (small or len(jobs) < 2))
    return tracked(
        map(work, jobs) if here else _submitted(engine, work, jobs, _run_job), len(jobs), label
    )


def write_each(
    work: Callable[[Path, J], R], folder: Path, jobs: Sequence[J], label: str | None = None
) -> Iterator[R]:
    """Like `run_each`, for `work(folder, job)` that adds files to a folder of this machine.

    A worker that cannot see the folder is given an empty one, whose files are brought here.
    """
    objects = current().scratch.objects
    if not (objects and current().remote):
        yield from run_each(partial(work, folder.absolute()), jobs, label)
        return
    for result, keys in run_each(partial(_sent_back, work), jobs, label):
        for name, key in keys.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            objects.download(key, folder / name)
        objects.delete(keys.values())
        yield result


def _sent_back(work: Callable[[Path, J], R], job: J) -> tuple[R, dict[str, str]]:
    objects, scope = current().scratch.objects, current().scope
    assert objects
    with temporary_folder() as own:
        (folder := own / "written").mkdir()
        result = work(folder, job)
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return result, {f.as_posix(): objects.write(scope.new_name(), folder / f) for f in files}


def stream_each(
    work: Callable[[J], R], jobs: Iterable[J], *, small: bool = False
) -> Generator[R, None, None]:
    """Like `run_each`, for jobs that are made only as there is a core for them."""
    engine = current()
    # Each job can use the memory that the last one freed, which is quicker than asking for it anew.
    run: Callable[..., R] = _run_job if engine.limit or engine.remote else _run_in
    here = small or not engine.submit
    yield from map(work, jobs) if here else _submitted(engine, work, jobs, run)


def in_background(work: Callable[[], R], *, wanted: bool = True) -> Callable[[], R]:
    """Start `work` on a thread of its own, if there are cores for it. Returns what waits for it."""
    engine = current()
    if not wanted or engine.width < 2:
        return work
    future: Future[R] = Future()

    def run() -> None:
        try:
            with running(engine):
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    engine.threads.append(thread)
    thread.start()
    return future.result


def _submitted(
    engine: Engine, work: Callable[[J], R], jobs: Iterable[J], run: Callable[..., R]
) -> Iterator[R]:
    assert engine.submit
    alone = replace(engine, submit=None, width=1, remote=False, threads=[])
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(engine.submit(run, alone, work, job))
            # Few run ahead, so results never pile up and a search can stop early.
            if len(pending) > 2 * engine.width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _run_in(engine: Engine, work: Callable[[J], R], job: J) -> R:
    with running(engine):
        return work(job)


def _run_job(engine: Engine, work: Callable[[J], R], job: J) -> R:
    result = _run_in(engine, work, job)
    # Arrow keeps each thread's freed memory apart, and only that thread can give it back.
    pa.default_memory_pool().release_unused()
    return result


def require_room(origin: str | Path, rows: int, base: int, per_row: int) -> None:
    """Refuse at once a run whose arrays of row numbers cannot fit, since those do not spill."""
    if rows > _MOST_ROWS:
        raise InputError(f"{origin}: {rows} rows are more than the {_MOST_ROWS} that one run takes")
    needed, limit = base + rows * per_row, current().limit
    if limit and needed > limit:
        raise InputError(
            f"{origin}: {rows} rows need about {-(-needed // 10**8) / 10}GB, which is over the "
            "memory limit; raise it"
        )


def require_scratch(origin: str, size: int) -> None:
    """Refuse at once work that will keep at least this many more bytes, if they cannot fit."""
    scratch = current().scratch
    if size > max(scratch.room, TINY_ROOM) and size - scratch.room > (free := scratch.free()):
        raise SplitgateError(
            f"{origin}: needs at least {(size - scratch.room) / 10**9:.2f}GB of scratch, and "
            f"{scratch.parent} has {free / 10**9:.2f}GB free; free some space, or choose another "
            "folder with --scratch or engine.scratch"
        )


def give_back() -> None:
    """Allocators keep hundreds of megabytes for reuse, which is faster when there is no limit."""
    if current().limit:
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()  # trims the heap that NumPy uses
