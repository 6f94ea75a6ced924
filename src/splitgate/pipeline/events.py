"""What a run tells whoever listens: its stages as they start and end, warnings, and its outcome."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

from splitgate.errors import BlockedError, without_cells
from splitgate.releases.counts import of_stage

if TYPE_CHECKING:
    from splitgate.pipeline.notices import Notice

RETRY_SECONDS = [0.5, 2.0, 8.0]  # before each new try of a stage that met a transient error

Verdict = Literal["ok", "BLOCKED", "failed"]


@dataclass(frozen=True)
class StageStarted:
    stage: str


@dataclass(frozen=True)
class StageEnded:
    stage: str
    verdict: Verdict
    seconds: float
    counts: Mapping[str, Any]


@dataclass(frozen=True)
class Warned:
    """A warning about something that does not change the verdict."""

    line: str


@dataclass(frozen=True)
class Announced:
    notice: Notice


Event: TypeAlias = StageStarted | StageEnded | Warned | Announced

_listeners: list[Callable[[Event], None]] = []


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    """Send the listener every event of this process, whichever thread a stage runs on."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def emit(event: Event) -> bool:
    """Returns whether anybody was listening."""
    for listener in (listeners := tuple(_listeners)):
        listener(event)
    return bool(listeners)


class Counted(Protocol):
    @property
    def counts(self) -> Mapping[str, object]: ...


R = TypeVar("R", bound=Counted)


def run_stage(stage: str, work: Callable[[], R], blocked: Callable[[R], BlockedError | None]) -> R:
    """Do one stage between its two events, and raise if it blocks the run."""
    emit(StageStarted(stage))
    started = time.monotonic()
    counts: Mapping[str, Any] = {}
    verdict: Verdict = "failed"
    try:
        # An orchestrator stores an error's message, so it must be cleaned before it leaves.
        with without_cells():
            run = work()
        error = blocked(run)
        verdict, counts = "BLOCKED" if error else "ok", of_stage(run.counts, stage)
    finally:
        emit(StageEnded(stage, verdict, time.monotonic() - started, counts))
    if error:
        raise error
    return run
