"""The process of one run under `serve`: `python -m` this, a flow run's id and a file to report in.

Each line of that file is JSON: a warning, or the notice that was announced.
"""

from __future__ import annotations

import json
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn
from uuid import UUID

from prefect import get_client
from prefect.exceptions import Abort
from prefect.flow_engine import run_flow

from splitgate.pipeline.events import Announced, Event, Warned, listening
from splitgate.results import as_json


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
    with listening(partial(_report, report)):
        run_flow(release_flow, flow_run=run, return_type="state")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, _give_up)
    with suppress(Abort):
        _run(UUID(sys.argv[1]), Path(sys.argv[2]))
