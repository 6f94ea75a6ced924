"""Tie rows into groups: by group values and by every blocking match, directly or by a chain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import FORMER_GROUP, KEY, Indices, Mask, Rows
from splitgate.leaks._checkers import checkers
from splitgate.leaks._equal import link_equal
from splitgate.leaks._finding import Links


@dataclass(frozen=True)
class Groups:
    """Groups are numbered in the order of their digests, whatever the order of the rows."""

    of_row: Indices
    digests: NDArray[np.bytes_]
    links: tuple[Links, ...] = ()

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.of_row, minlength=len(self.digests))

    def among(self, rows: Mask) -> Groups:
        """The same groups, for some of the rows."""
        present, of_row = np.unique(self.of_row[rows], return_inverse=True)
        return Groups(of_row, self.digests[present])


def group_rows(rows: Rows, comparison: Comparison) -> Groups:
    tying = (c for c in checkers(comparison) if c.action == "block" or c.kind == "group")
    former = link_equal("collapsed duplicates", rows.codes(FORMER_GROUP))
    links = (*filter(None, (checker.links(rows) for checker in tying)), former)
    count, component = connected_components(as_graph(links, len(rows)), directed=False)

    digests = _row_digests(rows)
    by_digest = np.argsort(digests, kind="stable")
    first = np.sort(np.unique(component[by_digest], return_index=True)[1])
    number = np.empty(count, np.int64)
    number[component[by_digest[first]]] = np.arange(count)
    return Groups(number[component], digests[by_digest[first]], links)


def as_graph(links: Sequence[Links], rows: int) -> csr_array:
    nothing = np.empty(0, np.int64)
    starts = np.concatenate([nothing, *(tie.starts for tie in links)])
    ends = np.concatenate([nothing, *(tie.ends for tie in links)])
    return coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(rows, rows)).tocsr()


def _row_digests(rows: Rows) -> NDArray[np.bytes_]:
    keys = pc.fill_null(rows.facts[KEY], bytes(16)).combine_chunks()
    digests = np.frombuffer(keys.buffers()[1], "S16", len(keys), keys.offset * 16).copy()
    blank = np.flatnonzero(np.asarray(pc.is_null(rows.facts[KEY])))
    digests[blank] = rows.content_digests(blank)
    return digests


def labels_per_key(rows: Rows, keys: Indices) -> Indices:
    labels = rows.codes("label")
    known = (keys >= 0) & (labels >= 0)
    pairs = np.unique(keys[known] * len(rows) + labels[known])
    return np.bincount(pairs // len(rows), minlength=keys.max() + 1)


def surplus_copies(rows: Rows) -> Mask:
    """Mark all but one row of each key whose labels agree. Contents decide which one stays."""
    keys = rows.codes(KEY)
    repeated = (np.bincount(keys[keys >= 0]) > 1) & (labels_per_key(rows, keys) <= 1)
    copies = np.flatnonzero(np.isin(keys, np.flatnonzero(repeated)))
    copies = copies[np.lexsort((rows.content_digests(copies), keys[copies]))]
    surplus = np.zeros(len(rows), bool)
    surplus[copies[1:][np.diff(keys[copies]) == 0]] = True
    return surplus
