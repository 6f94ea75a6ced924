"""The repairs that set rows aside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from splitgate.checks.equal import link_equal
from splitgate.checks.overlap import Overlap, cleared_by, find_overlap, is_blocking
from splitgate.checks.protocol import Finding
from splitgate.engine.arrays import blocks, look_up
from splitgate.engine.joins import is_first
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import FORMER_GROUP, KEY, Indices, Mask, Rows
from splitgate.splitting.groups import Groups, group_rows


@dataclass(frozen=True)
class Copies:
    """The rows that share their key with another row."""

    among: Mask  # of all the rows; the other fields are of these alone
    rows: Rows
    first: Indices  # the first row with the same key
    conflicting: Mask  # true for the first row of a key that has several labels

    @classmethod
    def of(cls, groups: Groups) -> Copies:
        among = np.zeros(len(groups.rows), bool)
        example, links = groups.rows.example, groups.links[0]
        if example != KEY or links.waivers:  # waived copies are still copies
            links = link_equal(example, groups.rows.codes(example))
        for starts, ends in links.blocks():
            among[starts] = among[ends] = True
        rows = groups.rows.pick(among)
        first, labels = rows.codes(example), rows.codes("label")
        highest, conflicting = np.full(len(rows), -1, np.int32), np.zeros(len(rows), bool)
        np.maximum.at(highest, first, labels)
        for block in blocks(len(rows)):
            keys, own = first[block], labels[block]
            conflicting[keys[(own >= 0) & (own != highest[keys])]] = True
        return cls(among, rows, first, conflicting)

    def surplus(self) -> Mask:
        """Mark all but one row of each key whose labels agree. Contents decide which stays."""
        lowest, keeper = np.full(len(self.rows), ~np.uint64(0)), np.empty_like(self.first)
        digests = self.rows.content_digests()
        np.minimum.at(lowest, self.first, digests)
        for block in reversed(list(blocks(len(digests)))):
            best = np.flatnonzero(digests[block] == lowest[self.first[block]])[::-1] + block.start
            keeper[self.first[best]] = best
        stays = look_up(self.conflicting, self.first)
        stays[keeper[is_first(self.first)]] = True
        surplus = self.among.copy()
        surplus[self.among] = ~stays
        return surplus


def collapse_duplicates(
    rows: Rows, later: Sequence[Rows], comparison: Comparison, spared: Mask | None = None
) -> tuple[Rows, Rows]:
    """Return the rows that stay and the rows set aside.

    A row that matches a `later` split or is `spared` stays, so that collapsing never hides overlap.
    """
    sound = np.ones(len(rows), bool) if spared is None else ~spared
    for other in later:
        for finding in find_overlap([rows, other], comparison, is_blocking, inputs=False).findings:
            sound &= ~finding.found.leaking
    surplus, former = np.zeros(len(rows), bool), np.full(len(rows), -1, np.int32)
    if len(candidates := rows.pick(sound)):
        groups = group_rows(candidates, comparison)
        surplus[sound] = leaving = Copies.of(groups).surplus()
        thinned = np.zeros(groups.count, bool)
        thinned[groups.of_row[leaving]] = True
        former[sound] = np.where(look_up(thinned, groups.of_row), groups.of_row, -1)
    ties = rows.attributes.any.beside(lambda span: pa.array(former[span], mask=former[span] < 0))
    rows = rows.with_attribute(FORMER_GROUP, ties)
    return rows.set_aside(surplus, "duplicate: another row has this key and label")


def drop_from_train(
    splits: list[Rows], comparison: Comparison, known: Overlap
) -> tuple[list[Rows], list[Rows]]:
    """Set aside every row that matches a later split. The last split is never touched.

    Later splits are mended first, so that no train row goes for a holdout row that goes too.
    `known` is the overlap of these splits, of which some rows may have been set aside since.
    """
    kept, aside = list(splits), []
    for position in reversed(range(len(kept) - 1)):
        for later in reversed(kept[position + 1 :]):
            rows = kept[position]
            if not len(rows) or not len(later):
                continue
            gone = np.zeros(len(rows), bool)
            for finding in _blocking_findings(rows, later, comparison, known):
                leaking = finding.found.leaking
                kind, shared = finding.checker.kind, finding.checker.column or "key"
                reason = f"overlap: {kind} match with {later.name} on {shared}"
                aside.append(rows.set_aside(leaking & ~gone, reason)[1])
                gone |= leaking
            kept[position] = rows.pick(~gone)
    return kept, aside


def _blocking_findings(
    rows: Rows, later: Rows, comparison: Comparison, known: Overlap
) -> Sequence[Finding]:
    """Rows only leave, so a split that is as long as it was is the same split."""
    same = [f for f in known.blocking if (f.earlier.name, f.later.name) == (rows.name, later.name)]
    if same and (len(same[0].earlier), len(same[0].later)) == (len(rows), len(later)):
        return same
    cleared = cleared_by(known.checks)
    return find_overlap(
        [rows, later], comparison, is_blocking, inputs=False, cleared=cleared
    ).findings
