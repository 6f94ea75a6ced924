"""Run the release flow from Python, on the configured Prefect server or an embedded one."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock
from prefect import get_client, settings
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from splitgate._errors import SplitgateError, crash
from splitgate.engine._settings import EngineSettings
from splitgate.flows.release import release_flow
from splitgate.spec._load import load_spec
from splitgate.stages._result import BlockedReleaseError, ReleaseResult
from splitgate.tasks._release import publish

_STARTUP_SECONDS = 300  # the first start migrates a database, which is slow on a busy machine
_RECORDER_SECONDS = 15


def release(
    spec: str | os.PathLike[str] = "splitgate.yaml",
    *,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> ReleaseResult:
    """Run the flow. A blocked run is a result with that status, not an exception."""
    load_spec(Path(spec))  # a typing mistake should not wait for a server to start
    engine = asdict(EngineSettings.of(memory_limit, dask, scratch))
    with _server() as embedded:
        state = release_flow(os.fspath(spec), **engine, return_state=True)
        if embedded:
            _await_recorder(state.state_details.flow_run_id)
        outcome: object = state.result(raise_on_failure=False)
    if isinstance(outcome, BlockedReleaseError):
        return outcome.result
    if isinstance(outcome, ReleaseResult):
        return outcome
    if isinstance(outcome, BaseException):
        raise outcome if isinstance(outcome, SplitgateError) else crash(outcome)
    raise SplitgateError(f"{spec}: the run ended in the state {state.name}")


@contextmanager
def _server() -> Iterator[bool]:
    """Make sure that a server answers. Yields whether it is the embedded one."""
    current = settings.get_current_settings()
    if current.api.url:
        with get_client(sync_client=True) as client:
            if client.api_healthcheck():
                raise SplitgateError(
                    "PREFECT_API_URL: no Prefect server answers there; start it, or unset the "
                    "setting to use the embedded one"
                )
        yield False
        return
    embedded: dict[Any, Any] = {
        settings.PREFECT_SERVER_EPHEMERAL_ENABLED: True,
        settings.PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: _STARTUP_SECONDS,
        settings.PREFECT_SERVER_ANALYTICS_ENABLED: False,
    }
    with settings.temporary_settings(embedded):
        current.home.mkdir(parents=True, exist_ok=True)
        # Two first starts would race on the database migration.
        with FileLock(current.home / "splitgate-start.lock"), get_client(sync_client=True):
            pass
        yield True


def _await_recorder(flow_run: UUID | None) -> None:
    """The embedded server stops with this process, and would lose what it has not yet stored."""
    APILogWorker.drain_all(timeout=_RECORDER_SECONDS)
    EventsWorker.instance().wait_until_empty()
    ours = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run] if flow_run else []))
    deadline = time.monotonic() + _RECORDER_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            runs = client.read_task_runs(flow_run_filter=ours)
            ended = {run.name: run.state for run in runs if run.state and run.state.is_final()}
            # Tasks run in a row, so the last one either failed or is the one that publishes.
            if len(ended) == len(runs) and any(
                name.startswith(publish.name) or not state.is_completed()
                for name, state in ended.items()
            ):
                return
            time.sleep(0.1)
