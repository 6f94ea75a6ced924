"""Normalize a whole array of texts, from tables that the reference fills in as it meets them.

A text is cut into segments, at places where normalizing the pieces equals normalizing the whole.
"""

from __future__ import annotations

import sys
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.engine.arrays import valid
from splitgate.engine.compile import pays_to_compile
from splitgate.engine.hashing import Bytes, Places, spans_of, word_at_each_byte
from splitgate.keys import fold_kernel as layout
from splitgate.keys.fold_kernel import BLOCK, FOLD_ROWS, SLACK, Table
from splitgate.keys.normalize import CONTINUATIONS, GARBLED, normalizer
from splitgate.keys.tokens import blank_separators
from splitgate.policy import STEPS

# The steps that look across characters, and how each decomposes. The others map one at a time.
_FORMS = {"nfkc": "NFKD", "renormalize": "NFKD", "accents": "NFD"}
_SCAN_CHARACTERS = 256
_SEGMENT_SLOTS = 2**16
_MAX_SEGMENTS = 40_000  # probing needs empty slots to stop at
_SURROGATES = range(0xD800 // layout.BLOCK, 0xE000 // layout.BLOCK)
_PRINTABLE = bytes(range(0x20, 0x80))
# Output bytes allowed for each byte of input, on each attempt. New text takes three attempts:
# to meet its characters, to meet its segments, and to fold.
_ROOM = (1.125, 3, 3, 3, 3, 3, 3, 3)
_NOTED_SEGMENTS = 2**14
_PAGE = 4096
_FEW_ROWS = 200
_PRIMER = 32  # one row in so many


class SegmentFolder:
    """The reference, a step at a time. It leaves runs of spaces for the kernel to collapse."""

    def __init__(self, steps: tuple[str, ...], words_only: bool) -> None:
        self.collapses = words_only or "whitespace" in steps
        self._words_only = words_only
        self._mends = "mojibake" in steps
        local = (step for step in steps if step not in ("mojibake", "whitespace"))
        self._steps = [(step, normalizer([step])) for step in local]

    def needs_whole_text(self, segment: str) -> bool:
        """Mojibake is judged by its context, so a text that may hold some goes to the reference."""
        return self._mends and bool(GARBLED.search(segment))

    def __call__(self, segment: str) -> tuple[bytes, bool]:
        """The folded segment, and whether it is sure to leave any text before it alone."""
        is_boundary = not (self._mends and segment[0] in CONTINUATIONS)
        for step, apply in self._steps:
            if step in _FORMS and is_boundary:
                first = unicodedata.normalize(_FORMS[step], segment)[:1]  # type: ignore[arg-type]
                is_boundary = _is_barrier(first) and (step != "accents" or bool(apply(first)))
            segment = apply(segment)
        if self._words_only:
            segment = blank_separators(segment)
        elif self.collapses:
            segment = "".join([" " if c.isspace() else c for c in segment])
        return segment.encode(), is_boundary


def _is_barrier(character: str) -> bool:
    """Marks are not reordered across it, and nothing composes across it or onto its left."""
    return (
        bool(character)
        and not unicodedata.combining(character)
        and character not in _composing_backwards()
    )


@cache
def _composing_backwards() -> frozenset[str]:
    """No category tells these: they include Hangul vowels and, since Unicode 16, other letters."""
    codes = np.arange(sys.maxunicode + 1, dtype="<u4")
    everything = codes.tobytes().decode("utf-32-le", "surrogatepass")
    found: set[str] = set()
    for start in range(0, len(everything), _SCAN_CHARACTERS):
        block = everything[start : start + _SCAN_CHARACTERS]
        if not unicodedata.is_normalized("NFD", block):
            for character in block:
                parts = unicodedata.normalize("NFD", character)
                if len(parts) > 1 and unicodedata.normalize("NFC", parts) != parts:
                    found.update(parts[1:])
    return frozenset(found)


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


def texts_over(data: Bytes | bytes, offsets: Places, valid: NDArray[np.bool_] | None) -> pa.Array:
    """A large_string array that shares `data` and `offsets`."""
    buffers = [None if valid is None else _bits(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _bits(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


_lock = threading.Lock()
_tables = lru_cache(maxsize=8)(FoldTables)


def fold(texts: pa.Array, steps: tuple[str, ...]) -> pa.Array:
    """Exactly what `normalizer(steps)` gives for each text of a large_string array."""
    if not steps:
        return texts
    seconds_a_byte = 1.5e-8 + 6e-8 * ("punctuation" in steps)  # which loops over characters
    if pays_to_compile(len(texts) * 5e-7 + texts.nbytes * seconds_a_byte):
        return fold_compiled(texts, steps)
    return _fold_by_reference(texts, steps, words_only=False)


def fold_compiled(texts: pa.Array, steps: tuple[str, ...], words_only: bool = False) -> pa.Array:
    """`words_only` goes on to keep just the runs of letters, marks and digits, a space apart."""
    if list(steps) != [step for step in STEPS if step in steps]:  # spaces must collapse last
        return _fold_by_reference(texts, steps, words_only)
    if texts.type != pa.large_string():
        texts = texts.cast(pa.large_string())
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    return _fold_from_attempt(texts, tuple(steps), words_only, 0)


def _fold_from_attempt(
    texts: pa.Array, steps: tuple[str, ...], words_only: bool, attempt: int
) -> pa.Array:
    with _lock:
        tables = _tables(steps, words_only)
    if tables.is_new and not attempt and texts.nbytes > _PRIMER * 2**16:
        # A few rows teach it most characters, which saves folding all of them two more times.
        _fold_from_attempt(texts[: len(texts) // _PRIMER], steps, words_only, 1)
        tables.is_new = False
    folded, marked, learned = _run_kernel(texts, tables, _ROOM[attempt])
    if not marked.any():
        return folded
    mask = pa.array(marked)
    rest = texts if marked.all() else texts.filter(mask)
    if attempt == 0 or (learned and attempt + 1 < len(_ROOM)):
        rest = _fold_from_attempt(rest, steps, words_only, attempt + 1)
    else:
        rest = _fold_by_reference(rest, steps, words_only)
    if len(rest) > _FEW_ROWS:
        return rest if marked.all() else pc.replace_with_mask(folded, mask, rest)
    # That goes row by row, where this copies a few long runs.
    rows = np.flatnonzero(marked).tolist()
    runs = [folded[start + 1 : stop] for start, stop in pairwise([-1, *rows, len(folded)])]
    mended = [rest[place : place + 1] for place in range(len(rest) + 1)]
    return pa.concat_arrays([part for pair in zip(runs, mended, strict=True) for part in pair])


def _run_kernel(
    texts: pa.Array, tables: FoldTables, room: float
) -> tuple[pa.Array, NDArray[np.bool_], bool]:
    """The folded texts, which of them are unfinished, and whether the tables have since grown."""
    data, starts, ends = spans_of(texts)
    output = _allocate_output(data[starts[0] : ends[-1]] if len(texts) else data, room)
    offsets = np.zeros(len(texts) + 1, np.int64)
    marked = np.zeros(len(texts), np.bool_)
    missed_blocks = np.zeros((sys.maxunicode + 1) // BLOCK, np.int64)
    missed_segments = np.zeros((_NOTED_SEGMENTS, 2), np.int64)
    FOLD_ROWS.compiled(
        data,
        word_at_each_byte(data).view(np.int64),
        starts,
        ends,
        tables.characters,
        tables.pairs,
        tables.segments,
        tables.ascii_rule,
        tables.collapses,
        output,
        np.ndarray(output.size - 7, np.int64, output, strides=(1,)),
        offsets,
        marked,
        missed_blocks,
        missed_segments,
    )
    folded = texts_over(output[: offsets[-1]], offsets, valid(texts) if texts.null_count else None)
    return folded, marked, bool(marked.any()) and tables.learn(missed_blocks, missed_segments)


def _allocate_output(source: Bytes, room: float) -> Bytes:
    """Half a page out of step: a load stalls on a recent store to the same place in any page."""
    size = int(len(source) * room) + 2 * SLACK
    buffer = pa.allocate_buffer(size + _PAGE)
    shift = (source.ctypes.data + _PAGE // 2 - buffer.address) % _PAGE
    return np.frombuffer(buffer, np.uint8, size, shift - shift % 64)


def _fold_by_reference(texts: pa.Array, steps: tuple[str, ...], words_only: bool) -> pa.Array:
    normalize = normalizer(steps)
    folded = [text and normalize(text) for text in texts.to_pylist()]
    if words_only:
        folded = [text and " ".join(blank_separators(text).split()) for text in folded]
    return pa.array(folded, pa.large_string())
