"""Compare a file with a release's own predictions, and notice ones beside the wrong ids."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.cells import numbers_in
from splitgate.competition.form import Sample
from splitgate.competition.grader import Grader
from splitgate.competition.release import open_release
from splitgate.competition.submission import SubmittedFile
from splitgate.engine.arrays import Mask
from splitgate.engine.joins import join_equal
from splitgate.errors import InputError
from splitgate.results import figure
from splitgate.scoring.metrics import METRICS, Values

# A score passes if at most one shuffle of 199 does as well: a test at the 1% level.
_SHUFFLES, _ALLOWED = 199, 1
_FIRST_SHUFFLES, _FAR = 20, 10  # a lead of so many standard deviations needs no more of them
_FIRST_ROWS = 10_000
MISALIGNED = "so the rows may be misaligned; check that each prediction stands beside its own id"

Goodness = Callable[[Values, Values], float]


def beats_shuffles(
    goodness: Goodness, truth: Values, predicted: Values, shuffles: int = _SHUFFLES
) -> bool:
    random = np.random.default_rng(0)
    if len(truth) > 2 * _FIRST_ROWS:  # a sample shows all but the faintest signal
        some = random.choice(len(truth), _FIRST_ROWS, replace=False)
        if beats_shuffles(goodness, truth[some], predicted[some], shuffles):
            return True
    observed, shuffled = goodness(truth, predicted), []
    as_good = 0
    for _ in range(shuffles):
        shuffled.append(goodness(truth, predicted[random.permutation(len(truth))]))
        as_good += not shuffled[-1] < observed - 1e-12 * abs(observed)
        if as_good > _ALLOWED:
            return False
        if len(shuffled) == _FIRST_SHUFFLES and 0 < _FAR * np.std(shuffled) < observed - max(
            shuffled
        ):
            break
    return True


def _goodness(metric: str, truth: Values, predicted: Values) -> float:
    return METRICS[metric].sign * METRICS[metric].score(truth, predicted)


def is_constant(values: Values) -> bool:
    return bool((values == values[:1]).all())


def shuffle_warnings(
    grader: Grader, predictions: Sequence[Values], rows: Mask | None = None
) -> Iterator[str]:
    """Warn if the predictions seem to be beside the wrong ids, judging by `rows` alone."""
    for part, predicted in zip(grader.parts, predictions, strict=True):
        shown = slice(None) if rows is None else rows[part.rows]
        truth, predicted, name = part.truth[shown], predicted[shown], part.subtask.metric_name
        score = part.metric.score(truth, predicted)
        subject = f"subtask '{part.subtask.name}': " if grader.rules.subtasks else ""
        if part.metric.is_perfect(score) or is_constant(truth):
            continue
        if is_constant(predicted):
            yield f"{subject}every row has the same prediction"
        elif not beats_shuffles(partial(_goodness, name), truth, predicted):
            yield (
                f"{subject}{name} {figure(score)} cannot be told from that of shuffled "
                f"predictions, {MISALIGNED}"
            )


def _gist(cells: pa.Table, numeric: bool) -> Values:
    """One value a row: a class, the likeliest class, or the rank of a number."""
    if cells.num_columns > 1:
        likeliest = np.column_stack(list(map(numbers_in, cells.columns))).argmax(axis=1)
        return np.asarray(np.array(cells.column_names, object)[likeliest])
    if numeric and not np.isnan(numbers := numbers_in(cells[0])).any():
        return np.asarray(pc.rank(numbers, tiebreaker="min"), np.float64)
    return np.asarray(cells[0])


def compare_with_release(
    submission: SubmittedFile, sample: Sample, folder: str | os.PathLike[str]
) -> tuple[list[str], list[str]]:
    """Compare a file with the release's own predictions. Returns warnings and notes."""
    release = open_release(folder)
    form, predicted = release.submission()
    if submission.problems:
        return [], []
    _, rows = join_equal(sample.ids, form.ids)
    if not (shared := rows >= 0).any():
        raise InputError(f"{release.shown}: its test has none of the ids of {sample.origin}")
    metric, chosen = METRICS[release.metric], release.chosen
    numeric = metric.task == "regression" or (metric.probabilities and not metric.k)
    columns = (
        form.predictions if set(form.predictions) < set(sample.columns) else sample.predictions
    )
    if not set(columns) <= set(submission.cells.columns):
        return [], [f"the file was not compared with {chosen}, which has other columns"]
    ours = _gist(submission.in_order().select(columns).take(rows[shared]), numeric)
    theirs = _gist(predicted.load(), numeric)
    theirs, by_class = theirs[shared], ours.dtype == object
    if ours.dtype != theirs.dtype or (by_class and set(ours).isdisjoint(theirs)):
        return [], [
            f"the file was not compared with {chosen}, which predicts another kind of value"
        ]
    if is_constant(ours) or is_constant(theirs):
        return [], [f"the file was not compared with {chosen}, since one of them is constant"]
    if by_class:
        codes = pa.array([*ours, *theirs], pa.large_string()).dictionary_encode().indices
        ours, theirs = np.split(np.asarray(codes, np.int64), 2)
    measure = _share_equal if by_class else _correlation
    if (ours == theirs).all() or beats_shuffles(measure, theirs, ours):
        return [], []
    found = measure(theirs, ours)
    how = f"on {found:.1%} of rows" if by_class else f"with a rank correlation of {found:.2f}"
    return [
        f"the file agrees with the release's candidate {chosen} {how}, which is no better than "
        f"chance, {MISALIGNED}"
    ], []


def _share_equal(one: Values, other: Values) -> float:
    return float(np.mean(one == other))


def _correlation(one: Values, other: Values) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.corrcoef(one, other)[0, 1])
