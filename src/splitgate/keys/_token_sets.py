"""Each row's key as a set of token hashes, for the near check."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from splitgate._policy import NearCheck
from splitgate.engine._arrays import Indices, as_arrow, one_array, valid
from splitgate.engine._hashing import Words
from splitgate.keys._fingerprints import fingerprint_rows, first_words
from splitgate.keys._rules import ColumnRule
from splitgate.keys._token_hashes import hash_tokens
from splitgate.keys._tokens import stream_texts, text_rules
from splitgate.tables._cells import is_text, plain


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
