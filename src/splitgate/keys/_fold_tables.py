"""What the reference makes of the characters and segments met so far, laid out for the kernel."""

from __future__ import annotations

import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from splitgate.keys import _fold_kernel as layout
from splitgate.keys._fold_kernel import Table
from splitgate.keys._segments import SegmentFolder

_SEGMENT_SLOTS = 2**16
_MAX_SEGMENTS = 40_000  # probing needs empty slots to stop at
_SURROGATES = range(0xD800 // layout.BLOCK, 0xE000 // layout.BLOCK)
_PRINTABLE = bytes(range(0x20, 0x80))


class FoldTables:
    """Tables are replaced and never changed, since other threads' kernels are reading them."""

    def __init__(self, steps: tuple[str, ...], words_only: bool) -> None:
        self._fold = SegmentFolder(steps, words_only)
        self._lock = threading.Lock()
        self._segment_count = 0
        self.is_new = True
        self.collapses = self._fold.collapses
        self.characters: Table = np.zeros(0x10000, np.int64)
        self.segments: Table = np.zeros((_SEGMENT_SLOTS, layout.SEGMENT_WORDS), np.int64)
        self._learn_blocks(range(0x80 // layout.BLOCK))
        self.ascii_rule = self._find_ascii_rule()

    def learn(self, missed_blocks: Table, missed_segments: Table) -> bool:
        """Take in what a kernel noted. False if running it again could get no further."""
        # Surrogates stand for invalid UTF-8, which stays unknown so that the reference sees it.
        blocks = [b for b in np.flatnonzero(missed_blocks).tolist() if b not in _SURROGATES]
        keys = missed_segments[missed_segments[:, 0] != 0].tolist()
        with self._lock:
            keys = keys[: _MAX_SEGMENTS - self._segment_count]
            if blocks:
                self._learn_blocks(blocks)
            if keys:
                self._learn_segments(keys)
        return bool(blocks or keys)

    def _learn_blocks(self, blocks: Iterable[int]) -> None:
        starts = [block * layout.BLOCK for block in blocks]
        growth = max(max(starts) + layout.BLOCK - len(self.characters), 0)
        characters = np.concatenate([self.characters, np.zeros(growth, np.int64)])
        for start in starts:
            if not characters[start]:  # another thread may have been first
                entries = b"".join(map(self._character_entry, range(start, start + layout.BLOCK)))
                characters[start : start + layout.BLOCK] = np.frombuffer(entries, "<i8")
        self.characters, self.pairs = characters, _pair_table(characters)

    def _character_entry(self, code: int) -> bytes:
        folded, is_boundary = self._fold(chr(code))
        if is_boundary and len(folded) < 8 and not self._fold.needs_whole_text(chr(code)):
            return bytes([layout.DIRECT | len(folded)]) + folded.ljust(7, b"\0")
        return bytes([layout.LONG if is_boundary else layout.JOINS]) + bytes(7)

    def _learn_segments(self, keys: list[list[int]]) -> None:
        segments = self.segments.copy()
        for low, high in keys:
            slot = layout.find_slot(segments, low, high)
            if not segments[slot, 0]:
                segments[slot] = self._segment_entry(np.array([low, high], "<i8").tobytes())
                self._segment_count += 1
        self.segments = segments

    def _segment_entry(self, key: bytes) -> Table:
        folded, is_boundary = self._fold(segment := key.rstrip(b"\0").decode())
        use = layout.ANYWHERE if is_boundary else layout.AT_START
        if len(folded) > layout.SEGMENT_BYTES or self._fold.needs_whole_text(segment):
            folded, use = b"", layout.NOWHERE
        header = bytes([len(folded), use]) + bytes(6)
        return np.frombuffer(key + header + folded.ljust(layout.SEGMENT_BYTES, b"\0"), "<i8")

    def _find_ascii_rule(self) -> int:
        """Whether arithmetic on eight bytes at once gives what the table would."""
        folded = [self._fold(chr(code)) for code in _PRINTABLE]
        for rule, expected in ((layout.KEEP, _PRINTABLE), (layout.LOWER, _PRINTABLE.lower())):
            if folded == [(bytes([code]), True) for code in expected]:
                return rule
        return layout.LOOK_UP


def _pair_table(characters: Table) -> NDArray[np.int32]:
    """The characters of one and two bytes, by each byte and the next. Invalid pairs stop."""
    entries = characters[:0x800]
    fits = (entries & layout.DIRECT != 0) & (entries & 7 <= 2)
    entries = np.where(fits, entries & ~layout.DIRECT, -1)
    pairs = np.full((0x100, layout.PAIR_ROW), -1, np.int32)
    pairs[:0x80] = entries[:0x80, None]
    pairs[0x80:0xC0] = 0  # a second byte, whose first gave the output
    pairs[:0xC0, 0x80:0xC0] = -1
    pairs[0xC2:0xE0, 0x80:0xC0] = entries[0x80:].reshape(-1, 0x40)
    return pairs.ravel()
