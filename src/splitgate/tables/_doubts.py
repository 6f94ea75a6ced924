"""Settle by the other files of a run what one file left in doubt, or refuse to go on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.engine._column import Column
from splitgate.tables._cells import is_text, plain
from splitgate.tables._input import Input, Parsed

Table = Input | Parsed


def open_doubt(tables: Sequence[Table]) -> str | None:
    """The first doubt about a table whose columns no other table confirms."""
    sure = [table for table in tables if not table.doubt and not table.headerless]
    doubted = (table for table in tables if table.doubt)
    return next((t.doubt for t in doubted if not any(_confirms(s, t) for s in sure)), None)


def _confirms(sure: Table, doubted: Table) -> bool:
    names, own = {*sure.table.columns, *sure.unread}, set(doubted.table.columns)
    return (own <= names or names < own) and all(
        pa.types.is_nested(sure.table[name].type) == pa.types.is_nested(doubted.table[name].type)
        for name in own.intersection(sure.table.columns)
    )


def require_harmless_quoting(
    tables: Sequence[Table], shown: Sequence[str], names: Sequence[str]
) -> None:
    """A guess about a TSV's quotes stands, unless the other reading would make two cells equal."""
    if len(tables) < 2 or not any(table.guessed_quoting for table in tables):
        return
    holders = defaultdict(set)
    for number, table in enumerate(tables):
        for column in _texts(table, names):
            for text in chain.from_iterable(column.each(_inside_quotes)):
                holders[text].add(number)
    among = partial(_among, pa.array(list(holders), pa.large_string()))
    for number, table in enumerate(tables if holders else ()):
        for column in _texts(table, names):
            others = {n for found in column.each(among) for text in found for n in holders[text]}
            pairs = (n for other in sorted(others - {number}) for n in (number, other))
            if (guessed := next((n for n in pairs if tables[n].guessed_quoting), None)) is not None:
                raise InputError(
                    f"{shown[guessed]}: its quotes may enclose cells or be part of them, and a "
                    "match depends on which; set --quoting (data.quoting) to csv or none"
                )


def _texts(table: Table, names: Sequence[str]) -> Iterator[Column]:
    named = [name for name in names if name in table.table.columns]
    columns = (table.table[name].view(plain) for name in named or table.table.columns)
    return (column for column in columns if is_text(column.type))


def _loosely(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells))


def _inside_quotes(cells: pa.ChunkedArray) -> list[str]:
    quoted = cells.filter(pc.match_substring_regex(cells, r'^\s*"([^"]|"")+"\s*$'))
    inside = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(quoted), 1, -1)
    return list(_loosely(pc.replace_substring(inside, '""', '"')).unique().to_pylist())


def _among(texts: pa.Array, cells: pa.ChunkedArray) -> list[str]:
    cells = _loosely(cells)
    return list(cells.filter(pc.is_in(cells, texts)).unique().to_pylist())
