"""Number tokens from rare to common, and sort each set in that order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from splitgate.engine._compile import Kernel
from splitgate.engine._hashing import Words
from splitgate.keys._rows import Indices
from splitgate.leaks._union_find import Int32s

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SHORT = 96  # the most tokens to sort by counting, which has no branch to mispredict
_SKETCH_BITS_PER_TOKEN = 4
_WIDEST_SKETCH = 32  # words
_SECONDS_PER_TOKEN = 2e-6
_SECONDS_PER_COMPARISON = 1e-7


class RankedSets(NamedTuple):
    """Set s is ranks[bounds[s] : bounds[s + 1]], ascending."""

    ranks: Int32s
    bounds: Indices
    sketches: Words  # a row of words for each set, in which each of its tokens flips one bit


class TokenRanks:
    """The given tokens have ranks 1 to `count`. All others have rank 0, and match nothing."""

    def __init__(self, tokens: Words, sizes: Indices) -> None:
        words = len(tokens) * _SKETCH_BITS_PER_TOKEN // (64 * max(len(sizes), 1))
        self._sketch_words = min(1 << words.bit_length(), _WIDEST_SKETCH)
        distinct, frequencies = np.unique(tokens, return_counts=True)
        self.count = len(distinct)
        bits = (2 * self.count + 1).bit_length()
        self._keys, self._ranks = np.zeros(1 << bits, np.uint64), np.zeros(1 << bits, np.int32)
        self._shift = np.uint64(64 - bits)
        # Common tokens go in first, so that most look-ups end at the first slot they try.
        common_first = distinct[np.argsort(-frequencies, kind="stable")]
        fill = _FILL.sized(self.count * _SECONDS_PER_TOKEN)
        fill(self._keys, self._ranks, self._shift, common_first)

    def sort(self, tokens: Words, sizes: Indices) -> RankedSets:
        # Always read-only, so that the loop is compiled for one type.
        tokens = np.broadcast_to(np.require(tokens, np.uint64, ["C", "A"]), tokens.shape)
        ranks, bounds = np.zeros(len(tokens), np.int32), np.r_[0, np.cumsum(sizes, dtype=np.int64)]
        sketches = np.zeros((len(sizes), self._sketch_words), np.uint64)
        comparisons = int(np.square(sizes[sizes <= _SHORT]).sum())
        rank = _RANK.sized(len(ranks) * _SECONDS_PER_TOKEN + comparisons * _SECONDS_PER_COMPARISON)
        short = np.empty(_SHORT, np.int32)
        rank(self._keys, self._ranks, self._shift, tokens, bounds, ranks, sketches, short)
        long = np.flatnonzero(sizes > _SHORT)
        for first, end in zip(bounds[long].tolist(), bounds[long + 1].tolist(), strict=True):
            ranks[first:end].sort()
        return RankedSets(ranks, bounds, sketches)


def _slot(keys: Words, ranks: Int32s, shift: np.uint64, token: np.uint64) -> np.int64:
    """The slot that holds the token, or else the free one where it belongs."""
    slot = np.int64((token * _SPREAD) >> shift)
    while keys[slot] != token and ranks[slot] != 0:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


def _fill(keys: Words, ranks: Int32s, shift: np.uint64, common_first: Words) -> None:
    for place in range(len(common_first)):
        slot = _slot(keys, ranks, shift, common_first[place])
        keys[slot], ranks[slot] = common_first[place], len(common_first) - place


def _rank(
    keys: Words,
    ranks: Int32s,
    shift: np.uint64,
    tokens: Words,
    bounds: Indices,
    ranked: Int32s,
    sketches: Words,
    short: Int32s,
) -> None:
    """Fill `ranked` and `sketches`, which begin as zeros. Long sets are left unsorted."""
    for owner in range(len(sketches)):
        first, size = bounds[owner], bounds[owner + 1] - bounds[owner]
        for n in range(size):
            rank = ranks[_slot(keys, ranks, shift, tokens[first + n])]
            word = (rank >> 6) & (sketches.shape[1] - 1)
            sketches[owner, word] ^= np.uint64(1) << np.uint64(rank & 63)
            if size <= _SHORT:
                short[n] = rank
            else:
                ranked[first + n] = rank
        for n in range(size if size <= _SHORT else 0):
            place = first
            for other in range(size):
                place += 1 if short[other] < short[n] else 0
            while ranked[place] != 0:  # two tokens of this set have one hash
                place += 1
            ranked[place] = short[n]


_FILL = Kernel(_fill, _slot)
_RANK = Kernel(_rank, _slot)
