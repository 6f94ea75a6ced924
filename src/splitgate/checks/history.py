"""The history check: a key or a group value that an earlier release had on another side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.ledger import PAST, Ledger, entry_of, extended, like, looked_up
from splitgate.checks.overlap import Overlap, run_checks
from splitgate.checks.protocol import (
    Check,
    Checker,
    Control,
    Finding,
    Kind,
    Matches,
    Outside,
    Pair,
    last_row_with,
)
from splitgate.checks.waived_moves import marks_in_history, without_waived_moves
from splitgate.engine.arrays import Indices, Mask, look_up, positions
from splitgate.engine.frame import Frame
from splitgate.engine.hashing import Words
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, ties_of, with_digests
from splitgate.keys.rows import KEY, SPLITS, Rows, digest_of, side_bit
from splitgate.policy import Policy


@dataclass(frozen=True, kw_only=True)
class ChangedSides(Checker):
    tie: Tie
    outside: Outside
    attribute: str  # of the ledger: the tie's own, or that of the rows that resemble it

    applies_waivers = True

    def marks(self, rows: Rows) -> Words:
        return marks_in_history(self, rows, is_past=rows.name.startswith(PAST))

    def without_waived(self, finding: Finding, splits: Sequence[Rows]) -> Matches:
        side, own = finding.earlier.name.removeprefix(PAST), finding.later.name
        there = [rows for rows in splits if side in _own_sides(rows.name, self.outside)]
        ledger, sides = self.outside.ledgers[self.attribute], _own_sides(own, self.outside)
        return without_waived_moves(finding, self.attribute, ledger, sides, there)

    def pairs(self, splits: Sequence[Rows]) -> Iterator[tuple[Rows, Rows]]:
        for rows in splits:
            for side in _other_sides(rows.name, self.outside):
                yield _past(self.outside.ledgers[self.attribute], side), rows

    def why_set_aside(self, finding: Finding) -> str:
        whose = "its" if self.attribute == self.tie.attribute else "a match for its"
        side = finding.earlier.name.removeprefix(PAST)
        return f"{self.kind}: an earlier release had {whose} {self.column or KEY} in {side}"

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        # Two keys that share a digest were put on two sides by one release, or by none.
        own = _own_sides(later.name, self.outside) if self.attribute == KEY else ()
        test = partial(_was_on, earlier.name.removeprefix(PAST), own)
        there = np.concatenate([*earlier.attributes.select(SPLITS).each(test), [False]])
        entries = later.attributes[entry_of(self.attribute)].gather(np.asarray, np.int32)
        matched = positions(look_up(there, entries))
        leaking = np.zeros(len(earlier), bool)
        leaking[entries[matched]] = True
        compared = (
            int(there.sum()),
            len(later) - later.attributes[digest_of(self.tie.attribute)].null_count,
        )
        return Matches(matched, entries[matched], leaking, compared)

    def controls(self, rows: Rows) -> Iterator[Control]:
        if last := last_row_with(rows, digest_of(self.tie.attribute)):
            ledgers = extended({}, [self.tie], [replace(last, name="test")], 1)
            again, _ = with_digests(self.comparison.index("train", last.cells), [self.tie])
            (later,) = looked_up([again], ledgers)
            later = later.with_attribute(
                entry_of(self.attribute), later.attributes[entry_of(self.tie.attribute)]
            )
            for side, expected in (("test", (0,)), ("holdout", ())):
                past = _past(ledgers[self.tie.attribute], side)
                yield Control("a row that was in test before", past, later, expected)


def _own_sides(name: str, outside: Outside) -> tuple[str, ...]:
    return ("train", "holdout") if name == "train" and outside.holdout_to_come else (name,)


def _other_sides(name: str, outside: Outside) -> list[str]:
    sides = SPLITS[: SPLITS.index(name)] if outside.rows_age else SPLITS
    return [side for side in sides if side not in _own_sides(name, outside)]


def _was_on(side: str, own: Sequence[str], entries: pa.Table) -> Mask:
    since = np.asarray(entries[side])
    return np.asarray(np.all([since > 0, *(since != entries[name] for name in own)], axis=0))


def _past(ledger: Ledger, side: str) -> Rows:
    """The ledger as rows, of which only the side and the version are known."""
    like, nothing = ledger.entries.any, pa.scalar(None, pa.large_string())
    unknown = {attribute: like.repeat(nothing) for attribute in ("row", "id", "label")}
    source = ledger.entries[side].view(partial(_source, side))
    attributes = Frame({**ledger.entries.columns, **unknown, "source": source})
    return Rows(PAST + side, ledger.entries.select(["digest"]), attributes)


def _source(side: str, versions: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(f"{side} of v", versions.cast(pa.string()), "")


def binding_ties(comparison: Comparison) -> list[Tie]:
    """The ties that hold a row to its side.

    Ids are often reused, so they bind only if their check blocks, and never in revision 1.
    """
    ids_bind = comparison.policy.id.action == "block" and comparison.revision > 1
    return [tie for tie in ties_of(comparison) if tie.attribute != "id" or ids_bind]


def _is_reported_group(tie: Tie, policy: Policy) -> bool:
    return tie.attribute not in (KEY, "id") and policy.group.action == "report"


def _checkers(comparison: Comparison, outside: Outside) -> Iterator[Checker]:
    policy = comparison.policy
    for tie in binding_ties(comparison):
        action = "report" if _is_reported_group(tie, policy) else policy.history.action
        for attribute in filter(outside.ledgers.__contains__, (tie.attribute, like(tie.attribute))):
            yield ChangedSides(
                comparison,
                HISTORY.name,
                action,
                tie.column,
                tie=tie,
                outside=outside,
                attribute=attribute,
            )


def _pairs(splits: Sequence[str], outside: Outside) -> Iterator[Pair]:
    for name in splits if outside.continues_lineage else ():
        yield from ((PAST + side, name) for side in _other_sides(name, outside))


def _advice(blocking: Sequence[Check]) -> str | None:
    if not any(check.kind == HISTORY.name and check.pair[1] == "test" for check in blocking):
        return None
    return (
        "Models may have been fitted on rows that are now in test, and no repair touches test. "
        "Take those rows out of it, or run with --new-lineage to forget the earlier releases."
    )


def find_moves(splits: Sequence[Rows], comparison: Comparison, outside: Outside) -> Overlap:
    """Run this check alone, for which the rows need only their digests and their entries."""
    return run_checks(list(_checkers(comparison, outside)), splits)


def count_moved(moves: Overlap) -> int:
    """Count the rows that changed sides, whether the policy blocks that or only reports it."""
    matched: dict[str, list[Indices]] = {}
    for finding in moves.findings:
        matched.setdefault(finding.later.name, []).append(finding.found.matched)
    return sum(len(np.unique(np.concatenate(rows))) for rows in matched.values())


def unrecorded(rows: Rows, ledger: Ledger, attribute: str) -> int:
    """How many of these rows the ledger does not have on their side."""
    missing = ledger.sides(rows.attributes[entry_of(attribute)]) & side_bit(rows.name) == 0
    return int(missing.sum()) - rows.attributes[digest_of(attribute)].null_count


HISTORY = Kind(
    "history",
    required=lambda columns: (None, *columns.group),
    advice=_advice,
    outside_checkers=_checkers,
    outside_pairs=_pairs,
)
