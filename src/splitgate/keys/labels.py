"""Read labels as classes or as numbers, and draw strata and samples by them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from splitgate.engine.arrays import Indices, Mask, look_up, one_array, positions, tally, valid
from splitgate.inputs.cells import finite_number, ungrouped
from splitgate.inputs.columns import Task
from splitgate.keys.fingerprints import first_words
from splitgate.keys.rows import KEY, Rows

_QUANTILES = 10


def numbers_of(labels: pa.ChunkedArray) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(labels.cast(pa.float64()))
    except pa.ArrowInvalid:
        numbers = np.array([finite_number(label or "") for label in ungrouped(labels).to_pylist()])
    return np.where(np.isfinite(numbers), numbers, np.nan)


def label_numbers(rows: Rows) -> NDArray[np.float64]:
    """Labels as numbers, with NaN for one that is missing or is not a finite number."""
    return rows.attributes["label"].gather(numbers_of, np.float64)


def _is_number(labels: pa.ChunkedArray) -> Mask:
    return ~np.isnan(numbers_of(labels))


def usable_labels(rows: Rows, task: Task) -> Mask:
    return rows.attributes["label"].gather(valid if task == "classification" else _is_number, bool)


def class_names(splits: Sequence[Rows], task: Task = "classification") -> list[str]:
    """A regression has none."""
    if task != "classification":
        return []
    return sorted(set().union(*(rows.attributes["label"].counts for rows in splits)))


def _codes(classes: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.index_in(labels, value_set=classes).fill_null(len(classes))


def class_codes(rows: Rows, classes: Sequence[str], dtype: DTypeLike = np.int64) -> Indices:
    """Each row's position in `classes`; a missing label comes after them all."""
    return rows.attributes["label"].gather(
        partial(_codes, pa.array(classes, pa.large_string())), dtype
    )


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
    strata = rows.attributes["label"].gather(partial(_bin, edges), np.int8)
    return look_up((np.cumsum(tally(strata, bins + 1) > 0) - 1).astype(np.int8), strata)


def _bin(edges: NDArray[np.float64], labels: pa.ChunkedArray) -> Indices:
    numbers = numbers_of(labels)
    return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))


def lowest_keys(rows: Rows, count: int) -> Indices:
    """The `count` rows with the lowest fingerprints, in that order. Labels settle ties."""
    share = (1.2 * count + 1000) / max(len(rows), 1)
    while True:
        low = positions(rows.attributes[KEY].gather(partial(_is_below, share), bool))
        if len(low) >= count or share >= 1:
            break
        share *= 2
    labels = np.asarray(pc.rank(one_array(rows.attributes["label"].take(low)), tiebreaker="dense"))
    return low[np.lexsort((labels, first_words(rows.attributes[KEY].take(low))))[:count]]


def _is_below(share: float, keys: pa.ChunkedArray) -> Mask:
    return first_words(keys) <= min(int(share * 2**64), 2**64 - 1)


def sample_mask(rows: Rows, most: int, task: Task) -> Mask:
    """At most `most` rows. Up to a tenth of them go to classes that chance would leave out."""
    if len(rows) <= most:
        return np.ones(len(rows), bool)
    drawn, mask = lowest_keys(rows, most), np.zeros(len(rows), bool)
    if task == "classification":
        kept = pa.array(class_names([rows.pick(drawn[: most - most // 10])]), pa.large_string())
        missed = rows.attributes["label"].gather(partial(_is_outside, kept), bool)
        if missed.any():
            mask[positions(missed)[lowest_keys(rows.pick(missed), most // 10)]] = True
    mask[drawn[~mask[drawn]][: most - np.count_nonzero(mask)]] = True
    return mask


def _is_outside(classes: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.is_valid(labels), pc.invert(pc.is_in(labels, classes)))
