"""What every kind of check is, what it returns, and the planted controls that prove it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa

from splitgate.checks.ledger import Ledgers
from splitgate.engine.arrays import Floats, as_arrow, positions, valid
from splitgate.engine.frame import Frame
from splitgate.engine.hashing import Words
from splitgate.errors import InputError, SplitgateError
from splitgate.inputs.columns import Columns, Task
from splitgate.inputs.schema import ColumnTypes
from splitgate.keys.comparison import Comparison
from splitgate.keys.marks import marks_of
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.keys.tokens import text_rules
from splitgate.policy import POLICY_KEYS, Action, Policy
from splitgate.results import UNLESS_DEFAULT

if TYPE_CHECKING:
    from splitgate.checks.contamination import Search

NameOf = Callable[[str], str]  # the class that a label stands for
Pair = tuple[str, str]  # the names of an earlier side and a later one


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
    waived: int = field(default=0, metadata={UNLESS_DEFAULT: True})  # rows with every match waived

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
    excused: Indices | None = None  # the later rows of the pairs that were waived
    waivers: frozenset[str] = frozenset()  # the names of those that covered a pair


class RowPairs(NamedTuple):
    """A batch of matching pairs, by the rows' places in their splits."""

    earlier: Indices
    later: Indices
    similarity: Floats | None = None
    kind: str | None = None  # one of the kind's `aliases`

    def where(self, kept: Mask) -> RowPairs:
        scores = None if self.similarity is None else self.similarity[kept]
        return RowPairs(self.earlier[kept], self.later[kept], scores, self.kind)


class Explanation(TypedDict, total=False):
    """The fields of a match's record that its check may fill in."""

    kind: str  # one of the kind's `aliases`
    steps: tuple[str, ...]
    differs_in: tuple[str, ...]


@dataclass(frozen=True)
class Links:
    """Pairs of rows of one split, enough to join all that match, directly or by a chain."""

    by: str
    pairs: Frame  # `start`, `end` and perhaps `similarity`
    freed: Indices | None = None  # the rows of the pairs that were waived
    waivers: frozenset[str] = frozenset()  # the names of those that covered a pair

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
    checker: Checker | None = None  # the check with fewer columns, if the rows have only those


@dataclass(frozen=True)
class Outside:
    """What a release's splits are compared with, apart from each other."""

    ledgers: Ledgers = field(default_factory=dict)  # in which the rows have been looked up
    continues_lineage: bool = False
    holdout_to_come: bool = False  # so train still holds the holdout's rows
    benchmarks: Sequence[str] = ()  # the names in the spec
    search: Search | None = None  # for their items
    waiting: Sequence[Rows] = ()  # the rows of a pool that hold an item, and so got no side
    rows_age: bool = False  # under rolling cuts, a row may move to an earlier split


@dataclass(frozen=True)
class Checker(ABC):
    """The search for one kind of leak between rows, in the key or else in `column`."""

    comparison: Comparison
    kind: str
    action: Action
    column: str | None = None
    always_ties: bool = field(default=False, kw_only=True)  # even if it only reports

    symmetric: ClassVar[bool] = True  # two rows match whichever of them is the earlier
    slow: ClassVar[bool] = False  # so it waits for the final splits, and must never block
    lists_every_pair: ClassVar[bool] = True  # in `matching_pairs`, and not just one for each row
    applies_waivers: ClassVar[bool] = False  # itself, as a check must whose sides are not both rows

    @property
    def ties(self) -> bool:
        """Whether rows that match must be on one side, in this release and in later ones."""
        return self.action == "block" or self.always_ties

    @property
    def tied_by(self) -> str:
        """What ties two rows, in the reason why one was set aside."""
        return self.column or self.kind

    @property
    def by_digest(self) -> bool:
        """Whether two rows match just if their digests are equal, so that a ledger can tell."""
        return False

    @property
    def also_reads(self) -> tuple[str, ...]:
        """The cells that it needs of a stored row, beyond the key or its `column`."""
        return ()

    @abstractmethod
    def compare(self, earlier: Rows, later: Rows) -> Matches: ...

    @abstractmethod
    def controls(self, rows: Rows) -> Iterator[Control]: ...

    def pairs(self, splits: Sequence[Rows]) -> Iterable[tuple[Rows, Rows]]:
        """The earlier and the later side of each comparison. By default, every two splits."""
        return combinations(splits, 2)

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        """Every pair that matches, in batches that fit in memory. In any order, and may repeat.

        The default needs only `compare`: it halves the later rows until one is left, and keeps the
        earlier rows that match each half. A check that can list its pairs itself is faster.
        """
        found = self.compare(earlier, later)
        ours, theirs = positions(found.leaking), found.matched
        if min(len(ours), len(theirs)) <= 1:
            yield RowPairs(np.tile(ours, len(theirs)), np.repeat(theirs, len(ours)))
            return
        for half in np.array_split(theirs, 2):
            for pairs in self.matching_pairs(earlier.pick(found.leaking), later.pick(half)):
                yield RowPairs(ours[pairs.earlier], half[pairs.later])

    def marks(self, rows: Rows) -> Words:
        """What names each row, of either side, in the ids of its matches."""
        return marks_of(rows, self.comparison, self.column).words

    def without_waived(self, finding: Finding, splits: Sequence[Rows]) -> Matches:
        """For a check that applies waivers itself, and does not do so in `compare`."""
        return finding.found

    def why_set_aside(self, finding: Finding) -> str:
        """The reason that a repair records for a row that matches something outside the splits."""
        return f"{self.kind}: it matches {finding.earlier.name}"

    def links(self, rows: Rows) -> Links | None:
        """What this check ties together before a split."""
        return None

    def as_remembered(self, rows: Rows) -> Checker:
        """This check, made no finer than what a release remembers of these rows."""
        return self

    def count_comparable(self, rows: Rows) -> int | None:
        """The rows that `compare` would count on either side, if that needs no join.

        With it, parts of two splits that share nothing are not joined again.
        """
        return None

    def explain(self, earlier: Rows, later: Rows) -> list[Explanation]:
        """For rows that match one for one, further fields of each match's record."""
        return [Explanation()] * len(later)

    def notes(self, finding: Finding) -> list[str]:
        return []

    def lack_and_remedy(self) -> tuple[str, str]:
        """Say what no row has and what to do, of a split with nothing to compare."""
        if self.column:
            return f"a value in '{self.column}'", f"fill that column, {self._how_to_unblock}"
        return "a key", "fill or remove the rows whose key is blank"

    @property
    def _how_to_unblock(self) -> str:
        report = f"set policy.{self.kind}.action to 'report'"
        has_flag = self.kind in POLICY_KEYS
        return f"leave out --{self.kind}, or {report}" if has_flag else f"or {report}"


@dataclass(frozen=True)
class Kind:
    """A kind of leak, as the registry lists it: all that the rest of splitgate knows of a check."""

    name: str
    checkers: Callable[[Comparison], Iterable[Checker]] | None = None  # asked only if it is on
    # A frozen dataclass, which makes `policy.<name>` a key of the spec. The kind is off without
    # that key, and a bare value there is the first field's. None for a kind that is always on.
    settings: type[Any] | None = None
    when: Callable[[Policy], bool] | None = None  # in place of settings, whether it is on
    # The column of each check that a spec calls for, or None for the key. A release in which one
    # did not run cannot pass. By default there is one check, of the settings' `column` if any.
    required: Callable[[Columns], Iterable[str | None]] | None = None
    must_compare: bool = False  # a check of it that compared no rows counts as not run
    aliases: tuple[str, ...] = ()  # other names that `explain` gives to matches
    alike: bool = False  # matched rows look alike, so the report marks where they differ
    same_example: bool = False  # so labels that differ are a conflict
    quiet: bool = False  # a terminal gives just the count of the matches that it reports
    implied: bool = False  # it is what a match means unless said otherwise, so it goes unnamed
    # What to do about a run's blocking checks, where no repair mends those of this kind.
    advice: Callable[[Sequence[Check]], str | None] | None = None
    repairs: Mapping[str, str] | None = None  # what each one does to it, if not the usual
    # In place of `checkers`, for a kind whose earlier side is outside the splits. Its checkers
    # override `pairs`, and `outside_pairs` names the pairs that a release with these splits needs.
    outside_checkers: Callable[[Comparison, Outside], Iterable[Checker]] | None = None
    outside_pairs: Callable[[Sequence[str], Outside], Iterable[Pair]] | None = None
    # In place of `checkers`, for a kind whose findings are columns and not rows. It gives one
    # Check with a `detail` for each, or else one with no rows, which the report puts in words.
    examine: (
        Callable[[Sequence[Rows], Comparison, ColumnTypes, Task, NameOf], list[Check]] | None
    ) = None
    when_clean: str = ""
    when_skipped: str = ""
    located: Callable[[Policy, Path], Policy] | None = None  # resolves paths in its settings

    @property
    def of_columns(self) -> bool:
        return self.examine is not None

    def is_on(self, policy: Policy) -> bool:
        if self.when:
            return self.when(policy)
        return self.settings is None or self.settings_in(policy) is not None

    def settings_in(self, policy: Policy) -> Any:
        if self.name in POLICY_KEYS:
            return getattr(policy, self.name)
        if self.settings is None or self.name not in policy.added:
            return None
        from splitgate.adapters import adapter  # pydantic is slow to import

        return adapter(self.settings).validate_python(policy.added[self.name])

    def required_columns(self, policy: Policy, columns: Columns) -> list[str | None]:
        if not self.is_on(policy):
            return []
        if self.required:
            return list(self.required(columns))
        return [getattr(self.settings_in(policy), "column", None)]

    def required_pairs(self, splits: Sequence[str], outside: Outside) -> Iterable[Pair]:
        if self.outside_pairs:
            return self.outside_pairs(splits, outside)
        return combinations(splits, 2)


def require_text(kind: str, comparison: Comparison) -> None:
    if not text_rules(comparison.key):
        raise InputError(f"{kind}: this check reads text, and the key has no text column")


@dataclass(frozen=True)
class Finding:
    checker: Checker
    earlier: Rows
    later: Rows
    found: Matches

    @property
    def check(self) -> Check:
        pair, checker = (self.earlier.name, self.later.name), self.checker
        found, excused = self.found, self.found.excused
        waived = 0 if excused is None else len(np.setdiff1d(excused, found.matched))
        counts = len(found.matched), found.compared
        return Check(checker.kind, pair, checker.action, *counts, checker.column, waived=waived)


def run_controls(checkers: Iterable[Checker], rows: Rows) -> int:
    """Raise unless every check gets its controls right. Returns how many were planted."""
    planted = 0
    for checker in checkers:
        for control in checker.controls(rows):
            matched = (control.checker or checker).compare(control.earlier, control.later).matched
            if tuple(matched.tolist()) != control.expected:
                raise control_failed(checker.kind, control.name)
            planted += 1
    return planted


def control_failed(kind: str, name: str) -> SplitgateError:
    return SplitgateError(
        f"splitgate: the {kind} check got its planted control wrong ({name}), so its verdict "
        "cannot be trusted; this is a fault in splitgate, please report it"
    )


def plant(comparison: Comparison, cells: Mapping[str, Any]) -> Rows:
    """Index invented rows. The compared columns that `cells` leaves out are null."""
    blank = pa.nulls(len(next(iter(cells.values()))))
    table = pa.table(dict.fromkeys(comparison.columns, blank) | dict(cells))
    return comparison.index("control", Frame.whole(table))


def last_row_with(rows: Rows, attribute: str) -> Rows | None:
    """The last row that has this attribute, so that a check that stops early is caught."""
    column = rows.attributes[attribute]
    for piece, span in zip(reversed(column.pieces), reversed(column.spans), strict=True):
        if len(filled := np.flatnonzero(valid(piece.read()))):
            return rows.pick(filled[-1:] + span.start)
    return None
