"""Tell a file's format, and hand it to the parser for that."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa

from splitgate._errors import InputError, reading
from splitgate.tables._delimited import read_delimited, read_lines
from splitgate.tables._files import FoundFile, Stamp, require_unchanged
from splitgate.tables._input import Parsed, ReadOptions
from splitgate.tables._json import read_json
from splitgate.tables._parquet import open_parquet
from splitgate.tables._text import TextFile

_UNREADABLE = {
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it first",
    b"PK\x03\x04": "is a workbook or a zip archive; save it as CSV or Parquet",
    b"ARROW1": "is an Arrow IPC file; save it as Parquet",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def parse_file(
    options: ReadOptions,
    only: Collection[str] | None,
    streamed: bool,
    stamped: tuple[FoundFile, Stamp],
) -> Parsed:
    file, stamp = stamped
    with reading(file.shown):
        with file.path.open("rb") as opened:
            start = opened.read(8)
        if file.path.suffix.lower() in (".parquet", ".pq") or start.startswith(b"PAR1\x15"):
            return _with_partitions(open_parquet(file, stamp, only, keep_codes=streamed), file)
        for magic, cause in _UNREADABLE.items():
            if start.startswith(magic):
                raise InputError(f"{file.shown}: {cause}")
        parsed = _parse_text(file, start, options)
    require_unchanged(file, stamp)
    return _with_partitions(parsed, file)


def _parse_text(file: FoundFile, start: bytes, options: ReadOptions) -> Parsed:
    text, suffix = TextFile(file, start, options.encoding), file.path.suffix.lower()
    known = suffix in (".csv", ".tsv", ".tab", ".txt")
    if suffix in (".jsonl", ".ndjson"):
        parsed = read_json(text, lines=True)
    elif suffix == ".json" or (not known and text.head.lstrip().startswith(("[", "{"))):
        parsed = read_json(text, lines=False)
    elif suffix == ".txt" and not options.delimiter:
        parsed = read_lines(text)
    else:
        if options.delimiter and len(options.delimiter.replace("\\t", "\t")) != 1:
            raise InputError(f"{file.shown}: the delimiter must be one character, or \\t for a tab")
        options = replace(options, delimiter=(options.delimiter or "").replace("\\t", "\t"))
        parsed = read_delimited(text, suffix, options)
        if not known and not options.delimiter and len(parsed.table.columns) == 1:
            raise InputError(
                f"{file.shown}: cannot tell whether the first line is a header; name the file "
                ".txt if every line is a row, or .csv if it has a header"
            )
    return replace(parsed, read_as={**parsed.read_as, "encoding": text.encoding})


def _with_partitions(part: Parsed, file: FoundFile) -> Parsed:
    table, untyped = part.table, part.untyped
    for folder in file.partitions:
        name, value = map(unquote, folder.split("=", 1))
        if table.columns and name not in (*table.column_names, *part.unread):
            cell = pa.scalar(None if value == _HIVE_NULL else value, pa.large_string())
            table = table.with_column(name, table.any.repeat(cell))
            untyped |= {name}
    return replace(part, table=table, untyped=untyped)
