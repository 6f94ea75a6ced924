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

from splitgate.competition.answers import (
    SIDES,
    USAGE,
    USAGE_GROUP,
    Answers,
    texts_for,
    usage_column,
    with_classes,
    with_plain_numbers,
)
from splitgate.competition.form import Sample, Target, require_column, sample_from
from splitgate.competition.references import id_column_among, read_reference, require_header
from splitgate.competition.rules import Rules, Subtask, is_disputed, targets_in
from splitgate.competition.submission import (
    SubmittedFile,
    is_index,
    numbers_in,
    read_header,
    read_submission,
)
from splitgate.engine.arrays import Floats, Mask
from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.input import Input
from splitgate.inputs.read import Source
from splitgate.inputs.spelling import gist
from splitgate.scoring.metrics import METRICS, Metric, Tally, Values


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
        """A grader for files with these columns. An error names `origin` if they do not suit."""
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

    def read(self, path: Path) -> SubmittedFile:
        targets = [part.target for part in self.parts]
        judged = [
            replace(part.target, rows=part.rows)
            if is_disputed(part.target, targets)
            else part.target
            for part in self.parts
        ]
        return read_submission(path, self.sample, judged, ordered=self.rules.ordered)

    def predictions(self, submission: SubmittedFile) -> list[Values]:
        """Each part's predictions, from a valid file."""
        cells = submission.in_order()
        return [part.predictions(cells) for part in self.parts]

    def tally(self, predictions: Sequence[Values]) -> Tally:
        """Tally the task's score: its metric, or the weighted mean of its subtasks' points."""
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


def grader_for_sample(answers: Source, sample: Source, rules: Rules) -> Grader:
    form = sample_from(found := read_reference("sample", sample), rules.id, rules.label)
    table = read_reference("answers", answers, [*rules.named_columns, *form.columns])
    known = _answers_in(replace(table, notes=(*found.notes, *table.notes)), rules, form.columns)
    # First in the answers' own order, so that an error names the right row.
    Grader.of(known, form.columns, form.id_column, form.origin)
    return Grader.of(
        known.in_order_of(form.ids, form.origin), form.columns, form.id_column, form.origin
    )


def grader_for_file(answers: Source, file: Path, rules: Rules) -> Grader:
    """Make a grader with no sample: the file chooses its columns' order and probabilities' form."""
    header = [name for name in read_header(file)[0] if not is_index(name) or name == rules.id]
    # The answers are the rule here, so they do not take the file's spelling of a column.
    known = _answers_in(read_reference("answers", answers, rules.named_columns), rules, header)
    id_column, parts = str(known.rules.id), known.rules.parts
    given = [name for name in header if name.casefold() != id_column.casefold()]
    columns = prediction_columns(parts, given)
    if len(parts) == 1 and METRICS[parts[0].metric_name].probabilities:
        classes = set(parts[0].classes)
        lone = len(given) == 1 and len(classes) == 2
        columns = given if lone or (classes < set(given) and not rules.classes) else columns
    wanted = list(dict.fromkeys([id_column, *columns]))
    return Grader.of(
        known, header if sorted(header) == sorted(wanted) else wanted, id_column, str(file)
    )


def undeclared_classes(given: Rules, grader: Grader) -> list[str]:
    pairs = zip(given.parts, grader.parts, strict=True)
    if any(part.target.kind == "classes" and not asked.classes for asked, part in pairs):
        return ["the valid classes are those in the answers; declare any others with --classes"]
    return []


def prediction_columns(parts: Sequence[Subtask], given: Sequence[str] = ()) -> list[str]:
    """The prediction columns with no sample. Two classes may share one that a file has `given`."""
    names: list[str] = []
    for part in parts:
        lone = len(part.classes) == 2 and part.column in given and part.classes[0] not in given
        per_class = METRICS[part.metric_name].probabilities and not lone
        names += part.classes if per_class else [str(part.column)]
    return list(dict.fromkeys(names))


def _answers_in(found: Input, rules: Rules, header: Sequence[str]) -> Answers:
    """`header` is that of the sample or the submission, which hints at the id and the label."""
    require_header(found, rules.id)
    names, origin = found.table.column_names, found.origin
    spelling = {gist(name): name for name in names}
    header = [name if name in names else spelling.get(gist(name), name) for name in header]
    if not rules.id:
        shared = [name for name in dict.fromkeys(header) if name in names]
        # A lone shared column that does not come first is the label, beside a renamed id.
        has_id = len(shared) > 1 or (shared and shared[0] == header[0])
        choices = found.table.select(shared if has_id else names)
        rules = replace(rules, id=id_column_among(choices, None, rules.label))
    if not all(part.column for part in rules.parts):
        rules = replace(rules, label=_label_among(found.table, rules, header, origin))
    for name in (str(rules.id), *rules.answer_columns, *rules.row_columns):
        require_column(name, names, origin)
    if rules.id in rules.answer_columns:
        raise InputError(f"{origin}: '{rules.id}' cannot be both the id and the answer")
    found = with_plain_numbers(found, rules)
    table = pa.table(texts_for(rules, found.table, origin))
    return with_classes(Answers(table, rules, origin, found.notes))


def _label_among(table: Frame, rules: Rules, header: Sequence[str], origin: str) -> str:
    def is_usage(name: str) -> bool:
        firsts = table[name].head(1).to_pylist() if name.casefold() == USAGE else ()
        return any(gist(str(cell)) in SIDES for cell in firsts)

    others = [name for name in table.columns if name not in (rules.id, USAGE_GROUP)]
    others = [name for name in others if not is_usage(name)] or others
    others = [name for name in others if name in header] or others
    if len(others) > 1:
        others = [name for name in others if name != usage_column(others, rules)]
    if len(others) != 1:
        raise InputError(
            f"{origin}: {len(others)} columns could hold the answers; give it an id column and an "
            "answer column, and name them with --id and --label"
        )
    return others[0]
