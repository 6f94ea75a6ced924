"""Compare a file with the predictions of a release's chosen candidate."""

from __future__ import annotations

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.competition._form import Sample
from splitgate.competition._release import open_release
from splitgate.competition._shuffles import MISALIGNED, beats_shuffles, is_constant
from splitgate.competition._submission import Submission, numbers_in
from splitgate.engine._twins import join_equal
from splitgate.scoring._metrics import METRICS
from splitgate.scoring._tally import Values


def _gist(cells: pa.Table, numeric: bool) -> Values:
    """One value a row: a class, the likeliest class, or the rank of a number."""
    if cells.num_columns > 1:
        likeliest = np.column_stack(list(map(numbers_in, cells.columns))).argmax(axis=1)
        return np.asarray(np.array(cells.column_names, object)[likeliest])
    if numeric and not np.isnan(numbers := numbers_in(cells[0])).any():
        return np.asarray(pc.rank(numbers, tiebreaker="min"), np.float64)
    return np.asarray(cells[0])


def compare_with_release(
    submission: Submission, sample: Sample, folder: str | os.PathLike[str]
) -> tuple[list[str], list[str]]:
    """Returns warnings and notes."""
    release = open_release(folder)
    form, predicted = release.submission()
    if submission.problems:
        return [], []
    _, rows = join_equal(sample.ids, form.ids)
    if not (shared := rows >= 0).any():
        raise InputError(f"{release.shown}: its test has none of the ids of {sample.origin}")
    metric, chosen = METRICS[release.metric], release.manifest["chosen"]
    numeric = metric.task == "regression" or metric.probabilities
    columns = (
        form.predictions if set(form.predictions) < set(sample.columns) else sample.predictions
    )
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
