"""Find the items that plain text has wrapped over several lines, none of which matches alone."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.benchmarks import BenchmarkIndex
from splitgate.corpus.blocks import Places
from splitgate.engine.arrays import as_arrow

REACH = 32  # lines with words, over which a match is sure to be found
_SCREENED = 4 * REACH


def wrapped_passages(index: BenchmarkIndex, lines: pa.Array, left: Places) -> dict[int, list[str]]:
    """The shortest runs of the lines `left` that match, listed under each of their lines.

    The lines that remain hold no match, even where removing some brings others together.
    """
    passages, size = defaultdict(list), 2
    while len(left) > 1 and size <= _SCREENED:
        starts = np.arange(0, len(left), _SCREENED - REACH)
        near = np.zeros(len(left), bool)
        for start in starts[_matching(index, _joined(lines, left, starts, _SCREENED))]:
            near[max(0, start - REACH) : start + _SCREENED + REACH] = True
        if len(left := left[near]) < 2:
            break
        runs = _joined(lines, left, np.arange(max(1, len(left) - size + 1)), size)
        matched = np.zeros(len(left), bool)
        for start in _matching(index, runs).tolist():
            matched[start : start + size] = True
            for line in left[start : start + size].tolist():
                passages[line].append(runs[start].as_py())
        left = left[~matched]
        size = 2 if matched.any() else size + 1 if size < REACH else 2 * size
    return passages


def lines_with_words(lines: pa.Array, matched: Places) -> Places:
    """Those that have not matched by themselves."""
    has_words = np.array(pc.match_substring_regex(lines, r"[\pL\pN]").fill_null(False), bool)
    has_words[matched] = False
    return np.flatnonzero(has_words)


def _joined(lines: pa.Array, left: Places, starts: Places, size: int) -> pa.Array:
    places = starts[:, None] + np.arange(size)
    inside = places < len(left)
    offsets = np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
    runs = pa.LargeListArray.from_arrays(
        as_arrow(offsets), lines.take(as_arrow(left[places[inside]]))
    )
    return pc.binary_join(runs, pa.scalar("\n", lines.type))


def _matching(index: BenchmarkIndex, texts: pa.Array) -> Places:
    return np.unique(index.search(pa.table({"text": texts})).row)
