"""Each row's key as a set of token hashes, for the near check.

The compiled loops take valid UTF-8 in which words are one space apart. They cast indexes to
unsigned, which spares the test for a negative one.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Indices, as_arrow, one_array, valid
from splitgate.engine.compile import Kernel, pays_to_compile
from splitgate.engine.hashing import Bytes, Places, Words, hash_bytes, hash_spans, spans_of
from splitgate.inputs.cells import is_text, plain
from splitgate.keys.fingerprints import fingerprint_rows, first_words
from splitgate.keys.fold import fold_compiled
from splitgate.keys.normalize import normalizer
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tokens import UNSPACED_RANGES, character_ngrams, stream_texts, text_rules, words
from splitgate.policy import NearCheck

MIN_SLOTS = 1024  # so that a sentence's tokens rarely meet in one slot
_BATCH_TOKENS = 2**16  # a token takes 40 bytes until its repeats are dropped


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


def hash_tokens(
    texts: pa.Array, steps: tuple[str, ...], ngram: int | None
) -> tuple[Words, NDArray[np.int64]]:
    """Each text's distinct words, or character n-grams, end to end; and how many each has."""
    if pays_to_compile(len(texts) * 2e-6 + texts.nbytes * (3e-7 if ngram else 1e-7)):
        return _hash_compiled(fold_compiled(texts, steps, words_only=True), ngram or 0)
    normalize = normalizer(steps)
    folded = (normalize(text or "") for text in texts.to_pylist())
    sets = [set(character_ngrams(text, ngram) if ngram else words(text)) for text in folded]
    tokens = pa.array([token for tokens in sets for token in tokens], pa.large_string())
    return hash_bytes(tokens)[:, 0], np.fromiter(map(len, sets), np.int64, len(sets))


def _hash_compiled(folded: pa.Array, ngram: int) -> tuple[Words, Places]:
    data, starts, ends = spans_of(folded)
    ngram = min(int(ngram), sys.maxsize)
    token_starts, token_ends = np.empty((2, min(_BATCH_TOKENS, len(data))), np.int64)
    counts, batch_counts = np.zeros((2, len(folded)), np.int64)
    batches = [np.empty(0, np.uint64)]
    row = at = 0
    while row < len(folded):
        used, finished, at = CUT_TOKENS.compiled(
            data, ends[row:], at, ngram, _unspaced(), token_starts, token_ends, batch_counts
        )
        hashes = hash_spans(data, token_starts[:used], token_ends[:used])[:, 0].copy()
        touched = batch_counts[: min(finished + 1, len(folded) - row)]
        batches.append(_distinct(hashes, touched))
        counts[row : row + len(touched)] += touched
        row += finished
    hashes = np.concatenate(batches)
    if (ends - starts > _BATCH_TOKENS).any():  # such a text may repeat across batches
        hashes = _distinct(hashes, counts)
    return hashes, counts


def _distinct(hashes: Words, counts: Places) -> Words:
    """Overwrites both arguments. The result is a copy, so that the repeats can be freed."""
    slots = np.zeros(max(MIN_SLOTS, 1 << (2 * int(counts.max())).bit_length()), np.int64)
    return hashes[: KEEP_DISTINCT.compiled(hashes, counts, slots)].copy()


@cache
def _unspaced() -> NDArray[np.bool_]:
    flags = np.zeros(sys.maxunicode + 1, np.bool_)
    for first, last in UNSPACED_RANGES:
        flags[ord(first) : ord(last) + 1] = True
    return flags


def token_sets(
    table: pa.Table, rules: Sequence[ColumnRule], steps: tuple[str, ...], near: NearCheck
) -> pa.Array:
    found = [_tokens(table, rule, steps, near) for rule in rules]
    tokens, sizes = found[0]
    if len(found) > 1:
        # Columns compare one by one, so the same token differs between them.
        tokens = np.concatenate([own + np.uint64(n) for n, (own, _) in enumerate(found)])
        rows = np.concatenate([np.repeat(np.arange(len(table)), counts) for _, counts in found])
        tokens = tokens[np.argsort(rows, kind="stable")]
        sizes = np.bincount(rows, minlength=len(table))
    ends = np.concatenate([[0], np.cumsum(sizes)])
    return pa.LargeListArray.from_arrays(as_arrow(ends), as_arrow(tokens))


def _tokens(
    table: pa.Table, rule: ColumnRule, steps: tuple[str, ...], near: NearCheck
) -> tuple[Words, Indices]:
    """A cell that is not text, such as a number, is one token."""
    if not text_rules([rule]):
        cells = pa.chunked_array([fingerprint_rows(table, [rule], steps)])
        return first_words(cells)[valid(cells)], valid(cells).astype(np.int64)
    texts = plain(table[rule.name])
    if not is_text(texts.type):
        texts = pa.array(stream_texts(texts), pa.large_string())
    return hash_tokens(one_array(texts), steps, near.ngram if near.tokenizer != "words" else None)
