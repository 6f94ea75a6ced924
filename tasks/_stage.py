"""What every task does around its stage: log the artifact, and stop the flow if it is blocked."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE

from splitgate._errors import BlockedError, PassingError, without_cells
from splitgate.stages._run import Run
from splitgate.tasks._artifacts import log_artifact

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = [0.5, 2.0, 8.0]

_progress = logging.getLogger("splitgate.progress")


class StageBlockedError(BlockedError):
    """Raised, because a flow carries on past a task that only returns a failed state."""

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(run.problems))
        self.run = run


def stage(name: str) -> Callable[[Callable[P, Run]], Task[P, Run]]:
    def blocked(run: Run) -> BlockedError | None:
        return StageBlockedError(run) if run.problems else None

    return lambda work: logged_task(name, work, log_artifact, blocked)


def logged_task(
    name: str,
    work: Callable[P, R],
    log: Callable[[R, str], None],
    blocked: Callable[[R], BlockedError | None],
) -> Task[P, R]:
    @functools.wraps(work)
    def run_stage(*args: P.args, **kwargs: P.kwargs) -> R:
        _progress.info(name)
        # Prefect stores an error's message, so it must be cleaned before it leaves the task.
        with without_cells():
            run = work(*args, **kwargs)
            log(run, name)
        if error := blocked(run):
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
    return isinstance(state.data, PassingError)
