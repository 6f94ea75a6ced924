"""Tie rows into groups: by group values and by every blocking match, directly or by a chain."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from splitgate.checks.equal import link_equal
from splitgate.checks.protocol import Checker, Links
from splitgate.checks.registry import checkers
from splitgate.checks.union_find import number_components, unite
from splitgate.checks.waivers import unwaived_links
from splitgate.engine.arrays import look_up, tally, valid
from splitgate.engine.hashing import Words
from splitgate.engine.pieces import free
from splitgate.keys.comparison import Comparison
from splitgate.keys.fingerprints import first_words
from splitgate.keys.rows import FORMER_GROUP, KEY, Indices, Mask, Rows


@dataclass(frozen=True)
class Groups:
    """Groups are numbered in the order of their first rows."""

    rows: Rows
    of_row: Indices
    count: int
    links: tuple[Links, ...] = ()  # equal keys first
    freed: Mask | None = None  # the rows that a waiver keeps from being tied to their match

    @property
    def waivers(self) -> frozenset[str]:
        return frozenset(name for links in self.links for name in links.waivers)

    def free_links(self) -> None:
        """Give their scratch back, once nothing is left to ask what ties a group."""
        free(piece for links in self.links for piece in links.pairs.any.pieces)

    def sizes(self) -> Indices:
        return tally(self.of_row, self.count)

    def marks(self) -> Words:
        """A number for each group that its contents decide, whatever the order of the rows."""
        marks, keys = np.full(self.count, ~np.uint64(0)), self.rows.attributes[KEY]
        for span, words in zip(keys.spans, keys.each(first_words), strict=True):
            tied = slice(None) if self.freed is None else ~self.freed[span]
            np.minimum.at(marks, self.of_row[span][tied], words[tied])
        if keys.null_count or self.freed is not None:  # then a key may be in several groups
            loose = ~keys.gather(valid, bool) | (False if self.freed is None else self.freed)
            if loose.any():
                np.minimum.at(marks, self.of_row[loose], self.rows.pick(loose).content_digests())
        return marks

    def by_contents(self) -> Indices:
        """Each row's group, with the groups numbered in the order of their marks."""
        return np.argsort(np.argsort(self.marks(), kind="stable"))[self.of_row]

    def among(self, which: Mask) -> Groups:
        """The same groups, for some of the rows."""
        own = self.of_row[which]
        present = tally(own, self.count) > 0
        numbers = np.cumsum(present, dtype=np.int32) - 1
        freed = None if self.freed is None else self.freed[which]
        return Groups(self.rows.pick(which), look_up(numbers, own), int(present.sum()), (), freed)


def tying_checkers(rows: Rows, comparison: Comparison) -> list[Checker]:
    """Values that history cannot tell apart must be on one side, so digests tie where they are."""
    return [checker.as_remembered(rows) for checker in checkers(comparison) if checker.ties]


def group_rows(rows: Rows, comparison: Comparison) -> Groups:
    tying = tying_checkers(rows, comparison)
    links, freed = list(filter(None, (unwaived_links(checker, rows) for checker in tying))), None
    if waived := [tie.freed for tie in links if tie.freed is not None]:
        freed = np.zeros(len(rows), bool)
        freed[np.concatenate(waived)] = True
    if rows.attributes[FORMER_GROUP].null_count < len(rows):
        links.append(link_equal("collapsed duplicates", rows.codes(FORMER_GROUP)))
    edges = (block for tie in links for block in tie.blocks())
    return Groups(rows, *components(len(rows), edges), tuple(links), freed)


def components(rows: int, edges: Iterable[tuple[Indices, Indices]]) -> tuple[Indices, int]:
    """Each row's component, and how many there are."""
    parents = np.arange(rows, dtype=np.int32)
    for starts, ends in edges:
        unite(parents, np.asarray(starts, np.int32), np.asarray(ends, np.int32))
    return parents, number_components(parents)
