"""Examine many short columns in one call, since a call for each costs far more than its cells."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Indices, Mask, raw_values, valid
from splitgate.engine.pieces import Piece, keep
from splitgate.engine.runtime import current
from splitgate.engine.scratch import Scope

R = TypeVar("R")


@dataclass(frozen=True)
class Batch:
    """Columns of one type and length. What is true of a value is worked out once for them all."""

    values: pa.ChunkedArray  # which may include a null, and some that no cell has
    codes: Indices  # for each column and row, the place of its value

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> Batch:
        """Of one column."""
        return cls(cells, np.arange(len(cells))[None])

    def top(self, rows: int) -> Batch:
        return Batch(self.values, self.codes[:, :rows])

    def spread(self, by_value: Any) -> NDArray[Any]:
        """For each column and row, its value's entry."""
        return np.asarray(by_value).take(self.codes)

    def count(self, marked: Mask | pa.ChunkedArray) -> Indices:
        """For each column, the cells whose value is marked."""
        if not (mask := as_mask(marked)).any():
            return np.zeros(len(self.codes), np.intp)
        return np.asarray(np.count_nonzero(self.spread(mask), axis=1))

    def through(self, derive: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> Batch:
        """Each cell through `derive`. Cells that become equal get one code."""
        values, codes = _encoded(derive(self.values))
        return Batch(pa.chunked_array([values]), self.spread(codes))

    def distinct(self) -> tuple[Indices, Indices, Indices]:
        """The column, code and rows of each distinct cell of each column, a null included."""
        ordered = np.sort(self.codes, axis=1)
        is_new = np.ones(ordered.shape, bool)
        is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        starts = np.flatnonzero(is_new)
        rows = np.diff(starts, append=ordered.size)
        return starts // ordered.shape[1], ordered.ravel()[starts], rows

    def count_distinct(self) -> Indices:
        """For each column. A null is no value."""
        ordered = np.sort(self.codes, axis=1)
        changes = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1)
        return np.asarray(changes + 1 - (self.count(~valid(self.values)) > 0))


# It answers for each column of a batch, or with None for one that must be examined by itself.
Question = Callable[..., Sequence[R | None]]


def as_mask(marked: Mask | pa.ChunkedArray) -> Mask:
    """A null is false."""
    if isinstance(marked, np.ndarray):
        return marked
    return np.asarray(marked.fill_null(False) if marked.null_count else marked)


def _encoded(cells: pa.ChunkedArray) -> tuple[pa.Array, Indices]:
    coded = cells.dictionary_encode("encode").chunks
    return coded[-1].dictionary, np.concatenate([raw_values(c.indices, np.int32) for c in coded])


class Siblings:
    """The columns of a batch, which is made when the first of them is asked about."""

    def __init__(self, columns: Sequence[Sequence[Piece]]) -> None:
        self._columns, self._count = columns, len(columns)
        self._kept: list[Piece] = []
        self._scope: Scope | None = None
        self._answers: dict[Hashable, list[Any]] = {}

    def answer(self, place: int, question: Question[R], *arguments: Any, once: bool) -> R | None:
        """An answer that is given only `once` is not kept, since it holds cells."""
        if (key := (question, arguments)) not in self._answers:
            try:
                self._answers[key] = list(question(self._batch(), *arguments))
            except (pa.ArrowInvalid, UnicodeDecodeError):  # one column's fault, and not the others'
                self._answers[key] = [None] * self._count
        answer: R | None = self._answers[key][place]
        if once:
            self._answers[key][place] = None
        return answer

    def _batch(self) -> Batch:
        if self._scope is not current().scope:  # that of a temporary scratch may have been freed
            # Side by side, since the pieces of the same rows are in the same file.
            read = [[piece.read() for piece in row] for row in zip(*self._columns, strict=True)]
            cells = pa.chunked_array([part for own in zip(*read, strict=True) for part in own])
            parts = [pa.record_batch([part], ["cells"]) for part in _encoded(cells)]
            self._kept, self._scope = [piece for (piece,) in keep(parts)], current().scope
        values, codes = (piece.read() for piece in self._kept)
        places = raw_values(codes, np.int32).astype(np.intp)  # which NumPy indexes fastest
        return Batch(pa.chunked_array([values]), places.reshape(self._count, -1))
