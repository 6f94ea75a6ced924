"""Run one release in a process of its own, which can die or be stopped without ending `serve`.

That process is `python -m` this module, with a flow run's id and a file to report in. Each line
of the file is JSON: a warning, or the notice that was announced.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, NoReturn
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import Abort, ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.settings import get_current_settings

from splitgate.flows.watchdog import watched
from splitgate.pipeline.events import Announced, Event, Warned, listening
from splitgate.pipeline.notices import Notice
from splitgate.results import as_json
from splitgate.tasks.announcing import warn

_POLL_SECONDS = 2
# It ends a process that is still starting, without fail. SIGINT does not: a shell has its
# background jobs ignore it, and an import can swallow it. Prefect takes SIGTERM for a crash.
_STOP = signal.SIGUSR1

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
        command = [sys.executable, *here, "-m", __name__, str(run), report.name]
        with watched(command, environment, output, _STOP) as process:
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


# The run's own process.


def _report(path: Path, event: Event) -> None:
    if isinstance(event, Warned | Announced):
        item = event.line if isinstance(event, Warned) else as_json(event.notice)
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(item), file=file)


def _give_up(*_: object) -> NoReturn:
    """Prefect takes any other exception for a crash, whereas `serve` is about to say Cancelled."""
    raise Abort


def _run(run_id: UUID, report: Path) -> None:
    from splitgate.flows.release import release_flow

    with get_client(sync_client=True) as client:
        run = client.read_flow_run(run_id)
    signal.signal(_STOP, _give_up)  # only now is there anything to clean up
    with listening(partial(_report, report)):
        run_flow(release_flow, flow_run=run, return_type="state")


if __name__ == "__main__":
    with suppress(Abort):
        _run(UUID(sys.argv[1]), Path(sys.argv[2]))
