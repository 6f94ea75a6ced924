"""Find the items that plain text has wrapped over several lines, none of which matches alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.benchmarks import BenchmarkIndex
from splitgate.corpus.blocks import Places
from splitgate.engine.arrays import Mask, as_arrow

REACH = 32  # lines with words, over which a match is sure to be found
_SCREENED = 4 * REACH
_WORDY = r"[0-9A-Za-z]|[^\x00-\x{a0}\x{2000}-\x{206f}\x{2500}-\x{259f}\x{3000}]"
_WIDENED = 4  # items of one stretch, since each costs a pass over it


def wrapped_passages(index: BenchmarkIndex, lines: pa.Array, left: Places) -> dict[int, list[str]]:
    """The runs of the lines `left` that an item is wrapped over, under each of their lines.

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
        for rest, passage in _rests(index, lines, left, matched):
            matched[rest] = True
            for line in left[rest].tolist():
                passages[line].append(passage)
        left = left[~matched]
        size = 2 if matched.any() else size + 1 if size < REACH else 2 * size
    return passages


def _rests(
    index: BenchmarkIndex, lines: pa.Array, left: Places, matched: Mask
) -> Iterator[tuple[slice, str]]:
    """Each stretch of matched lines, widened to those in which its item starts and ends."""
    edges = [0, *np.flatnonzero(np.diff(matched, prepend=False, append=False)).tolist(), len(left)]
    for at in range(1, len(edges) - 1, 2):
        first = max(edges[at - 1], edges[at] - REACH)
        around = left[first : min(edges[at + 2], edges[at + 1] + REACH)]
        texts = lines.take(as_arrow(around)).to_pylist()
        hits = index.search(row := pa.table({"text": ["\n".join(texts)]}))
        ends = np.cumsum([len(text) + 1 for text in texts])
        for benchmark, item in zip(hits.benchmark[:_WIDENED], hits.item, strict=False):
            if span := index.shared_span(row, int(benchmark), int(item)):
                start, last = np.searchsorted(ends, [span.row_start, span.row_end - 1], "right")
                yield slice(first + start, first + last + 1), "\n".join(texts[start : last + 1])


def lines_with_words(lines: pa.Array, matched: Places) -> Places:
    """Those that have not matched by themselves."""
    # Not Unicode's classes, which take longer to compile than a small file takes to search.
    has_words = np.array(pc.match_substring_regex(lines, _WORDY).fill_null(False), bool)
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
