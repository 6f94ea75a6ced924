"""The one reader behind every command: a path, folder, glob, frame or table in; an Input out."""

from __future__ import annotations

import codecs
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from splitgate._errors import InputError, SplitgateError, reading
from splitgate.tables._decimal_commas import read_decimal_commas
from splitgate.tables._delimited import read_delimited, read_lines
from splitgate.tables._files import FoundFile, find_files, sha256_of
from splitgate.tables._input import Input, InputFile, Parsed, ReadOptions
from splitgate.tables._json import read_json
from splitgate.tables._parquet import read_parquet
from splitgate.tables._stack import stack, takeable

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | pa.Table"

_UNREADABLE = {
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it first",
    b"PK\x03\x04": "is a workbook or a zip archive; save it as CSV or Parquet",
    b"ARROW1": "is an Arrow IPC file; save it as Parquet",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_inputs(
    sources: Mapping[str, Source], options: ReadOptions, base: Path = Path()
) -> list[Input]:
    """Read the inputs that are to be compared with each other."""
    return read_decimal_commas([read_input(*named, options, base) for named in sources.items()])


def read_input(name: str, source: Source, options: ReadOptions, base: Path = Path()) -> Input:
    """Read all of `source`. An input with no rows is an error: it would pass any check."""
    if isinstance(source, str | os.PathLike):
        found = _from_files(name, os.fspath(source), options, base)
    else:
        found = Input(name, name, _tidy(_from_memory(name, source), name))
    if not found.table.num_rows:
        raise InputError(f"{found.origin}: there are no rows, so nothing can be checked")
    return found


def _from_memory(name: str, source: Any) -> pa.Table:
    if isinstance(source, pa.Table):
        return source
    import pandas as pd

    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"{name}: expected a path, a pandas DataFrame or an Arrow table, "
            f"not {type(source).__name__}"
        )
    if levels := [n for n in source.index.names if n is not None and n not in source.columns]:
        source = source.reset_index(levels)
    columns = []
    for title, cells in source.items():
        try:
            if isinstance(getattr(cells.dtype, "categories", None), pd.IntervalIndex):
                cells = cells.cat.rename_categories(str)  # Parquet cannot store pd.cut's bins
            columns.append(pa.array(cells, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise InputError(
                f"{name}: column '{title}' has no single type that Arrow can hold; "
                "convert it, for instance with astype('string')"
            ) from None
    return pa.table(columns, names=[str(title) for title in source.columns])


def _from_files(name: str, location: str, options: ReadOptions, base: Path) -> Input:
    files, parts = [], []
    for file in find_files(location, base):
        with reading(file.shown):
            if file.path.exists() and not file.path.is_file():
                raise InputError(f"{file.shown}: is a pipe or a device; save the data to a file")
            before = file.path.stat()
            digest = sha256_of(file.path)
            part = _with_partitions(_parse(file, options), file)
            after = file.path.stat()
        if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
            raise changed_during_run(file.shown)
        parts.append(replace(part, table=_tidy(part.table, file.shown)))
        files.append(InputFile(file.shown, digest, part.table.num_rows, part.read_as))
    return Input(
        name,
        location,
        _join_parts(parts, files),
        tuple(files),
        frozenset().union(*(part.untyped for part in parts)),
        tuple(note for part in parts for note in part.notes),
    )


def changed_during_run(shown: str) -> SplitgateError:
    return SplitgateError(f"{shown}: changed during the run; run again once it is fully written")


def _parse(file: FoundFile, options: ReadOptions) -> Parsed:
    suffix = file.path.suffix.lower()
    with file.path.open("rb") as opened:
        start = opened.read(8)
    if suffix in (".parquet", ".pq") or start.startswith(b"PAR1\x15"):
        return read_parquet(file)
    for magic, cause in _UNREADABLE.items():
        if start.startswith(magic):
            raise InputError(f"{file.shown}: {cause}")
    text, encoding = _decode(file, options.encoding)
    known = suffix in (".csv", ".tsv", ".tab", ".txt")
    if suffix in (".jsonl", ".ndjson"):
        parsed = read_json(text, file.shown, lines=True)
    elif suffix == ".json" or (not known and text.lstrip().startswith(("[", "{"))):
        parsed = read_json(text, file.shown, lines=False)
    elif suffix == ".txt" and not options.delimiter:
        parsed = read_lines(text, file.shown)
    else:
        if options.delimiter and len(options.delimiter.replace("\\t", "\t")) != 1:
            raise InputError(f"{file.shown}: the delimiter must be one character, or \\t for a tab")
        options = replace(options, delimiter=(options.delimiter or "").replace("\\t", "\t"))
        parsed = read_delimited(text, file.shown, suffix, options)
        if not known and not options.delimiter and parsed.table.num_columns == 1:
            raise InputError(
                f"{file.shown}: cannot tell whether the first line is a header; name the file "
                ".txt if every line is a row, or .csv if it has a header"
            )
    return replace(parsed, read_as={**parsed.read_as, "encoding": encoding})


def _decode(file: FoundFile, encoding: str | None) -> tuple[str, str]:
    data = file.path.read_bytes()
    # A byte order mark outranks the option, which serves every file of a run.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif data.startswith(codecs.BOM_UTF8) or not encoding:
        encoding = "utf-8"
    advice = "save it as UTF-8, or set its encoding (--encoding, data.encoding)"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"{file.shown}: '{encoding}' is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file.shown}: line {line} is not {encoding}; {advice}") from None
    if "\0" in text[:4]:
        raise InputError(f"{file.shown}: is binary, or UTF-16 with no byte order mark; {advice}")
    return text, encoding


def _with_partitions(part: Parsed, file: FoundFile) -> Parsed:
    table, untyped = part.table, part.untyped
    for folder in file.partitions:
        name, value = map(unquote, folder.split("=", 1))
        if name not in table.column_names:
            cell = pa.scalar(None if value == _HIVE_NULL else value, pa.large_string())
            table = table.append_column(name, pa.repeat(cell, table.num_rows))
            untyped |= {name}
    return replace(part, table=table, untyped=untyped)


def _tidy(table: pa.Table, shown: str) -> pa.Table:
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(f"{shown}: the column '{name}' appears {count} times; rename one")
    return takeable(table)


def _join_parts(parts: list[Parsed], files: list[InputFile]) -> pa.Table:
    first, names = files[0].path, set(parts[0].table.column_names)
    for part, file in zip(parts, files, strict=True):
        if different := names.symmetric_difference(part.table.column_names):
            raise InputError(
                f"{file.path}: its columns differ from those of {first} in "
                f"{', '.join(sorted(different))}; give all the files of a split the same columns"
            )
    table, clashes = stack([part.table for part in parts])
    for name in clashes:
        kinds = [part.table[name].type for part in parts]
        odd = next(i for i, kind in enumerate(kinds) if kind != kinds[0])
        raise InputError(
            f"{files[odd].path}: column '{name}' is {kinds[odd]} here and {kinds[0]} in {first}; "
            "give it one type in all the files of a split"
        )
    return table
