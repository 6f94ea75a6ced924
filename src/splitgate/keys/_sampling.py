"""Samples that the rows' contents decide, whatever their order."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine._arrays import Indices, Mask, one_array, positions
from splitgate.keys._fingerprints import first_words
from splitgate.keys._labels import class_names
from splitgate.keys._rows import KEY, Rows
from splitgate.tables._columns import Task


def lowest_keys(rows: Rows, count: int) -> Indices:
    """The `count` rows with the lowest fingerprints, in that order. Labels settle ties."""
    share = (1.2 * count + 1000) / max(len(rows), 1)
    while True:
        low = positions(rows.facts[KEY].gather(partial(_is_below, share), bool))
        if len(low) >= count or share >= 1:
            break
        share *= 2
    labels = np.asarray(pc.rank(one_array(rows.facts["label"].take(low)), tiebreaker="dense"))
    return low[np.lexsort((labels, first_words(rows.facts[KEY].take(low))))[:count]]


def _is_below(share: float, keys: pa.ChunkedArray) -> Mask:
    return first_words(keys) <= min(int(share * 2**64), 2**64 - 1)


def sample_mask(rows: Rows, most: int, task: Task) -> Mask:
    """At most `most` rows. Up to a tenth of them go to classes that chance would leave out."""
    if len(rows) <= most:
        return np.ones(len(rows), bool)
    drawn, mask = lowest_keys(rows, most), np.zeros(len(rows), bool)
    if task == "classification":
        kept = pa.array(class_names([rows.pick(drawn[: most - most // 10])]), pa.large_string())
        missed = rows.facts["label"].gather(partial(_is_outside, kept), bool)
        if missed.any():
            mask[positions(missed)[lowest_keys(rows.pick(missed), most // 10)]] = True
    mask[drawn[~mask[drawn]][: most - np.count_nonzero(mask)]] = True
    return mask


def _is_outside(classes: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.is_valid(labels), pc.invert(pc.is_in(labels, classes)))
