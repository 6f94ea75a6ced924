"""The rows that a built-in suite is shown.

A small split is shown whole. Of a large one, the core reads every row and passes on the first
few, with those that could change the suite's verdict.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, Mask, positions, valid
from splitgate.engine.joins import is_first
from splitgate.keys.labels import label_numbers, numbers_of
from splitgate.keys.rows import Rows

MOST_ROWS = 100_000


def _shown(rows: Rows, suspects: Callable[[], Indices]) -> Indices:
    head = np.arange(min(len(rows), MOST_ROWS))
    return head if len(rows) <= MOST_ROWS else np.union1d(head, suspects())


def _flagged(rows: Rows, test: Callable[[pa.ChunkedArray], Mask]) -> Indices:
    return _shown(rows, lambda: positions(rows.facts["label"].gather(test, bool))[:MOST_ROWS])


def _frame(rows: Rows, fact: str, shown: Indices) -> pd.DataFrame:
    """Indexed by position in `rows`."""
    return rows.facts.select([fact]).take(shown).to_pandas().set_axis(shown)


def ids(rows: Rows) -> pd.DataFrame:
    def blank_or_repeated() -> Indices:
        first = rows.codes("id")
        blank, repeats = (
            positions(m)[:MOST_ROWS] for m in (first < 0, ~is_first(first) & (first >= 0))
        )
        return np.concatenate([blank, repeats, first[repeats]])

    return _frame(rows, "id", _shown(rows, blank_or_repeated))


def labels(rows: Rows) -> pd.DataFrame:
    return _frame(rows, "label", _flagged(rows, pc.is_null))


def classes(rows: Rows) -> pd.DataFrame:
    def two_classes() -> Indices:
        column = rows.facts["label"]
        firsts = (column.first(partial(pc.equal, name)) for name in list(column.counts)[:2])
        return np.fromiter(firsts, np.int64)

    return _frame(rows, "label", _shown(rows, two_classes))


def quantities(rows: Rows) -> pd.DataFrame:
    shown = np.union1d(_flagged(rows, _is_no_number), _flagged(rows, _has_no_logarithm))
    picked = rows.pick(shown)
    frame = pd.DataFrame({"label": label_numbers(picked)}, shown)
    return frame[picked.facts["label"].gather(valid, bool)]


def _is_no_number(cells: pa.ChunkedArray) -> Mask:
    return valid(cells) & np.isnan(numbers_of(cells))


def _has_no_logarithm(cells: pa.ChunkedArray) -> Mask:
    return numbers_of(cells) <= -1
