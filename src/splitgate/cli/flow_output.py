"""While a flow runs: keep stdout for its result, and show each stage and warning on stderr."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from splitgate.cli.terminal import warn

Counts = Mapping[str, Any]


def _each(counts: Counts) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def _overlap(counts: Counts) -> str:
    if "cards_blocked" in counts:
        return f"{counts['cards_blocked']} card(s) given away by the prompt"
    before, after = counts["before_repair"], counts["overlap"]
    return f"{after} matched row(s)" + (f", {before} before the repair" if before != after else "")


_DETAILS: dict[str, Callable[[Counts], str]] = {
    "ingest": lambda counts: _each(counts["rows"]),
    "expectations": lambda counts: "{evaluated} evaluated, {failed} failed".format(**counts),
    "group": lambda counts: f"{counts['groups']} group(s)",
    "overlap": _overlap,
    "holdout": lambda counts: _each(counts["rows"]),
    "scoring": lambda counts: f"{counts['candidates']} candidate(s)",
    "submission": lambda counts: f"{counts['rows']} row(s)",
    "publish": lambda counts: counts["status"],
    "accounts": lambda counts: f"{counts['cards']} card(s): {_each(counts['accounts'])}",
    "answers": lambda counts: "{reused} reused, {missing} missing".format(**counts),
}


class _Lines(logging.Handler):
    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__()
        self.write = write
        self.passing = False  # the cursor is at the start of a line that is to be overwritten

    def emit(self, record: logging.LogRecord) -> None:
        self.erase()
        stage = record.getMessage()
        if record.levelno >= logging.WARNING:
            self.write(f"NOTE: {stage}")
        elif verdict := getattr(record, "verdict", None):
            facts, detail = vars(record), ""
            with suppress(KeyError):  # a stage that blocks may not have counted everything
                detail = _DETAILS[stage](facts["counts"])
            self.write(f"{stage:<13}{verdict:<8}{facts['seconds']:>6.1f}s  {detail}".rstrip())
        elif os.environ.get("TERM") != "dumb":
            print(f"{stage} ...", end="\r", file=sys.stderr, flush=True)
            self.passing = True

    def erase(self) -> None:
        if self.passing:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self.passing = False


@contextmanager
def flow_progress(
    verbose: bool, write: Callable[[str], None], *, in_a_run: bool = True
) -> Iterator[None]:
    """Enter this before importing Prefect, which reads its log levels once."""
    if not verbose:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
        logging.raiseExceptions = False  # or Prefect says so when its log cannot be sent
    progress, lines = logging.getLogger("splitgate.progress"), _Lines(write)
    progress.setLevel(logging.INFO if sys.stderr.isatty() and not verbose else logging.WARNING)
    if not (verbose and in_a_run):  # else Prefect prints the run's warnings
        progress.addHandler(lines)
    try:
        if in_a_run:
            progress.info("starting Prefect")
        elif sys.stderr.isatty():  # no stage will come to overwrite it
            write("starting Prefect")
        yield
    finally:
        lines.erase()
        progress.removeHandler(lines)


@contextmanager
def flow_output(verbose: bool) -> Iterator[None]:
    """Keep stdout for the result while a flow runs. Enter this before importing Prefect."""
    sys.stdout.flush()
    # At the descriptor too: estimators print from C, and the embedded server inherits it.
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with flow_progress(verbose, warn), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
