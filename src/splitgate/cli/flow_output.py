"""While a flow runs: keep stdout for its result, and show each stage and warning on stderr."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from typing import Any

from splitgate.cli.terminal import warn
from splitgate.pipeline.events import Event, StageEnded, StageStarted, Warned, listening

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


class _Lines:
    def __init__(self, write: Callable[[str], None], *, shows_stages: bool) -> None:
        self.write, self.shows_stages = write, shows_stages
        self.passing = False  # the cursor is at the start of a line that is to be overwritten

    def __call__(self, event: Event) -> None:
        self.erase()
        if isinstance(event, Warned):
            self.write(f"NOTE: {event.line}")
        elif self.shows_stages and isinstance(event, StageEnded):
            detail = ""
            with suppress(KeyError):  # a stage that blocks may not have counted everything
                detail = _DETAILS[event.stage](event.counts)
            line = f"{event.stage:<13}{event.verdict:<8}{event.seconds:>6.1f}s  {detail}"
            self.write(line.rstrip())
        elif self.shows_stages and isinstance(event, StageStarted):
            self.passing = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
            if self.passing:
                print(f"{event.stage} ...", end="\r", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self.passing:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self.passing = False


@contextmanager
def flow_progress(
    verbose: bool, write: Callable[[str], None], *, in_a_run: bool = True, prefect: bool = True
) -> Iterator[None]:
    """Enter this before importing Prefect, which reads its log levels once."""
    if not verbose:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
        logging.raiseExceptions = False  # or Prefect says so when its log cannot be sent
    # With `verbose`, Prefect prints a run's stages and warnings itself.
    lines = _Lines(write, shows_stages=not prefect if verbose else sys.stderr.isatty())
    with nullcontext() if verbose and in_a_run and prefect else listening(lines):
        try:
            if in_a_run:
                lines(StageStarted("starting Prefect" if prefect else "starting"))
            elif sys.stderr.isatty():  # no stage will come to overwrite it
                write("starting Prefect")
            yield
        finally:
            lines.erase()


@contextmanager
def flow_output(verbose: bool, *, prefect: bool = True) -> Iterator[None]:
    """Keep stdout for the result while a flow runs. Enter this before importing Prefect."""
    sys.stdout.flush()
    # At the descriptor too: estimators print from C, and the embedded server inherits it.
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with flow_progress(verbose, warn, prefect=prefect), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
