"""A join with no key to partition by: index one side a block at a time, and stream the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from splitgate.engine._engine import current, run_each
from splitgate.engine._frame import Frame

R = TypeVar("R")

_RUN_BYTES = 256 * 2**20


def block_join(
    work: Callable[[Frame, Frame], R],
    indexed: Frame,
    streamed: Frame,
    *,
    block_bytes: int,
    label: str,
    threads: bool,
) -> Iterator[tuple[slice, slice, R]]:
    """Yield `work(block, run)` for every block and run, with the rows that each of those covers.

    Work that holds the GIL gains nothing from `threads`, and would hold an index for each.
    """
    engine, run_bytes = current(), _RUN_BYTES
    # Within one table, how it is cut decides which links are found, so the machine must not.
    if streamed.columns != indexed.columns and (threads or engine.remote):
        run_bytes = min(run_bytes, streamed.size // engine.width + streamed.any.pieces[0].size)
    pairs = [
        (block, run) for block in indexed.runs(block_bytes) for run in streamed.runs(run_bytes)
    ]
    jobs = [(block, run) for (_, block), (_, run) in pairs]
    results = run_each(partial(_work_on, work), jobs, f"joining {label}", small=not threads)
    for sides, result in zip(pairs, results, strict=True):
        block, run = (slice(start, start + len(frame)) for start, frame in sides)
        yield block, run, result


def _work_on(work: Callable[[Frame, Frame], R], job: tuple[Frame, Frame]) -> R:
    return work(*job)
