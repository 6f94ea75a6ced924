"""Column and Frame: like Arrow's arrays and tables, in pieces that need not be in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import accumulate, chain, groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Indices, Mask, as_arrow, one_array, positions, trimmed
from splitgate.engine.batches import Batch, Question, Siblings, as_mask
from splitgate.engine.pieces import Counting, Derived, Held, Piece, Repeated, Skimmed, Spilled, keep
from splitgate.engine.runtime import current, run_each

# Make jobs of pieces, keeping together those that can only be decoded in order.

J = TypeVar("J")
T = TypeVar("T")
R = TypeVar("R")


def each_piece(
    load: Callable[[J], T],
    work: Callable[[T], R],
    jobs: Sequence[tuple[object, J]],
    label: str | None,
    *,
    small: bool,
) -> Iterator[R]:
    """`work(load(job))` for each (stream, job). Neighbours with the same stream stay together."""
    together = groupby(jobs, lambda pair: pair[0] or object())
    bundles = [[job for _, job in pairs] for _, pairs in together]
    in_turn = partial(_in_turn, load, work, current().width > 1 and not current().remote)
    return chain.from_iterable(run_each(in_turn, bundles, label, small=small))


def _in_turn(load: Callable[[J], T], work: Callable[[T], R], ahead: bool, jobs: list[J]) -> list[R]:
    if not ahead or len(jobs) < 3:
        return [work(load(job)) for job in jobs]
    # A stream cannot be divided, but one core can decode it while another does the work.
    with ThreadPoolExecutor(1) as decoder:
        results, coming = [], decoder.submit(load, jobs[0])
        for job in jobs[1:]:
            loaded, coming = coming.result(), decoder.submit(load, job)
            results.append(work(loaded))
        return [*results, work(coming.result())]


# Column: like a ChunkedArray whose chunks need not be in memory, or on this machine.

Transform = Callable[[pa.ChunkedArray], Any]

_FEW_ROWS, _FEW_BYTES = 2000, 2**16  # whose search takes little longer than setting it up


class Column:
    """It has no empty piece, except for a single one when it has no rows."""

    siblings: tuple[Siblings, int] | None = None  # and its place among them

    def __init__(self, type: pa.DataType, pieces: Iterable[Piece]) -> None:
        self.type = type
        self.pieces = [piece for piece in pieces if piece.rows] or [Held(pa.nulls(0, type))]
        self.cuts = (0, *accumulate([piece.rows for piece in self.pieces]))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"siblings": None}

    @classmethod
    def joined(cls, columns: Sequence[Column]) -> Column:
        assert all(column.type == columns[0].type for column in columns)
        return cls(columns[0].type, (piece for column in columns for piece in column.pieces))

    def __len__(self) -> int:
        return int(self.cuts[-1])

    @cached_property
    def starts(self) -> Indices:
        """The first row of each piece, and the end."""
        return np.array(self.cuts)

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
        if (first := self.pieces[0]).nulls is not None and first.nulls < first.rows:
            return True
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
        return list(map(slice, self.cuts, self.cuts[1:]))

    def chunks(self) -> Iterator[pa.ChunkedArray]:
        """Read each piece here, in turn."""
        return map(_read, self.pieces)

    def load(self) -> pa.ChunkedArray:
        return pa.chunked_array([piece.read() for piece in self.pieces], self.type)

    def head(self, count: int) -> pa.ChunkedArray:
        first = self.pieces[0]
        is_flat = not (pa.types.is_nested(self.type) or pa.types.is_dictionary(self.type))
        if is_flat and isinstance(first, Held) and min(count, len(self)) <= first.rows:
            return pa.chunked_array([first.array[:count]])
        if is_flat and count >= len(self) and all(isinstance(p, Held) for p in self.pieces):
            return self.load()
        return self.take(np.arange(min(count, len(self))))

    def top(self, count: int) -> Column:
        """Like `head`, but the rows stay where they are."""
        if count >= len(self):
            return self
        first = Column(self.type, self.pieces[: np.searchsorted(self.starts, count)])
        return first.filter(np.arange(len(first)) < count)

    def each(self, work: Callable[[pa.ChunkedArray], R], label: str | None = None) -> Iterator[R]:
        """What `work` makes of each piece, wherever the engine runs it."""
        if len(self.pieces) == 1 and not label and not current().remote:
            return map(work, self.chunks())  # a wide table asks this of thousands of columns
        jobs = [(piece.stream, piece) for piece in self.pieces]
        return each_piece(_read, work, jobs, label, small=len(self) < current().sizes.small_rows)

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

    def ask(self, question: Question[R], *arguments: Any, once: bool = False) -> R | None:
        """Its part of what `question` says of a whole batch. None if it is in none."""
        if not self.siblings:
            return None
        siblings, place = self.siblings
        return siblings.answer(place, question, *arguments, once=once)

    def search(self, test: Callable[..., Any], *arguments: Any) -> int | None:
        """Like `first`, for a test that judges each cell by itself, and that many columns get."""
        if (row := self.ask(_first_rows, test, *arguments)) is not None:
            return None if row < 0 else row
        own = partial(_tested, test, arguments)
        # Most searches end on the first row, which saves starting on the others.
        is_long = len(self) > _FEW_ROWS or self.size > _FEW_BYTES
        return 0 if is_long and _first(own, self.head(1)) == 0 else self.first(own)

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
        if len(self.pieces) == 1 and isinstance(self.pieces[0], Held):
            return pa.chunked_array([self.pieces[0].take(indices)])
        wanted, order = _by_piece(indices, self.starts)
        jobs = [(self.pieces[at].stream, (self.pieces[at], rows)) for at, rows in wanted.items()]
        parts = each_piece(
            _take, one_array, jobs, None, small=len(indices) < current().sizes.small_rows
        )
        taken = pa.chunked_array(parts, self.type)
        return taken if order is None else taken.take(order)

    def repeat(self, value: pa.Scalar) -> Column:
        """A column of one value, cut like this one."""
        return Column(value.type, (Repeated(value, piece.rows) for piece in self.pieces))

    def row_numbers(self) -> Column:
        return Column(pa.int64(), (Counting(at.start, at.stop - at.start) for at in self.spans))

    def beside(self, values_in: Callable[[slice], pa.Array | pa.ChunkedArray]) -> Column:
        """A new column, cut like this one."""
        return Column.joined([kept_column(values_in(span)) for span in self.spans])


class _Picked(Piece):
    """Some rows of a column in any order, which are fetched only when they are read."""

    def __init__(self, column: Column, indices: Indices) -> None:
        super().__init__(len(indices), column.size * len(indices) // len(column), None)
        rows, self.order = np.unique(indices, return_inverse=True)
        wanted = np.zeros(len(column), bool)
        wanted[rows] = True
        self.column = column.filter(wanted)

    def read(self) -> pa.Array:
        return self.take(np.arange(self.rows))

    def take(self, indices: Indices) -> pa.Array:
        return one_array(self.column.take(self.order[indices]))


def _by_piece(indices: Indices, starts: Indices) -> tuple[dict[int, Indices], pa.Array | None]:
    """The rows to take from each piece, and the order to put them in unless it is theirs."""
    order = np.argsort(indices, kind="stable")
    ascending = indices[order]
    parts = np.split(ascending, np.searchsorted(ascending, starts[1:-1]))
    wanted = {at: rows - starts[at] for at, rows in enumerate(parts) if len(rows)}
    return wanted, None if (np.diff(indices) >= 0).all() else as_arrow(np.argsort(order))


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
    found = as_mask(test(chunk))
    return int(found.argmax()) if found.any() else -1


def _tested(test: Callable[..., Any], arguments: tuple[Any, ...], chunk: pa.ChunkedArray) -> Any:
    return test(chunk, *arguments)


def _first_rows(batch: Batch, test: Callable[..., Any], *arguments: Any) -> list[int]:
    if not (passed := as_mask(test(batch.values, *arguments))).any():
        return [-1] * len(batch.codes)
    found = batch.spread(passed)
    return list(np.where(found.any(axis=1), found.argmax(axis=1), -1).tolist())


def _take(job: tuple[Piece, Indices]) -> pa.Array:
    return job[0].take(job[1])


# Frame: like an Arrow table, made of Columns that are all cut at the same rows.

Skimming = Callable[[pa.Table], tuple[pa.Table, Mask]]

_MANY_COLUMNS = 8  # for which one call is much quicker than a call for each
_BATCHES_PER_PIECE = 4  # so that a batch stays in a core's cache
_BATCHED = (pa.string(), pa.large_string(), pa.bool_(), pa.float32(), pa.float64())


def rows_per_piece(rows: int, size: int) -> int:
    sizes = current().sizes
    return max(1, min(sizes.piece_rows, rows * sizes.piece_bytes // (size + 1)))


class Frame:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = dict(columns)
        assert len({column.cuts for column in self.columns.values()}) <= 1

    @classmethod
    def of(cls, table: pa.Table, like: Frame | None = None) -> Frame:
        """Cut a table into pieces: where `like` is cut, or else by size."""
        step = rows_per_piece(len(table), table.nbytes)
        spans = [slice(at, at + step) for at in range(0, len(table) or 1, step)]
        return cls.joined([cls.whole(table[at]) for at in (like.any.spans if like else spans)])

    @classmethod
    def whole(cls, table: pa.Table) -> Frame:
        """A frame of one piece."""
        names, kinds = table.column_names, table.schema.types
        if any(map(pa.types.is_dictionary, kinds)) or len(batches := table.to_batches()) != 1:
            batches = [pa.record_batch([one_array(trimmed(c)) for c in table.columns], names)]
        columns = zip(names, kinds, keep(batches)[0], strict=True)
        return cls({name: Column(kind, [piece]) for name, kind, piece in columns})

    @classmethod
    def joined(cls, frames: Sequence[Frame]) -> Frame:
        """End to end. They must have the same columns and types."""
        if len(frames) == 1:
            return frames[0]
        return cls({n: Column.joined([f[n] for f in frames]) for n in frames[0].column_names})

    def __len__(self) -> int:
        return len(self.any) if self.columns else 0

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def any(self) -> Column:
        return next(iter(self.columns.values()))

    @property
    def size(self) -> int:
        return sum(column.size for column in self.columns.values())

    @property
    def column_names(self) -> list[str]:
        return list(self.columns)

    def batch_short_columns(self) -> None:
        """From now on, what one of them is asked is answered for many at once."""
        sizes = current().sizes
        most = sizes.piece_bytes // _BATCHES_PER_PIECE
        alike: dict[pa.DataType, dict[Column, int]] = {}
        for column in self.columns.values() if 0 < len(self) < sizes.small_rows else ():
            if _can_join_a_batch(column) and (size := column.size) <= most // 2:
                alike.setdefault(column.type, {})[column] = size
        for own in (own for own in alike.values() if len(own) >= _MANY_COLUMNS):
            ends = zip(own, accumulate(own.values()), strict=True)
            for _, pairs in groupby(ends, lambda pair: pair[1] // most):
                columns = [column for column, _ in pairs]
                siblings = Siblings([column.pieces for column in columns])
                for place, column in enumerate(columns):
                    column.siblings = siblings, place

    def select(self, names: Iterable[str]) -> Frame:
        return Frame({name: self[name] for name in names})

    def with_column(self, name: str, column: Column) -> Frame:
        return Frame({**self.columns, name: column})

    def filter(self, mask: Mask) -> Frame:
        if len(mask) and mask.all():
            return self
        return Frame({name: column.filter(mask) for name, column in self.columns.items()})

    @property
    def _is_held(self) -> bool:
        return all(type(p) is Held for column in self.columns.values() for p in column.pieces)

    def take(self, indices: Indices) -> pa.Table:
        if len(indices) and len(self.columns) >= _MANY_COLUMNS and self._is_held:
            wanted, order = _by_piece(indices, self.any.starts)
            pieces = self._rows_of_pieces()
            parts = (_read_table(pieces[at]).take(as_arrow(rows)) for at, rows in wanted.items())
            taken = pa.concat_tables(parts)
            return taken if order is None else taken.take(order)
        return pa.table({name: column.take(indices) for name, column in self.columns.items()})

    def pick(self, indices: Indices, left: Collection[str] = ()) -> Frame:
        """Like `take`, but the cells of the columns in `left` stay where they are until read."""
        if not left or not len(indices):
            return Frame.of(self.take(indices))
        step = rows_per_piece(len(self), self.size)
        taken = self.select(name for name in self.columns if name not in left).take(indices)
        spans = [slice(at, at + step) for at in range(0, len(indices), step)]
        columns = Frame.joined([Frame.whole(taken[at]) for at in spans]).columns
        for name in left:
            own = self[name]
            columns[name] = Column(own.type, (_Picked(own, indices[at]) for at in spans))
        return Frame(columns).select(self.columns)

    def head(self, count: int) -> pa.Table:
        return pa.table({name: column.head(count) for name, column in self.columns.items()})

    def load(self) -> pa.Table:
        return pa.table({name: column.load() for name, column in self.columns.items()})

    def _rows_of_pieces(self) -> list[dict[str, Piece]]:
        pieces = zip(*(column.pieces for column in self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in pieces]

    def tables(self) -> Iterator[pa.Table]:
        """Read each piece here, in turn."""
        return map(_read_table, self._rows_of_pieces())

    def each(self, work: Callable[[pa.Table], R], label: str | None = None) -> Iterator[R]:
        """What `work` makes of each piece, wherever the engine runs it."""
        sizes = current().sizes
        small = len(self) < sizes.small_rows and self.size < sizes.piece_bytes
        jobs = self._rows_of_pieces()
        streams = [next((p.stream for p in job.values() if p.stream), None) for job in jobs]
        return each_piece(
            _read_table, work, list(zip(streams, jobs, strict=True)), label, small=small
        )

    def map(self, work: Callable[[pa.Table], pa.Table], label: str | None = None) -> Frame:
        return Frame.joined(list(self.each(partial(_mapped, work), label)))

    def skim(
        self, work: Skimming, tidy: Transform, label: str | None = None
    ) -> tuple[Frame, Frame]:
        """Like `map`. Also returns a `tidy` view that is quick to read where `work` marks it."""
        made, copies = zip(*self.each(partial(_skimmed, work, tidy), label), strict=True)
        columns = {}
        for name, column in self.columns.items():
            whole = column.view(tidy)
            pieces = (
                Skimmed(piece, rows, copy[name].pieces[0])
                for piece, (rows, copy) in zip(whole.pieces, copies, strict=True)
            )
            columns[name] = Column(whole.type, pieces)
        return Frame.joined(made), Frame(columns)

    def copy_where(self, mask: Mask) -> Frame:
        """Like `filter`, but in few pieces, where that would leave many tiny ones."""
        sizes, rows = current().sizes, int(np.count_nonzero(mask))
        if rows < sizes.small_rows and self.size * rows <= sizes.piece_bytes * len(self):
            return Frame.whole(self.take(positions(mask)))
        runs = [run for _, run in self.filter(mask).runs(sizes.piece_bytes)]
        return Frame.joined(list(run_each(_compact, runs)))

    def runs(self, size: int, row_bytes: int = 0) -> list[tuple[int, Frame]]:
        """Divide into runs of whole pieces of about `size` bytes, each with its first row."""
        cuts, filled = [0], 0
        for number, pieces in enumerate(self._rows_of_pieces()):
            more = sum(p.size for p in pieces.values()) + row_bytes * self.any.pieces[number].rows
            if filled and filled + more > size:
                cuts, filled = [*cuts, number], 0
            filled += more
        return [
            (
                int(self.any.starts[first]),
                Frame({n: Column(c.type, c.pieces[first:last]) for n, c in self.columns.items()}),
            )
            for first, last in zip(cuts, [*cuts[1:], None], strict=True)
        ]


def _can_join_a_batch(column: Column) -> bool:
    """Not one that its reader left in the file, since nothing was to look at it."""
    if column.siblings or not (column.type in _BATCHED or pa.types.is_integer(column.type)):
        return False
    return all(p.stream or isinstance(p, Held | Spilled | Derived) for p in column.pieces)


def _read_table(pieces: dict[str, Piece]) -> pa.Table:
    return pa.Table.from_arrays([piece.read() for piece in pieces.values()], list(pieces))


def _mapped(work: Callable[[pa.Table], pa.Table], table: pa.Table) -> Frame:
    return Frame.whole(work(table))


def _skimmed(
    work: Skimming, tidy: Transform, table: pa.Table
) -> tuple[Frame, tuple[Indices, Frame]]:
    made, wanted = work(table)
    wanted[[0, -1]] = True  # types are settled on the first row, and controls copy the last
    rows = positions(wanted)
    copy = pa.table(list(map(tidy, table.take(as_arrow(rows)).columns)), table.column_names)
    return Frame.whole(made), (rows, Frame.whole(copy))


def _compact(frame: Frame) -> Frame:
    return Frame.whole(frame.load())
