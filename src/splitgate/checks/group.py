"""Groups: rows of two splits with the same value in a group column, such as one patient's."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from splitgate.checks.equal import EqualValues
from splitgate.checks.pairs import joint_codes, pairs_sharing
from splitgate.checks.protocol import Checker, Control, Kind, Links, Matches, RowPairs, plant
from splitgate.checks.rounded import RoundedValues
from splitgate.engine.arrays import positions
from splitgate.engine.frame import Column, kept_column
from splitgate.engine.joins import first_equal, join_equal
from splitgate.keys.comparison import Comparison
from splitgate.keys.identifiers import list_items
from splitgate.keys.precision import needs_search
from splitgate.keys.rows import Indices, Rows, group_tie
from splitgate.keys.rules import ColumnRule

ItemsOf = Callable[[pa.ChunkedArray], tuple[Indices, Column]]


@dataclass(frozen=True, kw_only=True)
class SharedItems(Checker):
    """Matches rows that share an item. The time is linear however many rows share one."""

    @abstractmethod
    def items(self, rows: Rows) -> tuple[Indices, Column]:
        """The row of each item, ascending, and the items."""

    @staticmethod
    def _owned(column: Column, items_of: ItemsOf) -> tuple[Indices, Column]:
        parts = list(column.each(items_of))
        owners = [own + start for (own, _), start in zip(parts, column.starts, strict=False)]
        return np.concatenate(owners), Column.joined([items for _, items in parts])

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        (ours, our_items), (theirs, their_items) = self.items(earlier), self.items(later)
        leaking, partners = np.zeros(len(earlier), bool), np.full(len(later), len(earlier))
        if len(ours) and len(theirs):
            shared, first = join_equal(our_items, their_items)
            leaking[ours[shared]] = True
            np.minimum.at(partners, theirs[first >= 0], ours[first[first >= 0]])
        matched = positions(partners < len(earlier))
        compared = len(np.unique(ours)), len(np.unique(theirs))
        return Matches(matched, partners[matched].astype(np.int32), leaking, compared)

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        (ours, our_items), (theirs, their_items) = self.items(earlier), self.items(later)
        own, other = joint_codes(our_items, their_items)
        return pairs_sharing((ours, own), (theirs, other))

    def links(self, rows: Rows) -> Links:
        owners, items = self.items(rows)
        firsts = owners[first_equal(items)] if len(owners) else owners
        return Links.of(self.tied_by, firsts[firsts != owners], owners[firsts != owners])


@dataclass(frozen=True, kw_only=True)
class SharedMembers(SharedItems):
    """Matches rows whose lists in a group column, such as a paper's authors, share an item."""

    rule: ColumnRule

    def items(self, rows: Rows) -> tuple[Indices, Column]:
        return self._owned(rows.cells[self.rule.name], partial(_items_of, self.rule))

    def controls(self, rows: Rows) -> Iterator[Control]:
        earlier, later = (
            plant(self.comparison, {self.rule.name: lists})
            for lists in ([["ann", "bo"]], [["cy", "BO"], ["cy", "di"]])
        )
        yield Control("a list with one shared item, and one with none", earlier, later, (0,))


def _items_of(rule: ColumnRule, cells: pa.ChunkedArray) -> tuple[Indices, Column]:
    owners, items = list_items(cells, marks_are_null=rule.marks_are_null)
    return owners, kept_column(items)


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    for rule in comparison.groups:
        named = comparison, GROUP.name, comparison.policy.group.action, rule.name
        if rule.lists:
            yield SharedMembers(*named, rule=rule, always_ties=True)
        else:
            search = RoundedValues if needs_search(rule.grids, rule.float_bits) else EqualValues
            yield search(*named, group_tie(rule.name), (rule,), always_ties=True)


GROUP = Kind("group", _checkers, required=lambda columns: columns.group)
