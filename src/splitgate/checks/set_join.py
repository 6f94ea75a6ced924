"""An exact Jaccard join: index a block of sets, then stream others past it. No match is missed.

Pairs are never listed, because n rows from one template have n * n of them. Each method returns
at most an edge a set.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from splitgate.checks.union_find import Int32s, root_of
from splitgate.engine.arrays import Floats
from splitgate.engine.compile import Kernel
from splitgate.engine.hashing import Words
from splitgate.keys.rows import Indices, Mask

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


_SECONDS_PER_POSTING = 1e-6


class Postings(NamedTuple):
    """The sets' prefixes, in order of token, then set size, then longest tail first."""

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
    """Sort as lexsort does with the first key foremost, but faster. Keys are below 2**31."""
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
    walk = _WALK_TAILS.sized(count * _SECONDS_PER_POSTING)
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


def popcount(word: np.uint64) -> np.int64:
    """Count the set bits. It compiles to one instruction."""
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
        if popcount(ours ^ signatures[posting]) * both <= slack + slacks[posting]:
            return posting
    return stop


def _distance(ours: Words, theirs: Words) -> int:
    """A signature is too narrow to tell long sets apart. Their sketches are not."""
    bits = 0
    for word in range(len(ours)):
        bits += int(popcount(ours[word] ^ theirs[word]))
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
    _search, _bit, popcount, _skim, _distance, _near_size, _overlap, root_of, _step_over
)


Edges = tuple[Indices, Indices, Floats]

_LARGEST_DENOMINATOR = 10**6  # so that no bound overflows 64 bits
_SECONDS_PER_PROBE_AND_POSTING = 1e-7  # few of these pairs meet, but any might


@dataclass(frozen=True)
class Sets:
    """Token hashes end to end, distinct within a set. An empty set is similar to nothing."""

    tokens: Words
    sizes: Indices

    def __post_init__(self) -> None:
        # Compiled code checks no bounds.
        if self.sizes.min(initial=0) < 0:
            raise ValueError(f"sizes include {self.sizes.min()}, but must be at least 0")
        if self.sizes.sum() != len(self.tokens):
            raise ValueError(f"sizes add up to {self.sizes.sum()}, not {len(self.tokens)} tokens")


def as_ratio(threshold: float) -> Fraction:
    """Bounds use integers, because in floats ceil(0.55 * 100) is 56."""
    return Fraction(float(threshold)).limit_denominator(_LARGEST_DENOMINATOR)


class SetIndex:
    """Sets are similar if shared / union >= threshold, and they share a token. For one thread."""

    def __init__(self, sets: Sets, threshold: Fraction) -> None:
        if not 0 <= threshold <= 1 or threshold.denominator > _LARGEST_DENOMINATOR:
            raise ValueError(f"threshold is {threshold}, but must be as_ratio of 0 to 1")
        self._threshold = threshold
        self._ranks = TokenRanks(sets.tokens, sets.sizes)
        self._sets = self._ranks.sort(sets.tokens, sets.sizes)
        self._postings = build_postings(self._sets, self._ranks.count, threshold)
        # For each indexed set, the lowest similar row that `probe` has seen, and how similar.
        self.partners: Indices = np.full(len(sets.sizes), -1, np.int64)
        self.similarity: Floats = np.zeros(len(sets.sizes))

    def probe(self, sets: Sets, first_row: int) -> Mask:
        """Which of these sets are similar to any indexed set? Give pieces in row order."""
        probes = self._ranks.sort(sets.tokens, sets.sizes)
        matched, (indexed, rows, similarity) = self._search(probes, self._claims, CLAIM)
        self.partners[indexed], self.similarity[indexed] = rows + first_row, similarity
        return matched

    def link_within(self) -> Edges:
        """A spanning forest of the indexed sets, less the edges that `link` made needless."""
        return self._search(self._sets, self._links, WITHIN)[1]

    def link(self, sets: Sets) -> Edges:
        """Edges of (indexed set, place in `sets`, similarity) that close no cycle.

        With all edges returned before, they connect each of these sets to every similar indexed
        set. They do not compare `sets` with one another.
        """
        return self._search(self._ranks.sort(sets.tokens, sets.sizes), self._links, LINK)[1]

    @cached_property
    def _claims(self) -> Forest:
        return self._unconnected()

    @cached_property
    def _links(self) -> Forest:
        return self._unconnected()

    def _unconnected(self) -> Forest:
        return Forest(
            parents=np.arange(len(self.partners) + 1, dtype=np.int32),
            stretch_ends=np.arange(1, len(self._postings.owners) + 1, dtype=np.int32),
        )

    def _search(self, probes: RankedSets, forest: Forest, mode: int) -> tuple[Mask, Edges]:
        count, indexed = len(probes.bounds) - 1, len(self.partners)
        starts, ends = np.empty(count + indexed, np.int64), np.empty(count + indexed, np.int64)
        matched, similarity = np.zeros(count, bool), np.empty(count + indexed)
        last_probe = np.full(indexed, -1, np.int32)  # so that no pair is counted twice
        search = SEARCH.sized(
            (count + len(probes.ranks)) * _SECONDS_PER_TOKEN
            + count * len(self._postings.owners) * _SECONDS_PER_PROBE_AND_POSTING
        )
        above, below = self._threshold.as_integer_ratio()
        out = last_probe, matched, starts, ends, similarity
        edges = search(self._sets, self._postings, forest, probes, above, below, mode, out)
        return matched, (starts[:edges].copy(), ends[:edges].copy(), similarity[:edges].copy())
