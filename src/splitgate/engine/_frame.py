"""Frame: like an Arrow table, made of Columns that are all cut at the same rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from splitgate.engine._arrays import Indices, Mask, as_arrow, one_array, positions, trimmed
from splitgate.engine._column import SMALL_ROWS, Column, Transform
from splitgate.engine._engine import run_each
from splitgate.engine._pieces import Piece, Skimmed, keep
from splitgate.engine._streams import each_piece

R = TypeVar("R")
Skimming = Callable[[pa.Table], tuple[pa.Table, Mask]]

# Fixed, so that how a table is cut depends on its rows alone and never on the machine.
PIECE_ROWS = 2**17
PIECE_BYTES = 8 * 2**20


def rows_per_piece(rows: int, size: int) -> int:
    return max(1, min(PIECE_ROWS, rows * PIECE_BYTES // (size + 1)))


class Frame:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = dict(columns)
        assert len({column.starts.tobytes() for column in self.columns.values()}) <= 1

    @classmethod
    def of(cls, table: pa.Table, like: Frame | None = None) -> Frame:
        """Cut a table into pieces: where `like` is cut, or else by size."""
        step = rows_per_piece(len(table), table.nbytes)
        spans = [slice(at, at + step) for at in range(0, len(table) or 1, step)]
        return cls.joined([cls.whole(table[at]) for at in (like.any.spans if like else spans)])

    @classmethod
    def whole(cls, table: pa.Table) -> Frame:
        """A frame of one piece."""
        batch = pa.record_batch([one_array(trimmed(c)) for c in table.columns], table.column_names)
        pairs = zip(table.schema, keep([batch])[0], strict=True)
        return cls({field.name: Column(field.type, [piece]) for field, piece in pairs})

    @classmethod
    def joined(cls, frames: Sequence[Frame]) -> Frame:
        """End to end. They must have the same columns and types."""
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

    def select(self, names: Iterable[str]) -> Frame:
        return Frame({name: self[name] for name in names})

    def with_column(self, name: str, column: Column) -> Frame:
        return Frame({**self.columns, name: column})

    def filter(self, mask: Mask) -> Frame:
        return Frame({name: column.filter(mask) for name, column in self.columns.items()})

    def take(self, indices: Indices) -> pa.Table:
        return pa.table({name: column.take(indices) for name, column in self.columns.items()})

    def head(self, count: int) -> pa.Table:
        return self.take(np.arange(min(count, len(self))))

    def load(self) -> pa.Table:
        return pa.table({name: column.load() for name, column in self.columns.items()})

    def _rows_of_pieces(self) -> list[dict[str, Piece]]:
        pieces = zip(*(column.pieces for column in self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in pieces]

    def tables(self) -> Iterator[pa.Table]:
        """Read each piece here, in turn."""
        return map(_read, self._rows_of_pieces())

    def each(self, work: Callable[[pa.Table], R], label: str | None = None) -> Iterator[R]:
        """What `work` makes of each piece, wherever the engine runs it."""
        small = len(self) < SMALL_ROWS and self.size < PIECE_BYTES
        jobs = self._rows_of_pieces()
        streams = [next((p.stream for p in job.values() if p.stream), None) for job in jobs]
        return each_piece(_read, work, list(zip(streams, jobs, strict=True)), label, small=small)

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

    def compacted(self) -> Frame:
        """The same rows in few pieces, for a selection that has left many tiny ones."""
        return Frame.joined(list(run_each(_compact, [run for _, run in self.runs(PIECE_BYTES)])))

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


def _read(pieces: dict[str, Piece]) -> pa.Table:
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
