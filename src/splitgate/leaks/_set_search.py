"""The loop of the set join: connect each probe to every component that holds a similar set.

A pair is settled at the first token that it shares, where the two tails hold all its overlap.
At a later token the tails undercount, which is harmless: by then a similar set is in the probe's
component, and that is stepped over. Stepping over it also keeps a large cluster linear.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from splitgate.engine._arrays import Floats
from splitgate.engine._compile import Kernel
from splitgate.engine._hashing import Words
from splitgate.keys._rows import Indices, Mask
from splitgate.leaks._postings import Postings
from splitgate.leaks._token_ranks import RankedSets
from splitgate.leaks._union_find import Int32s, root_of

LINK = 0  # a probe is a row of its own
WITHIN = 1  # probe s is indexed set s
CLAIM = 2  # all probes are one extra row, so a set gets one edge ever: to its first probe

_SKIM = 32  # so many postings are read faster than a branch can decide to skip them


class Forest(NamedTuple):
    """The components of the indexed sets, and of the extra row after them."""

    parents: Int32s
    stretch_ends: Int32s  # postings p : stretch_ends[p] are known to be of one component


def _search(
    sets: RankedSets,
    postings: Postings,
    forest: Forest,
    probes: RankedSets,
    above: int,
    below: int,
    mode: int,
    out: tuple[Int32s, Mask, Indices, Indices, Floats],
) -> int:
    """Fill `out` for a threshold of above / below, and return the number of edges."""
    of_rank, owners, sizes, lengths, signatures, slacks, run_ends, tail_ends = postings
    parents, stretch_ends = forest
    last_probe, matched, starts, ends, similarity = out
    ranks, both, edges = probes.ranks, above + below, 0
    for probe in range(len(matched)):
        first, end = int(probes.bounds[probe]), int(probes.bounds[probe + 1])
        size, signature, sketch = end - first, np.uint64(0), probes.sketches[probe]
        fewest_shared = max(1, (size * above + below - 1) // below)
        for place in range(first, end):
            signature ^= _bit(ranks[place])
        root = root_of(parents, probe) if mode == WITHIN else -1
        for place in range(first, end - fewest_shared + 1):
            at, stop = int(of_rank[ranks[place]]), int(of_rank[ranks[place] + 1])
            at = _near_size(sizes, at, stop, fewest_shared)
            slack = (end - place) * both - size * 2 * above
            while at < stop:
                at = _skim(signatures, slacks, at, min(at + _SKIM, stop), signature, slack, both)
                if at == stop:
                    break
                owner, total = owners[at], size + int(sizes[at])
                needed = max(1, (total * above + both - 1) // both)
                # Sizes only grow from here. Within the index, the larger set finds the smaller.
                if needed > end - place or (mode == WITHIN and sizes[at] > size):
                    break
                if lengths[at] < needed:
                    at = int(run_ends[at])
                    continue
                if root >= 0 and root_of(parents, owner) == root:
                    at = _step_over(parents, stretch_ends, owners, at, stop, root)
                    continue
                # A set that this probe has met before was not similar.
                shared, spare = 0, total - 2 * needed
                if last_probe[owner] < probe and _distance(sketch, sets.sketches[owner]) <= spare:
                    tail = sets.bounds[owner + 1] - lengths[at]
                    shared = _overlap(ranks, place, end, sets.ranks, tail, lengths[at], needed)
                last_probe[owner] = probe
                if shared < needed:
                    at = int(tail_ends[at])
                    continue
                matched[probe], other = True, root_of(parents, owner)
                if mode == CLAIM:
                    root = root_of(parents, len(parents) - 1)
                if other != root:
                    starts[edges], ends[edges] = owner, probe
                    similarity[edges] = shared / (total - shared)
                    edges += 1
                root = other if root < 0 else root
                parents[max(root, other)] = root = min(root, other)
            signature ^= _bit(ranks[place])
    return edges


def _bit(rank: int) -> np.uint64:
    return np.uint64(1) << np.uint64(rank & 63)


def _popcount(word: np.uint64) -> np.int64:
    """Each bit in which signatures differ is a token not shared. Compiles to one instruction."""
    pairs = np.uint64(0x3333333333333333)
    word = word - (word >> np.uint64(1) & np.uint64(0x5555555555555555))
    word = (word & pairs) + (word >> np.uint64(2) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56))


def _skim(
    signatures: Words, slacks: Indices, at: int, stop: int, ours: np.uint64, slack: int, both: int
) -> int:
    """Pass over postings whose tail differs from ours in more tokens than the threshold allows."""
    for posting in range(max(at, 0), stop):  # max spares each read a test for a negative index
        if _popcount(ours ^ signatures[posting]) * both <= slack + slacks[posting]:
            return posting
    return stop


def _distance(ours: Words, theirs: Words) -> int:
    """A signature is too narrow to tell long sets apart. Their sketches are not."""
    bits = 0
    for word in range(len(ours)):
        bits += int(_popcount(ours[word] ^ theirs[word]))
    return bits


def _near_size(sizes: Int32s, low: int, high: int, size: int) -> int:
    """A posting at or just before the first of this size."""
    while high - low > _SKIM:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if sizes[middle] < size else (low, middle)
    return low


def _overlap(ours: Int32s, i: int, end: int, theirs: Int32s, j: int, size: int, needed: int) -> int:
    """Count the shared tokens, or give up with too few once `needed` is out of reach."""
    shared, last, spare = 0, j + size, end - i + int(size) - 2 * needed
    while i < end and j < last and spare >= 0:
        our, their = ours[i], theirs[j]
        i, j = i + int(our <= their), j + int(their <= our)
        shared, spare = shared + int(our == their), spare - int(our != their)
    return shared


def _step_over(parents: Int32s, ends: Int32s, owners: Int32s, at: int, stop: int, root: int) -> int:
    """Find the next posting outside the component, and shorten the way for later probes."""
    beyond = int(ends[at])
    while beyond < stop and root_of(parents, owners[beyond]) == root:
        beyond = int(ends[beyond])
    while at < beyond:
        ends[at], at = beyond, int(ends[at])
    return beyond


SEARCH = Kernel(
    _search, _bit, _popcount, _skim, _distance, _near_size, _overlap, root_of, _step_over
)
