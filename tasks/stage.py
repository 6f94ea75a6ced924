"""What every task does around its stage: log the artifact, and stop the flow if it is blocked."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE

from splitgate.errors import BlockedError, TransientError, without_cells
from splitgate.tasks.progress import progress

P = ParamSpec("P")

_RETRY_SECONDS = [0.5, 2.0, 8.0]


class Counted(Protocol):
    @property
    def counts(self) -> dict[str, dict[str, Any]]: ...


R = TypeVar("R", bound=Counted)


def logged_task(
    name: str,
    work: Callable[P, R],
    log: Callable[[R, str], None],
    blocked: Callable[[R], BlockedError | None],
) -> Task[P, R]:
    @functools.wraps(work)
    def run_stage(*args: P.args, **kwargs: P.kwargs) -> R:
        progress.info(name)
        started, facts = time.monotonic(), dict[str, Any](verdict="failed", counts={})
        try:
            # Prefect stores an error's message, so it must be cleaned before it leaves the task.
            with without_cells():
                run = work(*args, **kwargs)
                log(run, name)
            error = blocked(run)
            facts = {"verdict": "BLOCKED" if error else "ok", "counts": run.counts.get(name, {})}
        finally:
            progress.info(name, extra=facts | {"seconds": time.monotonic() - started})
        if error:
            raise error
        return run

    # A cache would key on paths and answer "clean" for a file that has changed.
    return task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(run_stage)


def _may_pass(_task: object, _run: object, state: State) -> bool:
    """Only an I/O error is tried again. A block, bad input or a crash would only come back."""
    return isinstance(state.data, TransientError)
