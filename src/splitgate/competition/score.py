"""`submission score`: join a file to the answers by id, and score it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from splitgate.competition.agreement import shuffle_warnings
from splitgate.competition.check import class_list
from splitgate.competition.grader import (
    Grader,
    Part,
    grader_for_file,
    grader_for_sample,
    undeclared_classes,
)
from splitgate.competition.problems import SubmissionProblem
from splitgate.competition.rules import load_rules, with_flags
from splitgate.competition.submission import SubmittedFile, submitted
from splitgate.engine.arrays import Mask
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError
from splitgate.inputs.read import Source
from splitgate.results import Bar, Plot, Result
from splitgate.scoring.metrics import Tally, Values, class_scores
from splitgate.scoring.scores import ClassScore


@dataclass(frozen=True)
class SubtaskScore:
    name: str
    weight: float
    rows: int
    metric: str
    score: float
    points: float | None
    classes: tuple[ClassScore, ...]


@dataclass(frozen=True)
class ScoreResult(Result):
    """A submission's scores, or the `problems` for which it has none."""

    valid: bool
    rows: int
    metric: str  # `points` for a task with subtasks
    score: float | None = None  # None for an invalid file
    points: float | None = None
    public: float | None = None  # if the answers have a usage
    private: float | None = None
    classes: tuple[ClassScore, ...] = ()
    subtasks: tuple[SubtaskScore, ...] = ()
    problems: tuple[SubmissionProblem, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def _plot(self) -> Plot:
        return {
            "Problems": [Bar(own.code, own.count) for own in self.problems],
            "Subtasks": [Bar(f"{own.name}, {own.metric}", own.score) for own in self.subtasks],
        }


def score_submission(
    file: Source,
    *,
    answers: Source,
    metric: str | None = None,
    points: Sequence[float] | None = None,
    rules: str | os.PathLike[str] | None = None,
    classes: str | Sequence[object] | None = None,
    lists: bool = False,
    id: str | None = None,
    label: str | None = None,
    sample: Source | None = None,
    release: str | os.PathLike[str] | None = None,
) -> ScoreResult:
    """Check a submission and score it against the answers.

    Parameters
    ----------
    file
        The submission, a CSV file or a table in memory.
    answers
        A table with an id and the true answer of each row.
    metric
        A name such as "f1_macro" or "rmse".
    points
        The scores that earn 0 and 100 points.
    rules
        A file with the metric or the subtasks, such as a pack's rules.json.
    classes
        The valid classes, if the answers lack some.
    lists
        Answers and predictions are lists of classes, with spaces between them.
    id, label
        The columns of the answers that hold the ids and the true values.
    sample
        The sample submission. Without it, the answers give the form.
    release
        Warn if the predictions agree no better than chance with this release's chosen candidate.

    Returns
    -------
    ScoreResult
        An invalid file is a result with no score, and no exception.

    Examples
    --------
    >>> result = splitgate.score_submission("submission.csv", answers="test.csv", metric="rmse")
    >>> result.valid, result.metric
    (True, 'rmse')
    """
    names = class_list(classes)
    task = with_flags(
        load_rules(rules), metric, points, classes=names, id=id, label=label, lists=lists or None
    )
    with submitted(file) as path, start_engine(EngineSettings()):
        if sample is None:
            grader = grader_for_file(answers, path, task)
        else:
            grader = grader_for_sample(answers, sample, task)
        grader.require_scorable()
        result = graded(grader, submission := grader.read(path))
        if result.valid and sample is None and grader.rules.labels != task.labels:
            _require_no_features(grader, submission, path)
        warnings, notes = list[str](), list[str]()
        if release:
            from splitgate.competition.agreement import compare_with_release

            warnings, notes = compare_with_release(submission, grader.sample, release)
    if any(problem.code == "invalid_classes" for problem in result.problems):
        notes += undeclared_classes(task, grader)
    return replace(result, warnings=(*result.warnings, *warnings), notes=(*result.notes, *notes))


def _require_no_features(grader: Grader, submission: SubmittedFile, path: Path) -> None:
    """A copy of test shares its features with the answers, and they would pass for targets."""
    for part, predicted in zip(grader.parts, grader.predictions(submission), strict=True):
        if part.subtask.columns and not part.classes:
            copied = np.isclose(predicted, part.truth, rtol=1e-6, atol=0).all(axis=0)
            if copied.any() and not copied.all():
                raise InputError(
                    f"{path}: its column '{part.subtask.columns[copied.argmax()]}' equals that of "
                    "the answers, so it may be a feature; name the answer with --label, or give "
                    "--sample"
                )


def graded(grader: Grader, submission: SubmittedFile) -> ScoreResult:
    problems, rows = submission.problems, len(submission.cells)
    result = ScoreResult(not problems, rows, grader.metric, problems=problems, notes=grader.notes)
    if problems:
        return result
    predictions = grader.predictions(submission)
    tally, public = grader.tally(predictions), grader.answers.public
    parts = tuple(map(_part_score, grader.parts, predictions))
    return replace(
        result,
        score=(score := tally.score()),
        points=grader.points(score),
        public=None if public is None else _score_of(tally, public),
        private=None if public is None else _score_of(tally, ~public & grader.answers.scored),
        classes=() if grader.rules.subtasks else parts[0].classes,
        subtasks=parts if grader.rules.subtasks else (),
        warnings=tuple(shuffle_warnings(grader, predictions)),
    )


def _score_of(tally: Tally, rows: Mask) -> float | None:
    return None if not rows.any() or math.isnan(score := tally.score(rows)) else score


def _part_score(part: Part, predicted: Values) -> SubtaskScore:
    # Items of open lists can be many, and ranked ones have no precision or recall.
    subtask, names = part.subtask, part.classes if part.target.classes and not part.metric.k else ()
    score, points = part.metric.score(part.truth, predicted), subtask.metric.points
    return SubtaskScore(
        subtask.name,
        subtask.weight,
        len(part.truth),
        subtask.metric_name,
        score,
        points.award(score) if points else None,
        tuple(class_scores(part.truth, predicted, names)) if names else (),
    )
