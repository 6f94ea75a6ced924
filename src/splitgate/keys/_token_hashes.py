"""The tokens of a whole array of texts, as hashes."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine._hashing import Words, hash_bytes
from splitgate.keys._normalize import normalizer
from splitgate.keys._tokens import character_ngrams, words


def hash_tokens(
    texts: pa.Array, steps: tuple[str, ...], ngram: int | None
) -> tuple[Words, NDArray[np.int64]]:
    """Each text's distinct words, or character n-grams, end to end; and how many each has."""
    normalize = normalizer(steps)
    folded = (normalize(text or "") for text in texts.to_pylist())
    sets = [set(character_ngrams(text, ngram) if ngram else words(text)) for text in folded]
    tokens = pa.array([token for tokens in sets for token in tokens], pa.large_string())
    return hash_bytes(tokens)[:, 0], np.fromiter(map(len, sets), np.int64, len(sets))
