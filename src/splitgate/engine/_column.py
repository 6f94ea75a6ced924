"""Column: like a ChunkedArray whose chunks need not be in memory, or on this machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine._arrays import Indices, Mask, as_arrow, one_array
from splitgate.engine._pieces import Counting, Derived, Held, Piece, Repeated, keep
from splitgate.engine._streams import each_piece

R = TypeVar("R")
Transform = Callable[[pa.ChunkedArray], Any]

SMALL_ROWS = 2**15  # for fewer, threads cost more than they save


class Column:
    """It has no empty piece, except for a single one when it has no rows."""

    def __init__(self, type: pa.DataType, pieces: Iterable[Piece]) -> None:
        self.type = type
        self.pieces = [piece for piece in pieces if piece.rows] or [Held(pa.nulls(0, type))]
        self.starts = np.cumsum([0, *(piece.rows for piece in self.pieces)])

    @classmethod
    def joined(cls, columns: Sequence[Column]) -> Column:
        assert all(column.type == columns[0].type for column in columns)
        return cls(columns[0].type, (piece for column in columns for piece in column.pieces))

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @cached_property
    def null_count(self) -> int:
        if any(piece.nulls is None for piece in self.pieces):
            return sum(self.each(_null_count))
        return sum(piece.nulls or 0 for piece in self.pieces)

    @property
    def has_values(self) -> bool:
        """Whether any cell is not null. The first usually tells, which saves reading the rest."""
        return self.head(1).null_count < min(len(self), 1) or self.null_count < len(self)

    @cached_property
    def counts(self) -> Counter[Any]:
        """Of each value but null. For columns with few values, such as classes."""
        counts: Counter[Any] = Counter()
        if self.null_count < len(self):
            for part in self.each(_value_counts):
                counts.update(part)
        return counts

    @property
    def spans(self) -> list[slice]:
        return list(map(slice, self.starts[:-1].tolist(), self.starts[1:].tolist()))

    def chunks(self) -> Iterator[pa.ChunkedArray]:
        """Read each piece here, in turn."""
        return map(_read, self.pieces)

    def load(self) -> pa.ChunkedArray:
        return pa.chunked_array([piece.read() for piece in self.pieces], self.type)

    def head(self, count: int) -> pa.ChunkedArray:
        return self.take(np.arange(min(count, len(self))))

    def top(self, count: int) -> Column:
        """Like `head`, but the rows stay where they are."""
        first = Column(self.type, self.pieces[: np.searchsorted(self.starts, count)])
        return first.filter(np.arange(len(first)) < count)

    def each(self, work: Callable[[pa.ChunkedArray], R], label: str | None = None) -> Iterator[R]:
        """What `work` makes of each piece, wherever the engine runs it."""
        jobs = [(piece.stream, piece) for piece in self.pieces]
        return each_piece(_read, work, jobs, label, small=len(self) < SMALL_ROWS)

    def gather(self, work: Transform, dtype: Any) -> NDArray[Any]:
        """One array with what `work` gives for each row."""
        gathered = np.empty(len(self), dtype)
        for span, part in zip(self.spans, self.each(work), strict=True):
            gathered[span] = part
        return gathered

    def first(self, test: Transform) -> int | None:
        """The first row for which `test` gives true. It reads no further."""
        for span, row in zip(self.spans, self.each(partial(_first, test)), strict=True):
            if row >= 0:
                return int(span.start + row)
        return None

    def view(self, derive: Transform) -> Column:
        """Each cell through `derive`, when it is read."""
        kind = derive(pa.chunked_array([pa.nulls(0, self.type)])).type
        return Column(kind, (Derived(piece, derive) for piece in self.pieces))

    def map_pieces(self, derive: Transform) -> list[Column]:
        """Each piece through `derive`, now. Their types may differ."""
        return list(self.each(partial(_derived, derive)))

    def filter(self, mask: Mask) -> Column:
        kept = ((piece, mask[span]) for piece, span in zip(self.pieces, self.spans, strict=True))
        return Column(self.type, (piece.filter(part) for piece, part in kept if part.any()))

    def take(self, indices: Indices) -> pa.ChunkedArray:
        """Bring these rows into memory, in this order."""
        order = np.argsort(indices, kind="stable")
        ascending = indices[order]
        wanted = np.split(ascending, np.searchsorted(ascending, self.starts[1:-1]))
        jobs = [
            (piece.stream, (piece, rows - start))
            for piece, rows, start in zip(self.pieces, wanted, self.starts, strict=False)
            if len(rows)
        ]
        parts = each_piece(_take, one_array, jobs, None, small=len(indices) < SMALL_ROWS)
        taken = pa.chunked_array(parts, self.type)
        if len(indices) < 2 or (np.diff(indices) >= 0).all():
            return taken
        return taken.take(as_arrow(np.argsort(order)))

    def repeat(self, value: pa.Scalar) -> Column:
        """A column of one value, cut like this one."""
        return Column(value.type, (Repeated(value, piece.rows) for piece in self.pieces))

    def row_numbers(self) -> Column:
        return Column(pa.int64(), (Counting(at.start, at.stop - at.start) for at in self.spans))

    def beside(self, values_in: Callable[[slice], pa.Array | pa.ChunkedArray]) -> Column:
        """A new column, cut like this one."""
        return Column.joined([kept_column(values_in(span)) for span in self.spans])


def kept_column(values: pa.Array | pa.ChunkedArray) -> Column:
    """A column of one piece."""
    return Column(values.type, keep([pa.record_batch([one_array(values)], ["values"])])[0])


def _read(piece: Piece) -> pa.ChunkedArray:
    return pa.chunked_array([piece.read()])


def _derived(derive: Transform, chunk: pa.ChunkedArray) -> Column:
    return kept_column(derive(chunk))


def _null_count(chunk: pa.ChunkedArray) -> int:
    return int(chunk.null_count)


def _value_counts(chunk: pa.ChunkedArray) -> dict[Any, int]:
    values, counts = chunk.drop_null().value_counts().flatten()
    return dict(zip(values.to_pylist(), counts.to_pylist(), strict=True))


def _first(test: Transform, chunk: pa.ChunkedArray) -> int:
    found = test(chunk)
    found = found if isinstance(found, np.ndarray) else np.asarray(found.fill_null(False))
    return int(found.argmax()) if found.any() else -1


def _take(job: tuple[Piece, Indices]) -> pa.Array:
    return job[0].take(job[1])
