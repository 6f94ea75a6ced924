"""What a valid submission looks like."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.cells import miss_one, numbers_in
from splitgate.competition.references import id_column_among, require_header
from splitgate.engine.arrays import Indices, Mask
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal, is_first, join_equal
from splitgate.engine.runtime import current
from splitgate.errors import InputError, suggest
from splitgate.inputs.cells import as_text
from splitgate.inputs.input import Input
from splitgate.inputs.spelling import gist

Kind = Literal[
    "classes",
    "numbers",
    "numbers above -1",
    "probabilities",
    "lists",  # of items with spaces between them, which are among the classes if there are any
    "lists of numbers",
    "words",  # a sentence or a spaced list, and so no list as Python prints it
    "text",
]


_TABLE_BYTES = 48  # a row, in a hash table


Layout = tuple[tuple[str, ...], str]  # a header as it is written, and its delimiter


@dataclass(frozen=True)
class Sample:
    """The columns and ids of a valid file. Ids are text."""

    columns: tuple[str, ...]
    id_column: str
    ids: Column
    origin: str = "the sample"
    cells: Frame | None = field(default=None, compare=False)  # its own predictions, as text
    layout: Layout | None = None  # which a file may share, though it is not the plain one

    @property
    def predictions(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name != self.id_column)

    def adds_up(self, columns: Sequence[str]) -> bool:
        """False only if a row of its own has numbers in these columns that do not add up to 1."""
        if (cells := self.cells) is None:
            return True
        numbers = (cells[name].gather(numbers_in, np.float64) for name in columns)
        return not miss_one(numbers, len(self.ids)).any()


@dataclass(frozen=True)
class Target:
    """What some prediction columns must hold.

    Probabilities have a column for each class, or one column for the second of two classes.
    """

    columns: tuple[str, ...]
    kind: Kind
    classes: tuple[str, ...] = ()
    rows: Mask | None = field(default=None, compare=False)  # of the sample; None is every row
    summed: bool = True  # probabilities in several columns add up to 1
    may_be_empty: bool = False
    k: int = 0  # the items of a list that count, if not all do
    other_forms: tuple[Target, ...] = field(default=(), compare=False)  # which a file may choose

    @property
    def holds_lists(self) -> bool:
        return self.kind in ("lists", "lists of numbers")

    @property
    def holds_text(self) -> bool:
        return self.kind in ("words", "text")

    def form_in(self, header: Collection[str]) -> Target:
        """The form that a file with these columns has chosen."""
        if set(self.columns) <= set(header):
            return self
        chosen = [form for form in self.other_forms if form.columns[0] in header]
        return chosen[0] if len(chosen) == 1 and len(header) == 2 else self


def require_column(name: str, names: Sequence[str], origin: str) -> None:
    if name not in names:
        raise InputError(f"{origin}: there is no column '{name}'; {suggest(name, names)}")


def _fits(*columns: Column) -> bool:
    """Whether the ids fit in memory, where Arrow's hash table beats a join by partitions."""
    return sum(c.size + _TABLE_BYTES * len(c) for c in columns) <= current().job_bytes


def places_among(ids: Column, wanted: Column) -> Indices:
    """Each id's row in `wanted`, which are distinct, or -1."""
    if not _fits(ids, wanted):
        return join_equal(wanted, ids)[1]
    ours, theirs = ids.load(), wanted.load()
    if ours.equals(theirs):
        return np.arange(len(ids), dtype=np.int32)
    return np.asarray(pc.index_in(ours, theirs).fill_null(-1))


def distinct_ids(column: Column, name: str, origin: str) -> Column:
    ids = column.view(as_text)
    if _fits(ids) and pc.count_distinct(ids.load()).as_py() == len(ids):
        return ids
    if not (first := is_first(first_equal(ids))).all():
        raise InputError(
            f"{origin}: column '{name}' must give each id once, with no blanks; "
            f"see row {first.argmin()}"
        )
    return ids


def sample_from(found: Input, id_column: str | None, label: str | None) -> Sample:
    names = found.table.column_names
    if len(names) < 2:
        raise InputError(f"{found.origin}: a sample needs an id column and a prediction column")
    require_header(found, id_column)
    name = id_column_among(found.table, id_column, label)
    ids = distinct_ids(found.table[name], name, found.origin)
    flat = not any(pa.types.is_nested(column.type) for column in found.table.columns.values())
    cells = Frame({n: found.table[n].view(as_text) for n in names if n != name}) if flat else None
    return Sample(tuple(names), name, ids, found.origin, cells)


def probability_target(
    columns: Sequence[str], classes: Sequence[str], origin: str, *, positive_last: bool = False
) -> Target:
    """Columns may name more classes than are known."""
    if len(columns) == len(classes) == 1:
        raise InputError(f"{origin}: probabilities need two classes; declare them with --classes")
    if len(columns) == 1 and len(classes) in (0, 2):
        with suppress(ValueError):
            classes = classes if positive_last else sorted(classes, key=float)
        return Target(tuple(columns), "probabilities", _meant_last(classes, columns[0]))
    if lacking := [name for name in classes if name not in columns]:
        raise InputError(
            f"{origin}: there is no column for the class '{lacking[0]}'; probabilities need a "
            "column for each class, or one column if there are two classes"
        )
    return Target(tuple(columns), "probabilities", tuple(columns))


def _meant_last(classes: Sequence[str], column: str) -> tuple[str, ...]:
    """A lone column is for the class that it names, or else for the last."""
    return tuple(sorted(classes, key=lambda name: (name == column, gist(name) == gist(column))))
