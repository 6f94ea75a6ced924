"""A whole Prefect server on loopback, with the scheduler and UI that the embedded one lacks."""

from __future__ import annotations

import errno
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import httpx
from prefect import settings

from splitgate.errors import InputError, SplitgateError
from splitgate.flows.server import STARTUP_SECONDS, start_lock
from splitgate.flows.watchdog import watched

HOST, DEFAULT_PORT = "127.0.0.1", 4200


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
    command = [sys.executable, "-P", "-m", "uvicorn", "--host", HOST, "--port", str(port)]
    command += ["--factory", "prefect.server.api.server:create_app", "--log-level", "warning"]
    command += ["--lifespan", "on", "--timeout-graceful-shutdown", "2"]
    output = sys.stderr.fileno() if verbose else subprocess.DEVNULL

    def require_running() -> None:
        if server.poll() is not None:
            advice = "" if verbose else "; --verbose shows its log"
            raise SplitgateError(f"Prefect: its server ended with code {server.returncode}{advice}")

    with ExitStack() as stack:
        with start_lock():
            environment = _environment(address)
            server = stack.enter_context(watched(command, environment, output, signal.SIGTERM))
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
    return defaults | os.environ | {"PREFECT_SERVER_UI_ENABLED": "true"}


def _await_health(address: str, require_running: Callable[[], None]) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline:
            require_running()
            with suppress(httpx.TransportError):
                if client.get(f"{address}/api/health").is_success:
                    return
            time.sleep(0.2)
    raise SplitgateError(f"Prefect: its server did not answer within {STARTUP_SECONDS} seconds")
