"""How well one column predicts the label, cross-validated. Arrays in, a score out."""

from __future__ import annotations

import math

import numpy as np

from splitgate.engine._arrays import Floats
from splitgate.keys._rows import Indices, Mask

FOLDS = 5
_FEWEST_ROWS = 5  # that a finding may rest on
_LUCK = 1e-4  # how often chance alone may give a finding


def skill(values: Floats, labels: Floats, fold: Indices, *, ordered: bool, classes: bool) -> float:
    """The share of a constant's errors that `values` removes: 1 is perfect, 0 is no use.

    Each fold is predicted by the usual label of the nearest value in the others, or of the
    equal value if values are not `ordered`. NaN is a value of its own.
    """
    predicted = np.empty(len(labels))
    # Far enough below the rest to be nearest to nothing but itself.
    known = values[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    values = np.nan_to_num(values, nan=2 * low - high - abs(low) - 1)
    for held in (fold == number for number in range(FOLDS)):
        seen, codes = np.unique(values[~held], return_inverse=True)
        nearest = np.searchsorted(seen[1:] / 2 + seen[:-1] / 2, values[held])
        guess = _usual(codes, labels[~held], classes)[nearest]
        fallback = _usual(np.zeros_like(codes), labels[~held], classes)
        predicted[held] = np.where(ordered | (seen[nearest] == values[held]), guess, fallback)
    if not classes:
        spread = labels.var()
        return float(1 - np.mean((labels - predicted) ** 2) / spread) if spread else 0.0
    counts = np.unique(labels, return_counts=True)[1]
    errors, constant = int((labels != predicted).sum()), len(labels) - counts.max()
    # Even a perfect ordering leaves a row in doubt where one class gives way to the next.
    borders = len(counts) - 1
    if ordered and constant >= _FEWEST_ROWS * borders:
        errors = max(errors - borders, 0)
    return float(1 - errors / constant) if constant >= _FEWEST_ROWS else 0.0


def _usual(codes: Indices, labels: Floats, classes: bool) -> Floats:
    """For each code, its rows' most frequent label, or their mean."""
    if not classes:
        return np.asarray(np.bincount(codes, labels) / np.bincount(codes))
    width = int(labels.max()) + 1
    pairs, counts = np.unique(codes * width + labels.astype(np.int64), return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    return np.asarray(pairs[np.diff(pairs // width, prepend=-1) > 0] % width, np.float64)


def marked_class(marked: Mask, labels: Indices, threshold: float) -> int | None:
    """The class, if any, that nearly all marked rows have, beyond what luck would give."""
    if not marked.any():
        return None
    label = int(np.bincount(labels[marked]).argmax())
    has = labels == label
    share, hits, size = has.mean(), int((has & marked).sum()), int(marked.sum())
    if share == 1 or hits < _FEWEST_ROWS or hits / size - share < threshold * (1 - share):
        return None
    ways = math.lgamma(size + 1) - math.lgamma(hits + 1) - math.lgamma(size - hits + 1)
    return label if ways + hits * math.log(share) < math.log(_LUCK) else None
