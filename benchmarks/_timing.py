"""Race contenders, and sum up the runs of each."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks._process import Contender, Run, run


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
