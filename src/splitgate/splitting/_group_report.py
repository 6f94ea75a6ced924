"""Report duplicates, label conflicts, and the largest groups with what holds them together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components

from splitgate.keys._rows import KEY, Indices, Mask, Rows
from splitgate.leaks._finding import Links
from splitgate.splitting._groups import Groups, as_graph, labels_per_key

_LISTED = 10


@dataclass(frozen=True)
class Tie:
    by: str  # a group column, or a kind of match
    links: int
    largest_piece_without: int  # rows of the group that would still hold together


@dataclass(frozen=True)
class Link:
    start: str
    end: str
    by: str
    similarity: float | None


@dataclass(frozen=True)
class LargeGroup:
    rows: int
    first_row: str
    tied_by: tuple[Tie, ...]
    chain: tuple[Link, ...]  # the first links on the way between two of its most distant rows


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


def report_groups(rows: Rows, groups: Groups) -> GroupReport:
    keys, sizes = rows.codes(KEY), groups.sizes
    copies, labels = np.bincount(keys[keys >= 0]), labels_per_key(rows, keys)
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


def describe_group(rows: Rows, groups: Groups, group: int) -> LargeGroup:
    members = np.flatnonzero(groups.of_row == group)
    inside = [
        _within(links, groups.of_row[links.starts] == group, members) for links in groups.links
    ]
    inside = [links for links in inside if len(links.starts)]
    ties = []
    for links in inside:
        others = as_graph([other for other in inside if other is not links], len(members))
        pieces = connected_components(others, directed=False)[1]
        ties.append(Tie(links.by, len(links.starts), int(np.bincount(pieces).max())))
    chain = [
        Link(rows.describe(members[a]), rows.describe(members[b]), *_tie_between(inside, a, b))
        for a, b in pairwise(_long_path(inside, len(members))[: _LISTED + 1])
    ]
    return LargeGroup(len(members), rows.describe(members[0]), tuple(ties), tuple(chain))


def _within(links: Links, kept: Mask, members: Indices) -> Links:
    """The kept links, between positions in `members`."""
    starts, ends = (np.searchsorted(members, rows[kept]) for rows in (links.starts, links.ends))
    similarity = None if links.similarity is None else links.similarity[kept]
    return replace(links, starts=starts, ends=ends, similarity=similarity)


def _long_path(links: list[Links], rows: int) -> list[int]:
    graph = as_graph(links, rows)
    far = breadth_first_order(graph, 0, directed=False)[0][-1]
    order, before = breadth_first_order(graph, far, directed=False)
    path = [int(order[-1])]
    while before[path[-1]] >= 0:
        path.append(int(before[path[-1]]))
    return path


def _tie_between(ties: list[Links], a: int, b: int) -> tuple[str, float | None]:
    return next(
        (links.by, None if links.similarity is None else round(float(links.similarity[at]), 4))
        for links in ties
        for at in np.flatnonzero(np.isin(links.starts, (a, b)) & np.isin(links.ends, (a, b)))
    )
