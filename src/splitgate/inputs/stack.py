"""Join tables end to end without losing a value."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller

import pyarrow as pa

from splitgate.engine.frame import Column, Frame
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.maps import as_maps, with_maps_like


def stack(frames: Sequence[Frame]) -> tuple[Frame, list[str]]:
    """Concatenate by column name, with nulls where a frame lacks a column.

    Also returns the columns with no common type, which are kept as text.
    """
    if len(frames) == 1:
        return frames[0], []
    columns, clashes = {}, []
    for name in dict.fromkeys(name for frame in frames for name in frame.column_names):
        parts = [
            frame[name] if name in frame.columns else frame.any.repeat(pa.NA) for frame in frames
        ]
        try:
            columns[name] = concatenate(parts)
        except pa.ArrowException:
            clashes.append(name)
            columns[name] = Column.joined([c for part in parts for c in part.map_pieces(_spelled)])
    return Frame(columns), clashes


def concatenate(parts: Sequence[Column]) -> Column:
    """Raises an ArrowException unless one type holds all their values."""
    if len({part.type for part in parts}) == 1:
        return Column.joined(parts)
    # A column with no values has whatever type its writer guessed.
    filled = [part.null_count < len(part) for part in parts]
    parts = _alike(parts, filled)
    empties = [part.view(plain).head(0) for part, has in zip(parts, filled, strict=True) if has]
    common = _promote(pa.chunked_array([], pa.null()), *empties)
    if pa.types.is_floating(common.type) and any(pa.types.is_decimal(e.type) for e in empties):
        raise pa.ArrowInvalid("a float would round the decimals")
    widened = []
    for part, has in zip(parts, filled, strict=True):
        if not has:
            widened.append(part.repeat(pa.nulls(1, common.type)[0]))
        elif part.type == common.type:
            widened.append(part)
        else:
            widened += part.map_pieces(partial(_promote, common))
    return Column.joined(widened)


def _alike(parts: Sequence[Column], filled: list[bool]) -> Sequence[Column]:
    """Mend the differences that Arrow's promotion refuses, though one type holds the values."""
    kinds = dict.fromkeys(part.type for part, has in zip(parts, filled, strict=True) if has)
    for other in (kind for kind in kinds if "map<" in str(kind)):
        parts = [
            part
            if (kind := with_maps_like(other, part.type)) == part.type
            else Column.joined(part.map_pieces(partial(as_maps, kind)))
            for part in parts
        ]
    # Nanoseconds cannot hold the year 9999, which another part may have.
    coarser = {str(kind).replace("timestamp[ns", "timestamp[us") for kind in kinds}
    micro = next((kind for kind in kinds if {str(kind)} == coarser), None)
    if micro and len(kinds) > 1:
        with suppress(pa.ArrowInvalid):
            cast = methodcaller("cast", micro)
            parts = [
                Column.joined(part.map_pieces(cast)) if has else part
                for part, has in zip(parts, filled, strict=True)
            ]
    return parts


def _promote(*columns: pa.ChunkedArray) -> pa.ChunkedArray:
    tables = [pa.table({"cells": plain(column)}) for column in columns]
    return pa.concat_tables(tables, promote_options="permissive")["cells"]


def _spelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        cells = [None if cell is None else repr(cell) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.large_string())
    return plain(column) if is_text(plain(column).type) else as_text(column)
