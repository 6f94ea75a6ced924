"""Write submissions and the tables of a task, so that every cell reads back as it was."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from splitgate.competition._form import Sample, Target
from splitgate.engine._arrays import positions
from splitgate.engine._column import Column
from splitgate.engine._frame import Frame
from splitgate.engine._twins import join_equal
from splitgate.tables._cells import any_match, as_text, is_text, plain


def spelled(
    target: Target, predicted: NDArray[Any], classes: Sequence[str]
) -> dict[str, NDArray[Any]]:
    """The cells of each of the target's columns, from predictions that refer to `classes`."""
    if target.kind != "probabilities":
        cells = np.array(classes, object)[predicted] if classes else predicted
        return {target.columns[0]: cells}
    shares = dict(zip(classes, predicted.T, strict=True))
    named = zip(target.columns, target.classes[-len(target.columns) :], strict=True)
    return {column: shares.get(name, np.zeros(len(predicted))) for column, name in named}


def write_submission(
    path: Path, sample: Sample, ids: Column, cells: Mapping[str, NDArray[Any]]
) -> None:
    """Write each id with its cells, in the sample's order; ids that it lacks go last."""
    texts = {str(c) for values in cells.values() if values.dtype == object for c in set(values)}
    has_return = any_match(ids, "\r") or any("\r" in text for text in texts)
    known, rows = join_equal(ids, sample.ids)
    ordered = Column.joined([sample.ids.filter(rows >= 0), ids.filter(~known)])
    rows = np.concatenate([rows[rows >= 0], positions(~known)])

    def pieces() -> Iterator[Iterable[list[Any]]]:
        for span, chunk in zip(ordered.spans, ordered.chunks(), strict=True):
            piece = {name: values[rows[span]].tolist() for name, values in cells.items()}
            piece[sample.id_column] = chunk.to_pylist()
            yield [piece[name] for name in sample.columns]

    _write_csv(path, sample.columns, pieces(), has_return)


def write_table(path: Path, table: Frame) -> None:
    if path.suffix == ".parquet":
        table = Frame({name: column.view(plain) for name, column in table.columns.items()})
        schema = pa.schema((name, column.type) for name, column in table.columns.items())
        with path.open("wb") as file, pq.ParquetWriter(file, schema) as parquet:
            for piece in table.tables():
                parquet.write_table(piece)
        return
    table = Frame({name: column.view(_as_written) for name, column in table.columns.items()})
    has_return = any(any_match(column, "\r") for column in table.columns.values())
    pieces = (piece.to_pydict().values() for piece in table.tables())
    _write_csv(path, table.column_names, pieces, has_return)


def _as_written(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = plain(cells)
    return cells if is_text(cells.type) else as_text(cells)


def _write_csv(
    path: Path, header: Sequence[str], pieces: Iterable[Iterable[list[Any]]], has_return: bool
) -> None:
    """Each piece is its columns. The writer quotes only the line breaks that it uses itself."""
    end = "\r\n" if has_return or "\r" in "".join(header) else "\n"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator=end)
        writer.writerow(header)
        for columns in pieces:
            writer.writerows(zip(*columns, strict=True))
