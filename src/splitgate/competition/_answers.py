"""Read a task's answers, and fill in what its rules leave open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.competition._form import distinct_ids, id_column_among, require_column
from splitgate.competition._rules import Rules, Subtask
from splitgate.competition._submission import numbers_in
from splitgate.engine._arrays import Indices, Mask, one_array
from splitgate.engine._column import Column
from splitgate.engine._frame import Frame
from splitgate.engine._twins import join_equal
from splitgate.scoring._metrics import METRICS, Values
from splitgate.tables._cells import as_text

USAGE, USAGE_GROUP = "usage", "usage_group"


@dataclass(frozen=True)
class Answers:
    """Every column is text. `rules` name the id and the label, and list the classes."""

    table: pa.Table
    rules: Rules
    origin: str

    @cached_property
    def ids(self) -> Column:
        name = str(self.rules.id)
        return distinct_ids(Frame.of(self.table.select([name])).any, name, self.origin)

    def in_order_of(self, ids: Column, origin: str) -> Answers:
        expected, rows = join_equal(self.ids, ids)
        if not expected.all() or (rows < 0).any():
            raise InputError(
                f"{self.origin}: lacks {(rows < 0).sum()} id(s) of {origin}, and has "
                f"{(~expected).sum()} that it does not; give the two the same ids"
            )
        return replace(self, table=self.table.take(rows))

    @cached_property
    def public(self) -> Mask | None:
        """None if no column says which rows are public."""
        name = usage_column(self.table.column_names, self.rules)
        return public_rows(self.table[name], self.origin) if name else None

    @cached_property
    def groups(self) -> Indices:
        """Each row's group. A row with none is a group of its own."""
        if USAGE_GROUP not in self.table.column_names:
            return np.arange(len(self.table))
        codes = np.array(
            one_array(self.table[USAGE_GROUP]).dictionary_encode().indices.fill_null(-1)
        )
        alone = codes < 0
        codes[alone] = codes.max() + 1 + np.arange(alone.sum())
        return codes

    def rows_of(self, part: Subtask) -> Mask:
        rows = np.ones(len(self.table), bool)
        for name, values in part.rows.items():
            rows &= np.asarray(pc.is_in(self.table[name], pa.array(values, pa.large_string())))
        return rows

    def truth(self, part: Subtask, classes: Sequence[str]) -> Values:
        """Of the part's rows: positions in `classes`, or else numbers."""
        rows = self.rows_of(part)
        cells = self.table[part.column].filter(rows)
        truth: Values
        if METRICS[part.metric_name].task == "classification":
            found = pc.index_in(cells, pa.array(classes, pa.large_string())).fill_null(-1)
            truth, need = np.asarray(found, np.int64), "one of the task's classes"
            wrong = truth < 0
        else:
            truth, logged = numbers_in(cells), part.metric_name == "rmsle"
            need = f"a finite number{' above -1' * logged}, written with a point and no commas"
            wrong = np.isnan(truth) | (logged & (truth <= -1))
        if wrong.any():
            raise InputError(
                f"{self.origin}: {wrong.sum()} row(s) have no usable answer in '{part.column}', "
                f"first row {np.flatnonzero(rows)[wrong.argmax()]}; give each {need}"
            )
        return truth


def usage_column(names: Sequence[str], rules: Rules) -> str | None:
    taken = (rules.id, rules.label, *(part.column for part in rules.subtasks))
    return next((name for name in names if name.casefold() == USAGE and name not in taken), None)


def public_rows(usage: pa.ChunkedArray, origin: str) -> Mask | None:
    """None if the column is about something else."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(usage))
    found = np.asarray(pc.index_in(words, pa.array(["public", "private"])).fill_null(-1))
    if (found < 0).all():
        return None
    if (found < 0).any():
        raise InputError(
            f"{origin}: the usage of row {found.argmin()} is neither `public` nor `private`"
        )
    return np.asarray(found == 0)


def settle_answers(table: Frame, origin: str, rules: Rules, header: Sequence[str]) -> Answers:
    """`header` is that of the sample or the submission, which hints at the id and the label."""
    names, hinted = table.column_names, [name.casefold() for name in header]
    if not rules.id:
        shared = [name for hint in hinted for name in names if name.casefold() == hint]
        # A lone shared column that does not come first is the label, beside a renamed id.
        has_id = len(shared) > 1 or (shared and shared[0].casefold() == hinted[0])
        rules = replace(rules, id=id_column_among(shared if has_id else names, None, rules.label))
    if not all(part.column for part in rules.parts):
        rules = replace(rules, label=_label_among(names, rules, header, origin))
    needed = [str(rules.id), *rules.answer_columns, *rules.row_columns]
    for name in needed:
        require_column(name, names, origin)
    if rules.id in rules.answer_columns:
        raise InputError(f"{origin}: '{rules.id}' cannot be both the id and the answer")
    answers = Answers(pa.table(texts_for(rules, table, origin)), rules, origin)
    return replace(answers, rules=with_classes(rules, [answers]))


def texts_for(rules: Rules, table: Frame, origin: str) -> dict[str, pa.ChunkedArray]:
    """The columns of `table` that matter to the rules, as text."""
    usage = usage_column(table.column_names, rules)
    wanted = (rules.id, *rules.answer_columns, *rules.row_columns, usage, USAGE_GROUP)
    columns = {name: table[name] for name in wanted if name and name in table.columns}
    for name, column in columns.items():
        if pa.types.is_nested(column.type):
            raise InputError(f"{origin}: column '{name}' holds lists or records, not single values")
    return {name: as_text(column.load()) for name, column in columns.items()}


def _label_among(names: Sequence[str], rules: Rules, header: Sequence[str], origin: str) -> str:
    others = [name for name in names if name not in (rules.id, USAGE_GROUP)]
    for spelling in (str.casefold, str):
        others = [name for name in others if spelling(name) in map(spelling, header)] or others
    if len(others) > 1:
        others = [name for name in others if name != usage_column(others, rules)]
    if len(others) != 1:
        raise InputError(
            f"{origin}: {len(others)} columns could hold the answers; give it an id column and an "
            "answer column, and name them with --id and --label"
        )
    return others[0]


def with_classes(rules: Rules, sources: Sequence[Answers]) -> Rules:
    """Undeclared classes are those of the same column, in every part that takes it as classes."""
    parts = [part for part in rules.parts if METRICS[part.metric_name].task == "classification"]

    def classes_of(part: Subtask) -> tuple[str, ...]:
        if part not in parts:
            return ()
        found = (
            pc.unique(source.table[part.column].filter(source.rows_of(other)).drop_null())
            for other in parts
            for source in sources
            if other.column == part.column
        )
        return part.classes or tuple(sorted({name for some in found for name in some.to_pylist()}))

    if not rules.subtasks:
        return replace(rules, classes=classes_of(rules.parts[0]))
    return replace(rules, subtasks=tuple(replace(p, classes=classes_of(p)) for p in rules.parts))
