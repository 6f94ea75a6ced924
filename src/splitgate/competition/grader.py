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

from splitgate.competition.answer_columns import answers_in
from splitgate.competition.answers import (
    Answers,
)
from splitgate.competition.cells import lists_in, numbers_in
from splitgate.competition.form import Sample, Target, sample_from
from splitgate.competition.references import read_reference
from splitgate.competition.rules import Rules, Subtask, is_disputed, targets_in
from splitgate.competition.submission import (
    SubmittedFile,
    is_index,
    read_header,
    read_submission,
    sample_notes,
    with_layout,
)
from splitgate.engine.arrays import Floats, Mask
from splitgate.errors import InputError
from splitgate.inputs.read import Source
from splitgate.scoring.metrics import METRICS, Metric, Tally, Values, as_lists, indicators


@dataclass(frozen=True)
class Part:
    """A subtask, or the whole of a task that has none."""

    subtask: Subtask
    target: Target
    rows: Mask
    classes: tuple[str, ...]  # the names of the codes in the truth and the predictions
    truth: Values  # of those rows

    @classmethod
    def of(cls, answers: Answers, subtask: Subtask, target: Target) -> Part:
        classes = target.classes
        if subtask.has_tags:
            classes = subtask.columns or classes or tuple(answers.classes_in(subtask))
        elif METRICS[subtask.metric_name].order and set(classes) == set(subtask.classes):
            classes = subtask.classes
        return cls(
            subtask, target, answers.rows_of(subtask), classes, answers.truth(subtask, classes)
        )

    @property
    def metric(self) -> Metric:
        return METRICS[self.subtask.metric_name]

    @property
    def perfect(self) -> Values:
        if self.target.kind == "probabilities":
            return indicators(self.truth, len(self.classes)).astype(np.float64)
        return self.truth

    def predictions(self, cells: pa.Table) -> Values:
        target = self.target.form_in(cells.column_names)
        columns = cells.select(target.columns).filter(self.rows).columns
        if target.holds_lists:  # an item that no answer has gets the next free code
            codes = {name: code for code, name in enumerate(self.classes)}
            rows = lists_in(columns[0])
            return as_lists([[codes.setdefault(item, len(codes)) for item in row] for row in rows])
        if target.kind == "classes" and not self.subtask.columns:
            classes = pa.array(self.classes, pa.large_string())
            return np.asarray(pc.index_in(columns[0], classes), np.int64)
        numbers = list(map(numbers_in, columns))
        if target.kind == "classes":
            return np.column_stack(numbers).astype(bool)
        if target.kind != "probabilities":
            return np.column_stack(numbers) if self.subtask.columns else numbers[0]
        if len(numbers) < len(target.classes):
            numbers.insert(0, 1 - numbers[0])
        shares = dict(zip(target.classes, numbers, strict=True))
        return np.column_stack([shares[name] for name in self.classes])


@dataclass(frozen=True)
class Grader:
    answers: Answers  # in the sample's order
    sample: Sample
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, answers: Answers, columns: Sequence[str], id_column: str, origin: str) -> Grader:
        """A grader for files with these columns. An error names `origin` if they do not suit."""
        sample = Sample(tuple(columns), id_column, answers.ids, origin)
        targets = targets_in(sample, answers.rules)
        return cls(
            answers, sample, (*map(partial(Part.of, answers), answers.rules.parts, targets),)
        )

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
        lone = {p.target: None for p in self.parts if p.target.kind == "probabilities"}
        return self.answers.notes + tuple(
            f"'{target.columns[0]}' is read as the probability of the class '{target.classes[1]}'"
            for target in lone
            if len(target.columns) < len(target.classes) and target.columns[0] != target.classes[1]
        )

    @property
    def judged(self) -> list[Target]:
        """Ignored rows are judged like the others, or a rejection would tell which they are."""
        targets = [part.target for part in self.parts]
        return [
            replace(part.target, rows=self.answers.asked_of(part.subtask))
            if is_disputed(part.target, targets)
            else part.target
            for part in self.parts
        ]

    def read(self, path: Path) -> SubmittedFile:
        return read_submission(path, self.sample, self.judged, ordered=self.rules.ordered)

    def predictions(self, submission: SubmittedFile) -> list[Values]:
        """Each part's predictions, from a valid file."""
        cells = submission.in_order()
        return [part.predictions(cells) for part in self.parts]

    def tally(self, predictions: Sequence[Values]) -> Tally:
        """Tally the task's score: its metric, or the weighted mean of its subtasks' points.

        It has a row for each of the sample's. An ignored one has no terms, so it counts nowhere.
        """
        pairs = zip(self.parts, predictions, strict=True)
        tallies = [part.metric.tally(part.truth, predicted) for part, predicted in pairs]
        if not self.rules.subtasks and self.parts[0].rows.all():
            return tallies[0]
        spread = [
            tally.summed(np.flatnonzero(part.rows), len(part.rows)).terms
            for part, tally in zip(self.parts, tallies, strict=True)
        ]
        if not self.rules.subtasks:
            return Tally(spread[0], tallies[0].from_sums)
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
            own = slice(None) if rows is None else rows[part.rows]
            truth = part.truth[own]
            named = f" in subtask '{part.subtask.name}'" if self.rules.subtasks else ""
            if not len(truth):
                raise InputError(f"{self.answers.origin}: there is no {which}row{named}")
            may_fail = part.target.kind == "probabilities" or part.metric.order
            if may_fail and math.isnan(part.metric.score(truth, part.perfect[own])):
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


def grader_for_sample(answers: Source, sample: Source, rules: Rules) -> Grader:
    form = sample_from(found := read_reference("sample", sample), rules.id, rules.label)
    table = read_reference("answers", answers, [*rules.named_columns, *form.columns])
    known = answers_in(replace(table, notes=(*found.notes, *table.notes)), rules, form.columns)
    # First in the answers' own order, so that an error names the right row.
    own = Grader.of(known, form.columns, form.id_column, form.origin)
    if targets_in(form, known.rules) != [part.target for part in own.parts]:
        known = replace(known, rules=replace(known.rules, sum_to_one=False))
    ordered = known.in_order_of(form.ids, form.origin)
    grader = Grader.of(ordered, form.columns, form.id_column, form.origin)
    notes = (*ordered.notes, *sample_notes(form, grader.judged))
    written = with_layout(grader.sample, sample)
    return replace(grader, answers=replace(ordered, notes=notes), sample=written)


def grader_for_file(answers: Source, file: Path, rules: Rules) -> Grader:
    """Make a grader with no sample: the file chooses its columns' order and probabilities' form."""
    header = [name for name in read_header(file)[0] if not is_index(name) or name == rules.id]
    # The answers are the rule here, so they do not take the file's spelling of a column.
    known = answers_in(
        read_reference("answers", answers, rules.named_columns), rules, header, sampled=False
    )
    id_column, parts = str(known.rules.id), known.rules.parts
    given = [name for name in header if name.casefold() != id_column.casefold()]
    columns = prediction_columns(parts, given)
    if len(parts) == 1 and METRICS[parts[0].metric_name].probabilities and not parts[0].has_tags:
        classes = set(parts[0].classes)
        lone = len(given) == 1 and len(classes) == 2
        columns = given if lone or (classes < set(given) and not rules.classes) else columns
    wanted = list(dict.fromkeys([id_column, *columns]))
    return Grader.of(
        known, header if sorted(header) == sorted(wanted) else wanted, id_column, str(file)
    )


def undeclared_classes(given: Rules, grader: Grader) -> list[str]:
    pairs = zip(given.parts, grader.parts, strict=True)
    if any(
        p.target.kind == "classes" and not (own.classes or p.subtask.columns) for own, p in pairs
    ):
        return ["the valid classes are those in the answers; declare any others with --classes"]
    return []


def prediction_columns(parts: Sequence[Subtask], given: Sequence[str] = ()) -> list[str]:
    """The prediction columns with no sample. Two classes may share one that a file has `given`."""
    names: list[str] = []
    for part in parts:
        lone = len(part.classes) == 2 and part.column in given and part.classes[0] not in given
        metric = METRICS[part.metric_name]
        per_class = metric.probabilities and not metric.k and (part.has_tags or not lone)
        names += part.columns or (part.classes if per_class else part.answer_columns)
    return list(dict.fromkeys(names))
