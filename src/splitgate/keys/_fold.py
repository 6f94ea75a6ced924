"""Normalize a whole array of texts."""

from __future__ import annotations

import pyarrow as pa

from splitgate.keys._normalize import normalizer


def fold(texts: pa.Array, steps: tuple[str, ...]) -> pa.Array:
    """Exactly what `normalizer(steps)` gives for each text of a large_string array."""
    normalize = normalizer(steps)
    return pa.array([text and normalize(text) for text in texts.to_pylist()], pa.large_string())
