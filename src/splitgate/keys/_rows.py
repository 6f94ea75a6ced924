"""Rows: a split's cells beside what splitgate knows about each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate._errors import InputError
from splitgate.keys._digests import digest_contents
from splitgate.tables._stack import stack, take_rows

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

SPLITS = ("train", "holdout", "test")
QUARANTINE = "quarantine"
KEY = "key"
TIME = "time"
FORMER_GROUP = "former group"


def group_tie(column: str) -> str:
    """The name of the fact that holds the digests of a group column."""
    return f"group:{column}"


def codes_of(column: pa.ChunkedArray) -> Indices:
    """Number the distinct values from 0; a null is -1."""
    found = pc.index_in(column, value_set=pc.unique(column).drop_null())
    return np.asarray(pc.fill_null(found, -1), dtype=np.int64)


@dataclass(frozen=True)
class Rows:
    """`facts` is aligned with `cells`.

    Its columns are `source` and `row` (where the row came from), `id` and `label` as text,
    `reason` (why it was set aside), TIME, the digests of the key and of each group column, and
    FORMER_GROUP, which keeps rows tied once the rows that chained them are set aside.
    """

    name: str
    cells: pa.Table
    facts: pa.Table

    def __len__(self) -> int:
        return int(self.facts.num_rows)

    @property
    def labelled(self) -> bool:
        return bool(self.facts["label"].null_count < len(self))

    @property
    def blank_rows(self) -> int:
        return int(self.facts[KEY].null_count)

    def require_keys(self) -> None:
        if self.blank_rows == len(self):
            raise InputError(
                f"{self.name}: none of its {len(self)} rows has a key, so it cannot be checked; "
                "fill or remove the rows whose key is blank"
            )

    def pick(self, which: Mask | Indices, name: str | None = None) -> Rows:
        indices = np.flatnonzero(which) if which.dtype == np.bool_ else which.astype(np.int64)
        return Rows(name or self.name, take_rows(self.cells, indices), self.facts.take(indices))

    def set_aside(self, which: Mask, reason: str) -> tuple[Rows, Rows]:
        """Return the rows that stay, and the others with their reason."""
        leaving = self.pick(which, QUARANTINE)
        reasons = pa.repeat(pa.scalar(reason), len(leaving))
        return self.pick(~which), leaving.with_fact("reason", reasons)

    def with_fact(self, fact: str, values: pa.Array) -> Rows:
        position = self.facts.column_names.index(fact)
        return replace(self, facts=self.facts.set_column(position, fact, values))

    def codes(self, fact: str) -> Indices:
        return codes_of(self.facts[fact])

    def content_digests(self, indices: Indices) -> NDArray[np.bytes_]:
        return np.array(digest_contents(take_rows(self.cells, indices)), dtype="S16")

    def describe(self, index: int) -> str:
        """Name a row by its place in the input, which reveals no cell."""
        return f"{self.facts['source'][index].as_py()}[{self.facts['row'][index].as_py()}]"


def join_rows(name: str, parts: Sequence[Rows]) -> Rows:
    return join_with_clashes(name, parts)[0]


def join_with_clashes(name: str, parts: Sequence[Rows]) -> tuple[Rows, list[str]]:
    """Also returns the columns that had no common type, and are now text."""
    cells, clashes = stack([part.cells for part in parts])
    return Rows(name, cells, pa.concat_tables([part.facts for part in parts])), clashes
