"""Refuse a reading of a file that could hide a match, unless the other files settle it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import is_text, plain
from splitgate.inputs.input import Input, Parsed
from splitgate.inputs.text import TextFile

Table = Input | Parsed

_SEEN_THROUGH = ("cp1252", "iso8859-1")  # by the `mojibake` step of normalization
_TELLING_CHARACTERS = 4


def require_fitting_encoding(file: TextFile) -> tuple[str, ...]:
    """Most encodings accept any bytes, so they garble UTF-8 without an error.

    Returns a note if some text is garbled in a way that hides no match.
    """
    note = f"{file.shown}: some text is garbled, as é is in Ã©; it is kept as it was read"
    if file.encoding == "utf-8":
        lines = file.head.splitlines() if "Ã" in file.head or "â€" in file.head else []
        return (note,) * any(map(_is_garbled, lines))
    differing = in_utf8 = garbled = 0
    for number, line in enumerate(file.byte_lines(), start=1):
        text, read = line.decode(errors="replace"), line.decode(file.encoding, "replace")
        differing += text != read
        # UTF-16 and ISO 2022 can be valid UTF-8, but then have NULs or escapes.
        if text != read and not re.search("[\0\x1b\ufffd]", text):
            in_utf8 += 1
            garbled = garbled or number * (_is_garbled(read) or _is_long(text))
    if 2 * in_utf8 > differing:
        raise InputError(
            f"{file.shown}: is UTF-8, which {file.encoding} would garble; set the encoding "
            f"only for the files that have it, as in --encoding 'other.csv={file.encoding}'"
        )
    if garbled and file.encoding not in _SEEN_THROUGH:
        raise InputError(
            f"{file.shown}: line {garbled} is UTF-8, which {file.encoding} would garble; save the "
            "file in one encoding"
        )
    if file.encoding == "iso8859-1" and not in_utf8 and _is_windows_text(file):
        raise InputError(
            f"{file.shown}: has cp1252's quotes, dashes or €, which Latin-1 would garble; set "
            "the encoding to cp1252"
        )
    maybe = f"{file.shown}: {in_utf8} line(s) may be UTF-8, and garbled; save it in one encoding"
    return (maybe,) * bool(in_utf8 and not file.encoding.startswith("utf"))


def _is_windows_text(file: TextFile) -> bool:
    """Latin-1 has only control codes in this range."""
    found = {byte for line in file.byte_lines() for byte in re.findall(rb"[\x80-\x9f]", line)}
    return bool(found) and "\ufffd" not in b"".join(found).decode("cp1252", "replace")


def _is_long(text: str) -> bool:
    """Too long to be valid UTF-8 by chance. ftfy knows no encoding of Chinese or Japanese."""
    return sum(character >= "\u0800" for character in text) >= _TELLING_CHARACTERS


def _is_garbled(text: str) -> bool:
    import ftfy  # slow to import

    return ftfy.fix_encoding(text) != text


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
