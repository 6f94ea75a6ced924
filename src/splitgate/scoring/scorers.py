"""Score a trial's predictions by any metric, whether splitgate's or the user's function."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real

import numpy as np

from splitgate.engine.arrays import Floats, Indices
from splitgate.inputs.objects import resolve
from splitgate.scoring.fitting import CandidateError, Trial, redacted
from splitgate.scoring.measures import Measure
from splitgate.scoring.metrics import METRICS, Predictions, Values, likeliest, ordered_classes
from splitgate.scoring.ranking import draw_scores, interval
from splitgate.scoring.scores import OtherScore

# A function is called for each draw, so there are fewer draws of more rows.
_MOST_DRAWS, _FEWEST_DRAWS, _DRAWN_ROWS = 1000, 200, 2 * 10**6


class BuiltIn:
    def __init__(self, name: str, trial: Trial) -> None:
        self._metric, self._seed = METRICS[name], trial.seed
        self.sign = self._metric.sign
        classes = trial.classes if trial.tagged else ordered_classes(name, trial.classes)
        self._order = _order_of(classes, trial)

    def score(self, truth: Values, predicted: Values) -> float:
        """NaN if it is undefined."""
        with np.errstate(all="ignore"):
            return self._metric.score(self._recoded(truth), self._recoded(predicted))

    def draws(self, truth: Values, predictions: Sequence[Values], groups: Indices) -> Floats:
        recoded = list(map(self._recoded, predictions))
        return draw_scores(self._metric, self._recoded(truth), recoded, groups, self._seed)

    def _recoded(self, values: Values) -> Values:
        """With the classes in this metric's order, which need not be that of the trial's."""
        if (np.diff(self._order) > 0).all():
            return values
        return values[:, self._order] if values.ndim == 2 else np.argsort(self._order)[values]


class OwnFunction:
    """It is called as scikit-learn calls a metric: with the truth, and then the predictions."""

    def __init__(self, measure: Measure, trial: Trial) -> None:
        self._function, self._measure, self._trial = resolve(str(measure.function)), measure, trial
        self.sign = 1 if measure.higher_is_better else -1
        are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in trial.classes)
        self._classes = np.array([int(name) if are_whole else name for name in trial.classes])

    def score(self, truth: Values, predicted: Values) -> float:
        """NaN if it is undefined. Raises CandidateError if the function fails."""
        try:
            with redacted(self._trial):
                return self._call(self._labels(truth), self._given(predicted))
        except CandidateError as error:
            raise error.shown() from None

    def draws(self, truth: Values, predictions: Sequence[Values], groups: Indices) -> Floats:
        """NaN for a draw that it fails on, as it may if a class is not drawn."""
        count, random = int(groups.max()) + 1, np.random.default_rng(self._trial.seed)
        labels, given = self._labels(truth), list(map(self._given, predictions))
        draws = min(max(_DRAWN_ROWS // len(groups), _FEWEST_DRAWS), _MOST_DRAWS)
        scores = np.full((len(given), draws), np.nan)
        for draw in range(draws):
            times = np.bincount(random.integers(count, size=count), minlength=count)
            rows = np.repeat(np.arange(len(groups)), times[groups])
            for own, predicted in zip(scores, given, strict=True):
                with suppress(Exception):
                    own[draw] = self._call(labels[rows], predicted[rows])
        return scores

    def _call(self, labels: Values, predicted: Values) -> float:
        with warnings.catch_warnings(action="ignore"):  # they can quote cells
            score = self._function(labels, predicted)
        if not isinstance(score, Real):
            raise TypeError(f"it must return one number, and returned {type(score).__name__}")
        return float(score) if math.isfinite(score) else math.nan

    def _labels(self, values: Values) -> Values:
        """A new array, since the function may change it."""
        if self._trial.tagged:
            return (values >= 0.5).astype(np.int64)
        return self._classes[likeliest(values)] if self._trial.classes else values.copy()

    def _given(self, predicted: Values) -> Values:
        if not self._measure.probabilities:
            return self._labels(predicted)
        if self._trial.tagged:
            return predicted.copy()
        shares = predicted[:, np.argsort(self._classes)]
        return shares[:, 1] if len(self._classes) == 2 else shares


Scorer = BuiltIn | OwnFunction


def _order_of(classes: Sequence[str], trial: Trial) -> Indices:
    codes = {name: code for code, name in enumerate(trial.classes)}
    return np.array([codes[name] for name in classes], np.int64)


def scorer_of(measure: Measure, trial: Trial) -> Scorer:
    if measure.function:
        return OwnFunction(measure, trial)
    return BuiltIn(measure.name or trial.metric, trial)


def other_score(
    measure: Measure, trial: Trial, truth: Values, predicted: Predictions, groups: Indices
) -> OtherScore:
    """By a metric that chooses nothing, and so fails nothing."""
    name, scorer = str(measure.called), scorer_of(measure, trial)
    values = predicted.probabilities if measure.needs_probabilities else predicted.values
    if values is None:
        return OtherScore(name, None, None, "the candidate gives no probabilities")
    try:
        score = scorer.score(truth, values)
    except CandidateError as error:
        return OtherScore(name, None, None, str(error))
    if not math.isfinite(score):
        return OtherScore(name, None, None, "it is undefined on these predictions")
    draws = scorer.draws(truth, [values], groups)[0]
    is_known = groups.max() > 0 and not np.isnan(draws).all()
    return OtherScore(name, score, interval(draws) if is_known else None)
