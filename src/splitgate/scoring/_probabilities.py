"""Log loss and ROC AUC, of predictions that give each class a probability."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, hstack

from splitgate.engine._arrays import Floats, Indices, Mask
from splitgate.scoring._tally import Tally, Values

_LEAST = np.finfo(np.float64).eps


def likeliest(predicted: Values) -> Values:
    """Each row's class, whether it was given as one or as probabilities."""
    return predicted.argmax(axis=1) if predicted.ndim == 2 else predicted


def tally_log_loss(truth: Indices, predicted: Floats) -> Tally:
    # A file may round its probabilities, and rounding them all up must gain nothing.
    given = predicted[np.arange(len(truth)), truth] / predicted.sum(axis=1)
    losses = -np.log(given.clip(_LEAST, 1 - _LEAST))
    return Tally(csr_array(np.column_stack([np.ones(len(truth)), losses])), mean_term)


def mean_term(sums: Floats) -> Floats:
    return sums[:, 1] / sums[:, 0]


def tally_roc_auc(truth: Indices, predicted: Floats) -> Tally:
    """Each class against the rest. Of two classes the second is enough, and is not rounded."""
    classes = [1] if predicted.shape[1] == 2 else np.unique(truth).tolist()
    blocks = [_tally_ranks(truth == code, predicted[:, code]) for code in classes]
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    return Tally(hstack(blocks, format="csr"), partial(_mean_area, edges))


def _tally_ranks(positive: Mask, scores: Floats) -> csr_array:
    """Three columns for each score that a positive has: negatives below it, at it, and positives.

    A last three hold the negatives above them all.
    """
    levels = np.append(np.unique(scores[positive]), np.inf)
    level = np.searchsorted(levels, scores)
    columns = 3 * level + (levels[level] == scores) + positive
    rows = len(scores)
    return csr_array((np.ones(rows), columns, np.arange(rows + 1)), (rows, 3 * len(levels)))


def _mean_area(edges: Indices, sums: Floats) -> Floats:
    """Over the classes that have both positives and negatives."""
    areas, defined = np.zeros(len(sums)), np.zeros(len(sums))
    for start, end in pairwise(edges):
        below, tied, positives = (sums[:, start + i : end : 3] for i in range(3))
        passed = np.cumsum(below + tied, axis=1)
        pairs = positives.sum(axis=1) * passed[:, -1]
        areas += (positives * (passed - tied / 2)).sum(axis=1) / np.maximum(pairs, 1)
        defined += pairs > 0
    return areas / defined
