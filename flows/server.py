"""Run a flow on the configured Prefect server, or on an embedded one."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from filelock import FileLock
from prefect import Flow, get_client, settings
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from splitgate.errors import BlockedError, SplitgateError, crash
from splitgate.flows.watchdog import stop_with_us

STARTUP_SECONDS = 300  # the first start migrates a database, which is slow on a busy machine
_RECORDER_SECONDS = 15
_ABSENT = (
    "PREFECT_API_URL: no Prefect server answers there; start it, or unset the setting to have "
    "splitgate start its own"
)
_LOST = "Prefect: the server stopped answering during the run; the store is whole, so run again"


def run_flow(flow: Flow[..., Any], last_task: str, *arguments: Any, **named: Any) -> object:
    """Return what the flow returned, or the BlockedError that stopped it. Raise any other."""
    with _server() as embedded:
        try:
            state = flow(*arguments, **named, return_state=True)
        except Exception:  # the flow's own errors are in its state, so this one is Prefect's
            _require_server(_LOST)
            raise
        if embedded:
            _await_recorder(state.state_details.flow_run_id, last_task)
        outcome: object = state.result(raise_on_failure=False, _sync=True)  # even in a notebook
    if state.is_completed() or isinstance(outcome, BlockedError):
        return outcome
    if isinstance(outcome, BaseException):
        raise outcome if isinstance(outcome, SplitgateError) else crash(outcome)
    raise SplitgateError(f"{flow.name}: the run ended in the state {state.name}")


@contextmanager
def _server() -> Iterator[bool]:
    """Make sure that a server answers. Yields whether it is the embedded one."""
    current = settings.get_current_settings()
    if current.api.url:
        require_configured_server()
        yield False
        return
    from prefect.server.api.server import SubprocessASGIServer

    embedded: dict[Any, Any] = {
        settings.PREFECT_SERVER_EPHEMERAL_ENABLED: True,
        settings.PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: STARTUP_SECONDS,
        settings.PREFECT_SERVER_ANALYTICS_ENABLED: False,
    }
    with settings.temporary_settings(embedded):
        with start_lock(), get_client(sync_client=True):
            if process := SubprocessASGIServer().server_process:
                stop_with_us(process.pid)
        yield True


@contextmanager
def start_lock() -> Iterator[None]:
    """Two first starts of a server would race on the database migration."""
    home = settings.get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "splitgate-start.lock"):
        yield


def require_configured_server() -> None:
    _require_server(_ABSENT)


def _require_server(message: str) -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck():
            raise SplitgateError(message) from None


def _await_recorder(flow_run: UUID | None, last_task: str) -> None:
    """The embedded server stops with this process, and would lose what it has not yet stored."""
    with ThreadPoolExecutor(1) as aside:  # in an event loop, it would only return a coroutine
        aside.submit(APILogWorker.drain_all, timeout=_RECORDER_SECONDS).result()
    EventsWorker.instance().wait_until_empty()
    ours = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run] if flow_run else []))
    deadline = time.monotonic() + _RECORDER_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            runs = client.read_task_runs(flow_run_filter=ours)
            ended = {run.name: run.state for run in runs if run.state and run.state.is_final()}
            # Tasks run in a row, so the last one either failed or is the flow's last.
            if len(ended) == len(runs) and any(
                name.startswith(last_task) or not state.is_completed()
                for name, state in ended.items()
            ):
                return
            time.sleep(0.1)
