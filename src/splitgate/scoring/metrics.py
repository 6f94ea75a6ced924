"""The metrics, each as a tally of its rows, and the points that a score earns."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from splitgate.engine.arrays import Floats, Indices, Mask
from splitgate.errors import InputError, suggest
from splitgate.inputs.columns import Task
from splitgate.scoring.scores import ClassScore

# For each row, one of these:
# - a class code, or a number;
# - several tags: a row of booleans, or a tuple of codes (likeliest first) in an array of objects;
# - a row of floats: a probability for each class or tag, or a number for each target.
Values = NDArray[Any]

_LEAST = np.finfo(np.float64).eps
_POSITIVE = re.compile(r"\+?1(\.0*)?|true|t|yes|y|positive|pos", re.IGNORECASE)


@dataclass(frozen=True)
class Predictions:
    values: Values  # in the form that the choosing metric takes
    probabilities: Values | None = None  # if any metric takes them, and the candidate has them

    def of(self, rows: Mask | Indices) -> Predictions:
        shares = self.probabilities
        return Predictions(self.values[rows], None if shares is None else shares[rows])

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        shares = [part.probabilities for part in parts if part.probabilities is not None]
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate(shares) if len(shares) == len(parts) else None)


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


def is_tagged(truth: Values) -> bool:
    """Whether a row may have any number of classes."""
    return truth.dtype == object or (truth.ndim == 2 and truth.dtype == bool)


def as_lists(rows: Sequence[Sequence[int]]) -> Values:
    return np.fromiter(map(tuple, rows), object, len(rows))


def top_codes(predicted: Floats, k: int) -> Values:
    """Each row's `k` likeliest classes, in order."""
    return as_lists(np.argsort(-predicted, axis=1, kind="stable")[:, :k].tolist())


def _entries(values: Values) -> tuple[Indices, Indices]:
    """The row and the code of each class that a row has, in order."""
    if values.dtype == object:
        rows = np.repeat(np.arange(len(values)), list(map(len, values)))
        return rows, np.fromiter(chain.from_iterable(values), np.int64, len(rows))
    if values.ndim == 2:
        rows, codes = np.nonzero(values)
        return rows, codes
    return np.arange(len(values)), values.astype(np.int64)


def _memberships(truth: Values, predicted: Values, classes: int = 0) -> list[csr_array]:
    """The two as matrices of 0 and 1, with a column for each class."""
    if predicted.dtype.kind == "f":
        predicted = predicted >= 0.5 if is_tagged(truth) else likeliest(predicted)
    entries = [_entries(truth), _entries(predicted)]
    width = max(classes, *(int(codes.max(initial=0)) + 1 for _, codes in entries))
    return [csr_array((np.ones(len(at[0])), at), (len(truth), width)).sign() for at in entries]


def indicators(truth: Values, classes: int) -> Mask:
    marked = np.zeros((len(truth), classes), bool)
    marked[_entries(truth)] = True
    return marked


def _mean_tally(terms: Floats) -> Tally:
    return Tally(csr_array(np.column_stack([np.ones(len(terms)), terms])), mean_term)


def _averaged(tallies: Sequence[Tally]) -> Tally:
    """The mean of those that are defined."""
    edges = np.cumsum([tally.terms.shape[1] for tally in tallies[:-1]], dtype=int)
    joined = hstack([tally.terms for tally in tallies], format="csr")
    return Tally(joined, partial(_mean_defined, [tally.from_sums for tally in tallies], edges))


def _mean_defined(
    parts: Sequence[Callable[[Floats], Floats]], edges: Indices, sums: Floats
) -> Floats:
    scores = np.array([part(own) for part, own in zip(parts, np.hsplit(sums, edges), strict=True)])
    return np.asarray(np.nansum(scores, axis=0) / (~np.isnan(scores)).sum(axis=0))


def tally_log_loss(truth: Values, predicted: Floats) -> Tally:
    """Of tags, the mean of each one's own loss."""
    if is_tagged(truth):
        given = np.where(indicators(truth, predicted.shape[1]), predicted, 1 - predicted)
        return _mean_tally(-np.log(given.clip(_LEAST, 1 - _LEAST)).mean(axis=1))
    # A file may round its probabilities, and rounding them all up must gain nothing.
    shares = np.where(predicted.any(axis=1, keepdims=True), predicted, 1)
    given = shares[np.arange(len(truth)), truth] / shares.sum(axis=1)
    return _mean_tally(-np.log(given.clip(_LEAST, 1 - _LEAST)))


def mean_term(sums: Floats) -> Floats:
    return sums[:, 1] / sums[:, 0]


def _against_the_rest(
    from_sums: Callable[[Floats], Floats], truth: Values, predicted: Floats
) -> Tally:
    """The mean over classes or tags. Of two classes the second is enough, and is not rounded."""
    marked = indicators(truth, predicted.shape[1])
    binary = predicted.shape[1] == 2 and not is_tagged(truth)
    codes = [1] if binary else np.flatnonzero(marked.any(axis=0)).tolist() or [0]
    return _averaged([Tally(_tally_ranks(marked[:, c], predicted[:, c]), from_sums) for c in codes])


def _tally_ranks(positive: Mask, scores: Floats) -> csr_array:
    """Three columns for each score that a positive has: negatives below it, at it, and positives.

    A last three hold the negatives above them all.
    """
    levels = np.append(np.unique(scores[positive]), np.inf)
    level = np.searchsorted(levels, scores)
    columns = 3 * level + (levels[level] == scores) + positive
    rows = len(scores)
    return csr_array((np.ones(rows), columns, np.arange(rows + 1)), (rows, 3 * len(levels)))


def _area(sums: Floats) -> Floats:
    below, tied, positives = (sums[:, i::3] for i in range(3))
    passed = np.cumsum(below + tied, axis=1)
    pairs = positives.sum(axis=1) * passed[:, -1]
    return np.asarray((positives * (passed - tied / 2)).sum(axis=1) / pairs)


def _average_precision(sums: Floats) -> Floats:
    below, tied, positives = (sums[:, i::3][:, ::-1] for i in range(3))
    found = np.cumsum(positives, axis=1)
    taken = found + np.cumsum(below + tied, axis=1) - below
    return np.asarray((positives * found / np.maximum(taken, 1)).sum(axis=1) / found[:, -1])


def _tally_map(k: int, truth: Values, predicted: Values) -> Tally:
    """A repeated item counts once. A row with no true item is right only if it predicts none."""
    if predicted.dtype.kind == "f":
        predicted = top_codes(predicted, k)
    (true_rows, true_codes), (rows, codes) = _entries(truth), _entries(predicted)
    width = int(max(true_codes.max(initial=0), codes.max(initial=0))) + 1
    wanted, given = np.unique(true_rows * width + true_codes), rows * width + codes
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    firsts = np.sort(np.unique(given, return_index=True)[1])
    hits = firsts[np.isin(given[firsts], wanted) & (ranks[firsts] <= k)]
    found = np.arange(len(hits)) - np.searchsorted(rows[hits], rows[hits]) + 1
    sums = np.bincount(rows[hits], found / ranks[hits], len(truth))
    sizes = np.bincount(wanted // width, minlength=len(truth))
    silent = np.bincount(rows, minlength=len(truth)) == 0
    return _mean_tally(np.where(sizes > 0, sums / sizes.clip(1, k), silent))


@dataclass(frozen=True)
class Metric:
    task: Task
    higher_is_better: bool
    tally: Callable[[Values, Values], Tally]  # of the truth and the predictions
    probabilities: bool = False  # what a model must give
    tags: bool = False  # whether it can score rows with several classes
    # What the order of the classes means: the last of two is the positive one, or they are grades.
    order: Literal["positive last", "grades"] | None = None
    positive: str | None = None  # as in `f1:spam`
    k: int = 0  # as in `map@3`, which a submission answers with lists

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


def _tally_classes(truth: Values, predicted: Values, classes: int = 0) -> csr_array:
    """Three blocks of columns, one column a class: correct, true and predicted."""
    true, said = _memberships(truth, predicted, classes)
    return hstack([true * said, true, said], format="csr")


def _tally_accuracy(truth: Values, predicted: Values) -> Tally:
    """A row is right if all its tags are."""
    true, said = _memberships(truth, predicted)
    return _mean_tally(abs(true - said).sum(axis=1) == 0)


def _tally_binary(truth: Values, predicted: Values) -> csr_array:
    terms = _tally_classes(truth, predicted, 2)
    return terms[:, [1, 3, 5]]


def _tally_grades(truth: Indices, predicted: Values) -> csr_array:
    true, said = truth.astype(np.float64), likeliest(predicted).astype(np.float64)
    terms = [np.ones(len(true)), (true - said) ** 2, true**2 + said**2, true, said]
    return csr_array(np.column_stack(terms))


def _kappa(sums: Floats) -> Floats:
    rows, errors, squares, true, said = sums.T
    return np.asarray(1 - errors / (squares - 2 * true * said / rows))


def _mean_ratio(above: Floats, below: Floats) -> Floats:
    """Average over the classes where the ratio is defined."""
    return np.asarray((above / np.maximum(below, 1)).sum(axis=1) / (below > 0).sum(axis=1))


def _f1_macro(sums: Floats) -> Floats:
    correct, true, predicted = np.hsplit(sums, 3)
    return _mean_ratio(2 * correct, true + predicted)


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing to divide by, as in scikit-learn."""
    return np.where(below > 0, above / below, 0)


def _f1_micro(sums: Floats) -> Floats:
    correct, true, predicted = (block.sum(axis=1) for block in np.hsplit(sums, 3))
    return _ratio(2 * correct, true + predicted)


def _f1_weighted(sums: Floats) -> Floats:
    correct, true, predicted = np.hsplit(sums, 3)
    return _ratio((true * _ratio(2 * correct, true + predicted)).sum(axis=1), true.sum(axis=1))


def _mcc(sums: Floats) -> Floats:
    correct, true, predicted = np.hsplit(sums, 3)
    rows = true.sum(axis=1)
    covariance = correct.sum(axis=1) * rows - (true * predicted).sum(axis=1)
    spreads = (rows**2 - (true**2).sum(axis=1)) * (rows**2 - (predicted**2).sum(axis=1))
    return _ratio(covariance, np.sqrt(spreads))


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


def _tally_relative_errors(truth: Floats, predicted: Floats) -> csr_array:
    return _mean_tally(np.abs(truth - predicted) / np.maximum(np.abs(truth), _LEAST)).terms


def _root_mean_error(sums: Floats) -> Floats:
    return np.sqrt(mean_term(sums))


def _r2(sums: Floats) -> Floats:
    rows, errors, total, squares = sums.T
    spread = squares - total**2 / rows
    varies = spread > 1e-12 * squares
    # Against a constant truth scikit-learn gives 1 for a perfect prediction, else 0.
    return np.where(rows > 0, np.where(varies, 1 - errors / spread, errors == 0), np.nan)


def _of_classes(from_sums: Callable[[Floats], Floats], *, tags: bool = False) -> Metric:
    return Metric("classification", True, _tallied(_tally_classes, from_sums), tags=tags)


def _of_ranks(from_sums: Callable[[Floats], Floats]) -> Metric:
    tally = partial(_against_the_rest, from_sums)
    return Metric("classification", True, tally, probabilities=True, tags=True)


def _of_numbers(
    terms: Callable[[Values, Values], csr_array],
    from_sums: Callable[[Floats], Floats],
    *,
    higher_is_better: bool = False,
) -> Metric:
    def tally(truth: Floats, predicted: Floats) -> Tally:
        """Of several targets, the mean of their scores."""
        targets = zip(np.atleast_2d(truth.T), np.atleast_2d(predicted.T), strict=True)
        return _averaged([Tally(terms(*target), from_sums) for target in targets])

    return Metric("regression", higher_is_better, tally)


class _Metrics(dict[str, Metric]):
    """A name may carry a setting: `map@3`, or the positive class, as in `f1:spam`."""

    def __missing__(self, name: str) -> Metric:
        if ranked := re.fullmatch(r"map@([1-9][0-9]{0,5})", name):
            tally = partial(_tally_map, k := int(ranked[1]))
            return Metric("classification", True, tally, probabilities=True, tags=True, k=k)
        plain, _, positive = name.partition(":")
        if positive and plain in self and self[plain].order == "positive last":
            return replace(self[plain], positive=positive)
        raise KeyError(name)


METRICS = _Metrics(
    f1_macro=_of_classes(_f1_macro, tags=True),
    f1_micro=_of_classes(_f1_micro, tags=True),
    f1_weighted=_of_classes(_f1_weighted, tags=True),
    f1=Metric("classification", True, _tallied(_tally_binary, _f1_micro), order="positive last"),
    accuracy=Metric("classification", True, _tally_accuracy, tags=True),
    balanced_accuracy=_of_classes(_balanced_accuracy),
    mcc=_of_classes(_mcc),
    quadratic_kappa=Metric("classification", True, _tallied(_tally_grades, _kappa), order="grades"),
    log_loss=Metric("classification", False, tally_log_loss, probabilities=True, tags=True),
    roc_auc=_of_ranks(_area),
    mean_column_auc=_of_ranks(_area),
    average_precision=replace(_of_ranks(_average_precision), order="positive last"),
    rmse=_of_numbers(_tally_errors, _root_mean_error),
    mse=_of_numbers(_tally_errors, mean_term),
    mae=_of_numbers(partial(_tally_errors, power=1), mean_term),
    mape=_of_numbers(_tally_relative_errors, mean_term),
    rmsle=_of_numbers(_tally_log_errors, _root_mean_error),
    r2=_of_numbers(_tally_errors, _r2, higher_is_better=True),
)
DEFAULT_METRICS: dict[Task, str] = {"classification": "f1_macro", "regression": "rmse"}


def require_metric(name: str) -> Metric:
    with suppress(KeyError):
        return METRICS[name]
    raise InputError(
        f"name: '{name}' is not a metric; {suggest(name, [*METRICS, 'map@3'])} "
        f"The metrics are {', '.join(METRICS)} and map@K, as in map@3"
    )


def ordered_classes(name: str, classes: Sequence[str], *, listed: bool = False) -> tuple[str, ...]:
    """The classes of single labels, in the order that the metric gives a meaning to.

    `listed` says that the user wrote them in this order. No other order is guessed at.
    """
    metric = METRICS[name]
    if metric.order == "grades":
        with suppress(ValueError):
            return tuple(sorted(classes, key=float))
        if not listed:
            raise InputError(
                f"metric: {name} needs the order of the classes; write them as numbers or, in a "
                "competition, list the `classes` from lowest to highest"
            )
    elif metric.order and len(classes) > 2:
        if metric.positive or not metric.probabilities:
            raise InputError(
                f"metric: {name} is for two classes, and there are {len(classes)}; use "
                + ("average_precision" if metric.probabilities else "f1_macro or f1_weighted")
            )
    elif metric.order and classes:
        meant = [
            own
            for own in classes
            if (own == metric.positive if metric.positive else _POSITIVE.fullmatch(own))
        ]
        if len(meant) != 1 or len(classes) != 2:
            examples = " or ".join(f"{name.partition(':')[0]}:{own}" for own in classes)
            need = "two classes" if len(classes) != 2 else f"the positive class; write {examples}"
            raise InputError(f"metric: {name} needs {need}")
        return tuple(sorted(classes, key=meant.__contains__))
    return tuple(classes)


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
    if classes:
        shares = np.bincount(_entries(truth)[1], minlength=classes) / len(truth)
        if METRICS[metric].probabilities:
            return np.tile(shares, (rows, 1))
        if is_tagged(truth):
            return np.tile((shares >= 0.5) | (np.arange(classes) == shares.argmax()), (rows, 1))
        binary = METRICS[metric].order == "positive last"
        return np.full(rows, 1 if binary else shares.argmax())
    if metric == "rmsle":
        best = np.expm1(np.log1p(truth).mean(axis=0))
    elif metric == "mape":
        weights = 1 / np.maximum(np.abs(truth), _LEAST)
        best = np.quantile(truth, 0.5, axis=0, weights=weights, method="inverted_cdf")
    else:
        best = np.median(truth, axis=0) if metric == "mae" else truth.mean(axis=0)
    return np.full((rows, *truth.shape[1:]), best)


def class_scores(truth: Values, predicted: Values, names: Sequence[str]) -> list[ClassScore]:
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
