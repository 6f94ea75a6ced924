"""Match a run's rows with those of earlier releases, by the checks that digests cannot answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from splitgate.checks.protocol import Checker, run_controls
from splitgate.checks.registry import checkers
from splitgate.engine.arrays import Indices, as_arrow, look_up
from splitgate.engine.frame import Frame
from splitgate.inputs.input import DateOrder
from splitgate.inputs.stack import stack
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import DIGEST, Tie
from splitgate.keys.rows import KEY, SPLITS, Rows, join_rows
from splitgate.releases.ledger import NEVER, Ledger, entry_of, like, part_of
from splitgate.releases.recall import Archive, as_input, settle_together
from splitgate.releases.versions import DamagedReleaseError


def find_resemblances(
    splits: Sequence[Rows],
    tie: Tie,
    ledger: Ledger,
    comparison: Comparison,
    archive: Archive,
    order: DateOrder | None,
) -> tuple[list[Rows], Ledger] | None:
    """A ledger of the rows that resemble a published one, and the rows with their entries in it.

    It has the first version in which each side held such a row, and is never stored. A row that
    the run still has stands for its published self, so only the rows that have left are read.
    """
    asked = _loose_checkers(comparison, tie)
    if not len(ledger) or not (asked or _may_be_rounded(tie)):
        return None
    entries = [rows.facts[entry_of(tie.fact)].gather(np.asarray, np.int32) for rows in splits]
    departed = np.ones(len(ledger) + 1, bool)
    for own in entries:
        departed[own] = False
    recovered = archive.recover(tie, ledger, departed[:-1])
    ours = [as_input(r.name, r.cells.select(tie.names), tie.rules, order) for r in splits]
    if asked and recovered.damage:
        cause = f"the {asked[0].kind} check reads its removed rows for as long as it blocks"
        raise DamagedReleaseError(f"{recovered.damage} ({cause})")
    if any(_has_floats(c.type) for found in ours for c in found.table.columns.values()):
        recovered.require_all()
    if not asked and not recovered.inputs:
        return None
    inputs = [*ours, *recovered.inputs]
    joint = replace(settle_together(tie, inputs, comparison.policy), stock=comparison.stock)
    if not (loose := _loose_checkers(joint, tie)):
        return None
    whole = joint.index("published", stack([found.table for found in inputs])[0])
    entry, count = np.concatenate([*entries, *recovered.entries]), sum(map(len, splits))
    rows = whole.pick(np.arange(len(whole)) < count)
    run_controls(loose, rows)

    published = {side: look_up(np.append(ledger.versions(side), 0), entry) for side in SPLITS}
    arrived = look_up(np.append(ledger.first_versions(), NEVER), entry[:count])
    found = {}
    for side, since in published.items():
        first = _first_match(loose, whole, since, rows)
        # Of two published rows that match, the one that came later is the leak. Those that came
        # together, under a laxer policy, are left to the checks within the release.
        found[side] = np.where((first < arrived) & (since[:count] == 0), first, 0).astype(np.int32)
    matched = np.any(list(found.values()), axis=0)
    table = {side: as_arrow(versions[matched]) for side, versions in found.items()}
    resembling = Ledger(Frame.of(pa.table({"digest": pa.nulls(matched.sum(), DIGEST), **table})))
    places = np.where(matched, np.cumsum(matched) - 1, -1).astype(np.int32)
    return list(_with_entries(splits, like(tie.fact), places)), resembling


def _loose_checkers(comparison: Comparison, tie: Tie) -> list[Checker]:
    return [
        checker
        for checker in checkers(comparison)
        if checker.action == "block" and checker.ties and not checker.by_digest
        if checker.column == tie.column
    ]


def _may_be_rounded(tie: Tie) -> bool:
    """A group column keeps its numbers as text."""
    return tie.fact != KEY or any(rule.kind not in ("text", "bytes") for rule in tie.rules)


def _has_floats(stored: pa.DataType) -> bool:
    fields = (stored.field(number).type for number in range(stored.num_fields))
    return bool(pa.types.is_floating(stored)) or any(map(_has_floats, fields))


def _first_match(loose: Sequence[Checker], whole: Rows, since: Indices, rows: Rows) -> Indices:
    """For each of the rows, the first version that published a match for it."""
    first, numbers = np.full(len(rows), NEVER, np.int32), np.unique(since[since > 0])
    if not len(numbers):
        return first
    # Oldest first, since a check names the first row that matches.
    masks = [since == number for number in numbers]
    earlier = join_rows("published", [whole.pick(mask) for mask in masks])
    versions = np.repeat(numbers, [mask.sum() for mask in masks])
    for checker in loose:
        found = checker.compare(earlier, rows)
        first[found.matched] = np.minimum(first[found.matched], versions[found.partners])
    return first


def _with_entries(splits: Sequence[Rows], fact: str, places: Indices) -> Iterator[Rows]:
    for rows, own in zip(splits, np.split(places, np.cumsum([*map(len, splits)])), strict=False):
        yield rows.with_fact(entry_of(fact), rows.facts.any.beside(partial(part_of, own)))
