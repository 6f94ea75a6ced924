"""What a valid submission looks like."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from splitgate.competition.references import id_column_among, require_header
from splitgate.engine.arrays import Indices, Mask
from splitgate.engine.frame import Column
from splitgate.engine.joins import first_equal, is_first, join_equal
from splitgate.engine.runtime import current
from splitgate.errors import InputError, suggest
from splitgate.inputs.cells import as_text
from splitgate.inputs.input import Input
from splitgate.inputs.spelling import gist

Kind = Literal["classes", "numbers", "numbers above -1", "probabilities"]


_TABLE_BYTES = 48  # a row, in a hash table


@dataclass(frozen=True)
class Sample:
    """The columns and ids of a valid file. Ids are text."""

    columns: tuple[str, ...]
    id_column: str
    ids: Column
    origin: str = "the sample"

    @property
    def predictions(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name != self.id_column)


@dataclass(frozen=True)
class Target:
    """What some prediction columns must hold.

    Probabilities have a column for each class, or one column for the second of two classes.
    """

    columns: tuple[str, ...]
    kind: Kind
    classes: tuple[str, ...] = ()
    rows: Mask | None = field(default=None, compare=False)  # of the sample; None is every row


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
    return Sample(tuple(names), name, ids, found.origin)


def probability_target(columns: Sequence[str], classes: Sequence[str], origin: str) -> Target:
    """Columns may name more classes than are known."""
    if len(columns) == len(classes) == 1:
        raise InputError(f"{origin}: probabilities need two classes; declare them with --classes")
    if len(columns) == 1 and len(classes) in (0, 2):
        return Target(tuple(columns), "probabilities", _meant_last(classes, columns[0]))
    if lacking := [name for name in classes if name not in columns]:
        raise InputError(
            f"{origin}: there is no column for the class '{lacking[0]}'; probabilities need a "
            "column for each class, or one column if there are two classes"
        )
    return Target(tuple(columns), "probabilities", tuple(columns))


def _meant_last(classes: Sequence[str], column: str) -> tuple[str, ...]:
    """A lone column is for the class that it names, the greater of two numbers, or the last."""
    with suppress(ValueError):
        classes = sorted(classes, key=float)
    return tuple(sorted(classes, key=lambda name: (name == column, gist(name) == gist(column))))
