"""What every kind of check is, what it returns, and the planted controls that prove it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Floats, as_arrow, valid
from splitgate.engine.frame import Frame
from splitgate.errors import SplitgateError
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.policy import Action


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
    leaking: Mask  # the earlier rows that take part in a match
    compared: tuple[int, int]
    similarity: Floats | None = None  # of each matched row to its partner


@dataclass(frozen=True)
class Links:
    """Pairs of rows of one split, enough to join all that match, directly or by a chain."""

    by: str
    pairs: Frame  # `start`, `end` and perhaps `similarity`

    @classmethod
    def of(cls, by: str, starts: Indices, ends: Indices, similarity: Floats | None = None) -> Links:
        pairs = {"start": starts.astype(np.int32), "end": ends.astype(np.int32)}
        scores = {} if similarity is None else {"similarity": similarity}
        return cls(by, Frame.of(pa.table({n: as_arrow(a) for n, a in (pairs | scores).items()})))

    @classmethod
    def joined(cls, parts: Sequence[Links]) -> Links:
        return cls(parts[0].by, Frame.joined([part.pairs for part in parts]))

    def blocks(self) -> Iterator[tuple[Indices, Indices]]:
        for pairs in self.pairs.tables():
            yield np.asarray(pairs["start"]), np.asarray(pairs["end"])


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

    symmetric: ClassVar[bool] = True  # two rows match whichever of them is the earlier

    @property
    def by_digest(self) -> bool:
        """Whether two rows match just if their digests are equal, so that a ledger can tell."""
        return False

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


def run_controls(checkers: Iterable[Checker], rows: Rows) -> int:
    """Raise unless every check gets its controls right. Returns how many were planted."""
    planted = 0
    for checker in checkers:
        for control in checker.controls(rows):
            matched = checker.compare(control.earlier, control.later).matched
            if tuple(matched.tolist()) != control.expected:
                raise control_failed(checker.kind, control.name)
            planted += 1
    return planted


def control_failed(kind: str, name: str) -> SplitgateError:
    return SplitgateError(
        f"splitgate: the {kind} check got its planted control wrong ({name}), so its verdict "
        "cannot be trusted; this is a fault in splitgate, please report it"
    )


def plant(comparison: Comparison, cells: dict[str, Any]) -> Rows:
    """Index invented rows. The compared columns that `cells` leaves out are null."""
    blank = pa.nulls(len(next(iter(cells.values()))))
    table = pa.table(dict.fromkeys(comparison.columns, blank) | cells)
    return comparison.index("control", Frame.whole(table))


def last_row_with(rows: Rows, fact: str) -> Rows | None:
    """The last, so that a check that stops early is caught."""
    column = rows.facts[fact]
    for piece, span in zip(reversed(column.pieces), reversed(column.spans), strict=True):
        if len(filled := np.flatnonzero(valid(piece.read()))):
            return rows.pick(filled[-1:] + span.start)
    return None
