"""What every kind of check is, and the record that it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from splitgate._policy import Action
from splitgate.engine._arrays import Floats, as_arrow
from splitgate.engine._frame import Frame
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import Indices, Mask, Rows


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
