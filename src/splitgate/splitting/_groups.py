"""Tie rows into groups: equal keys and shared group values, directly or by a chain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from splitgate.keys._rows import FORMER_GROUP, KEY, Indices, Mask, Rows, group_tie

_LISTED = 10


@dataclass(frozen=True)
class Groups:
    """Groups are numbered in the order of their digests, whatever the order of the rows."""

    of_row: Indices
    digests: NDArray[np.bytes_]

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.of_row, minlength=len(self.digests))


@dataclass(frozen=True)
class LargeGroup:
    rows: int
    first_row: str
    tied_by: tuple[str, ...]


@dataclass(frozen=True)
class LabelConflict:
    rows: int
    first_rows: tuple[str, ...]
    labels: int


@dataclass(frozen=True)
class GroupReport:
    rows: int
    groups: int
    duplicate_rows: int  # rows beyond the first of each key
    duplicated_keys: int
    conflicting_keys: int
    largest_groups: tuple[LargeGroup, ...]
    label_conflicts: tuple[LabelConflict, ...]


def _ties(rows: Rows) -> Iterator[tuple[str, str]]:
    """Yield each fact that ties rows together, with the name that users know it by."""
    yield KEY, "equal keys"
    yield FORMER_GROUP, "collapsed duplicates"
    for fact in rows.facts.column_names:
        if fact.startswith(group_tie("")):
            yield fact, fact.removeprefix(group_tie(""))


def group_rows(rows: Rows) -> Groups:
    starts, ends = [], []
    for fact, _ in _ties(rows):
        codes = rows.codes(fact)
        tied = np.flatnonzero(codes >= 0)
        # One link a row, to one row with the same value, keeps the cost linear in a group's size.
        hub = np.empty(len(rows), np.int64)
        hub[codes[tied]] = tied
        starts.append(tied)
        ends.append(hub[codes[tied]])
    start, end = np.concatenate(starts), np.concatenate(ends)
    links = coo_array((np.ones(len(start), bool), (start, end)), shape=(len(rows), len(rows)))
    count, component = connected_components(links, directed=False)

    digests = _row_digests(rows)
    by_digest = np.argsort(digests, kind="stable")
    first = np.sort(np.unique(component[by_digest], return_index=True)[1])
    number = np.empty(count, np.int64)
    number[component[by_digest[first]]] = np.arange(count)
    return Groups(number[component], digests[by_digest[first]])


def _row_digests(rows: Rows) -> NDArray[np.bytes_]:
    keys = pc.fill_null(rows.facts[KEY], bytes(16)).combine_chunks()
    digests = np.frombuffer(keys.buffers()[1], "S16", len(keys), keys.offset * 16).copy()
    blank = np.flatnonzero(np.asarray(pc.is_null(rows.facts[KEY])))
    digests[blank] = rows.content_digests(blank)
    return digests


def describe_group(rows: Rows, groups: Groups, group: int) -> LargeGroup:
    members = np.flatnonzero(groups.of_row == group)
    tied_by = []
    for fact, name in _ties(rows):
        values = rows.facts[fact].take(members).drop_null()
        if pc.count_distinct(values).as_py() < len(values):
            tied_by.append(name)
    return LargeGroup(len(members), rows.describe(members[0]), tuple(tied_by))


def _labels_per_key(rows: Rows, keys: Indices) -> Indices:
    labels = rows.codes("label")
    known = (keys >= 0) & (labels >= 0)
    pairs = np.unique(keys[known] * len(rows) + labels[known])
    return np.bincount(pairs // len(rows), minlength=keys.max() + 1)


def report_groups(rows: Rows) -> GroupReport:
    groups, keys = group_rows(rows), rows.codes(KEY)
    copies = np.bincount(keys[keys >= 0])
    labels = _labels_per_key(rows, keys)
    sizes = groups.sizes
    largest = [g for g in np.argsort(-sizes, kind="stable")[:_LISTED] if sizes[g] > 1]
    conflicting = np.flatnonzero(labels > 1)
    worst = conflicting[np.argsort(-copies[conflicting], kind="stable")[:_LISTED]]
    return GroupReport(
        rows=len(rows),
        groups=len(sizes),
        duplicate_rows=int((copies - 1).sum()),
        duplicated_keys=int((copies > 1).sum()),
        conflicting_keys=len(conflicting),
        largest_groups=tuple(describe_group(rows, groups, group) for group in largest),
        label_conflicts=tuple(
            LabelConflict(
                int(copies[key]),
                tuple(rows.describe(i) for i in np.flatnonzero(keys == key)[:_LISTED]),
                int(labels[key]),
            )
            for key in worst
        ),
    )


def surplus_copies(rows: Rows) -> Mask:
    """Mark all but one row of each key whose labels agree. Contents decide which one stays."""
    keys = rows.codes(KEY)
    repeated = (np.bincount(keys[keys >= 0]) > 1) & (_labels_per_key(rows, keys) <= 1)
    copies = np.flatnonzero(np.isin(keys, np.flatnonzero(repeated)))
    copies = copies[np.lexsort((rows.content_digests(copies), keys[copies]))]
    surplus = np.zeros(len(rows), bool)
    surplus[copies[1:][np.diff(keys[copies]) == 0]] = True
    return surplus
