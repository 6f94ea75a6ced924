"""Run one release in a process of its own, which can die or be stopped without ending `serve`."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from splitgate.flows.watchdog import watched
from splitgate.pipeline.notices import Notice
from splitgate.tasks.announcing import warn

_POLL_SECONDS = 2

Stop = Literal["cancelled", "interrupted", "timeout"]


@dataclass(frozen=True)
class Exit:
    notice: Notice | None  # what the run announced, if it got that far
    code: int
    stopped: Stop | None  # why we stopped it, if we did

    @property
    def cause(self) -> str:
        if self.code >= 0:
            return f"the run's process exited with code {self.code} before it reached a verdict"
        hint = ", as happens when memory runs out" if -self.code == signal.SIGKILL else ""
        return f"the run's process was killed by signal {-self.code}{hint}"


def run_in_process(
    client: SyncPrefectClient, run: UUID, *, time_limit: float | None, verbose: bool
) -> Exit:
    # It finds the modules that a spec names wherever this process would.
    here = [] if {"", str(Path.cwd())} & set(sys.path) else ["-P"]
    current = get_current_settings()
    addresses = {"PREFECT_API_URL": current.api.url, "PREFECT_UI_URL": current.ui_url}
    environment = os.environ | {name: value for name, value in addresses.items() if value}
    loud = verbose or os.environ.get("SPLITGATE_DEBUG")
    output = sys.stderr.fileno() if loud else subprocess.DEVNULL
    with NamedTemporaryFile("r", prefix="splitgate-serve-") as report:
        command = [
            sys.executable,
            *here,
            "-m",
            "splitgate.flows.served_run",
            str(run),
            report.name,
        ]
        with watched(command, environment, output, signal.SIGINT) as process:
            stopped = _wait(process, client, run, time_limit)
        said = [json.loads(line) for line in report if line.endswith("\n")]
    notice = None
    for item in said:
        if isinstance(item, str):
            warn(item)
        else:
            notice = notice or Notice(**item | {"problems": tuple(item["problems"])})
    return Exit(notice, process.returncode, stopped)


def _wait(
    process: subprocess.Popen[bytes], client: SyncPrefectClient, run: UUID, time_limit: float | None
) -> Stop | None:
    """Until the process ends, or there is a reason to stop it."""
    deadline = time.monotonic() + (time_limit or float("inf"))
    try:
        while (left := deadline - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(left, _POLL_SECONDS))
                return None
            if _is_cancelled(client, run):
                return "cancelled"
    except KeyboardInterrupt:
        return "interrupted"
    return "timeout"


def _is_cancelled(client: SyncPrefectClient, run: UUID) -> bool:
    try:
        state = client.read_flow_run(run).state
    except ObjectNotFound:
        return True
    except httpx.HTTPError:  # the server may be back before the run needs it
        return False
    return state is not None and (state.is_cancelling() or state.is_cancelled())
