"""Metrics as functions of sums over rows, so that a bootstrap draw is one matrix product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from splitgate.keys._rows import Indices
from splitgate.scoring._scores import ClassScore
from splitgate.tables._columns import Task

Floats = NDArray[np.float64]
# Class codes for classification, numbers for regression.
Values = NDArray[Any]


@dataclass(frozen=True)
class Metric:
    task: Task
    higher_is_better: bool
    tally: Callable[[Values, Values], csr_array]  # (truth, predicted) -> terms of each row
    from_sums: Callable[[Floats], Floats]  # summed terms of each draw -> its score

    def score(self, truth: Values, predicted: Values) -> float:
        return float(self.from_sums(self.tally(truth, predicted).sum(axis=0)[None, :])[0])


def _tally_classes(truth: Indices, predicted: Indices, classes: int = 0) -> csr_array:
    """Three blocks of columns, one column a class: correct, true and predicted."""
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


def _mean_error(sums: Floats) -> Floats:
    return sums[:, 1] / sums[:, 0]


def _root_mean_error(sums: Floats) -> Floats:
    return np.sqrt(_mean_error(sums))


def _r2(sums: Floats) -> Floats:
    rows, errors, total, squares = sums.T
    spread = squares - total**2 / rows
    varies = spread > 1e-12 * squares
    # Against a constant truth scikit-learn gives 1 for a perfect prediction, else 0.
    return np.asarray(np.where(varies, 1 - errors / np.where(varies, spread, 1), errors == 0))


METRICS = {
    "f1_macro": Metric("classification", True, _tally_classes, _f1_macro),
    "accuracy": Metric("classification", True, _tally_classes, _accuracy),
    "balanced_accuracy": Metric("classification", True, _tally_classes, _balanced_accuracy),
    "rmse": Metric("regression", False, _tally_errors, _root_mean_error),
    "mae": Metric("regression", False, partial(_tally_errors, power=1), _mean_error),
    "rmsle": Metric("regression", False, _tally_log_errors, _root_mean_error),
    "r2": Metric("regression", True, _tally_errors, _r2),
}
DEFAULT_METRICS: dict[Task, str] = {"classification": "f1_macro", "regression": "rmse"}


@dataclass(frozen=True)
class Points:
    zero_at: float
    full_at: float

    def award(self, score: float) -> float:
        share = (score - self.zero_at) / (self.full_at - self.zero_at)
        return round(100 * min(max(0.0, share), 1.0), 1)


def class_scores(truth: Indices, predicted: Indices, names: Sequence[str]) -> list[ClassScore]:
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
