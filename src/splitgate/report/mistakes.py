"""A model's mistakes as counts, from which no row's label can be read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from splitgate.scoring.metrics import Values, likeliest

MOST_CLASSES = 12
_BINS = 20


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: list[list[int]]  # by true class, then by predicted class
    left_out: int  # classes, when there are too many to draw


@dataclass(frozen=True)
class Residuals:
    predicted_edges: list[float]
    residual_edges: list[float]
    counts: list[list[int]]


def count_mistakes(
    truth: Values, predicted: Values, classes: Sequence[str]
) -> Confusion | Residuals:
    return (
        _confusion(truth, likeliest(predicted), classes) if classes else _binned(truth, predicted)
    )


def _confusion(truth: Values, predicted: Values, classes: Sequence[str]) -> Confusion:
    """The confusion matrix. Of many classes, it has those in the commonest mix-ups."""
    pairs, counts = np.unique(np.stack([truth, predicted], axis=1), axis=0, return_counts=True)
    in_order = pairs[np.lexsort([-counts, pairs[:, 0] == pairs[:, 1]])].ravel().tolist()
    present = list(dict.fromkeys(in_order))
    places = {code: place for place, code in enumerate(sorted(present[:MOST_CLASSES]))}
    matrix = np.zeros((len(places),) * 2, int)
    for (true, guessed), count in zip(pairs.tolist(), counts, strict=True):
        if true in places and guessed in places:
            matrix[places[true], places[guessed]] = count
    return Confusion(
        [classes[code] for code in places], matrix.tolist(), len(present) - len(places)
    )


def _binned(truth: Values, predicted: Values) -> Residuals:
    sides = predicted, truth - predicted
    counts, across, up = np.histogram2d(*sides, [_edges(side) for side in sides])
    return Residuals(across.tolist(), up.tolist(), counts.astype(int).tolist())


def _edges(values: Values) -> Values:
    """The bins' edges: round numbers, since the range's own ends would be two rows' values."""
    from matplotlib.ticker import MaxNLocator

    low, high = float(values.min()), float(values.max())
    margin = max((high - low) / 100, abs(high) / 1e9) or 1
    return np.asarray(MaxNLocator(_BINS).tick_values(low - margin, high + margin))
