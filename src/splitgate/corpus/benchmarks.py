"""Read the benchmarks of a scan, and name them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from splitgate.corpus.blocks import Reader
from splitgate.corpus.formats import InMemory, benchmark_files, open_reader, paired_by_line
from splitgate.corpus.texts import lists_of_texts, schema_of, texts_of
from splitgate.engine.runtime import current, run_each
from splitgate.errors import InputError, reading, without_credentials
from splitgate.inputs.files import FoundFile, require_unchanged, stamp_of
from splitgate.inputs.input import InputFile, ReadOptions
from splitgate.inputs.memory import Source, from_memory
from splitgate.inputs.names import DATA_SUFFIXES, DOCUMENT_SUFFIXES
from splitgate.inputs.paths import no_such_path

_EXTENSIONS = re.compile(
    rf"(?i)(?<=.)({'|'.join(map(re.escape, (*DATA_SUFFIXES, *DOCUMENT_SUFFIXES, '.txt')))})+(?=#|$)"
)


@dataclass(frozen=True)
class Benchmark:
    table: pa.Table  # of its texts, with a row for each item
    found: tuple[FoundFile, ...]
    files: tuple[InputFile, ...]
    fields: frozenset[str]  # those of the user's that it has
    schema: pa.Schema
    notes: tuple[str, ...]


def named(sources: Sequence[Any]) -> dict[str, Any]:
    """After the file or folder. Where names clash, the folders above tell them apart."""
    paths = [
        _parts(os.fspath(source)) if isinstance(source, str | os.PathLike) else ["benchmark"]
        for source in sources
    ]
    depths = [1] * len(paths)
    while True:
        names = ["/".join(parts[-depth:]) for parts, depth in zip(paths, depths, strict=True)]
        clashing = [
            n
            for n, name in enumerate(names)
            if any(name == other and paths[n] != paths[m] for m, other in enumerate(names))
        ]
        if not clashing:
            break
        for number in clashing:
            depths[number] += 1
    result: dict[str, Any] = {}
    for name, source in zip(names, sources, strict=True):
        others = (f"{name}-{number}" for number in range(2, 2 * len(names) + 2))
        free = name if name not in result else next(o for o in others if o not in {*result, *names})
        result[free] = source
    return result


def _parts(location: str) -> list[str]:
    location = without_credentials(location)
    whole = location if "://" in location else os.path.abspath(location)  # noqa: PTH100 (links stay)
    parts = [part for part in whole.replace(os.sep, "/").split("/") if part]
    if not os.path.lexists(location):  # a pattern is named after what its files share
        parts = [re.split(r"[*?\[]", part)[0].rstrip("-_.") for part in parts]
        parts = [part for part in parts if part]
    *folders, name = parts or ["benchmark"]
    return [*folders, _EXTENSIONS.sub("", name)]


def read_benchmarks(
    sources: Mapping[str, Source],
    fields: Sequence[str],
    options: ReadOptions,
    base: Path = Path(),
    flag: str = "--field",
) -> dict[str, Benchmark]:
    each = map if current().remote else run_each  # the index is made here, so they are read here
    read = each(lambda name: _read(name, sources[name], fields, options, base, flag), list(sources))
    benchmarks = dict(zip(sources, read, strict=True))
    for field in fields:
        if not any(field in benchmark.fields for benchmark in benchmarks.values()):
            existing = {str(f): f for own in benchmarks.values() for f in own.schema}
            raise no_such_path(flag, field, existing.values())
    return benchmarks


def _read(
    name: str, source: Source, fields: Sequence[str], options: ReadOptions, base: Path, flag: str
) -> Benchmark:
    origin, found = name, list[FoundFile]()
    if isinstance(source, str | os.PathLike):
        origin = without_credentials(os.fspath(source))
        found = benchmark_files(os.fspath(source), base)
    tables, files, notes, schemas, used = [], [], list[str](), [], Counter[str]()

    def read(reader: Reader) -> int:
        rows = unnamed = 0
        for block in reader.blocks():
            if not block.aside and len(cells := block.cells()):
                texts = texts_of(cells, fields, reader.file.shown, by_field=True)
                tables.append(texts.table)
                schemas.append(schema_of(cells))
                used.update(texts.found)
                rows, unnamed = rows + len(cells), unnamed + texts.unnamed
        if reader.doubt:
            raise InputError(reader.doubt)
        notes.extend(reader.notes)
        if unnamed:
            notes.append(
                f"{reader.file.shown}: {flag} finds nothing in {unnamed:,} item(s), so their "
                "other texts were searched for"
            )
        return rows

    if not isinstance(source, str | os.PathLike):
        read(InMemory(name, from_memory(name, source)))
    for file, is_side in zip(found, paired_by_line(found), strict=True):
        stamp = stamp_of(file)
        with reading(file.shown):
            rows = read(reader := open_reader(file, options, fields, is_side=is_side))
            files.append(InputFile(file.shown, reader.sha256(), rows, reader.read_as))
        require_unchanged(file, stamp)
    if not tables:
        raise InputError(f"{origin}: there are no items, so nothing can be searched for")
    if fields and not used:
        raise no_such_path(origin, "' or '".join(fields), schemas[0])
    table = _stacked(tables)
    return Benchmark(table, tuple(found), tuple(files), frozenset(used), schemas[0], tuple(notes))


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """A column whose pieces differ in type becomes lists of its texts."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        parts = [
            pa.table({name: t[name] if name in t.column_names else pa.nulls(len(t))})
            for t in tables
        ]
        try:
            columns[name] = pa.concat_tables(parts, promote_options="permissive")[name]
        except pa.ArrowException:
            columns[name] = pa.chunked_array([lists_of_texts(p[name].to_pylist()) for p in parts])
    return pa.table(columns)
