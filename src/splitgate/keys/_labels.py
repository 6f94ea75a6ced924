"""Read labels as classes or as numbers, and turn them into strata."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from splitgate.engine._arrays import look_up, tally, valid
from splitgate.keys._rows import Indices, Mask, Rows
from splitgate.tables._cells import finite_number, ungrouped
from splitgate.tables._columns import Task

_QUANTILES = 10


def numbers_of(labels: pa.ChunkedArray) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(labels.cast(pa.float64()))
    except pa.ArrowInvalid:
        numbers = np.array([finite_number(label or "") for label in ungrouped(labels).to_pylist()])
    return np.where(np.isfinite(numbers), numbers, np.nan)


def label_numbers(rows: Rows) -> NDArray[np.float64]:
    """Labels as numbers, with NaN for one that is missing or is not a finite number."""
    return rows.facts["label"].gather(numbers_of, np.float64)


def _is_number(labels: pa.ChunkedArray) -> Mask:
    return ~np.isnan(numbers_of(labels))


def usable_labels(rows: Rows, task: Task) -> Mask:
    return rows.facts["label"].gather(valid if task == "classification" else _is_number, bool)


def class_names(splits: Sequence[Rows], task: Task = "classification") -> list[str]:
    """A regression has none."""
    if task != "classification":
        return []
    return sorted(set().union(*(rows.facts["label"].counts for rows in splits)))


def _codes(classes: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.index_in(labels, value_set=classes).fill_null(len(classes))


def class_codes(rows: Rows, classes: Sequence[str], dtype: DTypeLike = np.int64) -> Indices:
    """Each row's position in `classes`; a missing label comes after them all."""
    return rows.facts["label"].gather(partial(_codes, pa.array(classes, pa.large_string())), dtype)


def strata_of(rows: Rows, classes: Sequence[str], most_bins: int) -> Indices:
    """Each row's class. With no classes, bins of labels by rank, where equal labels share one."""
    if classes:
        return class_codes(rows, classes, np.min_scalar_type(-len(classes) - 2))
    if not rows.labelled:
        return np.zeros(len(rows), np.int8)
    ranked, bins = label_numbers(rows), max(1, min(_QUANTILES, most_bins))
    ranked.sort()
    edges = ranked[-(-np.arange(1, bins) * len(rows) // bins) - 1]
    del ranked
    strata = rows.facts["label"].gather(partial(_bin, edges), np.int8)
    return look_up((np.cumsum(tally(strata, bins + 1) > 0) - 1).astype(np.int8), strata)


def _bin(edges: NDArray[np.float64], labels: pa.ChunkedArray) -> Indices:
    numbers = numbers_of(labels)
    return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))
