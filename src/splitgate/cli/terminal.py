"""Write to the terminal, where ids and class names from users' files must stay inert."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from json import dumps
from typing import TextIO

from splitgate.results import as_json, visible


def _write(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(visible(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        _write(line, sys.stdout)


def warn(line: str) -> None:
    sys.stdout.flush()
    _write(line, sys.stderr)


def show(result: object, json: bool, lines: Iterable[str], notes: Iterable[str] = ()) -> None:
    """Print the notes on stderr, then the result as JSON or else its `lines`."""
    for note in notes:
        warn(f"NOTE: {note}")
    if json:
        print(dumps(as_json(result), allow_nan=False))
    else:
        say(lines)
