"""Waivers in the history check, whose earlier side is a ledger of digests and not rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from splitgate.checks.ledger import PAST, Ledger, entry_of, like
from splitgate.checks.protocol import Checker, Finding, Matches
from splitgate.engine.arrays import Indices, positions
from splitgate.engine.hashing import Words
from splitgate.keys.comparison import Comparison
from splitgate.keys.marks import fields_of, marks_of, marks_of_bytes, text_waivers_of
from splitgate.keys.rows import KEY, Rows, side_bit
from splitgate.keys.waivers import OF_KEY, WaivedPairs


def _is_stored(rows: Rows) -> bool:
    """Whether `verify` has read these rows, with only what their digests are made of."""
    return "label" not in rows.attributes.columns


def _as_known(comparison: Comparison, rows: Rows) -> Comparison:
    return replace(comparison, label=None) if _is_stored(rows) else comparison


def marks_in_history(checker: Checker, rows: Rows, *, is_past: bool) -> Words:
    """A row has the mark that it has among the splits. An entry is known by its side and digest."""
    if is_past:
        digests = rows.cells["digest"].load().to_pylist()
        return marks_of_bytes(rows.name.encode() + (d or b"") for d in digests) & np.uint64(OF_KEY)
    comparison = _as_known(checker.comparison, rows)
    if _is_stored(rows):
        rows = comparison.index(rows.name, rows.cells)
    return marks_of(rows, comparison, checker.column).words


def without_waived_moves(
    finding: Finding, attribute: str, ledger: Ledger, own: Sequence[str], there: Sequence[Rows]
) -> Matches:
    """The later rows are on the sides `own`, and `there` are those now on the side that they match.

    A move is waived by its own id, and by a text waiver of its key. A waived pair of rows covers
    it too: once its value has been published on both sides, and else if it is the key that the
    other row of the pair has on that side. Not a group value, which stands for rows that have left.
    """
    checker, found = finding.checker, replace(finding.found, waivers=ledger.waivers)
    if not checker.comparison.waivers or not len(found.matched):
        return found
    comparison, matched = _as_known(checker.comparison, finding.later), found.matched
    later = finding.later.pick(np.isin(np.arange(len(finding.later)), matched))
    covers: dict[int, list[str]] = {}
    if attribute == KEY:
        texts = text_waivers_of(later, comparison)
        covers = {at: [comparison.waivers[texts[at]].name] for at in positions(texts >= 0).tolist()}
    if pairs := WaivedPairs(comparison.waivers, fields_of(comparison)):
        marks = checker.marks(later)
        named = positions(pairs.names_row(marks))
        for at, names in _by_pairs(finding, pairs, marks, named, attribute, ledger, own, there):
            covers.setdefault(at, []).extend(names)
    if not covers:
        return found
    kept, leaking = np.ones(len(matched), bool), np.zeros_like(found.leaking)
    kept[list(covers)] = False
    leaking[found.partners[kept]] = True
    used = ledger.waivers.union(*covers.values())
    # Of two published rows, only the one that came later counts as waived.
    since = ledger.versions(finding.earlier.name.removeprefix(PAST))[found.partners]
    ours = [ledger.versions(side)[found.partners] for side in own]
    excused = matched[~kept & ~np.any([(first > 0) & (first <= since) for first in ours], axis=0)]
    return Matches(
        matched[kept], found.partners[kept], leaking, found.compared, None, excused, used
    )


def _by_pairs(
    finding: Finding,
    pairs: WaivedPairs,
    marks: Words,
    named: Indices,
    attribute: str,
    ledger: Ledger,
    own: Sequence[str],
    there: Sequence[Rows],
) -> Iterator[tuple[int, list[str]]]:
    if not len(named):
        return
    checker, entries = finding.checker, finding.found.partners[named]
    for at, names in pairs.covering(checker.marks(finding.earlier.pick(entries)), marks[named]):
        yield int(named[at]), names
    if attribute.startswith(like("")):  # which was worked out without the waived pairs
        return
    sides = ledger.sides(finding.later.attributes[entry_of(attribute)])[finding.found.matched]
    is_settled = sides[named] & sum(map(side_bit, own)) > 0
    # In a stored release, the other row of the pair may have been erased since.
    for at in named[is_settled | (attribute == KEY and _is_stored(finding.later))].tolist():
        yield at, pairs.of_row(int(marks[at]))
    for rows in there if attribute == KEY else ():
        held = rows.attributes[entry_of(KEY)].gather(np.asarray, np.int32)
        if (wanted := np.isin(held, entries)).any():
            partners = set(zip(held[wanted], checker.marks(rows.pick(wanted)), strict=True))
            by_entry: dict[int, list[int]] = {}
            for entry, mark in partners:
                if pairs.of_row(int(mark)):
                    by_entry.setdefault(int(entry), []).append(int(mark))
            for at, entry in zip(named.tolist(), entries.tolist(), strict=True):
                for mark in by_entry.get(entry, ()):
                    if names := pairs.of_pair(mark, int(marks[at])):
                        yield at, names
