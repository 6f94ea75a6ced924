"""Read Parquet a few row groups at a time, so that a file need not fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine import _frame
from splitgate.engine._frame import Frame, rows_per_piece
from splitgate.tables._files import FoundFile
from splitgate.tables._input import Parsed, require_distinct
from splitgate.tables._stack import takeable

_PIECES_PER_JOB = 4
_PROBED_ROWS = 64


@contextmanager
def _opened(file: FoundFile) -> Iterator[pa.parquet.ParquetFile]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise  # the disk's fault, not the file's
        raise InputError(
            f"{file.shown}: is not readable as Parquet; it is cut short, damaged or in "
            "another format, so write it again"
        ) from None


def plan_parquet(file: FoundFile, only: Collection[str] | None) -> list[Callable[[], Parsed]]:
    """Jobs that read the file in order: the columns in `only` if it has them all, else all."""
    with _opened(file) as parquet:
        names = require_distinct(parquet.schema_arrow.names, file.shown)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
    unread = tuple(n for n in names if n not in only) if only and {*only} <= {*names} else ()
    runs: list[list[int]] = [[]]
    pieces = 0.0
    for number, (rows, size) in enumerate(sizes):
        if pieces >= _PIECES_PER_JOB:
            runs.append([])
            pieces = 0
        runs[-1].append(number)
        pieces += max(rows / _frame.PIECE_ROWS, size / _frame.PIECE_BYTES)
    return [partial(_read_groups, file, groups, unread) for groups in runs]


def _read_groups(file: FoundFile, groups: list[int], unread: tuple[str, ...]) -> Parsed:
    with _opened(file) as parquet:
        schema = pa.schema(field for field in parquet.schema_arrow if field.name not in unread)
        columns = schema.names if unread else None
        batches = partial(parquet.iter_batches, row_groups=groups, columns=columns)
        records = [parquet.metadata.row_group(number) for number in groups]
        rows, frames = sum(record.num_rows for record in records), []
        if rows:
            # The footer gives encoded sizes, and a dictionary can hide any amount of text.
            probe = next(batches(_PROBED_ROWS, use_threads=False))
            stated = 0 if unread else sum(record.total_byte_size for record in records)
            step = rows_per_piece(rows, max(stated, probe.nbytes * rows // len(probe)))
            for batch in batches(step, use_threads=False):
                frames.append(Frame.whole(takeable(pa.table(batch).select(schema.names))))
    table = Frame.joined(frames) if frames else Frame.of(takeable(schema.empty_table()))
    return Parsed(table, {"format": "parquet"}, unread=unread)
