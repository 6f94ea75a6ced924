"""The compiled loop that folds UTF-8 by looking up each segment. It knows nothing of Unicode.

Words are signed, because numba makes a float of a variable that is both signed and unsigned.
Indexes are cast to unsigned, which spares the test for a negative one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitgate.engine.compile import Kernel

Bytes = NDArray[np.uint8]
Table = NDArray[np.int64]

BLOCK = 64  # characters learned at a time
# A character's entry is 0 if unknown. Else: 3 bits of length, a kind, then 7 bytes of output.
DIRECT, LONG, JOINS = 8, 16, 32
# A segment's entry is two words of input, a word of its length and use, then the output.
SEGMENT_WORDS, SEGMENT_BYTES = 8, 40
NOWHERE, AT_START, ANYWHERE = 0, 1, 2
# A byte pair's entry is -1 to stop. Else: a byte of length, then up to 2 bytes of output.
PAIR_ROW = 272  # not 256, where one script's entries would compete for a few cache sets
# What becomes of printable ASCII. The first two are the bit to set in a capital.
KEEP, LOWER, LOOK_UP = 0, 0x20, -1
SLACK = 64  # bytes that one turn of the loop may write, and more

_INVALID = 0xD800
_EACH = 0x0101010101010101
_SPACES = 0x20 * _EACH
_HIGH = ~(0x7F * _EACH)


def _load(words: Table, at: int) -> Any:
    """Eight bytes from `at`, with zeros for those past the buffer."""
    last = len(words) - 1
    if at <= last:
        return words[np.uint64(at)]
    return np.int64(np.uint64(words[last]) >> np.uint64(8 * (at - last)))


def _decode(word: int) -> tuple[int, int]:
    """The first character's code and width. Invalid bytes give a surrogate."""
    if not word & 0x80:
        return word & 0x7F, 1
    if word & 0xC0E0 == 0x80C0 and word & 0x1E:
        return (word & 0x1F) << 6 | word >> 8 & 0x3F, 2
    rest = word >> 2 & 0xFC0 | word >> 16 & 0x3F
    if word & 0xC0C0F0 == 0x8080E0 and word & 0x200F:
        return (word & 0x0F) << 12 | rest, 3
    code = (word & 0x07) << 18 | rest << 6 | word >> 24 & 0x3F
    if word & 0xC0C0C0F8 == 0x808080F0 and 0x10000 <= code <= 0x10FFFF:
        return code, 4
    return _INVALID, 1


def _first_bytes(word: int, count: int) -> int:
    return word if count >= 8 else word & ((1 << 8 * count) - 1)


def _home_slot(low: int, high: int, slots: int) -> int:
    """The same for Python's integers as for ones that wrap."""
    mixed = low * 0x2545F4914F6CDD1D + high * 0x5851F42D4C957F2D
    return (mixed >> 32 & 0xFFFFFFFF) * slots >> 32


def find_slot(segments: Table, low: int, high: int) -> int:
    """Where a key is, or the empty slot where it belongs."""
    slot = _home_slot(low, high, len(segments))
    while segments[slot, 0] and (segments[slot, 0] != low or segments[slot, 1] != high):
        slot = (slot + 1) & (len(segments) - 1)
    return slot


def _copy_plain(words: Table, start: int, end: int, rule: int, written: Table, out: int) -> int:
    """Fold printable ASCII with no doubled space, a word at a time. Returns how many bytes."""
    at, stop = start, min(end, len(words) - 1)
    while at < stop:
        word = words[np.uint64(at)]
        both = word | words[np.uint64(at + 1)]
        if (word | ~(word + 0x60 * _EACH) | ~(both + 0x5F * _EACH)) & _HIGH:
            break
        capitals = (word + 0x3F * _EACH) & ~(word + 0x25 * _EACH)
        written[np.uint64(out + at - start)] = word | (capitals >> 2 & rule * _EACH)
        at += 8
    return min(at, end) - start


def _pair(data: Bytes, at: int, pairs: NDArray[np.int32]) -> Any:
    return pairs[np.uint64(data[np.uint64(at)] * PAIR_ROW + data[np.uint64(at + 1)])]


def _collapse_spaces(output: Bytes, written: Table, start: int, unchecked: int, end: int) -> int:
    """Strip and squeeze `output[start:end]` in place, and return its new end."""
    written[np.uint64(end)] = 0
    doubled = 0
    for at in range(unchecked, end, 8):
        both = (written[np.uint64(at)] ^ _SPACES) | (written[np.uint64(at + 1)] ^ _SPACES)
        doubled |= (both - _EACH) & ~both
    if doubled & _HIGH or output[np.uint64(start)] == 0x20:
        out, after_text = start, False
        for at in range(start, end):
            byte = output[np.uint64(at)]
            output[np.uint64(out)] = byte
            out += after_text | (byte != 0x20)
            after_text = byte != 0x20
        end = out
    return end - 1 if end > start and output[np.uint64(end - 1)] == 0x20 else end


def _fold_rows(
    data: Bytes,
    words: Table,
    starts: Table,
    ends: Table,
    characters: Table,
    pairs: NDArray[np.int32],
    segments: Table,
    ascii_rule: int,
    collapses: bool,
    output: Bytes,
    written: Table,
    offsets: Table,
    marked: NDArray[np.bool_],
    missed_blocks: Table,
    missed_segments: Table,
) -> None:
    """`words` and `written` view `data` and `output`. An unfinished row is marked and empty."""
    out, room = 0, len(output) - SLACK
    for row in range(len(starts)):
        at, end, failed = starts[row], ends[row], False
        previous_at, previous_out, unchecked = at, out, out
        if ascii_rule != LOOK_UP:
            count = _copy_plain(words, at, min(end, at + room - out), ascii_rule, written, out)
            if count > 0:
                at, out = at + count, out + count
                previous_at, previous_out, unchecked = at - 1, out - 1, out - (at < end)
        while at < end and out <= room:
            lead = data[np.uint64(at)]
            if lead < 0x80 or 0xC0 <= lead < 0xE0:
                # A byte at a time, with no branch on a character's width to mispredict.
                start, stop = at, min(end - 1, at + ((room - out) >> 1))
                while at < stop:
                    entry = _pair(data, at, pairs)
                    if entry < 0:
                        break
                    written[np.uint64(out)] = entry >> 8
                    at, out = at + 1, out + (entry & 0xFF)
                if at > start:
                    at += data[np.uint64(at - 1)] >= 0xC0
                    if at == end:
                        break
                    previous_at = at - 1 - (data[np.uint64(at - 1)] >= 0x80)
                    previous_out = out - (_pair(data, previous_at, pairs) & 0xFF)
            code, width = _decode(_load(words, at))
            entry = characters[np.uint64(code)] if code < len(characters) else 0
            if entry & DIRECT:
                written[np.uint64(out)] = entry >> 8
                previous_at, previous_out = at, out
                at, out = at + width, out + (entry & 7)
                continue
            if not entry:
                missed_blocks[code // BLOCK], failed = 1, True
                at += width
                previous_at, previous_out = at, out
                continue
            start = at
            if entry & JOINS:
                start, out = previous_at, previous_out
            at += width
            while at < end:
                code, width = _decode(_load(words, at))
                if code >= len(characters) or not characters[np.uint64(code)] & JOINS:
                    break
                at += width
            if at - start > 16:
                failed = True
                continue
            low = _first_bytes(_load(words, start), at - start)
            high = _first_bytes(_load(words, start + 8), at - start - 8) if at - start > 8 else 0
            slot = find_slot(segments, low, high)
            if not segments[slot, 0]:
                note = _home_slot(low, high, len(missed_segments))
                missed_segments[note, 0], missed_segments[note, 1] = low, high
            length, use = segments[slot, 2] & 0xFF, segments[slot, 2] >> 8
            failed |= use < (AT_START if start == starts[row] else ANYWHERE)
            for place in range(0, length, 8):
                written[np.uint64(out + place)] = segments[slot, 3 + (place >> 3)]
            out += length
        if failed or at != end:  # short of room, or the last character ran into the next row
            marked[row], out = True, offsets[row]
        elif collapses:
            out = _collapse_spaces(output, written, offsets[row], unchecked, out)
        offsets[row + 1] = out


_HELPERS = _load, _decode, _first_bytes, _home_slot, find_slot, _copy_plain, _pair, _collapse_spaces
FOLD_ROWS = Kernel(_fold_rows, *_HELPERS)
