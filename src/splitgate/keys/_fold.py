"""Normalize a whole array of texts."""

from __future__ import annotations

import sys
import threading
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate._policy import STEPS
from splitgate.engine._arrays import valid
from splitgate.engine._compile import pays_to_compile
from splitgate.engine._hashing import Bytes, spans_of, word_at_each_byte
from splitgate.keys._fold_kernel import BLOCK, FOLD_ROWS, SLACK
from splitgate.keys._fold_tables import FoldTables
from splitgate.keys._normalize import normalizer
from splitgate.keys._text_arrays import flag_array, text_array, texts_over
from splitgate.keys._tokens import blank_separators

# Output bytes allowed for each byte of input, on each attempt. New text takes three attempts:
# to meet its characters, to meet its segments, and to fold.
_ROOM = (1.125, 3, 3, 3, 3, 3, 3, 3)
_NOTED_SEGMENTS = 2**14
_PAGE = 4096
_FEW_ROWS = 200
_PRIMER = 32  # one row in so many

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
    mask = flag_array(marked)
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
    return text_array(folded)
