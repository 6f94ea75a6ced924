"""Deal rows out to any number of partitions, in time that grows with the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Indices, as_arrow, one_array
from splitgate.engine.frame import Column, Frame
from splitgate.engine.pieces import free, keep
from splitgate.engine.runtime import run_each

# Each run makes a piece for each partition. Past so many, rounds are cheaper than tiny pieces.
_FAN_OUT = 128


def shuffle(
    rows: Frame,
    home_of: Callable[[pa.Table], Indices],
    homes: int,
    run_bytes: int,
    expand: Callable[[pa.Table], pa.Table] | None = None,
    row_bytes: int = 0,
) -> list[Frame]:
    """The rows of each home that has any, in the order that they came in.

    `expand` first turns the rows into others, of about `row_bytes` for each one given.
    """
    return list(_Round(home_of, 0, homes, run_bytes, expand).partitions(rows, row_bytes))


def free_frames(frames: list[Frame]) -> None:
    free(piece for frame in frames for piece in frame.any.pieces)


@dataclass(frozen=True)
class _Round:
    home_of: Callable[[pa.Table], Indices]
    first: int
    homes: int
    run_bytes: int
    expand: Callable[[pa.Table], pa.Table] | None

    @property
    def _stride(self) -> int:
        return -(-self.homes // _FAN_OUT)

    def partitions(self, rows: Frame, row_bytes: int = 0) -> Iterator[Frame]:
        dealt: dict[int, list[Frame]] = {}
        runs = [run for _, run in rows.runs(self.run_bytes, row_bytes)]
        for frames in run_each(self._deal, runs, "partitioning"):
            for number, frame in frames.items():
                dealt.setdefault(number, []).append(frame)
        joined = {number: Frame.joined(dealt[number]) for number in sorted(dealt)}
        if self._stride == 1:
            yield from joined.values()
            return
        for number, frame in joined.items():
            first = self.first + number * self._stride
            yield from replace(self, first=first, homes=self._stride, expand=None).partitions(frame)
        free_frames(list(joined.values()))

    def _deal(self, run: Frame) -> dict[int, Frame]:
        table = self.expand(run.load()) if self.expand else run.load()
        numbers = ((self.home_of(table) - self.first) // self._stride).astype(np.uint8)
        counts = np.bincount(numbers)
        order, ends = as_arrow(np.argsort(numbers, kind="stable")), np.cumsum(counts)
        columns = [one_array(column).take(order) for column in table.columns]
        batch, filled = pa.record_batch(columns, table.column_names), np.flatnonzero(counts)
        kept = keep([batch[ends[n] - counts[n] : ends[n]] for n in filled])
        return {
            int(n): Frame(
                {f.name: Column(f.type, [p]) for f, p in zip(table.schema, own, strict=True)}
            )
            for n, own in zip(filled, kept, strict=True)
        }
