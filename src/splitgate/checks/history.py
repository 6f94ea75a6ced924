"""The history check: a key or a group value that an earlier release had on another side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.ledger import Ledger, Ledgers, entry_of, extended, like, looked_up
from splitgate.checks.overlap import Overlap
from splitgate.checks.protocol import (
    Check,
    Checker,
    Control,
    Finding,
    Matches,
    last_row_with,
    run_controls,
)
from splitgate.engine.arrays import Indices, Mask, look_up, positions
from splitgate.engine.frame import Frame
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, ties_of, with_digests
from splitgate.keys.rows import KEY, SPLITS, Rows, digest_of, side_bit
from splitgate.policy import Policy

HISTORY = "history"
PAST = "past "  # before a side's name, for all that it has ever held


def pairs_to_check(splits: Sequence[str]) -> list[tuple[str, str]]:
    """Until a holdout is carved, train holds its rows."""
    return [
        (PAST + side, name)
        for name in splits
        for side in SPLITS
        if side not in _own_sides(name, splits)
    ]


def _own_sides(name: str, splits: Sequence[str]) -> tuple[str, ...]:
    return ("train", "holdout") if name == "train" and "holdout" not in splits else (name,)


@dataclass(frozen=True, kw_only=True)
class ChangedSides(Checker):
    tie: Tie
    splits: Sequence[str]
    fact: str  # of the ledger: the tie's own, or that of the rows that resemble it

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        # Two keys that share a digest were put on two sides by one release, or by none.
        own = _own_sides(later.name, self.splits) if self.fact == KEY else ()
        test = partial(_was_on, earlier.name.removeprefix(PAST), own)
        there = np.concatenate([*earlier.facts.select(SPLITS).each(test), [False]])
        entries = later.facts[entry_of(self.fact)].gather(np.asarray, np.int32)
        matched = positions(look_up(there, entries))
        leaking = np.zeros(len(earlier), bool)
        leaking[entries[matched]] = True
        compared = int(there.sum()), len(later) - later.facts[digest_of(self.tie.fact)].null_count
        return Matches(matched, entries[matched], leaking, compared)

    def controls(self, rows: Rows) -> Iterator[Control]:
        if last := last_row_with(rows, digest_of(self.tie.fact)):
            ledgers = extended({}, [self.tie], [replace(last, name="test")], 1)
            again, _ = with_digests(self.comparison.index("train", last.cells), [self.tie])
            (later,) = looked_up([again], ledgers)
            later = later.with_fact(entry_of(self.fact), later.facts[entry_of(self.tie.fact)])
            for side, expected in (("test", (0,)), ("holdout", ())):
                past = _past(ledgers[self.tie.fact], side)
                yield Control("a row that was in test before", past, later, expected)


def _was_on(side: str, own: Sequence[str], entries: pa.Table) -> Mask:
    since = np.asarray(entries[side])
    return np.asarray(np.all([since > 0, *(since != entries[name] for name in own)], axis=0))


def _past(ledger: Ledger, side: str) -> Rows:
    """The ledger as rows, of which only the side and the version are known."""
    like, nothing = ledger.entries.any, pa.scalar(None, pa.large_string())
    unknown = {fact: like.repeat(nothing) for fact in ("row", "id", "label")}
    source = ledger.entries[side].view(partial(_source, side))
    facts = Frame({**ledger.entries.columns, **unknown, "source": source})
    return Rows(PAST + side, ledger.entries.select(["digest"]), facts)


def _source(side: str, versions: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(f"{side} of v", versions.cast(pa.string()), "")


def binding_ties(comparison: Comparison) -> list[Tie]:
    """Ids are often reused, so they bind only if their check blocks, and never in revision 1."""
    ids_bind = comparison.policy.id.action == "block" and comparison.revision > 1
    return [tie for tie in ties_of(comparison) if tie.fact != "id" or ids_bind]


def _is_reported_group(tie: Tie, policy: Policy) -> bool:
    return tie.fact not in (KEY, "id") and policy.group.action == "report"


def find_moves(
    splits: Sequence[Rows], ledgers: Ledgers, comparison: Comparison, *, divided: bool = False
) -> Overlap:
    """The rows must have been looked up in these ledgers. With none, there is nothing to check.

    `divided` says that no holdout is still to be carved.
    """
    by_name, policy = {rows.name: rows for rows in splits}, comparison.policy
    names = SPLITS if divided else list(by_name)
    checkers = [
        ChangedSides(
            comparison,
            HISTORY,
            "report" if _is_reported_group(tie, policy) else policy.history.action,
            tie.column,
            tie=tie,
            splits=names,
            fact=fact,
        )
        for tie in binding_ties(comparison)
        for fact in (tie.fact, like(tie.fact))
        if fact in ledgers
    ]
    controls = run_controls(checkers, splits[0])
    findings = []
    for checker in checkers:
        for side, name in (pair for pair in pairs_to_check(names) if pair[1] in by_name):
            earlier = _past(ledgers[checker.fact], side.removeprefix(PAST))
            later = by_name[name]
            findings.append(Finding(checker, earlier, later, checker.compare(earlier, later)))
    return Overlap(tuple(findings), controls)


def advice_on_moves(blocking: Sequence[Check]) -> str | None:
    """For the moves that no repair mends."""
    if not any(check.kind == HISTORY and check.pair[1] == "test" for check in blocking):
        return None
    return (
        "Models may have been fitted on rows that are now in test, and no repair touches test. "
        "Take those rows out of it, or run with --new-lineage to forget the earlier releases."
    )


def count_moved(moves: Overlap) -> int:
    """Rows that changed sides, whether the policy blocks that or only reports it."""
    matched: dict[str, list[Indices]] = {}
    for finding in moves.findings:
        matched.setdefault(finding.later.name, []).append(finding.found.matched)
    return sum(len(np.unique(np.concatenate(rows))) for rows in matched.values())


def drop_moved(splits: Sequence[Rows], moves: Overlap) -> tuple[list[Rows], list[Rows]]:
    """Set aside the rows that changed sides. The last split is never touched."""
    kept, aside = [], []
    for rows in splits[:-1]:
        gone = np.zeros(len(rows), bool)
        for finding in (f for f in moves.blocking if f.later.name == rows.name):
            moved = np.zeros(len(rows), bool)
            moved[finding.found.matched] = True
            side, checker = finding.earlier.name.removeprefix(PAST), finding.checker
            assert isinstance(checker, ChangedSides)
            whose = "its" if checker.fact == checker.tie.fact else "a match for its"
            reason = f"history: an earlier release had {whose} {checker.column or KEY} in {side}"
            aside.append(rows.set_aside(moved & ~gone, reason)[1])
            gone |= moved
        kept.append(rows.pick(~gone))
    return [*kept, splits[-1]], aside


def unrecorded(rows: Rows, ledger: Ledger, fact: str) -> int:
    """How many of these rows the ledger does not have on their side."""
    missing = ledger.sides(rows.facts[entry_of(fact)]) & side_bit(rows.name) == 0
    return int(missing.sum()) - rows.facts[digest_of(fact)].null_count
