"""Make jobs of pieces, keeping together those that can only be decoded in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import TypeVar

from splitgate.engine._engine import current, run_each

J = TypeVar("J")
T = TypeVar("T")
R = TypeVar("R")


def each_piece(
    load: Callable[[J], T],
    work: Callable[[T], R],
    jobs: Sequence[tuple[object, J]],
    label: str | None,
    *,
    small: bool,
) -> Iterator[R]:
    """`work(load(job))` for each (stream, job). Neighbours with the same stream stay together."""
    together = groupby(jobs, lambda pair: pair[0] or object())
    bundles = [[job for _, job in pairs] for _, pairs in together]
    in_turn = partial(_in_turn, load, work, current().width > 1 and not current().remote)
    return chain.from_iterable(run_each(in_turn, bundles, label, small=small))


def _in_turn(load: Callable[[J], T], work: Callable[[T], R], ahead: bool, jobs: list[J]) -> list[R]:
    if not ahead or len(jobs) < 3:
        return [work(load(job)) for job in jobs]
    from concurrent.futures import ThreadPoolExecutor

    # A stream cannot be divided, but one core can decode it while another does the work.
    with ThreadPoolExecutor(1) as decoder:
        results, coming = [], decoder.submit(load, jobs[0])
        for job in jobs[1:]:
            loaded, coming = coming.result(), decoder.submit(load, job)
            results.append(work(loaded))
        return [*results, work(coming.result())]
