"""Write to the terminal: lines, results and progress bars.

Ids and class names come from users' files, and must stay inert there.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from json import dumps
from typing import TYPE_CHECKING, TextIO

from splitgate.engine.progress import watching
from splitgate.results import as_json, visible

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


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


# A progress bar on stderr, once a command has run long enough for a person to wonder.

_PATIENCE_SECONDS = 1.0


class _Bars:
    def __init__(self) -> None:
        self.shown_from, self.lock = time.monotonic() + _PATIENCE_SECONDS, threading.Lock()
        self.display: Progress | None = None
        self.bars: dict[str, TaskID] = {}

    def update(self, label: str, done: int, total: int) -> None:
        with self.lock:
            if done < total and time.monotonic() >= self.shown_from:
                display = self.display = self.display or _start_display()
                if label not in self.bars:
                    self.bars[label] = display.add_task(visible(label), total=total, completed=done)
                display.update(self.bars[label], completed=done)
            elif self.display and label in self.bars:
                self.display.remove_task(self.bars.pop(label))
                if not self.bars:  # so that lines can be printed between bars
                    self.close()

    def close(self) -> None:
        if self.display:
            self.display.stop()
        self.display, self.bars = None, {}


def _start_display() -> Progress:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.start()
    return display


@contextmanager
def progress_bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    bars = _Bars()
    try:
        with watching(bars.update):
            yield
    finally:
        bars.close()
