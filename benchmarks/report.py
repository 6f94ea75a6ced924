"""Print the machine and the results as Markdown, and remember what went wrong."""

import operator
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Literal

from benchmarks.process import Timing

_BOUNDS = {
    "at least": operator.ge,
    "at most": operator.le,
    "over": operator.gt,
    "under": operator.lt,
}


@dataclass
class _Row:
    """Of the table at the end: what was raced and judged under one heading."""

    work: str
    timings: list[Timing] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        runs = (f"{t.name}: {t.seconds:.1f} s, {t.megabytes:,.0f} MB" for t in self.timings)
        return f"| {self.work} | {'<br>'.join(runs)} | {'<br>'.join(self.targets)} |"


class Report:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self._skipped: list[str] = []
        self._section = ""
        self._rows = [_Row("")]

    def line(self, text: str) -> None:
        print(text, flush=True)

    def heading(self, text: str, level: int = 3) -> None:
        self._section = text
        self._rows.append(_Row(text))
        self.line(f"\n{'#' * level} {text}\n")

    def table(self, timings: Sequence[Timing]) -> None:
        self._rows[-1].timings += timings
        self.line("| process | median | range | runs | peak memory |\n|---|--:|--:|--:|--:|")
        for timing in timings:
            seconds = [run.seconds for run in timing.runs]
            self.line(
                f"| {timing.name} | {timing.seconds:.2f} s "
                f"| {min(seconds):.2f} to {max(seconds):.2f} s | {len(seconds)} "
                f"| {timing.megabytes:,.0f} MB |"
            )
        self.line("")

    def target(
        self,
        what: str,
        value: float,
        bound: Literal["at least", "at most", "over", "under"],
        limit: float,
        unit: str = "x",
    ) -> None:
        met = _BOUNDS[bound](value, limit)
        text = f"{what}: {value:,.2f}{unit}, target {bound} {limit:,g}{unit}"
        self._rows[-1].targets.append(text := f"{text}: {'met' if met else '**MISSED**'}")
        self._verdict(met, text)

    def equal(self, what: str, expected: object, *timings: Timing) -> None:
        """Every run of each must have given the expected answer."""
        wrong = [each.name for each in timings if any(got != expected for got in each.answers)]
        verdict = f"**UNEQUAL** in {', '.join(wrong)}" if wrong else "equal"
        self._verdict(not wrong, f"{what}: {verdict}")

    def failure(self, reason: str) -> None:
        self._verdict(False, f"**FAILED**: {reason}")

    def skip(self, reason: str) -> None:
        self._skipped.append(f"- {self._section}: skipped")
        self.line(f"- Skipped: {reason}")

    def finish(self) -> int:
        """Returns the exit code."""
        self.heading("Summary", level=2)
        self.line("| work | time and peak memory | target |\n|---|---|---|")
        self.line("".join(f"{row}\n" for row in self._rows if row.timings or row.targets))
        verdict = self.problems or ["- No target was missed, and no result was unequal."]
        self.line("\n".join(verdict + self._skipped))
        return 1 if self.problems else 0

    def _verdict(self, good: bool, text: str) -> None:
        self.line(f"- {text}")
        if not good:
            self.problems.append(f"- {self._section}: {text}")


_LIBRARIES = "splitgate pyarrow numpy numba polars duckdb rensa scikit-learn prefect distributed"


def describe_machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    versions = ", ".join(f"{name} {_version(name)}" for name in _LIBRARIES.split())
    return (
        f"- {_processor()}, {cores} cores, {memory / 1e9:.0f} GB, {platform.platform()}\n"
        f"- Python {platform.python_version()}, {versions}"
    )


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return model[1] if model else platform.machine()


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "not installed"
