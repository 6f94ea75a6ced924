"""List, for each token, the sets in which it is early enough to be the first one shared.

A set of n tokens shares at least ceil(t * n) with a similar set, so the first of those is in its
prefix: its rarest n - ceil(t * n) + 1 tokens. A posting is one token of one prefix, and its tail
is the set from that token on. Rows made from one template have equal tails, whatever fills the
blanks, and so do copies. They lie side by side, so that one comparison rules them all out.
"""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from splitgate.engine._compile import Kernel
from splitgate.engine._hashing import Words
from splitgate.keys._rows import Indices, Mask
from splitgate.leaks._token_ranks import RankedSets
from splitgate.leaks._union_find import Int32s

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SECONDS_PER_TOKEN = 1e-6


class Postings(NamedTuple):
    """In order of token, then set size, then longest tail first."""

    of_rank: Int32s  # a token's postings are of_rank[rank] : of_rank[rank + 1]
    owners: Int32s  # the set
    sizes: Int32s  # of the set
    lengths: Int32s  # of the tail
    signatures: Words  # each token of the tail flips bit rank % 64
    slacks: Indices  # length * (a + b) - size * 2a, for a threshold of a / b
    run_ends: Int32s  # the next posting with another token or size
    tail_ends: Int32s  # the next posting with another tail or size


def build_postings(sets: RankedSets, vocabulary: int, threshold: Fraction) -> Postings:
    set_sizes = np.diff(sets.bounds)
    above, below = threshold.as_integer_ratio()
    fewest_shared = -(-set_sizes * above // below)
    prefixes = np.minimum(set_sizes - fewest_shared + 1, set_sizes)
    owners = np.repeat(np.arange(len(set_sizes)), prefixes)
    skipped = np.arange(len(owners)) - (np.cumsum(prefixes) - prefixes)[owners]
    places = sets.bounds[owners] + skipped
    tails, signatures = _describe_tails(sets)
    order = _order_by(sets.ranks[places], set_sizes[owners], skipped, tails[places])
    owners, places = owners[order], places[order]
    ranks, sizes = sets.ranks[places], set_sizes[owners]
    lengths = sizes - skipped[order]
    return Postings(
        of_rank=np.r_[0, np.bincount(ranks, minlength=vocabulary + 1).cumsum()].astype(np.int32),
        owners=owners.astype(np.int32),
        sizes=sizes.astype(np.int32),
        lengths=lengths.astype(np.int32),
        signatures=signatures[places],
        slacks=lengths * (above + below) - sizes * 2 * above,
        run_ends=_next_change(ranks, sizes),
        tail_ends=_next_change(tails[places], sizes),
    )


def _order_by(*keys: Indices | Int32s) -> Indices:
    """As lexsort with the first key foremost, for keys below 2**31, but several times faster."""
    order = places = np.arange(len(keys[0]))
    for key in reversed(keys):
        order = order[np.sort(key[order].astype(np.int64) << 32 | places) & 0xFFFFFFFF]
    return order


def _next_change(labels: Int32s, sizes: Indices) -> Int32s:
    changes = np.flatnonzero((labels[1:] != labels[:-1]) | (sizes[1:] != sizes[:-1])) + 1
    ends = np.r_[changes, len(labels)]
    return np.repeat(ends.astype(np.int32), np.diff(ends, prepend=0))


def _describe_tails(sets: RankedSets) -> tuple[Int32s, Words]:
    """For the tail at each place: a number that only equal tails share, and its signature."""
    count = len(sets.ranks)
    tails, signatures = np.empty(count, np.int32), np.empty(count, np.uint64)
    is_first = np.zeros(count + 1, bool)
    is_first[sets.bounds] = True
    slots = 1 << (2 * len(sets.bounds)).bit_length()
    forks, fork_tails = np.full(slots, -1, np.int64), np.empty(slots, np.int32)
    walk = _WALK_TAILS.sized(count * _SECONDS_PER_TOKEN)
    walk(sets.ranks, sets.bounds, is_first, forks, fork_tails, tails, signatures)
    return tails, signatures


def _walk_tails(
    ranks: Int32s,
    bounds: Indices,
    is_first: Mask,
    forks: Indices,
    fork_tails: Int32s,
    tails: Int32s,
    signatures: Words,
) -> None:
    """Number a tail by the place where it first occurs, growing it from the end of its set.

    This is a trie. A set follows earlier sets until it forks off, and is new from there on,
    so the table of forks gains at most one entry for each set.
    """
    for owner in range(len(bounds) - 1):
        tail, is_new, signature = len(ranks), False, np.uint64(0)
        for place in range(bounds[owner + 1] - 1, bounds[owner] - 1, -1):
            rank = int(ranks[place])
            if is_new or (not is_first[tail] and ranks[tail - 1] == rank):
                tail -= 1
            else:
                fork = tail << 32 | rank
                slot = np.int64(np.uint64(fork) * _SPREAD >> np.uint64(32)) & (len(forks) - 1)
                while forks[slot] != fork and forks[slot] >= 0:
                    slot = (slot + 1) & (len(forks) - 1)
                if forks[slot] < 0:
                    forks[slot], fork_tails[slot], is_new = fork, place, True
                tail = int(fork_tails[slot])
            signature ^= np.uint64(1) << np.uint64(rank & 63)
            tails[place], signatures[place] = tail, signature


_WALK_TAILS = Kernel(_walk_tails)
