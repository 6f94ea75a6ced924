"""Search the files of a corpus, on this machine's cores or on Dask, and keep only counts."""

from __future__ import annotations

import io
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from splitgate.checks.benchmarks import BenchmarkIndex, Hits, SharedSpan
from splitgate.corpus.blocks import Block, Places, Reader
from splitgate.corpus.clean_copy import Staged
from splitgate.corpus.formats import InMemory, open_reader
from splitgate.corpus.texts import Texts, has_text, is_textless, schema_of, texts_of
from splitgate.corpus.wrapped import REACH, lines_with_words, wrapped_passages
from splitgate.engine.arrays import as_arrow, one_array
from splitgate.engine.runtime import Engine, current, running
from splitgate.errors import InputError, changed_during_run, reading, writing
from splitgate.inputs.files import FoundFile, stamp_of
from splitgate.inputs.input import InputFile, ReadOptions
from splitgate.keys.waivers import OF_TEXTS, WaivedPairs, Waiver, match_ids

J = TypeVar("J")
R = TypeVar("R")

LISTED = 20  # matched rows of each benchmark
_CONTEXT, _LONGEST_SPAN = 200, 800  # characters of an excerpt
_MOST_PAIRS, _FEWEST_PAIRED = 2**22, 64  # at a time, were each row to match every item
_FILES_AHEAD = 8  # for each core, so that a large file holds up no small one


@dataclass(frozen=True)
class Plan:
    """What is the same for every file. A worker is sent it once."""

    index: BenchmarkIndex
    paths: tuple[str, ...]
    options: ReadOptions
    staged: Staged | None = None
    lists_pairs: bool = False
    shows_text: bool = False
    waivers: tuple[Waiver, ...] = ()


class Job(NamedTuple):
    source: FoundFile | InMemory
    is_side: bool = False
    listed: frozenset[int] = frozenset()  # the benchmarks that have enough examples already


class Excerpt(NamedTuple):
    """A shared span, with some of the text around it."""

    before: str
    shared: str
    after: str


class Example(NamedTuple):
    row: int
    benchmark: int
    item: int
    kind: int
    excerpts: tuple[Excerpt, Excerpt] | None  # of the row and of the item
    id: str


@dataclass
class Findings:
    """Of one file. But for its pairs, its size does not depend on the file's."""

    file: InputFile
    notes: tuple[str, ...] = ()
    matched_rows: int = 0
    waived: int = 0  # rows whose matches are all waived
    waivers: set[str] = field(default_factory=set)  # the names of those that were used
    rows_by_benchmark: Counter[int] = field(default_factory=Counter)
    items: set[tuple[int, int]] = field(default_factory=set)  # each after its benchmark
    examples: list[Example] = field(default_factory=list)
    has_text: bool = False
    found_paths: set[str] = field(default_factory=set)
    unnamed_rows: int = 0
    schema: pa.Schema | None = None
    written: int = 0  # bytes of its clean copy
    spool: Path | bytes | None = None  # its pairs, compressed

    def pairs(self) -> Iterator[pa.RecordBatch]:
        """With the columns of `Hits`, and `id`. They can be read once."""
        if self.spool:
            on_disk = isinstance(self.spool, Path)
            with pa.OSFile(str(self.spool)) if on_disk else pa.BufferReader(self.spool) as source:
                yield from pa.ipc.open_stream(source)
            if isinstance(self.spool, Path):
                self.spool.unlink()


# Files, side by side.

Work = Callable[[Plan, Job], R]
RunEach = Callable[[Work[Any], Iterable[Job]], Generator[Any, None, None]]


@contextmanager
def workers(plan: Plan, dask: str | None) -> Iterator[RunEach]:
    """Yields what gives the result of some work for each job, in order."""
    engine = current()
    with ExitStack() as stack:
        if dask:
            from splitgate.engine.dask import connect_apart

            submit, width = stack.enter_context(connect_apart(dask, engine, plan))
        else:
            pool, width = ThreadPoolExecutor(engine.width, "splitgate-file"), engine.width
            stack.callback(pool.shutdown, cancel_futures=True)
            submit = partial(pool.submit, partial(_on_thread, engine, plan))

        def run_each(work: Work[Any], jobs: Iterable[Job]) -> Generator[Any, None, None]:
            return _in_order(partial(submit, work), jobs, lambda: _FILES_AHEAD * width)

        try:
            yield run_each
        except BaseException:
            engine.scratch.close()  # which ends the jobs that are under way
            raise


def _on_thread(engine: Engine, plan: Plan, work: Work[Any], job: Job) -> Any:
    with running(engine):
        return work(plan, job)


def _in_order(
    submit: Callable[[J], Any], jobs: Iterable[J], ahead: Callable[[], int]
) -> Generator[Any, None, None]:
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(submit(job))
            while len(pending) > ahead():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _open(plan: Plan, job: Job) -> Reader:
    if isinstance(job.source, InMemory):
        return job.source
    return open_reader(job.source, plan.options, plan.paths, is_side=job.is_side)


@contextmanager
def _unchanged(source: FoundFile | InMemory) -> Iterator[None]:
    if isinstance(source, InMemory):
        yield
        return
    stamp: Any = partial(source.remote.stamp, source.shown) if source.remote else None
    before = stamp() if stamp else stamp_of(source)
    try:
        with reading(source.shown):
            yield
    except InputError:  # a file that is being written looks damaged
        if before == (stamp() if stamp else stamp_of(source)):
            raise
    if before != (stamp() if stamp else stamp_of(source)):
        raise changed_during_run(source.shown)


def require_writable(plan: Plan, job: Job) -> None:
    with _unchanged(job.source), _open(plan, job).writing(io.BytesIO()):
        pass


def search_file(plan: Plan, job: Job) -> Findings:
    with _unchanged(job.source):
        return _FileSearch(plan, job, _open(plan, job)).run()


# The blocks of one file.

_open_files: set[object] = set()  # which share the cores


@dataclass
class _Searched:
    block: Block
    texts: Texts
    hits: Hits
    schema: pa.Schema
    is_textless: bool
    lines: pa.Array = None  # if a text may be wrapped over them
    left: Places = field(default_factory=lambda: np.empty(0, np.int64))  # those that do not match


class _FileSearch:
    def __init__(self, plan: Plan, job: Job, reader: Reader) -> None:
        self.plan, self.index, self.reader, self.shown = plan, plan.index, reader, reader.file.shown
        self.found = Findings(InputFile(self.shown, ""))
        self.room = Counter(
            {n: LISTED for n in range(len(self.index.names)) if n not in job.listed}
        )
        self.rows, self.is_textless, self.spool = 0, True, _Spool()
        self.waivers = WaivedPairs(plan.waivers, OF_TEXTS)

    def run(self) -> Findings:
        reader, found, staged = self.reader, self.found, self.plan.staged
        with ExitStack() as stack:
            _open_files.add(self)
            stack.callback(_open_files.discard, self)
            stack.callback(self.spool.close)
            sink = staged and stack.enter_context(
                staged.open(reader.file.relative, reader.file.size)
            )
            write = sink and stack.enter_context(reader.writing(sink))
            blocks: Any = stack.enter_context(closing(self._searched()))
            for searched in self._across_borders(blocks) if reader.wraps else blocks:
                current().scratch.require_open()
                keep = np.ones(0 if searched.block.aside else len(searched.texts.table), bool)
                self._record(searched)
                if write:
                    keep[searched.hits.row] = False
                    write(searched.block.kept(keep))
        if self.rows and self.is_textless:
            raise InputError(
                f"{self.shown}: its rows hold no text, so they cannot be searched; scan the text "
                "that they were made from, or leave the file out"
            )
        found.file = InputFile(self.shown, reader.sha256(), self.rows, reader.read_as)
        found.notes, found.spool = reader.notes, self.spool.close()
        found.written = sink.tell() if sink else 0
        return found

    def _searched(self) -> Any:
        engine = current()
        if engine.submit:
            submit = partial(engine.submit, self._search)
            yield from _in_order(
                submit, self.reader.blocks(), lambda: max(1, engine.width // len(_open_files))
            )
        else:
            yield from map(self._search, self.reader.blocks())

    def _search(self, block: Block) -> _Searched:
        cells = block.cells()
        texts = texts_of(cells, () if block.aside else self.plan.paths, self.shown)
        hits = self.index.search(texts.table) if len(cells) else _NO_HITS
        searched = _Searched(block, texts, hits, schema_of(cells), is_textless(cells))
        if self.reader.wraps and isinstance(cells, pa.Table):
            lines = searched.lines = one_array(cells["text"])
            searched.left = lines_with_words(lines, hits.row)
            self._add(searched, wrapped_passages(self.index, lines, searched.left))
        return searched

    def _add(self, searched: _Searched, passages: dict[int, list[str]]) -> None:
        """Give lines the passages that they are part of, so that they match as any row does."""
        if not passages:
            return
        table = searched.texts.table
        cells: list[Any] = [None] * len(table)
        for line, texts in passages.items():
            cells[line] = texts
        table = table.append_column(f"passages {table.num_columns}", pa.array(cells))
        searched.texts, searched.hits = (
            replace(searched.texts, table=table),
            self.index.search(table),
        )
        searched.left = np.setdiff1d(searched.left, list(passages))

    def _across_borders(self, blocks: Iterator[_Searched]) -> Iterator[_Searched]:
        """Each block waits for the next, into which its last lines may run on."""
        earlier = next(blocks, None)
        for later in blocks:
            assert earlier
            ends = (earlier, earlier.left[-REACH:]), (later, later.left[:REACH])
            lines = pa.concat_arrays([own.lines.take(as_arrow(rows)) for own, rows in ends])
            passages = wrapped_passages(self.index, lines, np.arange(len(lines)))
            for (own, rows), first in zip(ends, (0, len(ends[0][1])), strict=True):
                places = enumerate(rows.tolist(), first)
                self._add(own, {row: passages[n] for n, row in places if n in passages})
            yield earlier
            earlier = later
        yield from [earlier] if earlier else []

    def _record(self, searched: _Searched) -> None:
        found, hits, table = self.found, searched.hits, searched.texts.table
        if searched.block.aside:
            if len(hits.row):
                name = self.index.names[hits.benchmark[0]]
                raise InputError(
                    f"{self.shown}: item {hits.item[0]} of {name} is in {searched.block.aside}"
                )
            return
        if len(table):
            self.is_textless &= searched.is_textless
            found.has_text = found.has_text or has_text(table)
            found.found_paths |= searched.texts.found
            found.unnamed_rows += searched.texts.unnamed
            found.schema = found.schema or searched.schema
        hits, waived, used = self.index.unwaived(table, hits, self.waivers)
        searched.hits = hits
        found.waived += len(np.setdiff1d(waived.row, hits.row))
        found.waivers |= used
        if len(hits.row):
            order = np.lexsort((hits.item, hits.kind, hits.benchmark, hits.row))
            places = hits.row[order] * len(self.index.names) + hits.benchmark[order]
            best, rows = order[np.unique(places, return_index=True)[1]], np.unique(hits.row)
            found.matched_rows += len(rows)
            found.rows_by_benchmark.update(hits.benchmark[best].tolist())
            found.items.update(zip(hits.benchmark.tolist(), hits.item.tolist(), strict=True))
            self._list(table, hits, best)
            step = max(_FEWEST_PAIRED, _MOST_PAIRS // sum(c.items for c in self.index.coverage))
            for at in range(0, len(rows) * self.plan.lists_pairs, step):
                some = rows[at : at + step]
                pairs = self.index.search(table.take(as_arrow(some)), every_pair=True)
                pairs = self.index.sift(
                    table, pairs._replace(row=some[pairs.row]), self.waivers
                ).hits
                ids = match_ids(*self.index.marks(table, pairs))
                self.spool.add(pairs._replace(row=pairs.row + self.rows), ids)
        self.rows += len(table)

    def _list(self, table: pa.Table, hits: Hits, best: Places) -> None:
        for benchmark in +self.room:
            if not len(some := best[hits.benchmark[best] == benchmark][: self.room[benchmark]]):
                continue
            ids = match_ids(*self.index.marks(table, hits.where(some))).to_pylist()
            for at, name in zip(some, ids, strict=True):
                row, item = int(hits.row[at]), int(hits.item[at])
                span = None
                if self.plan.shows_text:
                    span = self.index.shared_span(table.slice(row, 1), benchmark, item)
                kind = int(hits.kind[at])
                example = Example(self.rows + row, benchmark, item, kind, _cut(span), name)
                self.found.examples.append(example)
                self.room[benchmark] -= 1


_NO_HITS = Hits._make(np.empty(0, kind) for kind in (np.int64, np.int32, np.int64, np.uint8))


def _cut(span: SharedSpan | None) -> tuple[Excerpt, Excerpt] | None:
    return (_excerpt(*span[:3]), _excerpt(*span[3:])) if span else None


def _excerpt(text: str, start: int, end: int) -> Excerpt:
    shared = text[start:end]
    if len(shared) > _LONGEST_SPAN:
        shared = f"{shared[: _LONGEST_SPAN // 2]} … {shared[-_LONGEST_SPAN // 2 :]}"
    before = "…" * (start > _CONTEXT) + text[max(0, start - _CONTEXT) : start]
    return Excerpt(before, shared, text[end : end + _CONTEXT] + "…" * (len(text) > end + _CONTEXT))


class _Spool:
    """A file's pairs wait for those of the files before it: in the scratch, if they can."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self.stack = ExitStack()
        self.stream: Any = None

    def add(self, pairs: Hits, ids: pa.Array) -> None:
        batch = pa.record_batch({name: as_arrow(part) for name, part in pairs._asdict().items()})
        batch = batch.append_column("id", ids)
        with writing(current().scratch.parent):
            if self.stream is None:
                self.path = current().scratch.new_file()
                options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
                stream = pa.ipc.new_stream(str(self.path), batch.schema, options=options)
                self.stream = self.stack.enter_context(stream)
            self.stream.write_batch(batch)

    def close(self) -> Path | bytes | None:
        with writing(current().scratch.parent):
            self.stack.close()
        return self.path.read_bytes() if self.path and current().remote else self.path
