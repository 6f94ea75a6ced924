"""Grader: a task's answers, ready to score any file that is joined to them by id."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import hstack

from splitgate._errors import InputError
from splitgate.competition._answers import Answers
from splitgate.competition._form import Sample, Target
from splitgate.competition._rules import Rules, Subtask, is_disputed, targets_in
from splitgate.competition._submission import Submission, numbers_in, read_submission
from splitgate.engine._arrays import Floats, Mask
from splitgate.scoring._metrics import METRICS, Metric
from splitgate.scoring._tally import Tally, Values


@dataclass(frozen=True)
class Part:
    """A subtask, or the whole of a task that has none."""

    subtask: Subtask
    target: Target
    rows: Mask
    truth: Values  # of those rows

    @property
    def metric(self) -> Metric:
        return METRICS[self.subtask.metric_name]

    def predictions(self, cells: pa.Table) -> Values:
        columns = cells.select(self.target.columns).filter(self.rows).columns
        if self.target.kind == "classes":
            classes = pa.array(self.target.classes, pa.large_string())
            return np.asarray(pc.index_in(columns[0], classes), np.int64)
        numbers = list(map(numbers_in, columns))
        if self.target.kind != "probabilities":
            return numbers[0]
        return np.column_stack(numbers if len(numbers) > 1 else [1 - numbers[0], numbers[0]])


@dataclass(frozen=True)
class Grader:
    answers: Answers  # in the sample's order
    sample: Sample
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, answers: Answers, columns: Sequence[str], id_column: str, origin: str) -> Grader:
        """For files with these columns, which `origin` is named for if they do not suit."""
        sample, subtasks = (
            Sample(tuple(columns), id_column, answers.ids, origin),
            answers.rules.parts,
        )
        parts = (
            Part(subtask, target, answers.rows_of(subtask), answers.truth(subtask, target.classes))
            for subtask, target in zip(subtasks, targets_in(sample, subtasks), strict=True)
        )
        return cls(answers, sample, tuple(parts))

    @property
    def rules(self) -> Rules:
        return self.answers.rules

    @property
    def metric(self) -> str:
        return self.rules.metric.name or "points"

    @property
    def sign(self) -> int:
        return 1 if self.rules.subtasks else self.parts[0].metric.sign

    @property
    def notes(self) -> tuple[str, ...]:
        lone = {p.target: None for p in self.parts if p.metric.probabilities}
        return self.answers.notes + tuple(
            f"'{target.columns[0]}' is read as the probability of the class '{target.classes[1]}'"
            for target in lone
            if len(target.columns) == 1 and target.columns[0] != target.classes[1]
        )

    def read(self, path: Path) -> Submission:
        targets = [part.target for part in self.parts]
        judged = [
            replace(part.target, rows=part.rows)
            if is_disputed(part.target, targets)
            else part.target
            for part in self.parts
        ]
        return read_submission(path, self.sample, judged, ordered=self.rules.ordered)

    def predictions(self, submission: Submission) -> list[Values]:
        """Of a valid file, for each part."""
        cells = submission.in_order()
        return [part.predictions(cells) for part in self.parts]

    def tally(self, predictions: Sequence[Values]) -> Tally:
        """Of the task's score: its metric, or the weighted mean of its subtasks' points."""
        pairs = zip(self.parts, predictions, strict=True)
        tallies = [part.metric.tally(part.truth, predicted) for part, predicted in pairs]
        if not self.rules.subtasks:
            return tallies[0]
        spread = [
            tally.summed(np.flatnonzero(part.rows), len(part.rows)).terms
            for part, tally in zip(self.parts, tallies, strict=True)
        ]
        return Tally(hstack(spread, format="csr"), partial(self._weighted_points, tallies))

    def _weighted_points(self, tallies: Sequence[Tally], sums: Floats) -> Floats:
        blocks = np.hsplit(
            sums, np.cumsum([tally.terms.shape[1] for tally in tallies[:-1]], dtype=int)
        )
        points = [
            subtask.metric.points.unrounded(tally.from_sums(block))
            for subtask, tally, block in zip(self.rules.subtasks, tallies, blocks, strict=True)
            if subtask.metric.points
        ]
        return np.asarray(
            np.average(points, axis=0, weights=[s.weight for s in self.rules.subtasks])
        )

    def points(self, score: float) -> float | None:
        if self.rules.subtasks:
            return round(score, 1)
        return self.rules.metric.points.award(score) if self.rules.metric.points else None

    def require_scorable(self, rows: Mask | None = None, which: str = "") -> None:
        """ROC AUC needs two classes, and any metric needs a row."""
        for part in self.parts:
            truth = part.truth if rows is None else part.truth[rows[part.rows]]
            named = f" in subtask '{part.subtask.name}'" if self.rules.subtasks else ""
            if not len(truth):
                raise InputError(f"{self.answers.origin}: there is no {which}row{named}")
            if part.metric.probabilities and math.isnan(
                part.metric.score(truth, np.ones((len(truth), len(part.target.classes))))
            ):
                raise InputError(
                    f"{self.answers.origin}: the {which}rows{named} have one class, on which "
                    f"{part.subtask.metric_name} is undefined"
                )

    def require_sides(self) -> Mask:
        """The public rows, once it is certain that both they and the others can be scored."""
        if (public := self.answers.public) is None:
            raise InputError(
                f"{self.answers.origin}: there is no `usage` column that marks each row `public` "
                "or `private`; add one, or let `splitgate pack` draw it"
            )
        self.require_scorable(public, "public ")
        self.require_scorable(~public, "private ")
        return public
