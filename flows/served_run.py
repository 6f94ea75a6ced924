"""The process of one run under `serve`: `python -m` this, a flow run's id and a file to report in.

Each line of that file is JSON: a warning, or the notice that was announced.
"""

from __future__ import annotations

import json
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from uuid import UUID

from prefect import get_client
from prefect.exceptions import Abort
from prefect.flow_engine import run_flow

from splitgate.results import as_json
from splitgate.tasks.progress import progress


class _Report(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        notice = getattr(record, "notice", None)
        return json.dumps(as_json(notice) if notice else record.getMessage())

    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING or hasattr(record, "notice")


def _give_up(*_: object) -> NoReturn:
    """Prefect takes any other exception for a crash, whereas `serve` is about to say Cancelled."""
    raise Abort


def _run(run_id: UUID, report: Path) -> None:
    from splitgate.flows.release import release_flow

    progress.addHandler(_Report(report))
    progress.setLevel(logging.DEBUG)
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(run_id)
    run_flow(release_flow, flow_run=run, return_type="state")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, _give_up)
    with suppress(Abort):
        _run(UUID(sys.argv[1]), Path(sys.argv[2]))
