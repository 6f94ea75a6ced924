"""The record that every kind of check returns."""

from __future__ import annotations

from dataclasses import dataclass

from splitgate._policy import Action
from splitgate.keys._rows import Indices, Rows


@dataclass(frozen=True)
class Check:
    """What one check found between two splits. `rows` counts matched rows of the later one."""

    kind: str
    pair: tuple[str, str]
    action: Action
    rows: int
    compared: tuple[int, int]  # rows of each split that had a value to compare
    column: str | None = None


@dataclass(frozen=True)
class Finding:
    kind: str
    action: Action
    earlier: Rows
    later: Rows
    matched: Indices  # rows of `later` that match, ascending
    partners: Indices  # for each of those, the first row of `earlier` that it matches
    leaking: Indices  # every row of `earlier` that takes part in a match
    compared: tuple[int, int]
    column: str | None = None

    @property
    def check(self) -> Check:
        return Check(
            self.kind,
            (self.earlier.name, self.later.name),
            self.action,
            len(self.matched),
            self.compared,
            self.column,
        )
