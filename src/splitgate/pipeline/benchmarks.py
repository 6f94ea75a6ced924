"""A spec's benchmarks in a run: read them, count what they match, and keep their text out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.benchmarks import BenchmarkIndex, Hits, SharedSpan
from splitgate.checks.contamination import BENCHMARK, BENCHMARKS, Search
from splitgate.checks.overlap import RowMatch
from splitgate.checks.protocol import Finding
from splitgate.corpus.benchmarks import Benchmark, read_benchmarks
from splitgate.corpus.texts import has_text, is_sentence, texts_of
from splitgate.corpus.wrapped import REACH, lines_with_words, wrapped_passages
from splitgate.engine.arrays import Mask, one_array
from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError, about
from splitgate.inputs.files import FoundFile, locate_files
from splitgate.inputs.input import NO_DELIMITER
from splitgate.keys.rows import QUARANTINE, Rows, join_rows
from splitgate.pipeline.state import Run
from splitgate.releases.counts import BenchmarkCounts
from splitgate.releases.traces import only_used_values
from splitgate.spec import BenchmarkFile


def read_spec_benchmarks(
    benchmarks: Mapping[str, BenchmarkFile], data: Iterable[str], base: Path
) -> dict[str, Benchmark]:
    """Read each as `scan` does. None may be among the files at the locations of the `data`."""
    given = [file for place in data for file in locate_files(place, base)] if benchmarks else []
    read: dict[str, Benchmark] = {}
    for name, entry in benchmarks.items():
        with about(f"benchmarks.{name}"):
            _require_apart(entry.path, base, given)
            sources = {name: entry.path}
            read |= read_benchmarks(sources, entry.fields, entry.options, base, "fields")
    return read


def _require_apart(location: str, base: Path, data: list[FoundFile]) -> None:
    try:
        ours = {_identity(file): file for file in locate_files(location, base)}
    except InputError:  # it has no file that could be data, and reading it says if it has none
        return
    for other in data:
        own = ours.get(_identity(other))
        if own and (None in (own.sheet, other.sheet) or own.sheet == other.sheet):
            raise InputError(
                f"{own.shown}: is also among the data's files, and would be published; move it, "
                "or give the data a path or a glob that leaves it out"
            )


def _identity(file: FoundFile) -> object:
    if file.remote:
        return urlsplit(file.remote.url).netloc, file.remote.path
    return file.path.resolve()


def index_benchmarks(run: Run, benchmarks: Mapping[str, Benchmark]) -> Run:
    """Give the run its search, and the notes on how each benchmark is searched for."""
    if not benchmarks:
        return run
    inputs = run.load_all()
    for rows in inputs:
        if not any(map(has_text, rows.cells.tables())):
            raise InputError(
                f"{rows.name}: its rows hold no text, so the benchmarks cannot be searched for in "
                "them; release the text that they were made from"
            )
    BenchmarkIndex.expect(sum(rows.cells.size for rows in inputs))
    chosen = [name for name, entry in run.spec.benchmarks.items() if entry.fields]
    index = BenchmarkIndex({name: own.table for name, own in benchmarks.items()}, chosen=chosen)
    for rows in inputs:
        _require_no_item_in_names(index, rows)
    wrapped = {
        rows.name: hits
        for rows in inputs
        if _is_prose(run, rows.name) and (hits := _wrapped_hits(index, rows))
    }
    notes = [
        note
        for (name, benchmark), coverage in zip(benchmarks.items(), index.coverage, strict=True)
        for note in (*benchmark.notes, *coverage.notes(name))
    ]
    search = Search(
        index, partial(all_texts, run.comparison.paths), wrapped, run.comparison.waivers
    )
    return run.keep_search(search).counted("ingest", {}, notes)


def _require_no_item_in_names(index: BenchmarkIndex, rows: Rows) -> None:
    """The name of a column or a field is stored with every row, so no repair takes it out."""
    names = {
        name
        for title, column in rows.cells.columns.items()
        for name in (title, *_field_names(column.type))
        if is_sentence(name)
    }
    hits = index.search(pa.table({"name": sorted(names)})) if names else None
    if hits and len(hits.row):
        raise InputError(
            f"{rows.name}: item {hits.item[0]} of {index.names[hits.benchmark[0]]} is the name "
            "of a column or the key of a record, which would be published with every row; "
            "take it out, as `splitgate scan --out` does for a key"
        )


def _field_names(kind: pa.DataType) -> Iterator[str]:
    for field in map(kind.field, range(kind.num_fields)):
        yield from (field.name, *_field_names(field.type))


def all_texts(derived: Sequence[str], cells: pa.Table) -> pa.Table:
    """Of the columns that are published, which the `derived` ones are not."""
    own = [name for name in cells.column_names if name not in derived]
    return texts_of(cells.select(own), (), "data").table


def _is_prose(run: Run, name: str) -> bool:
    """Whether a text of this input may go on from one row to the next."""
    is_lines = any(file.read_as.get("format") == "lines" for file in run.inputs[name])
    return is_lines and run.spec.data.delimiter != NO_DELIMITER


def _wrapped_hits(index: BenchmarkIndex, rows: Rows) -> Hits | None:
    """The lines over which an item is wrapped. Each piece starts with the end of the last."""
    if "text" not in rows.cells.columns:
        return None
    column, passages = rows.cells["text"], dict[int, list[str]]()
    lines, numbers = pa.nulls(0, pa.large_string()), np.empty(0, np.int64)
    for span, piece in zip(column.spans, column.chunks(), strict=True):
        lines = pa.concat_arrays([lines, one_array(piece).cast(lines.type)])
        numbers = np.concatenate([numbers, np.arange(span.start, span.stop)])
        left = lines_with_words(lines, index.search(pa.table({"text": lines})).row)
        found = wrapped_passages(index, lines, left)
        passages |= {int(numbers[line]): texts for line, texts in found.items()}
        last = np.setdiff1d(left, list(found))[-REACH:].astype(np.int64)
        lines, numbers = lines.take(last), numbers[last]
    if not passages:
        return None
    hits = index.search(pa.table({"text": list(passages.values())}), every_pair=True)
    numbers = rows.attributes["row"].take(np.array(list(passages)))  # erased lines leave gaps
    return hits._replace(row=np.asarray(numbers)[hits.row])


def matched_rows(run: Run, rows: Rows) -> Mask:
    """The rows that hold an item of any benchmark."""
    search = run.load_search()
    return search.matched(rows) if search else np.zeros(len(rows), bool)


def count_by_benchmark(findings: Sequence[Finding]) -> Iterator[BenchmarkCounts]:
    """Over all the splits, as `scan` counts over all the files."""
    by_name: dict[str, list[Finding]] = {}
    for finding in (f for f in findings if f.checker.kind == BENCHMARKS.name):
        by_name.setdefault(finding.earlier.name.removeprefix(BENCHMARK), []).append(finding)
    for name, own in by_name.items():
        yield BenchmarkCounts(
            name=name,
            items=len(own[0].earlier),
            matched_items=int(np.any([f.found.leaking for f in own], axis=0).sum()),
            matched_rows=sum(len(f.found.matched) for f in own),
        )


def without_telling_ids(run: Run) -> Run:
    """Forget each id that is itself an item's text, since lists of matches name rows by id."""
    for rows in run.load_all() if run.spec.benchmarks and run.spec.columns.id else ():
        telling = matched_rows(run, replace(rows, cells=rows.attributes.select(["id"])))
        if telling.any():
            ids = rows.attributes["id"]
            run = run.keep(rows.with_attribute("id", ids.beside(partial(_hidden, ids, telling))))
    return run


def _hidden(column: Column, which: Mask, span: slice) -> pa.ChunkedArray:
    cells = column.take(np.arange(span.start, span.stop))
    return pc.if_else(pa.array(which[span]), None, cells)


def without_benchmark_text(run: Run, rows: Rows) -> Rows:
    """A split as it may be stored. A row in quarantine that holds an item keeps no cell."""
    if not run.spec.benchmarks:
        return rows
    if rows.name == QUARANTINE and (matched := matched_rows(run, rows)).any():
        held = rows.pick(matched)
        empty = {n: c.repeat(pa.scalar(None, c.type)) for n, c in held.cells.columns.items()}
        parts = [rows.pick(~matched), replace(held, cells=Frame(empty))]
        rows = join_rows(QUARANTINE, [part for part in parts if len(part)])
    coded = {n: c for n, c in rows.cells.columns.items() if "dictionary<" in str(c.type)}
    pruned = {name: column.view(only_used_values) for name, column in coded.items()}
    return replace(rows, cells=Frame(rows.cells.columns | pruned))


def shared_span(search: Search, cells: pa.Table, match: RowMatch) -> SharedSpan | None:
    """What a table of one row shares with the item that it matches."""
    assert match.earlier_row is not None
    number = search.index.names.index(match.earlier_split.removeprefix(BENCHMARK))
    return search.index.shared_span(search.texts_of(cells), number, match.earlier_row)
