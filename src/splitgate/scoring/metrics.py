"""The metrics, each as a tally of its rows, and the points that a score earns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from splitgate.engine.arrays import Floats, Indices, Mask
from splitgate.inputs.columns import Task
from splitgate.scoring.scores import ClassScore

# Class codes, numbers, or a row of probabilities with one for each class.
Values = NDArray[Any]

_LEAST = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Tally:
    """A score as a function of sums over rows, so that a draw of rows is one matrix product."""

    terms: csr_array  # of each row
    from_sums: Callable[[Floats], Floats]  # summed terms of each draw -> its score

    def scores(self, weights: Values) -> Floats:
        """One for each row of `weights`. NaN where the rows drawn do not define the metric."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.from_sums(weights @ self.terms)

    def score(self, rows: Mask | None = None) -> float:
        weights = np.ones(self.terms.shape[0]) if rows is None else rows.astype(np.float64)
        return float(self.scores(weights[None, :])[0])

    def of(self, rows: Indices) -> Tally:
        return Tally(self.terms[rows], self.from_sums)

    def summed(self, groups: Indices, count: int) -> Tally:
        """With one row for each of `count` groups."""
        cells = np.ones(len(groups)), (groups, np.arange(len(groups)))
        return Tally(csr_array(cells, (count, len(groups))) @ self.terms, self.from_sums)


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


@dataclass(frozen=True)
class Metric:
    task: Task
    higher_is_better: bool
    tally: Callable[[Values, Values], Tally]  # of the truth and the predictions
    probabilities: bool = False

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def score(self, truth: Values, predicted: Values) -> float:
        """NaN if it is undefined, as ROC AUC is on one class."""
        return self.tally(truth, predicted).score()

    def is_perfect(self, score: float) -> bool:
        return abs(score - self.higher_is_better) < 1e-12


def _tallied(
    terms: Callable[[Values, Values], csr_array], from_sums: Callable[[Floats], Floats]
) -> Callable[[Values, Values], Tally]:
    return lambda truth, predicted: Tally(terms(truth, predicted), from_sums)


def _tally_classes(truth: Indices, predicted: Values, classes: int = 0) -> csr_array:
    """Three blocks of columns, one column a class: correct, true and predicted."""
    predicted = likeliest(predicted)
    classes = classes or int(max(truth.max(), predicted.max())) + 1
    rows = np.tile(np.arange(len(truth)), 3)
    columns = np.concatenate([truth, truth + classes, predicted + 2 * classes])
    terms = np.concatenate([truth == predicted, np.ones(2 * len(truth))])
    return csr_array((terms, (rows, columns)), shape=(len(truth), 3 * classes))


def _mean_ratio(above: Floats, below: Floats) -> Floats:
    """Average over the classes where the ratio is defined."""
    return np.asarray((above / np.maximum(below, 1)).sum(axis=1) / (below > 0).sum(axis=1))


def _f1_macro(sums: Floats) -> Floats:
    correct, true, predicted = np.hsplit(sums, 3)
    return _mean_ratio(2 * correct, true + predicted)


def _accuracy(sums: Floats) -> Floats:
    correct, true, _ = np.hsplit(sums, 3)
    return np.asarray(correct.sum(axis=1) / true.sum(axis=1))


def _balanced_accuracy(sums: Floats) -> Floats:
    correct, true, _ = np.hsplit(sums, 3)
    return _mean_ratio(correct, true)


def _tally_errors(truth: Floats, predicted: Floats, power: int = 2) -> csr_array:
    # Shifted, so that the variance of large values does not cancel to noise.
    centred = truth - np.median(truth)
    errors = np.abs(truth - predicted) ** power
    return csr_array(np.column_stack([np.ones(len(truth)), errors, centred, centred**2]))


def _tally_log_errors(truth: Floats, predicted: Floats) -> csr_array:
    return _tally_errors(np.log1p(truth), np.log1p(predicted))


def _root_mean_error(sums: Floats) -> Floats:
    return np.sqrt(mean_term(sums))


def _r2(sums: Floats) -> Floats:
    rows, errors, total, squares = sums.T
    spread = squares - total**2 / rows
    varies = spread > 1e-12 * squares
    # Against a constant truth scikit-learn gives 1 for a perfect prediction, else 0.
    return np.where(rows > 0, np.where(varies, 1 - errors / spread, errors == 0), np.nan)


METRICS = {
    "f1_macro": Metric("classification", True, _tallied(_tally_classes, _f1_macro)),
    "accuracy": Metric("classification", True, _tallied(_tally_classes, _accuracy)),
    "balanced_accuracy": Metric(
        "classification", True, _tallied(_tally_classes, _balanced_accuracy)
    ),
    "log_loss": Metric("classification", False, tally_log_loss, probabilities=True),
    "roc_auc": Metric("classification", True, tally_roc_auc, probabilities=True),
    "rmse": Metric("regression", False, _tallied(_tally_errors, _root_mean_error)),
    "mae": Metric("regression", False, _tallied(partial(_tally_errors, power=1), mean_term)),
    "rmsle": Metric("regression", False, _tallied(_tally_log_errors, _root_mean_error)),
    "r2": Metric("regression", True, _tallied(_tally_errors, _r2)),
}
DEFAULT_METRICS: dict[Task, str] = {"classification": "f1_macro", "regression": "rmse"}


@dataclass(frozen=True)
class Points:
    zero_at: float
    full_at: float

    def unrounded(self, scores: Floats) -> Floats:
        return 100 * np.interp(
            (scores - self.zero_at) / (self.full_at - self.zero_at), [0, 1], [0, 1]
        )

    def award(self, score: float) -> float:
        return round(float(self.unrounded(np.array(score))), 1)


def constant_prediction(metric: str, truth: Values, classes: int, rows: int) -> Values:
    """The best single answer to `truth`, for each of so many rows."""
    if METRICS[metric].probabilities:
        return np.tile(np.bincount(truth, minlength=classes) / len(truth), (rows, 1))
    if classes:
        return np.full(rows, np.bincount(truth).argmax())
    if metric == "rmsle":
        return np.full(rows, np.expm1(np.log1p(truth).mean()))
    return np.full(rows, np.median(truth) if metric == "mae" else truth.mean())


def class_scores(truth: Indices, predicted: Values, names: Sequence[str]) -> list[ClassScore]:
    sums = _tally_classes(truth, predicted, len(names)).sum(axis=0).reshape(3, -1)
    scores = []
    for name, (correct, true, said) in zip(names, sums.T.tolist(), strict=True):
        missing = [where for where, n in (("the truth", true), ("the predictions", said)) if not n]
        scores.append(
            ClassScore(
                name,
                int(true),
                correct / said if said else None,
                correct / true if true else None,
                2 * correct / (true + said) if true + said else None,
                f"not in {' or '.join(missing)}" if missing else None,
            )
        )
    return scores
