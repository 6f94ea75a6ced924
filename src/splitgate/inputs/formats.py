"""Tell a file's format, by its content before its name, and hand it to the parser for that."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from pathlib import PurePath
from pkgutil import resolve_name
from urllib.parse import unquote

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError, reading
from splitgate.inputs.doubts import require_fitting_encoding
from splitgate.inputs.files import FoundFile, Request, Stamp, require_unchanged
from splitgate.inputs.input import NO_DELIMITER, Parsed, ReadOptions
from splitgate.inputs.json import read_json
from splitgate.inputs.lakes import DeltaFile
from splitgate.inputs.names import (
    DATA_SUFFIXES,
    DOCUMENT_SUFFIXES,
    PACKED_SUFFIXES,
    SEQUENCE_SUFFIXES,
    medium_named,
)
from splitgate.inputs.registry import ZIP, format_of
from splitgate.inputs.text import TextFile

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd"}
_UNREADABLE = {
    rb"BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf": "is packed with bzip2, xz or 7-Zip; unpack it first",
    rb"\xd0\xcf\x11\xe0": "is an old or encrypted workbook; save it as a plain .xlsx or as CSV",
    rb"FEA1\0": "is a Feather file of version 1; write it again, or as Parquet",
    rb"\x80[\x02-\x05]|\x93NUMPY|\x89HDF|SQLite format 3\0|Obj\x01": (
        "is a pickle, NumPy, HDF5, SQLite or Avro file; save its table as Parquet"
    ),
    # Two of these would be read as two short tables that share nothing.
    rb"version https://git-lfs": "is a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(?i)\s*(<!doctype html|<html|<table|<\?xml)": "is a web page or XML; fetch the table itself",
}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*(["{\[\]]|[-\d.]+\s*,))[^\t\n]*(\n|$)')
_FENCE = re.compile(r"\s*```\w*[\r\n]")
_START_BYTES, _JUDGED_CHARACTERS = 32, 100_000
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def parse_file(
    options: ReadOptions,
    only: Collection[str] | None,
    streamed: bool,
    job: tuple[FoundFile, Stamp, bool],
) -> Parsed:
    """The job's last item says that the file's name makes it one side of a parallel text."""
    file, stamp, is_side = job
    with reading(file.shown):
        with file.open(_START_BYTES) as opened:
            start = opened.read(_START_BYTES)
        if file.sheet and not start.startswith(ZIP) and text_suffix(file) != ".json":
            raise InputError(f"{file.shown}: is no .xlsx workbook, so it has no sheets to name")
        if known := format_of(start, file.path.suffix.lower()):
            read = resolve_name(f"{__package__}.{known.reader}")
            with nullcontext(file) if known.in_place else file.on_disk() as own:
                parsed = read(Request(own, start, stamp, options, only, streamed))
        else:
            parsed = _parse_text(file, start, options, only, is_side)
    require_unchanged(file, stamp)
    return _with_partitions(parsed, file)


def text_suffix(file: FoundFile) -> str:
    """The one before that of its compression."""
    name = PurePath(file.path.name.lower())
    return (name.with_suffix("") if name.suffix in PACKED_SUFFIXES else name).suffix


def open_text(
    file: FoundFile, start: bytes, options: ReadOptions, most_rows: int | None = None
) -> tuple[TextFile, tuple[str, ...]]:
    """Refuse a file that is not text, or not in its encoding. Returns any notes too."""
    suffix = text_suffix(file)
    may_be_markup = suffix == ".txt" or (most_rows and suffix in DOCUMENT_SUFFIXES)
    if medium_named(file.path.name):
        raise InputError(
            f"{file.shown}: is an image or a clip, not text; compare those with `splitgate audit`"
        )
    for magic, cause in _UNREADABLE.items():
        if re.match(magic, start) and not (may_be_markup and start.lstrip()[:1] == b"<"):
            raise InputError(f"{file.shown}: {cause}")
    packing = next((how for magic, how in _COMPRESSIONS.items() if re.match(magic, start)), None)
    text = TextFile(file, packing, options.encoding, most_rows)
    garbled = require_fitting_encoding(text)
    if text.head[257:262] == "ustar" and "\0" in text.head[:257]:
        raise InputError(f"{file.shown}: is a tar archive; unpack it first")
    if text.head.count("\0") >= max(2, text.head.count("\n")):  # UTF-16 has one in each line end
        raise InputError(
            f"{file.shown}: is binary, or UTF-16 with no byte order mark; save it as UTF-8, or set "
            "its encoding (--encoding, data.encoding), such as utf-16-le"
        )
    if suffix in DATA_SUFFIXES and _FENCE.match(text.head):
        raise InputError(f"{file.shown}: is inside a Markdown code fence; delete the ``` lines")
    return text, garbled


def is_json(text: TextFile, suffix: str, options: ReadOptions) -> bool:
    if suffix in SEQUENCE_SUFFIXES:
        return False
    if suffix == ".txt":
        return _is_mostly_json(text.head)
    return suffix in (".json", ".jsonl", ".ndjson") or (
        not (options.delimiter and suffix in (".csv", ".tsv"))
        and options.delimiter != NO_DELIMITER
        and bool(_JSON_START.match(text.head))
    )


def _parse_text(
    file: FoundFile, start: bytes, options: ReadOptions, only: Collection[str] | None, is_side: bool
) -> Parsed:
    (text, garbled), suffix = open_text(file, start, options), text_suffix(file)
    text.needed = only
    if is_json(text, suffix, options):
        parsed = read_json(text, options, suffix)
        if suffix == ".txt":
            parsed = replace(parsed, notes=(f"{file.shown}: read it as JSON", *parsed.notes))
    else:
        from splitgate.inputs.delimited import read_text

        parsed = read_text(text, suffix, options, is_side=is_side)
    notes = (*garbled, *parsed.notes)
    return replace(parsed, read_as=parsed.read_as | text.read_as, notes=notes)


def _is_mostly_json(head: str) -> bool:
    """A text may start with a bracket and a quote, but most of its lines will not go on so."""
    if not re.match(r'\s*(\{\s*"|\[\s*["{])', head):
        return False
    lines = list(filter(str.strip, re.split("[\r\n]", head[:_JUDGED_CHARACTERS])))
    return 2 * sum(line.lstrip()[0] in '{}[]"' for line in lines) > len(lines)


def _as_logged(part: Parsed, logged: DeltaFile) -> Parsed:
    """A Delta file lacks its partition's columns, and those added since it was written."""
    values, own = dict(logged.partition), part.table.columns
    columns = {
        field.name: own[field.name]
        if field.name in own and field.name not in values
        else part.table.any.repeat(pa.scalar(values.get(field.name), field.type))
        for field in logged.schema
        if field.name not in part.unread
    }
    return replace(part, table=Frame(columns), read_as={"format": "delta"})


def _with_partitions(part: Parsed, file: FoundFile) -> Parsed:
    if file.delta:
        return _as_logged(part, file.delta)
    table, untyped = part.table, part.untyped
    for folder in file.partitions:
        name, value = map(unquote, folder.split("=", 1))
        if table.columns and name not in (*table.column_names, *part.unread):
            cell = pa.scalar(None if value == _HIVE_NULL else value, pa.large_string())
            table = table.with_column(name, table.any.repeat(cell))
            untyped |= {name}
    return replace(part, table=table, untyped=untyped)
