"""Find many spans of letters at once, wherever one starts and ends with a word of other texts.

A span's first 8, 16, 32, 64, ... bytes go into Bloom filters, which turn away nearly every word
of the texts. At the others, each possible end is looked up by its hash. A hash only says where to
look: the letters are always compared, so a collision can neither make a match nor hide one.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitgate.engine.arrays import Mask, blocks
from splitgate.engine.compile import Kernel
from splitgate.engine.hashing import Bytes, Places
from splitgate.engine.runtime import in_background
from splitgate.keys.words import TEXT_START, Words, eights, same_letters

Offsets = NDArray[np.int32]

MOST_LETTERS = 2**31 - 64  # since offsets have 32 bits
_NUMBER_BITS = 31  # a key is 32 bits of a span's hash, and then the span's number
_NUMBER = 2**_NUMBER_BITS - 1
_SEED, _MULTIPLIER = 0x2545F4914F6CDD1D, np.uint64(0x9E3779B97F4A7C15)
_LONG = 32  # bytes. Shorter spans are few, so their own filter stays in the processor's cache.
_FILTER_BITS = 24  # for each span
_BATCH = 512
_MANY_SPANS = 2**20


class Found(NamedTuple):
    """Each occurrence, in the order of the words."""

    word: Offsets  # where it starts
    span: Offsets  # the first of the spans with these letters
    is_whole: Mask  # it starts where a text does, and ends where one does


def hash_letters(letters: Bytes, starts: Offsets, ends: Offsets) -> Places:
    """63 bits for each span. Manifests record some, so the function must never change."""
    hashes = np.empty(len(starts), np.int64)
    _HASH.sized(len(starts) * 1e-5)(eights(letters), starts, ends, hashes)
    return hashes


def first_equal(letters: Bytes, starts: Offsets, ends: Offsets) -> Offsets:
    """For each span, the first one with the same letters."""
    first = np.arange(len(starts), dtype=np.int32)
    _, copies, originals = _distinct(letters, starts, ends, hash_letters(letters, starts, ends))
    first[copies] = originals
    return first


def may_recur(letters: Bytes, starts: Offsets, ends: Offsets, times: int) -> Mask:
    """Every span whose letters so many spans have, and a few others. Far quicker than a sort."""
    counts, recurs = np.zeros(len(starts) + 1, np.uint8), np.empty(len(starts), bool)
    _COUNT.sized(len(starts) * 8e-6)(eights(letters), starts, ends, min(times, 255), counts, recurs)
    return recurs


def _distinct(
    letters: Bytes, starts: Offsets, ends: Offsets, keys: Places
) -> tuple[Places, Offsets, Offsets]:
    """Turns hashes into the sorted keys of distinct spans. Also the others, and their firsts."""
    keys &= ~_NUMBER
    for block in blocks(len(keys)):
        keys[block] |= np.arange(block.start, block.stop)
    keys.sort()
    copies, originals = np.empty((2, len(keys)), np.int32)
    loop = _DROP_COPIES.sized(len(keys) * 3e-6)
    kept = loop(eights(letters), starts, ends, keys, copies, originals)
    return keys[:kept], copies[: len(keys) - kept].copy(), originals[: len(keys) - kept].copy()


class SpanIndex:
    """`letters[start:end]`, none empty. One that is `anchored` need be found only where whole."""

    def __init__(self, letters: Bytes, starts: Offsets, ends: Offsets, anchored: Mask) -> None:
        self.letters, self.starts, self.ends = letters, starts, ends
        seconds = len(starts) * 1e-5
        lengths = ((ends[block] - starts[block])[~anchored[block]] for block in blocks(len(starts)))
        short = np.concatenate([starts[:0], *(some[some < _LONG] for some in lengths)])
        self._shortest = int(short.min(initial=_LONG))
        self._longest_anchored = int((ends[anchored] - starts[anchored]).max(initial=0))
        self._short_filter = np.zeros(len(short) * _FILTER_BITS // 32 + 512, np.int64)
        self._long_filter = np.zeros(len(starts) * _FILTER_BITS // 64 + 2048, np.int64)
        filters = self._shortest, self._short_filter, self._long_filter
        fill = partial(
            _FILL_FILTERS.sized(seconds), eights(letters), starts, ends, anchored, *filters
        )
        filled = in_background(fill, wanted=len(starts) > _MANY_SPANS)
        hashes = hash_letters(letters, starts, ends)
        self._keys, copies, originals = _distinct(letters, starts, ends, hashes)
        order = np.argsort(originals, kind="stable")
        self._copies, self._originals = copies[order], originals[order]
        self._directory = np.zeros(len(self._keys) // 4 + 2, np.int32)
        _FILL_DIRECTORY.sized(seconds / 5)(self._keys, self._directory)
        filled()

    def equal_to(self, spans: Places) -> tuple[Places, Places]:
        """Every span with the letters of one that was found, and which one that is."""
        sought = spans.astype(np.int32)
        low, high = (np.searchsorted(self._originals, sought, side) for side in ("left", "right"))
        which, places = ranges(low, high)
        numbers = np.arange(len(spans))
        return np.concatenate([spans, self._copies[places]]), np.concatenate([numbers, which])

    def find(self, words: Words, bounds: Places) -> Found:
        """No occurrence crosses `bounds`, which are words, from 0 to the number of words."""
        tiers, letters = np.empty(len(words), np.uint8), eights(words.letters)
        filters = self._shortest, self._short_filter, self._long_filter
        _SIFT.sized(len(words) * 1e-5)(letters, words.starts, *filters, tiers)
        index = eights(self.letters), self.starts, self.ends, self._keys, self._directory
        walk, count = _WALK.sized(len(words) * 2e-6), len(words) * 5 // 4
        while True:
            found = np.empty((count, 3), np.int32)
            count = walk(
                *(letters, words.starts, words.marks, bounds, tiers),
                *(self._long_filter, self._longest_anchored, index, found),
            )
            if count <= len(found):
                return Found(found[:count, 0], found[:count, 1], found[:count, 2] > 0)


def ranges(low: NDArray[Any], high: NDArray[Any]) -> tuple[Places, Places]:
    """Every number from each `low` up to its `high`, and first which range it is in."""
    counts = high - low
    which = np.repeat(np.arange(len(low)), counts)
    return which, np.arange(len(which)) + (high - np.cumsum(counts))[which]


# The loops. Indexes are cast to unsigned, which spares the test for a negative one.


def _step(state: Any, eight: Any) -> Any:
    """63 bits. The product is unsigned, since numba takes it that signed ones never overflow."""
    mixed = np.uint64(state ^ eight) * _MULTIPLIER
    return np.int64(mixed >> np.uint64(1) ^ mixed >> np.uint64(33))


def _state(letters: Places, at: int, length: int) -> Any:
    """After the whole eights in so many bytes."""
    state = _SEED
    for place in range(at, at + length - 7, 8):
        state = _step(state, letters[np.uint64(place)])
    return state


def _finish(state: Any, letters: Places, at: int, length: int) -> Any:
    tail = letters[np.uint64(at + (length & ~7))] & ((1 << 8 * (length & 7)) - 1)
    return _step(_step(state, tail), length)


def _slot(hashed: Any, slots: int) -> Any:
    return np.uint64((hashed >> 32) * slots >> 31)


def _bits(hashed: Any) -> Any:
    two = 1 << (hashed & 63) | 1 << (hashed >> 6 & 63)
    return two | 1 << (hashed >> 12 & 63) | 1 << (hashed >> 18 & 63)


def _passes(bloom: Places, hashed: Any) -> Any:
    return _bits(hashed) & ~bloom[_slot(hashed, len(bloom))] == 0


def _hash(letters: Places, starts: Offsets, ends: Offsets, hashes: Places) -> None:
    for span in range(len(starts)):
        at, length = np.int64(starts[span]), np.int64(ends[span] - starts[span])
        hashes[span] = _finish(_state(letters, at, length), letters, at, length)  # type: ignore[arg-type]


def _count(
    letters: Places, starts: Offsets, ends: Offsets, times: int, counts: Bytes, recurs: Mask
) -> None:
    """By a hash of just the first and last bytes."""
    slots = np.empty(len(starts), np.uint32)
    for span in range(len(starts)):
        at, length = np.int64(starts[span]), np.int64(ends[span] - starts[span])
        state = _step(_SEED, length)
        if length >= 8:
            state = _step(_step(state, letters[np.uint64(at)]), letters[np.uint64(at + length - 8)])
        slots[span] = slot = _slot(state, len(counts))
        counts[slot] += counts[slot] < times
    for span in range(len(starts)):
        recurs[span] = counts[slots[span]] >= times


def _drop_copies(
    letters: Places, starts: Offsets, ends: Offsets, keys: Places, copies: Offsets, firsts: Offsets
) -> int:
    kept = 0
    for place in range(len(keys)):
        key, earlier = keys[place], kept - 1
        span, is_copy = key & _NUMBER, False
        while earlier >= 0 and not is_copy and (keys[earlier] ^ key) >> _NUMBER_BITS == 0:
            other, earlier = keys[earlier] & _NUMBER, earlier - 1
            length: Any = np.int64(ends[span] - starts[span])
            at: Any = np.int64(starts[span])
            there: Any = np.int64(starts[other])
            if ends[other] - there == length and same_letters(letters, at, letters, there, length):
                copies[place - kept], firsts[place - kept], is_copy = span, other, True
        if not is_copy:
            keys[kept] = key
            kept += 1
    return kept


def _fill_directory(keys: Places, directory: Offsets) -> None:
    """Where the keys of each slot start."""
    for key in keys:
        directory[np.int64(_slot(key, len(directory) - 1)) + 1] += 1
    for slot in range(1, len(directory)):
        directory[slot] += directory[slot - 1]


def _fill_filters(
    letters: Places,
    starts: Offsets,
    ends: Offsets,
    anchored: Mask,
    shortest: int,
    short_filter: Places,
    long_filter: Places,
) -> None:
    states, count = np.empty(_BATCH + 32, np.int64), 0
    for span in range(len(starts)):
        at: Any = np.int64(starts[span])
        length, tier = 0 if anchored[span] else ends[span] - at, _LONG
        if 0 < length < _LONG:
            state = _step(_SEED, letters[at] & ((1 << 8 * min(shortest, 7)) - 1))
            if length >= 8:
                state = _state(letters, at, 16 if length >= 16 else 8)
            short_filter[_slot(state, len(short_filter))] |= _bits(state)
        while tier <= length:
            states[count], count, tier = _state(letters, at, tier), count + 1, 2 * tier
        if count >= _BATCH or span == len(starts) - 1:
            for place in range(count):
                long_filter[_slot(states[place], len(long_filter))] |= _bits(states[place])
            count = 0


def _sift(
    letters: Places,
    starts: Places,
    shortest: int,
    short_filter: Places,
    long_filter: Places,
    tiers: Bytes,
) -> None:
    """For each word, a bit for each length of span that may start there: under 8, 16, 32, more."""
    scratch = np.empty((4, _BATCH), np.int64)
    eight, sixteen, long, read = scratch[0], scratch[1], scratch[2], scratch[3]
    for first in range(0, len(tiers), _BATCH):
        places, passed = starts[first:], tiers[first : first + _BATCH]
        for word in range(len(passed)):
            at = places[word]
            eight[word] = state = _step(_SEED, letters[np.uint64(at)])
            sixteen[word] = state = _step(state, letters[np.uint64(at + 8)])
            state = _step(state, letters[np.uint64(at + 16)])
            long[word] = _step(state, letters[np.uint64(at + 24)])
        # In a loop this short, the processor waits for many reads of a large filter at once.
        for word in range(len(passed)):
            read[word] = long_filter[_slot(long[word], len(long_filter))]
        for word in range(len(passed)):
            passed[word] = 8 * (_bits(long[word]) & ~read[word] == 0)
        for word in range(len(passed) if shortest < _LONG else 0):
            passed[word] |= 4 * _passes(short_filter, sixteen[word])
        for word in range(len(passed) if shortest < 16 else 0):
            passed[word] |= 2 * _passes(short_filter, eight[word])
        for word in range(len(passed) if shortest < 8 else 0):
            head = letters[np.uint64(places[word])] & ((1 << 8 * shortest) - 1)
            passed[word] |= 1 * _passes(short_filter, _step(_SEED, head))


def _look_up(index: tuple[Any, ...], hashed: Any, letters: Places, at: int, length: int) -> Any:
    """The span with these letters, or -1."""
    ours, starts, ends, keys, directory = index
    slot = np.int64(_slot(hashed, len(directory) - 1))
    for place in range(directory[slot], directory[slot + 1]):
        if (keys[np.uint64(place)] ^ hashed) >> _NUMBER_BITS == 0:
            span = keys[place] & _NUMBER
            there: Any = np.int64(starts[span])
            if ends[span] - there == length and same_letters(letters, at, ours, there, length):
                return span
    return -1


def _walk(
    letters: Places,
    starts: Places,
    marks: Bytes,
    bounds: Places,
    tiers: Bytes,
    long_filter: Places,
    longest_anchored: int,
    index: tuple[Any, ...],
    found: Offsets,
) -> int:
    """Returns the number of occurrences, even if `found` has no room for them all."""
    count, anchor = 0, TEXT_START if longest_anchored else 0
    for part in range(len(bounds) - 1):
        last = bounds[part + 1]
        for word in range(bounds[part], last):
            passed = np.int64(tiers[np.uint64(word)])
            if not (passed | marks[np.uint64(word)] & anchor):
                continue
            at, is_first = starts[word], marks[word] & TEXT_START != 0
            reach = 2 * _LONG if passed & 8 else _LONG if passed & 4 else 16 if passed else 0
            while _LONG < reach <= starts[last] - at:
                if not _passes(long_filter, _state(letters, at, reach)):
                    break
                reach *= 2
            furthest = max(reach - 1, longest_anchored if is_first else 0)
            state, done = _SEED, 0
            for end in range(word + 1, last + 1):
                length = starts[np.uint64(end)] - at
                if length > furthest:
                    break
                is_whole = is_first and marks[end] & TEXT_START != 0
                tier = 8 if length >= _LONG else 4 if length >= 16 else 2 if length >= 8 else 1
                if not (is_whole or (passed & tier and length < reach)):
                    continue
                while done + 8 <= length:
                    state, done = _step(state, letters[np.uint64(at + done)]), done + 8
                span = _look_up(index, _finish(state, letters, at, length), letters, at, length)
                if span >= 0:
                    if count < len(found):
                        found[count, 0], found[count, 1], found[count, 2] = word, span, is_whole
                    count += 1
    return count


_HELPERS = _step, _state, _finish, _slot, _bits, _passes, _look_up, same_letters
_HASH, _DROP_COPIES = Kernel(_hash, *_HELPERS), Kernel(_drop_copies, *_HELPERS)
_FILL_DIRECTORY, _FILL_FILTERS = Kernel(_fill_directory, _slot), Kernel(_fill_filters, *_HELPERS)
_SIFT, _WALK = Kernel(_sift, *_HELPERS), Kernel(_walk, *_HELPERS)
_COUNT = Kernel(_count, _step, _slot)
