"""A Prefect server of our own, on loopback."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.process import RunError, environment

_HOST = "127.0.0.1"
_STARTUP_SECONDS = 300  # it migrates a new database first


@contextmanager
def prefect_server(parent: Path) -> Iterator[dict[str, str]]:
    """Yields the environment variables that point a client at it."""
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        port = probe.getsockname()[1]
    start = f"-m prefect server start --host {_HOST} --port {port} --no-ui"
    with tempfile.TemporaryDirectory(prefix="prefect-", dir=parent) as home:
        variables = {"PREFECT_HOME": home, "PREFECT_API_URL": f"http://{_HOST}:{port}/api"}
        log = Path(home, "server.log")
        with log.open("w") as output:
            server = subprocess.Popen(
                [sys.executable, *start.split()],
                cwd=home,
                env=environment(variables),
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + _STARTUP_SECONDS
            while not _healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RunError(f"the Prefect server did not start: {log.read_text()[-400:]}")
                time.sleep(0.3)
            yield variables
        finally:
            server.terminate()
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection(_HOST, port, timeout=5)) as connection:
            connection.request("GET", "/api/health")
            return connection.getresponse().status == 200
    except OSError:
        return False
