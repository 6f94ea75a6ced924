"""A task's answers: their ids, their truth, and which of them are public."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.form import distinct_ids
from splitgate.competition.problems import near_miss, twin_spellings
from splitgate.competition.rules import Rules, Subtask
from splitgate.competition.submission import numbers_in
from splitgate.engine.arrays import Indices, Mask, one_array
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import join_equal
from splitgate.errors import InputError
from splitgate.inputs.cells import any_match, as_text, is_text, ungrouped
from splitgate.inputs.input import Input
from splitgate.inputs.numerals import read_separators
from splitgate.scoring.metrics import METRICS, Values, ordered_classes

USAGE, USAGE_GROUP = "usage", "usage_group"
SIDES = ("public", "private")

_AS_FLOAT = r"^[0-9]+\.0$"


@dataclass(frozen=True)
class Answers:
    """Every column is text. `rules` name the id and the label, and list the classes."""

    table: pa.Table
    rules: Rules
    origin: str
    notes: tuple[str, ...] = ()  # what reading them assumed

    @cached_property
    def ids(self) -> Column:
        name = str(self.rules.id)
        return distinct_ids(Frame.of(self.table.select([name])).any, name, self.origin)

    def in_order_of(self, ids: Column, origin: str) -> Answers:
        expected, rows = join_equal(self.ids, ids)
        if not expected.all() or (rows < 0).any():
            lacked, extra = np.flatnonzero(rows < 0), np.flatnonzero(~expected)
            faults = [f"lacks {len(lacked)} id(s) of {origin}"] if len(lacked) else []
            if len(extra):
                faults.append(
                    f"has {len(extra)} id(s) that {origin} does not, first in row {extra[0]}"
                )
            advice = "give the two the same ids"
            if any_match(self.ids, _AS_FLOAT) != any_match(ids, _AS_FLOAT):
                advice = "one of them writes ids with a decimal point, so save its ids as text"
            raise InputError(f"{self.origin}: {', and '.join(faults)}; {advice}")
        return replace(self, table=self.table.take(rows))

    @cached_property
    def public(self) -> Mask | None:
        """Which rows are public, or None if no column says."""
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
        """The answers of a part's rows: positions in `classes`, or else numbers."""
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
    """Which rows a usage column makes public, or None if it is about something else."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(usage))
    found = np.asarray(pc.index_in(words, pa.array(SIDES)).fill_null(-1))
    if (found < 0).all():
        return None
    if (found < 0).any():
        raise InputError(
            f"{origin}: the usage of row {found.argmin()} is neither `public` nor `private`"
        )
    return np.asarray(found == 0)


def texts_for(rules: Rules, table: Frame, origin: str) -> dict[str, pa.ChunkedArray]:
    """The columns of `table` that matter to the rules, as text."""
    usage = usage_column(table.column_names, rules)
    wanted = (rules.id, *rules.answer_columns, *rules.row_columns, usage, USAGE_GROUP)
    columns = {name: table[name] for name in wanted if name and name in table.columns}
    for name, column in columns.items():
        if pa.types.is_nested(column.type):
            raise InputError(f"{origin}: column '{name}' holds lists or records, not single values")
    return {name: as_text(column.load()) for name, column in columns.items()}


def with_plain_numbers(found: Input, rules: Rules) -> Input:
    """Numeric answers may have decimal commas. Ids and classes stay as they are written."""
    numeric = {p.column for p in rules.parts if METRICS[p.metric_name].task == "regression"}
    if numeric:
        (found,) = read_separators([found], found.table.columns.keys() - numeric)
    table = found.table
    for name in filter(numeric.__contains__, found.table.columns):
        if is_text(table[name].type):
            table = table.with_column(name, table[name].view(ungrouped))
    return replace(found, table=table)


def with_classes(answers: Answers, *others: Answers) -> Answers:
    """The answers with their classes and the others', and notes on what may be mistyped."""
    strays = (f"{answers.origin}: {note}" for note in dict.fromkeys(_stray_spellings(answers)))
    rules = _with_classes(answers.rules, [*others, answers])
    return replace(answers, rules=rules, notes=(*answers.notes, *strays))


def _stray_spellings(answers: Answers) -> Iterator[str]:
    """Note classes that are spelled almost alike. They may be meant: `a` and `A` are letters."""
    for part in answers.rules.parts:
        for name, values in part.rows.items():
            present = answers.table[name].drop_null().unique().to_pylist()
            if miss := near_miss([value for value in present if value not in values], values):
                yield f"in '{name}', {miss[0]}, so its rows are not in subtask '{part.name}'"
            elif absent := [value for value in values if value not in present]:
                yield f"no row has '{absent[0]}' in '{name}', which subtask '{part.name}' asks for"
        if METRICS[part.metric_name].task == "classification" and not part.classes:
            cells = answers.table[part.column].filter(answers.rows_of(part)).drop_null()
            if twins := twin_spellings(cells.unique().to_pylist()):
                yield f"in '{part.column}', {twins}, so they are scored as two classes"


def _with_classes(rules: Rules, sources: Sequence[Answers]) -> Rules:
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
        names = part.classes or sorted({name for some in found for name in some.to_pylist()})
        return ordered_classes(part.metric_name, names, listed=bool(part.classes))

    if not rules.subtasks:
        return replace(rules, classes=classes_of(rules.parts[0]))
    return replace(rules, subtasks=tuple(replace(p, classes=classes_of(p)) for p in rules.parts))
