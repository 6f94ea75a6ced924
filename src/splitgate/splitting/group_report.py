"""Report duplicates, label conflicts, and the largest groups with what holds them together."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from splitgate.checks.protocol import Links
from splitgate.engine.arrays import blocks, positions, tally
from splitgate.keys.rows import Indices
from splitgate.splitting.groups import Groups, components
from splitgate.splitting.repair import Copies

_LISTED = 10
_LONGEST_TRACED = 1_000_000  # rows of a group whose chain is still worked out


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
    group_sizes: dict[str, int]  # groups by their rows, in ranges such as "3-4"


def report_groups(groups: Groups) -> GroupReport:
    sizes = groups.sizes()
    leading, by_size = _largest(sizes), _by_size(sizes)
    del sizes  # it is as long as the rows
    largest = tuple(describe_group(groups, group) for group in leading)
    copies = Copies.of(groups)
    counts = tally(copies.first, len(copies.rows))
    keys = int(np.count_nonzero(counts))
    counts *= copies.conflicting
    return GroupReport(
        rows=len(groups.rows),
        groups=groups.count,
        duplicate_rows=len(copies.rows) - keys,
        duplicated_keys=keys,
        conflicting_keys=int(np.count_nonzero(counts)),
        largest_groups=largest,
        label_conflicts=tuple(_conflict(copies, first) for first in _largest(counts)),
        group_sizes=by_size,
    )


def _by_size(sizes: Indices) -> dict[str, int]:
    """Each range reaches twice as far as the one before."""
    found = np.zeros(64, np.int64)
    for block in blocks(len(sizes)):
        found += np.bincount(np.frexp(sizes[block] - 1)[1], minlength=len(found))
    return {
        f"{2 ** (power - 1) + 1}-{2**power}" if power > 1 else str(power + 1): int(found[power])
        for power in np.flatnonzero(found).tolist()
    }


def _largest(sizes: Indices) -> list[int]:
    """The places of the largest few sizes above 1."""
    best = np.empty(0, np.int64)
    for block in blocks(len(sizes)):
        floor = sizes[best[-1]] if len(best) == _LISTED else 1
        best = np.concatenate([best, np.flatnonzero(sizes[block] > floor) + block.start])
        best = best[np.argsort(-sizes[best], kind="stable")[:_LISTED]]
    return list(best.tolist())


def _conflict(copies: Copies, first: int) -> LabelConflict:
    rows = copies.rows.pick(copies.first == first)
    shown = tuple(rows.describe(row) for row in range(min(len(rows), _LISTED)))
    return LabelConflict(len(rows), shown, len(rows.attributes["label"].counts))


def describe_group(groups: Groups, group: int) -> LargeGroup:
    is_member, rows = groups.of_row == group, groups.rows
    members = positions(is_member)
    inside = [
        Links(tie.by, tie.pairs.filter(np.concatenate([is_member[s] for s, _ in tie.blocks()])))
        for tie in groups.links
    ]
    inside = [links for links in inside if len(links.pairs)]
    ties = []
    for links in inside:
        others = (block for other in inside if other is not links for block in other.blocks())
        edges = ((np.searchsorted(members, a), np.searchsorted(members, b)) for a, b in others)
        pieces = tally(*components(len(members), edges))
        ties.append(Tie(links.by, len(links.pairs), int(pieces.max())))
    path = _long_path(inside, members) if 1 < len(members) <= _LONGEST_TRACED else []
    chain = [
        Link(rows.describe(a), rows.describe(b), *_tie_between(inside, a, b))
        for a, b in pairwise(path[: _LISTED + 1])
    ]
    return LargeGroup(len(members), rows.describe(members[0]), tuple(ties), tuple(chain))


def _long_path(ties: list[Links], members: Indices) -> list[int]:
    edges = np.searchsorted(members, np.hstack([b for links in ties for b in links.blocks()]))
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (len(members),) * 2).tocsr()
    far = breadth_first_order(graph, 0, directed=False)[0][-1]
    order, before = breadth_first_order(graph, far, directed=False)
    path = [int(order[-1])]
    while before[path[-1]] >= 0:
        path.append(int(before[path[-1]]))
    return list(members[path].tolist())


def _tie_between(ties: list[Links], a: int, b: int) -> tuple[str, float | None]:
    for links in ties:
        for pairs in links.pairs.tables():
            starts, ends = np.asarray(pairs["start"]), np.asarray(pairs["end"])
            for at in np.flatnonzero(((starts == a) & (ends == b)) | ((starts == b) & (ends == a))):
                scored = "similarity" in pairs.column_names
                return links.by, round(pairs["similarity"][at].as_py(), 4) if scored else None
    raise LookupError("a step of the path is not a link")
