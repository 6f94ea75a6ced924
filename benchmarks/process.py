"""Run contenders as whole processes, in turns, and measure them.

A child's peak memory starts at its parent's, so the runner loads no data and no big library.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from splitgate.telemetry import SWITCHES

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class RunError(Exception):
    """A process gave no result."""


@dataclass(frozen=True)
class Contender:
    name: str
    arguments: Sequence[object]  # of the Python interpreter
    answer: Callable[[Any], Any] = lambda printed: printed  # the part of its JSON to keep
    exits: tuple[int, ...] = (0,)
    files: Mapping[str, str] = field(default_factory=dict)  # put in its fresh working folder
    variables: Mapping[str, str] = field(default_factory=dict)
    warm_up: bool = True
    watch_scratch: bool = False
    store: Path | None = None  # where it publishes, if not in its working folder
    python: str = sys.executable


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    scratch_bytes: int | None
    answer: Any
    processor_seconds: float = 0


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Ours, without telemetry or any Prefect server that the developer has configured."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return {**kept, **SWITCHES, **variables}


def run(contender: Contender, parent: Path) -> Run:
    with tempfile.TemporaryDirectory(prefix="run-", dir=parent) as name:
        folder = Path(name)
        work, scratch, out, err = (folder / part for part in ("work", "tmp", "out", "err"))
        work.mkdir()
        scratch.mkdir()
        for file, text in contender.files.items():
            (work / file).write_text(text)
        command = [contender.python, *map(str, contender.arguments)]
        variables = environment({**contender.variables, "TMPDIR": str(scratch)})
        watch: AbstractContextManager[list[int]] = (
            _scratch_samples(contender.store or work)
            if contender.watch_scratch
            else nullcontext([])
        )
        with out.open("w") as stdout, err.open("w") as stderr, watch as samples:
            start = time.perf_counter()
            child = subprocess.Popen(command, cwd=work, env=variables, stdout=stdout, stderr=stderr)
            try:
                _, status, usage = os.wait4(child.pid, 0)
            except BaseException:
                child.kill()
                child.wait()
                raise
            seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        try:
            if child.returncode not in contender.exits:
                raise ValueError("unexpected exit")
            answer = contender.answer(json.loads(out.read_text() or "null"))
        except (ValueError, LookupError, TypeError) as error:
            said = " ".join((err.read_text() or out.read_text()).split())[-400:]
            raise RunError(f"{contender.name} exited {child.returncode}: {said}") from error
    peak, busy = usage.ru_maxrss * _MAXRSS_UNIT, usage.ru_utime + usage.ru_stime
    return Run(seconds, peak, max(samples, default=None), answer, busy)


@contextmanager
def _scratch_samples(outputs: Path) -> Iterator[list[int]]:
    """Growth of the whole disk, less outputs: listing TMPDIR would miss unlinked spill files."""

    def used() -> int:
        return shutil.disk_usage(outputs).used - sum(f.stat().st_size for f in outputs.rglob("*"))

    before, samples, done = used(), [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.25):
            with suppress(FileNotFoundError):  # renamed while being listed
                samples.append(used() - before)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


@dataclass(frozen=True)
class Timing:
    name: str
    runs: list[Run] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return median(run.seconds for run in self.runs)

    @property
    def megabytes(self) -> float:
        return max(run.peak_bytes for run in self.runs) / 1e6

    @property
    def answers(self) -> list[Any]:
        return [run.answer for run in self.runs]


def race(contenders: Sequence[Contender], repeat: int, folder: Path) -> list[Timing]:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    timings = [Timing(contender.name) for contender in contenders]
    for turn in range(repeat + 1):
        for contender, timing in zip(contenders, timings, strict=True):
            if turn or contender.warm_up:
                if sys.stderr.isatty():
                    print(f"{contender.name}: run {turn}/{repeat}\033[K", end="\r", file=sys.stderr)
                result = run(contender, folder)
                if turn:
                    timing.runs.append(result)
    if sys.stderr.isatty():
        print("\033[K", end="", file=sys.stderr, flush=True)
    return timings
