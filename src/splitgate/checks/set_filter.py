"""Before a large Jaccard join, set aside the sets that are sure to be similar to no other.

Put all tokens in one order, the rarest first. If a set can lack at most s of its tokens in a
similar set, the first k tokens that the two share are among its first s + k. So each k of those
make a signature, and similar sets have one in common. A few tokens together are rare even where no
token is, as in a table of categories, and a Bloom filter finds them in linear time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import combinations, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, Mask, as_arrow, look_up, one_array, raw_values, tally
from splitgate.engine.compile import Kernel
from splitgate.engine.frame import Column, Frame, kept_column
from splitgate.engine.hashing import Words, mix, read_only
from splitgate.engine.runtime import current

LONG = 97  # tokens; a set of this many or more gets no signatures
_MOST_TOKENS = 10  # in a signature
_MOST_SIGNATURES, _MEAN_SIGNATURES = 256, 64  # of a set
_SHORTEST_SHARE, _SIGNED_SHARE = 0.02, 0.9  # of the sets
_COUNTERS, _COUNTED_ROWS = 2**17, 2**15
_SIGNATURES_PER_WORD = 3  # at most, which lets about one absent signature in 500 through
_MOST_FILTERS = 3  # each is a pass over the other side, and more cost more than to partition
_SECONDS_PER_SIGNATURE = 2e-5


def candidates(ours: Column, theirs: Column, threshold: Fraction) -> Iterator[tuple[Mask, Mask]]:
    """Selections of our sets and of theirs. Every similar pair is within one of them."""
    scheme = None
    is_large = 2 * min(len(ours), len(theirs)) >= current().sizes.small_rows
    if is_large and len(_runs(theirs)) <= _MOST_FILTERS:
        sizes = [side.gather(set_sizes, np.int8) for side in (ours, theirs)]
        counts = [tally(own, LONG + 1) for own in sizes]
        scheme = Scheme.fitting(counts[0] + counts[1], threshold, theirs)
    if not scheme:
        yield np.ones(len(ours), bool), np.ones(len(theirs), bool)
        return
    is_signed = scheme.signatures > 0
    our_signed, their_signed = (look_up(is_signed, own) for own in sizes)
    found = scheme.sharing(ours, theirs)
    yield found, scheme.sharing(theirs, ours.filter(found))
    our_reach, their_reach = (reach((own > 0) & ~is_signed, threshold) for own in counts)
    yield ~our_signed, look_up(our_reach, sizes[1])
    yield our_signed & look_up(their_reach, sizes[0]), ~their_signed


def set_sizes(sets: pa.ChunkedArray) -> Indices:
    return np.asarray(np.minimum(np.asarray(pc.list_value_length(sets)), LONG))


def reach(sizes: Mask, threshold: Fraction) -> Mask:
    """The sizes of the sets that may be similar to one of these sizes."""
    above, below = threshold.as_integer_ratio()
    own, other = np.flatnonzero(sizes)[:, None], np.arange(LONG + 1)
    smaller, larger = np.minimum(own, other), np.maximum(own, other)
    return np.asarray(((smaller > 0) & (smaller * below >= larger * above)).any(0))


@dataclass(frozen=True)
class Scheme:
    signatures: Indices  # by the size of a set; 0 if it gets none
    picks: Indices  # for each signature, the places of its tokens; a set takes the first few
    frequencies: Column  # of tokens in a sample, by hash. They give the order, and may be wrong.

    @classmethod
    def fitting(cls, sets: Indices, threshold: Fraction, sample: Column) -> Scheme | None:
        """With the longest signatures of which most sets need few, given the sets of each size."""
        sets = np.append(0, sets[1:])
        shortest = int(np.searchsorted(np.cumsum(sets), _SHORTEST_SHARE * sets.sum(), "right"))
        for tokens in range(_MOST_TOKENS, 1, -1):
            counts = np.zeros(LONG + 1, np.int64)
            for size in range(shortest, LONG):
                partner = max(shortest, math.ceil(threshold * size))  # the smallest that is signed
                shared = math.ceil(threshold / (1 + threshold) * (size + partner))
                count = math.comb(size - shared + tokens, tokens)
                counts[size] = count if shared >= tokens and count <= _MOST_SIGNATURES else 0
            signed = sets[counts > 0].sum()
            if signed > _SIGNED_SHARE * sets.sum() and counts @ sets <= _MEAN_SIGNATURES * signed:
                hashes = raw_values(one_array(sample.head(_COUNTED_ROWS)).flatten(), np.int64)
                seen = np.bincount(hashes & (_COUNTERS - 1), minlength=_COUNTERS)
                frequencies = np.minimum(seen, 2**16 - 1).astype(np.uint16)
                return cls(counts, _picks(tokens), kept_column(as_arrow(frequencies)))
        return None

    def sharing(self, probed: Column, held: Column) -> Mask:
        """True for each set of `probed` that shares a signature with `held`, and a few others."""
        found = np.zeros(len(probed), bool)
        for run in _runs(held):
            count = int(self.signatures[run.any.gather(set_sizes, np.int8)].sum())
            table = np.zeros(1 << (count // _SIGNATURES_PER_WORD).bit_length(), np.uint64)
            for sets in run.any.chunks():
                self.sign(_ADD, sets, table)
            found |= probed.gather(partial(self._passes, kept_column(as_arrow(table))), bool)
        return found

    def _passes(self, table: Column, sets: pa.ChunkedArray) -> Mask:
        words = raw_values(table.pieces[0].read(), np.uint64)
        passed = np.zeros(len(sets), bool)
        self.sign(_LOOK_UP, sets, np.broadcast_to(words, len(words)), passed)
        return passed

    def sign(self, kernel: Kernel[..., None], sets: pa.ChunkedArray, *arrays: object) -> None:
        """Run a loop that calls `signatures_of` with its first three arguments."""
        whole = one_array(sets)
        tokens, ends = raw_values(whole.flatten(), np.uint64), raw_values(whole.offsets, np.int64)
        frequencies = raw_values(self.frequencies.pieces[0].read(), np.uint16)
        counts = self.signatures[set_sizes(sets)]
        kernel.sized(counts.sum() * _SECONDS_PER_SIGNATURE)(
            (np.broadcast_to(tokens, len(tokens)), read_only(ends - ends[:1].sum()), counts),
            (np.broadcast_to(frequencies, _COUNTERS), read_only(self.picks)),
            (
                np.empty(LONG, np.uint64),
                np.empty(LONG, np.uint64),
                np.empty(len(self.picks), np.uint64),
            ),
            *arrays,
        )


def _runs(held: Column) -> list[Frame]:
    """Counted at their mean, the signatures of a run fill a filter of about `job_bytes`."""
    row_bytes = 8 * _MEAN_SIGNATURES // _SIGNATURES_PER_WORD
    return [run for _, run in Frame({"sets": held}).runs(current().job_bytes, row_bytes)]


def _picks(tokens: int) -> Indices:
    """Ways to pick so many places, with those among the first n before any that needs more."""
    ways = (
        (*earlier, last)
        for last in range(tokens - 1, LONG)
        for earlier in combinations(range(last), tokens - 1)
    )
    return np.array(list(islice(ways, _MOST_SIGNATURES)))


Sets = tuple[Words, Indices, Indices]  # tokens, bounds, and how many signatures each set gets
Order = tuple[Indices, Indices]  # frequencies and picks
Room = tuple[Words, Words, Words]  # for one set's keys, the same in order, and its signatures


def signatures_of(row: int, sets: Sets, order: Order, room: Room) -> int:
    """Fill the last array of `room`, and return how much of it."""
    (tokens, bounds, counts), (frequencies, picks), (keys, ordered, made) = sets, order, room
    first, size = bounds[row], (bounds[row + 1] - bounds[row]) * (counts[row] > 0)
    for n in range(size):
        token = tokens[first + n]
        frequency = np.uint64(frequencies[token & np.uint64(_COUNTERS - 1)])
        # The low bits only break ties, so that no two keys of a set are equal.
        keys[n] = (
            frequency << np.uint64(48) | token << np.uint64(24) >> np.uint64(16) | np.uint64(n)
        )
    for n in range(size):
        place, key = 0, keys[n]
        for other in range(size):
            place += 1 if keys[other] < key else 0
        ordered[place] = mix(key >> np.uint64(8))
    for signature in range(counts[row]):
        total = np.uint64(0)
        for n in range(picks.shape[1]):
            total += ordered[np.uint64(picks[signature, n])]
        made[signature] = mix(total)
    return int(counts[row])


def _bits(signature: np.uint64) -> np.uint64:
    bits = np.uint64(0)
    for shift in range(40, 64, 6):
        bits |= np.uint64(1) << (signature >> np.uint64(shift) & np.uint64(63))
    return bits


def _add(sets: Sets, order: Order, room: Room, table: Words) -> None:
    made, last = room[2], np.uint64(len(table) - 1)
    for row in range(len(sets[2])):
        for n in range(signatures_of(row, sets, order, room)):
            table[made[n] & last] |= _bits(made[n])


def _look_up(sets: Sets, order: Order, room: Room, table: Words, passed: Mask) -> None:
    made, last = room[2], np.uint64(len(table) - 1)
    for row in range(len(passed)):
        hits = 0
        for n in range(signatures_of(row, sets, order, room)):
            hits += 1 if _bits(made[n]) & ~table[made[n] & last] == 0 else 0
        passed[row] = hits > 0


_ADD = Kernel(_add, signatures_of, _bits, mix)
_LOOK_UP = Kernel(_look_up, signatures_of, _bits, mix)
