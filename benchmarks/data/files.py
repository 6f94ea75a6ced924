"""Stream drawn rows to Parquet, with pyarrow's default settings."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

Draw = Callable[[range], pa.Table]  # the rows with these numbers

_ROW_GROUP = 2**20  # what pq.write_table would make of the whole table
_PIECE = 2**14  # small enough to be drawn in the processor's cache


def write_parquet(path: Path, draw: Draw, rows: int) -> None:
    """A path with no extension becomes a folder of shards."""
    groups = _row_groups(draw, rows)
    if not path.suffix:
        path.mkdir()
        for number, group in enumerate(groups):
            pq.write_table(group, path / f"part-{number:05}.parquet")
        return
    first = next(groups)
    with pq.ParquetWriter(path, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(draw: Draw, rows: int) -> Iterator[pa.Table]:
    for start in range(0, rows, _ROW_GROUP):
        starts = range(start, min(start + _ROW_GROUP, rows), _PIECE)
        yield pa.concat_tables(draw(range(at, min(at + _PIECE, rows))) for at in starts)
