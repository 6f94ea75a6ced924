"""What Prefect adds to every stage: a task that retries, and its artifact."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE

from splitgate.errors import BlockedError, TransientError
from splitgate.pipeline.events import RETRY_SECONDS, R, run_stage

P = ParamSpec("P")


def logged_task(
    name: str,
    work: Callable[P, R],
    log: Callable[[R, str], None],
    blocked: Callable[[R], BlockedError | None],
) -> Task[P, R]:
    @functools.wraps(work)
    def stage(*args: P.args, **kwargs: P.kwargs) -> R:
        def work_and_log() -> R:
            log(run := work(*args, **kwargs), name)
            return run

        return run_stage(name, work_and_log, blocked)

    # A cache would key on paths and answer "clean" for a file that has changed.
    return task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )(stage)


def _is_transient(_task: object, _run: object, state: State) -> bool:
    return isinstance(state.data, TransientError)
