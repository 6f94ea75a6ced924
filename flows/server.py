"""The Prefect server of a run: the configured one, or one that splitgate starts.

A single run gets Prefect's embedded server. `serve` gets a whole one on loopback, with the
scheduler and the UI that the embedded one lacks.
"""

from __future__ import annotations

import atexit
import errno
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any
from urllib.request import getproxies_environment
from uuid import UUID

import httpx
from filelock import FileLock
from prefect import Flow, get_client, settings
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from splitgate.errors import BlockedError, InputError, SplitgateError, crash
from splitgate.flows.watchdog import watched

HOST, DEFAULT_PORT = "127.0.0.1", 4200
_STARTUP_SECONDS = 300  # the first start migrates a database, which is slow on a busy machine
_RECORDER_SECONDS = 15
_STDERR = 2  # in a notebook, `sys.stderr` may have no descriptor
_ABSENT = (
    "PREFECT_API_URL: no Prefect server answers there; start it, or unset the setting to have "
    "splitgate start its own"
)
_LOST = "Prefect: the server stopped answering during the run; the store is whole, so run again"
_REFUSED = (
    "PREFECT_API_URL: the server refuses the login; set PREFECT_API_AUTH_STRING to its "
    "user:password or, for Prefect Cloud, PREFECT_API_KEY"
)
# Prefect's own launcher imports modules from the current folder, and waits for a dead server.
_EMBEDDED = """import socket, sys, uvicorn
from prefect.server.api.server import create_app
config = uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])"""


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
    _bypass_proxies()
    with _start_lock():
        address, server = _embedded_server()
        if server.poll() is not None:  # since an earlier run of this process
            _embedded_server.cache_clear()
            address, server = _embedded_server()
    ours = {settings.PREFECT_API_URL: f"{address}/api", settings.PREFECT_UI_URL: ""}
    with settings.temporary_settings(ours):  # type: ignore[arg-type]
        yield True


@cache
def _embedded_server() -> tuple[str, subprocess.Popen[bytes]]:
    """Its address and its process. It is slow to start, so it lives as long as this process."""
    environment = {
        **os.environ,
        **settings.get_current_settings().to_environment_variables(exclude_unset=True),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
    with ExitStack() as stack, socket.socket() as port:
        port.bind((HOST, 0))  # and handed over, so that nothing can take it meanwhile
        address = f"http://{HOST}:{port.getsockname()[1]}"
        command = [sys.executable, "-P", "-c", _EMBEDDED, str(port.fileno())]
        started = watched(command, environment, _STDERR, signal.SIGTERM, [port.fileno()])
        server = stack.enter_context(started)
        _await_health(address, partial(_require_running, server))
        atexit.register(stack.pop_all().close)
    return address, server


def _require_running(server: subprocess.Popen[bytes], advice: str = "") -> None:
    if server.poll() is not None:
        raise SplitgateError(f"Prefect: its server ended with code {server.returncode}{advice}")


def _bypass_proxies() -> None:
    """Prefect's clients would ask a proxy for loopback too, and only the environment stops them."""
    proxies = getproxies_environment()
    if (direct := proxies.pop("no", "")) != "*" and proxies:
        hosts = [*filter(None, direct.split(",")), HOST, "localhost"]
        os.environ["no_proxy"] = ",".join(dict.fromkeys(hosts))


@contextmanager
def _start_lock() -> Iterator[None]:
    """Two first starts of a server would race on the database migration."""
    home = settings.get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "splitgate-start.lock"):
        yield


def require_configured_server() -> None:
    _bypass_proxies()
    _require_server(_ABSENT)


def _require_server(message: str) -> None:
    try:
        with get_client(sync_client=True) as client:
            if failure := client.api_healthcheck():
                raise failure
            client.read_flows(limit=1)  # the health check needs no login
    except Exception as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            raise InputError(_REFUSED) from None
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


# The server that `serve` starts.


def require_free(port: int) -> None:
    if not 0 < port < 2**16:
        raise InputError(f"--port: {port} is not between 1 and 65535")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise InputError(
                f"--port: {port} cannot be used: {os.strerror(error.errno or 0)}"
            ) from None
        raise InputError(
            f"--port: {port} is in use; choose another or, if a Prefect server has it, set "
            f"PREFECT_API_URL=http://{HOST}:{port}/api to use that one"
        ) from None


@contextmanager
def ui_server(port: int, *, verbose: bool) -> Iterator[Callable[[], None]]:
    """Prefect's clients use it inside the block. Yields a check that raises if it has ended."""
    address = f"http://{HOST}:{port}"
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "server", "start", "--ui"]
    command += ["--host", HOST, "--port", str(port), "--analytics-off"]
    output = sys.stderr.fileno() if verbose else subprocess.DEVNULL
    advice = "" if verbose else "; --verbose shows its log"
    _bypass_proxies()
    with ExitStack() as stack:
        with _start_lock():
            environment = _environment(address)
            server = stack.enter_context(watched(command, environment, output, signal.SIGTERM))
            require_running = partial(_require_running, server, advice)
            _await_health(address, require_running)
        ours = {settings.PREFECT_API_URL: f"{address}/api", settings.PREFECT_UI_URL: address}
        with settings.temporary_settings(ours):  # type: ignore[arg-type]
            yield require_running


def _environment(address: str) -> dict[str, str]:
    current = settings.get_current_settings()
    defaults = {
        # Prefect would unpack the UI into its own package, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": current.server.ui.static_directory
        or str(current.home / "splitgate-ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default any web page that the user opens could call the API, and so start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_UI_API_URL": "/api",  # relative, so that it works through a tunnel
    }
    return defaults | os.environ


def _await_health(address: str, require_running: Callable[[], None]) -> None:
    deadline = time.monotonic() + _STARTUP_SECONDS
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline:
            require_running()
            with suppress(httpx.TransportError):
                if client.get(f"{address}/api/health").is_success:
                    return
            time.sleep(0.2)
    raise SplitgateError(f"Prefect: its server did not answer within {_STARTUP_SECONDS} seconds")
