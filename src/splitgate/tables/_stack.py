"""Join tables end to end without losing a value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.tables._cells import as_text, is_text, plain

_LONGEST_ARRAY = 2**31 - 1  # bytes, for `string` and `binary`


def takeable(table: pa.Table) -> pa.Table:
    """Store a table so that any of its rows can be picked, however large it is."""
    columns = []
    for column in table.columns:
        too_long = column.nbytes >= _LONGEST_ARRAY
        if pa.types.is_string_view(column.type) or (too_long and pa.types.is_string(column.type)):
            column = column.cast(pa.large_string())
        elif pa.types.is_binary_view(column.type) or (too_long and pa.types.is_binary(column.type)):
            column = column.cast(pa.large_binary())
        columns.append(column)
    # Rebuilding drops pandas' record of an index, which would be wrong for a subset of the rows.
    return pa.table(columns, names=table.column_names)


def take_rows(table: pa.Table, indices: NDArray[np.int64]) -> pa.Table:
    """Like Table.take, which would first copy every chunk of a column into one."""
    batches, order = table.to_batches(), np.argsort(indices, kind="stable")
    if len(batches) < 2:
        return table.take(indices)
    starts = np.cumsum([0, *map(len, batches)])[:-1]
    wanted = np.split(indices[order], np.searchsorted(indices[order], starts[1:]))
    parts = [batch.take(rows - at) for batch, rows, at in zip(batches, wanted, starts, strict=True)]
    picked = pa.Table.from_batches(parts, table.schema)
    return picked if (np.diff(indices) >= 0).all() else picked.take(np.argsort(order))


def stack(tables: Sequence[pa.Table]) -> tuple[pa.Table, list[str]]:
    """Concatenate by column name, with nulls where a table lacks a column.

    Also returns the columns with no common type, which are kept as text.
    """
    if len(tables) == 1:
        return tables[0], []
    columns, clashes = {}, []
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        pieces = [
            table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table))])
            for table in tables
        ]
        try:
            columns[name] = _concatenate(pieces)
        except pa.ArrowException:
            clashes.append(name)
            columns[name] = _concatenate([_spelled(piece) for piece in pieces])
    return takeable(pa.table(columns)), clashes


def _concatenate(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({piece.type for piece in pieces}) > 1:
        # A column with no values has whatever type its writer guessed.
        pieces = [
            plain(p) if p.null_count < len(p) else pa.chunked_array([pa.nulls(len(p))])
            for p in pieces
        ]
    tables = [pa.table({"cells": piece}) for piece in pieces]
    return pa.concat_tables(tables, promote_options="permissive")["cells"]


def _spelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        cells = [None if cell is None else repr(cell) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.large_string())
    return plain(column) if is_text(plain(column).type) else as_text(column)
