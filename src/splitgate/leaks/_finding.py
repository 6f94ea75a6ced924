"""What every kind of check is, and the record that it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitgate._policy import Action
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import Indices, Rows

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Check:
    """What one check found between two splits. `rows` counts matched rows of the later one."""

    kind: str
    pair: tuple[str, str]
    action: Action
    rows: int
    compared: tuple[int, int]  # rows of each split that had a value to compare
    column: str | None = None
    detail: str | None = None  # for a leak that is not one row matching another

    def __str__(self) -> str:
        if self.detail:
            return f"{self.kind}: {self.detail}"
        on = f" on {self.column}" if self.column else ""
        earlier, later = self.pair
        if self.action == "report":
            return f"{self.rows} {later} row(s) match {earlier} ({self.kind}{on})"
        return f"{self.rows} row(s) overlap between {earlier} and {later} ({self.kind}{on})"


@dataclass(frozen=True)
class Matches:
    matched: Indices  # rows of the later split that match, ascending
    partners: Indices  # for each of those, the first earlier row that it matches
    leaking: Indices  # every earlier row that takes part in a match
    compared: tuple[int, int]
    similarity: Floats | None = None  # of each matched row to its partner


@dataclass(frozen=True)
class Links:
    """Pairs of rows of one split, enough to join all that match, directly or by a chain."""

    by: str
    starts: Indices
    ends: Indices
    similarity: Floats | None = None


@dataclass(frozen=True)
class Control:
    """Planted rows, and the rows of `later` that a working check matches."""

    name: str
    earlier: Rows
    later: Rows
    expected: tuple[int, ...]


@dataclass(frozen=True)
class Checker(ABC):
    """One kind of leak between rows."""

    comparison: Comparison
    kind: str
    action: Action
    column: str | None = None

    @abstractmethod
    def compare(self, earlier: Rows, later: Rows) -> Matches: ...

    @abstractmethod
    def controls(self, rows: Rows) -> Iterator[Control]: ...

    def links(self, rows: Rows) -> Links | None:
        """What this check ties together before a split."""
        return None

    def explain(self, earlier: Rows, later: Rows) -> list[dict[str, Any]]:
        """For rows that match one for one, further fields of each match's record."""
        return [{}] * len(later)

    def notes(self, finding: Finding) -> list[str]:
        return []


@dataclass(frozen=True)
class Finding:
    checker: Checker
    earlier: Rows
    later: Rows
    found: Matches

    @property
    def check(self) -> Check:
        pair, checker = (self.earlier.name, self.later.name), self.checker
        rows = len(self.found.matched)
        return Check(checker.kind, pair, checker.action, rows, self.found.compared, checker.column)
