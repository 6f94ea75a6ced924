"""The tokens of a whole array of texts, as hashes."""

from __future__ import annotations

import sys
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine._compile import pays_to_compile
from splitgate.engine._hashing import Places, Words, hash_bytes, hash_spans, spans_of
from splitgate.keys._fold import fold_compiled
from splitgate.keys._normalize import normalizer
from splitgate.keys._text_arrays import text_array
from splitgate.keys._token_kernels import CUT_TOKENS, KEEP_DISTINCT, MIN_SLOTS
from splitgate.keys._tokens import UNSPACED_RANGES, character_ngrams, words

_BATCH_TOKENS = 2**16  # a token takes 40 bytes until its repeats are dropped


def hash_tokens(
    texts: pa.Array, steps: tuple[str, ...], ngram: int | None
) -> tuple[Words, NDArray[np.int64]]:
    """Each text's distinct words, or character n-grams, end to end; and how many each has."""
    if pays_to_compile(len(texts) * 2e-6 + texts.nbytes * (3e-7 if ngram else 1e-7)):
        return _hash_compiled(fold_compiled(texts, steps, words_only=True), ngram or 0)
    normalize = normalizer(steps)
    folded = (normalize(text or "") for text in texts.to_pylist())
    sets = [set(character_ngrams(text, ngram) if ngram else words(text)) for text in folded]
    tokens = text_array([token for tokens in sets for token in tokens])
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
