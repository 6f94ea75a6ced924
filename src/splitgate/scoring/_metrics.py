"""The metrics, each as a tally of its rows, and the points that a score earns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from splitgate.engine._arrays import Floats
from splitgate.keys._rows import Indices
from splitgate.scoring._probabilities import likeliest, mean_term, tally_log_loss, tally_roc_auc
from splitgate.scoring._scores import ClassScore
from splitgate.scoring._tally import Tally, Values
from splitgate.tables._columns import Task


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
