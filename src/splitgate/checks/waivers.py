"""Take the waived pairs out of what a check finds, and nothing else.

A check names only a row's first partner, and links only enough pairs to join a group. So where a
waiver applies, the rows are compared again. Those that no waiver names go through the check as
usual. The others are few once copies are merged, so every pair of them is listed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from splitgate.checks.protocol import Checker, Links, Matches, RowPairs
from splitgate.engine.arrays import Indices, Mask, positions
from splitgate.engine.hashing import Words, mix
from splitgate.keys.marks import fields_of, marks_of, text_waivers_of
from splitgate.keys.rows import Rows
from splitgate.keys.waivers import WaivedPairs

_NONE = np.iinfo(np.int32).max  # so that the first of several partners is their minimum


@dataclass(frozen=True)
class Marked:
    """What waivers know some rows by."""

    words: Words
    texts: Indices  # each row's text waiver, or -1

    def at(self, which: Indices) -> Marked:
        return Marked(self.words[which], self.texts[which])


@dataclass(frozen=True)
class _Named:
    """The rows that some waiver names. Copies, which match and are waived alike, share a leader."""

    rows: Indices
    leader_of: Indices  # for each of those, a place in `leaders`
    leaders: Indices  # the first row of each set of copies, ascending
    marked: Marked  # of the leaders
    others: Mask  # the rows that were looked at, and that no waiver names

    def led_by(self, leaders: Indices) -> Indices:
        return self.rows[np.isin(self.leader_of, leaders)]


class Waiving:
    """The waivers of a run, as they apply to one check between rows."""

    def __init__(self, checker: Checker) -> None:
        self.checker, self.comparison = checker, checker.comparison
        self.pairs = WaivedPairs(self.comparison.waivers, fields_of(self.comparison))
        self.used: set[str] = set()

    def _texts(self, rows: Rows) -> Indices:
        """A text waiver says nothing of a shared customer, id or time."""
        if self.checker.column:
            return np.full(len(rows), -1, np.int32)
        return text_waivers_of(rows, self.comparison)

    def mark(self, rows: Rows) -> Marked:
        return Marked(self.checker.marks(rows), self._texts(rows))

    def covers(self, ours: Marked, theirs: Marked) -> Mask:
        """For rows that match one for one, which pairs are waived."""
        covered = (ours.texts >= 0) & (ours.texts == theirs.texts)
        self.used |= {self.comparison.waivers[at].name for at in np.unique(ours.texts[covered])}
        for at, names in self.pairs.covering(ours.words, theirs.words):
            covered[at] = True
            self.used.update(names)
        return np.asarray(covered)

    def _named(self, rows: Rows, among: Mask) -> _Named:
        picked, places = rows.pick(among), positions(among)
        texts, (words, compared) = (
            self._texts(picked),
            marks_of(picked, self.comparison, self.checker.column),
        )
        is_paired = self.pairs.names_row(words)
        named = is_paired | (texts >= 0)
        alike = (mix(compared) + words * is_paired)[named]
        _, firsts, codes = np.unique(alike, return_index=True, return_inverse=True)
        leader_of, firsts = np.argsort(np.argsort(firsts))[codes], positions(named)[np.sort(firsts)]
        others = among.copy()
        others[places[named]] = False
        marked = Marked(words[firsts], texts[firsts])
        return _Named(places[named], leader_of, places[firsts], marked, others)

    def _every_pair(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        if self.checker.lists_every_pair:
            yield from self.checker.matching_pairs(earlier, later)
            return
        for row in range(len(later)):
            ours = positions(self.checker.compare(earlier, later.pick(np.array([row]))).leaking)
            yield RowPairs(ours, np.full(len(ours), row))

    def _between_leaders(
        self, earlier: Rows, ours: _Named, later: Rows, theirs: _Named
    ) -> Iterator[RowPairs]:
        """Matching pairs, by their places in `leaders`."""
        if len(ours.rows) and len(theirs.rows):
            yield from self._every_pair(earlier.pick(ours.leaders), later.pick(theirs.leaders))

    def matches(self, earlier: Rows, later: Rows, found: Matches) -> Matches:
        matched = np.zeros(len(later), bool)
        matched[found.matched] = True
        ours, theirs = self._named(earlier, found.leaking), self._named(later, matched)
        firsts = _FirstPartners(len(theirs.leaders))
        leaks, waived = np.zeros(len(ours.leaders), bool), np.zeros(len(theirs.leaders), bool)
        for pairs in self._between_leaders(earlier, ours, later, theirs):
            covered = self.covers(ours.marked.at(pairs.earlier), theirs.marked.at(pairs.later))
            kept = pairs.where(~covered)
            waived[pairs.later[covered]] = leaks[kept.earlier] = True
            firsts.add(kept.later, ours.leaders[kept.earlier], kept.similarity)
        if not waived.any():
            return found
        left, leaking = _FirstPartners(len(later)), np.zeros(len(earlier), bool)
        left.add(theirs.rows, firsts.partner[theirs.leader_of], firsts.score[theirs.leader_of])
        leaking[ours.led_by(positions(leaks))] = True
        for own, other in ((found.leaking, theirs.others), (ours.others, matched & ~theirs.others)):
            if own.any() and other.any():
                part, places = (
                    self.checker.compare(earlier.pick(own), later.pick(other)),
                    positions(own),
                )
                left.add(positions(other)[part.matched], places[part.partners], part.similarity)
                leaking[places[part.leaking]] = True
        rows = positions(left.partner != _NONE)
        scores = None if found.similarity is None else left.score[rows]
        excused = theirs.led_by(positions(waived))
        return Matches(
            rows, left.partner[rows], leaking, found.compared, scores, excused, frozenset(self.used)
        )

    def links(self, rows: Rows, links: Links) -> Links:
        linked = np.zeros(len(rows), bool)
        for starts, ends in links.blocks():
            linked[starts] = linked[ends] = True
        if not linked.any():
            return links
        named, found = self._named(rows, linked), list[RowPairs]()
        copies = np.bincount(named.leader_of)
        tied, freed = np.zeros((2, len(named.leaders)), bool)
        for listed in self._between_leaders(rows, named, rows, named):
            # A leader that matches itself stands for a pair only if it has a copy.
            pairs = listed.where((listed.earlier != listed.later) | (copies[listed.earlier] > 1))
            covered = self.covers(named.marked.at(pairs.earlier), named.marked.at(pairs.later))
            left = pairs.where(~covered)
            freed[pairs.earlier[covered]] = tied[left.earlier] = True
            starts, ends = named.leaders[left.earlier], named.leaders[left.later]
            found.append(RowPairs(starts, ends, left.similarity))
        if not freed.any():
            return links
        if len(others := positions(named.others)):
            rest = rows.pick(named.others)
            for pairs in self._every_pair(rows.pick(named.leaders), rest):
                tied[pairs.earlier] = True
                starts, ends = named.leaders[pairs.earlier], others[pairs.later]
                found.append(RowPairs(starts, ends, pairs.similarity))
            within = self.checker.links(rest)
            for table in within.pairs.tables() if within else ():
                starts, ends, *score = map(np.asarray, table.columns)
                found.append(RowPairs(others[starts], others[ends], next(iter(score), None)))
        # What ties a leader to a row ties each of its copies to that row too.
        follows = tied[named.leader_of]
        found.append(RowPairs(named.leaders[named.leader_of[follows]], named.rows[follows]))
        is_scored = "similarity" in links.pairs.columns
        kept = Links.joined([_as_links(links.by, pairs, is_scored) for pairs in found])
        return replace(kept, freed=named.led_by(positions(freed)), waivers=frozenset(self.used))


def _as_links(by: str, pairs: RowPairs, is_scored: bool) -> Links:
    starts, ends, similarity, _ = pairs.where(pairs.earlier != pairs.later)
    scores = np.ones(len(starts)) if similarity is None else similarity.astype(np.float64)
    return Links.of(by, starts, ends, scores if is_scored else None)


class _FirstPartners:
    def __init__(self, rows: int) -> None:
        self.partner, self.score = np.full(rows, _NONE, np.int32), np.zeros(rows)

    def add(self, rows: Indices, partners: Indices, scores: np.ndarray | None) -> None:
        np.minimum.at(self.partner, rows, partners.astype(np.int32))
        if scores is not None:
            is_first = self.partner[rows] == partners
            self.score[rows[is_first]] = scores[is_first]


def unwaived_matches(checker: Checker, earlier: Rows, later: Rows) -> Matches:
    """What `compare` would give if the waived pairs did not match."""
    found = checker.compare(earlier, later)
    if not checker.comparison.waivers or not len(found.matched) or checker.applies_waivers:
        return found
    return Waiving(checker).matches(earlier, later, found)


def unwaived_links(checker: Checker, rows: Rows) -> Links | None:
    """What `links` would give if the waived pairs did not match."""
    links = checker.links(rows)
    return Waiving(checker).links(rows, links) if links and checker.comparison.waivers else links
