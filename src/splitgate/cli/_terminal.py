"""Write to the terminal, where ids and class names from users' files must stay inert."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from splitgate.cli._flow_progress import flow_progress

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _write(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(inert(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        _write(line, sys.stdout)


def warn(line: str) -> None:
    sys.stdout.flush()
    _write(line, sys.stderr)


def show(fields: dict[str, Any] | None, lines: Iterable[str], notes: Iterable[str] = ()) -> None:
    """Print a result: its notes on stderr, then `fields` as JSON if given, else `lines`."""
    for note in notes:
        warn(f"NOTE: {note}")
    if fields is None:
        say(lines)
    else:
        print(json.dumps(fields, allow_nan=False))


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
