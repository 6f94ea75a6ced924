"""A task's answers: their ids, their truth, and which of them are public."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.cells import (
    NOT_SPACED,
    items_in,
    lists_in,
    marks_in,
    matching,
    numbers_in,
)
from splitgate.competition.form import distinct_ids
from splitgate.competition.problems import near_miss, twin_spellings
from splitgate.competition.rules import Rules, Subtask
from splitgate.engine.arrays import Indices, Mask, one_array
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import join_equal
from splitgate.errors import InputError
from splitgate.inputs.cells import any_match, as_text, is_text, ungrouped
from splitgate.inputs.derived import is_flat_list
from splitgate.inputs.input import Input
from splitgate.inputs.numerals import read_separators
from splitgate.scoring.metrics import METRICS, Values, as_lists, ordered_classes

USAGE, USAGE_GROUP = "usage", "usage_group"
USAGES = ("public", "private", "ignored")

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
    def _usages(self) -> Indices | None:
        name = usage_column(self.table.column_names, self.rules)
        return usages_in(self.table[name], self.origin) if name else None

    @cached_property
    def public(self) -> Mask | None:
        """Which rows are public, or None if no column says."""
        return None if self._usages is None else self._usages == USAGES.index("public")

    @cached_property
    def scored(self) -> Mask:
        """The rows that are not ignored. An ignored one needs a prediction, and no answer."""
        if self._usages is None:
            return np.ones(len(self.table), bool)
        return np.asarray(self._usages != USAGES.index("ignored"))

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
        return self.asked_of(part) & self.scored

    def asked_of(self, part: Subtask) -> Mask:
        """The part's rows, with those that are ignored."""
        rows = np.ones(len(self.table), bool)
        for name, values in part.rows.items():
            rows &= np.asarray(pc.is_in(self.table[name], pa.array(values, pa.large_string())))
        return rows

    def classes_in(self, part: Subtask) -> list[str]:
        cells = self.table[part.column].filter(self.rows_of(part))
        return sorted(items_in(cells)) if part.has_lists else cells.drop_null().unique().to_pylist()

    def truth(self, part: Subtask, classes: Sequence[str]) -> Values:
        """The answers of a part's rows: positions in `classes`, or else numbers."""
        columns = [self._truth(part, name, classes) for name in part.answer_columns]
        return np.column_stack(columns) if part.columns else columns[0]

    def _truth(self, part: Subtask, name: str, classes: Sequence[str]) -> Values:
        rows = self.rows_of(part)
        cells = self.table[name].filter(rows)
        truth: Values
        if part.has_lists:
            codes = {own: code for code, own in enumerate(classes)}
            truth = as_lists([[codes.get(item, -1) for item in row] for row in lists_in(cells)])
            need = "classes of the task with spaces between them, and no brackets or commas"
            wrong = np.array([-1 in row for row in truth], bool)
            wrong |= matching(NOT_SPACED, cells) & (not part.classes)
        elif part.has_tags:
            marks, need = marks_in(cells), "a 0 or a 1"
            truth, wrong = marks == 1, np.isnan(marks)
        elif part.classifies:
            found = pc.index_in(cells, pa.array(classes, pa.large_string())).fill_null(-1)
            truth, need = np.asarray(found, np.int64), "one of the task's classes"
            need += ", or give --lists if they are lists" * any(" " in own for own in classes)
            wrong = truth < 0
        else:
            truth, logged = numbers_in(cells), part.metric_name == "rmsle"
            need = f"a finite number{' above -1' * logged}, written with a point and no commas"
            wrong = np.isnan(truth) | (logged & (truth <= -1))
        if wrong.any():
            raise InputError(
                f"{self.origin}: {wrong.sum()} row(s) have no usable answer in '{name}', "
                f"first row {np.flatnonzero(rows)[wrong.argmax()]}; give each {need}"
            )
        return truth


def usage_column(names: Sequence[str], rules: Rules) -> str | None:
    taken = (rules.id, rules.label, *(part.column for part in rules.subtasks))
    return next((name for name in names if name.casefold() == USAGE and name not in taken), None)


def usages_in(usage: pa.ChunkedArray, origin: str) -> Indices | None:
    """Each row's position in USAGES, or None if the column is about something else."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(usage))
    found = np.asarray(pc.index_in(words, pa.array(USAGES)).fill_null(-1))
    if (found < 0).all():
        return None
    if (found < 0).any():
        raise InputError(
            f"{origin}: the usage of row {found.argmin()} is not `public`, `private` or `ignored`"
        )
    return found


def texts_for(rules: Rules, table: Frame, origin: str) -> dict[str, pa.ChunkedArray]:
    """The columns of `table` that matter to the rules, as text."""
    usage = usage_column(table.column_names, rules)
    wanted = (rules.id, *rules.answer_columns, *rules.row_columns, usage, USAGE_GROUP)
    lists = {part.column for part in rules.parts if part.has_lists}
    columns = {name: table[name].load() for name in wanted if name and name in table.columns}
    for name, cells in columns.items():
        if name in lists and is_flat_list(cells.type):
            columns[name] = _spaced(cells, name, origin)
        elif pa.types.is_nested(cells.type):
            raise InputError(f"{origin}: column '{name}' holds lists or records, not single values")
    return {name: as_text(cells) for name, cells in columns.items()}


def _spaced(cells: pa.ChunkedArray, name: str, origin: str) -> pa.ChunkedArray:
    texts = cells.cast(pa.large_list(pa.large_string()))
    if matching(r"\S\s+\S", pc.list_flatten(texts)).any():
        raise InputError(
            f"{origin}: a tag in '{name}' has a space in it, which in a submission would part "
            "two tags; write it with an underscore"
        )
    joined = [" ".join(filter(None, items or ())) for items in texts.to_pylist()]
    return pa.chunked_array([joined], pa.large_string())


def one_hot_classes(table: Frame, names: Sequence[str], rules: Rules) -> pa.Array | None:
    """Each row's class, if every row that is scored has a 1 in one of the columns, and else 0."""
    if len(names) < 2 or any(pa.types.is_nested(table[name].type) for name in names):
        return None
    usage = filter(None, [usage_column(table.column_names, rules)])
    usages = pa.table({name: as_text(table[name].load()) for name in usage})
    scored = Answers(usages, rules, "answers").scored if usages.num_columns else slice(None)
    counts, codes = np.zeros(len(table)), np.zeros(len(table), int)
    for code, name in enumerate(names):
        counts += (marks := marks_in(as_text(table[name].load())))
        codes[marks == 1] = code
    if (counts[scored] != 1).any():
        return None
    return pa.array(names, pa.large_string()).take(pa.array(codes, mask=counts != 1))


def with_plain_numbers(found: Input, rules: Rules) -> Input:
    """Numeric answers may have decimal commas. Ids and classes stay as they are written."""
    numeric = {name for p in rules.parts if not p.classifies for name in p.answer_columns}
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
        if part.classifies and not part.classes and not part.columns:
            names = answers.classes_in(part)
            if twins := twin_spellings(names):
                yield f"in '{part.column}', {twins}, so they are scored as two classes"
            if len({item for name in names for item in name.split()}) < len(names):
                yield f"each cell of '{part.column}' is one class; if it is a list, give --lists"


def _with_classes(rules: Rules, sources: Sequence[Answers]) -> Rules:
    """Undeclared classes are those of the same column, in every part that takes it as classes.

    Lists may hold any item, such as a product that no one bought, unless train shows the classes.
    """
    parts = [part for part in rules.parts if part.classifies and not part.columns]

    def classes_of(part: Subtask) -> tuple[str, ...]:
        if part not in parts:
            return ()
        metric = METRICS[part.metric_name]
        if part.has_lists and len(sources) == 1 and (metric.k or not metric.probabilities):
            return part.classes
        found = (
            source.classes_in(other)
            for other in parts
            for source in sources
            if other.column == part.column
        )
        names = part.classes or tuple(sorted(set[str]().union(*found)))
        if part.has_lists:
            return names
        return ordered_classes(part.metric_name, names, listed=bool(part.classes))

    if not rules.subtasks:
        return replace(rules, classes=classes_of(rules.parts[0]))
    return replace(rules, subtasks=tuple(replace(p, classes=classes_of(p)) for p in rules.parts))
