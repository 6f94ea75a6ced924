"""The compiled loops that cut texts into tokens and drop repeated ones.

Texts are valid UTF-8 in which words are one space apart. Indexes are cast to unsigned, which
spares the test for a negative one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitgate.engine._compile import Kernel
from splitgate.engine._hashing import Bytes, Places, Words

MIN_SLOTS = 1024  # so that a sentence's tokens rarely meet in one slot


def _width(lead: Any) -> Any:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


def _is_unspaced(data: Bytes, at: int, unspaced: NDArray[np.bool_]) -> Any:
    """Of the character at `at`. No unspaced script has characters of under three bytes."""
    lead = data[np.uint64(at)]
    if lead < 0xE0:
        return False
    code = (lead & 0x0F) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F
    return unspaced[code << 6 | data[at + 3] & 0x3F if lead >= 0xF0 else code]


def _cut_tokens(
    data: Bytes,
    ends: Places,
    at: int,
    ngram: int,
    unspaced: NDArray[np.bool_],
    token_starts: Places,
    token_ends: Places,
    counts: Places,
) -> tuple[int, int, int]:
    """Fill the token arrays from byte `at`, splitting only a text that is longer than they are.

    Returns how many tokens it cut, how many texts it finished, and the byte to resume at.
    """
    used, room = 0, len(token_starts)
    for row in range(len(ends)):
        end, first = ends[row], used
        if used and end - at > room - used:
            counts[row] = 0
            return used, row, at
        stop, characters = at, 0
        while at < end and used < room:
            start = at
            if ngram:
                while characters < ngram and stop < end:
                    stop += _width(data[np.uint64(stop)])
                    characters += 1
                characters -= 1
                at = at + _width(data[np.uint64(at)]) if stop < end else end
            elif _is_unspaced(data, at, unspaced):
                at = stop = at + _width(data[np.uint64(at)])
                if at < end and _is_unspaced(data, at, unspaced):
                    stop += _width(data[np.uint64(at)])
                    if stop == end or not _is_unspaced(data, stop, unspaced):
                        at = stop  # the last of a stretch starts no token
            else:
                while at < end and data[np.uint64(at)] != 0x20:
                    if _is_unspaced(data, at, unspaced):
                        break
                    at += 1
                stop = at
            if not ngram and at < end and data[np.uint64(at)] == 0x20:
                at += 1
            token_starts[np.uint64(used)], token_ends[np.uint64(used)] = start, stop
            used += 1
        counts[row] = used - first
        if at < end:
            return used, row, at
    return used, len(ends), at


def _keep_distinct(hashes: Words, counts: Places, slots: Places) -> int:
    """Move each text's distinct hashes to the front, correct its count, and return the total.

    A slot holds a kept hash's place plus one, so those of earlier texts need no clearing.
    """
    read = kept = 0
    for row in range(len(counts)):
        first, size = kept, MIN_SLOTS
        while size < 2 * counts[row]:
            size *= 2
        for _ in range(counts[row]):
            hashed = hashes[np.uint64(read)]
            read += 1
            slot = np.int64(hashed) & (size - 1)
            while slots[np.uint64(slot)] > first and hashes[slots[slot] - 1] != hashed:
                slot = (slot + 1) & (size - 1)
            if slots[np.uint64(slot)] <= first:
                hashes[np.uint64(kept)] = hashed
                kept += 1
                slots[np.uint64(slot)] = kept
        counts[row] = kept - first
    return kept


CUT_TOKENS = Kernel(_cut_tokens, _width, _is_unspaced)
KEEP_DISTINCT = Kernel(_keep_distinct)
