"""An exact Jaccard join by prefix filtering (AllPairs). Sets in, pairs out, and none missed.

With tokens ordered from rare to common, two sets that are similar enough must share a token
among the first few of each. Only those pairs are counted in full.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from splitgate.keys._rows import Indices
from splitgate.leaks._finding import Floats

_CELLS_AT_ONCE = 4_000_000


def as_ratio(threshold: float) -> Fraction:
    """Bounds use integers, because in floats ceil(0.55 * 100) is 56."""
    return Fraction(float(threshold)).limit_denominator(10**6)


def similar_pairs(
    left: csr_array, right: csr_array, threshold: Fraction
) -> Iterator[tuple[Indices, Indices, Floats]]:
    """Yield blocks of (left row, right row, similarity). A row is a set, a column a token.

    An empty set is similar to nothing. Given one matrix twice, each pair comes once.
    """
    same = left is right
    above, below = threshold.numerator, threshold.denominator
    counts = np.bincount(np.concatenate([left.indices, right.indices]), minlength=left.shape[1])
    rank = np.argsort(np.argsort(counts, kind="stable"))
    left, right = _by_rank(left, rank), _by_rank(right, rank)
    probes, index = _prefixes(left, threshold), _prefixes(right, threshold).T.tocsr()
    left_sizes, right_sizes = _sizes(left), _sizes(right)
    for start, stop in _blocks(probes @ _sizes(index)):
        rows, others = (probes[start:stop] @ index).nonzero()
        rows = rows + start
        ours, theirs = left_sizes[rows], right_sizes[others]
        possible = np.minimum(ours, theirs) * below >= np.maximum(ours, theirs) * above
        if same:
            possible &= rows < others
        rows, others, total = rows[possible], others[possible], (ours + theirs)[possible]
        for first, last in _blocks(total):
            a, b = rows[first:last], others[first:last]
            shared = _sizes(left[a].multiply(right[b]))
            union = total[first:last] - shared
            similar = shared * below >= union * above
            yield a[similar], b[similar], shared[similar] / union[similar]


def _sizes(sets: csr_array) -> Indices:
    return np.asarray(np.diff(sets.indptr), np.int64)


def _by_rank(sets: csr_array, rank: Indices) -> csr_array:
    ranked = csr_array((np.ones(sets.nnz, bool), rank[sets.indices], sets.indptr), sets.shape)
    ranked.sort_indices()
    return ranked


def _prefixes(sets: csr_array, threshold: Fraction) -> csr_array:
    """A set of n tokens shares at least ceil(t * n), so one is among its first n - that + 1."""
    sizes = _sizes(sets)
    needed = -(-sizes * threshold.numerator // threshold.denominator)
    lengths = np.minimum(sizes - needed + 1, sizes)
    position = np.arange(sets.nnz) - np.repeat(sets.indptr[:-1], sizes)
    tokens = sets.indices[position < np.repeat(lengths, sizes)]
    return csr_array((np.ones(len(tokens), bool), tokens, np.r_[0, np.cumsum(lengths)]), sets.shape)


def _blocks(costs: Indices) -> Iterator[tuple[int, int]]:
    """Cut positions into ranges of bounded total cost."""
    block = (np.cumsum(costs) - costs) // _CELLS_AT_ONCE
    edges = [*np.flatnonzero(np.diff(block, prepend=-1)).tolist(), len(costs)]
    return pairwise(edges)
