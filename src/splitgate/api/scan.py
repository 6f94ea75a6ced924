"""Scan a corpus for the items of benchmarks."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import InitVar, dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from splitgate.checks.benchmarks import KINDS, BenchmarkIndex
from splitgate.corpus.benchmarks import Benchmark, named, read_benchmarks
from splitgate.corpus.clean_copy import EMPTIED, SAVED_DATASET, Staged, clean_copy
from splitgate.corpus.formats import InMemory, corpus_files, files_beside, paired_by_line
from splitgate.corpus.searching import (
    LISTED,
    Excerpt,
    Findings,
    Job,
    Plan,
    require_writable,
    search_file,
    workers,
)
from splitgate.engine.arrays import Mask, as_arrow
from splitgate.engine.progress import tracked
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, reading, require_count, without_credentials
from splitgate.inputs.columns import as_names
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import InputFile, Quoting, ReadOptions, TextFormat
from splitgate.inputs.memory import Source, from_memory, held, rows_where
from splitgate.inputs.paths import no_such_path
from splitgate.inputs.remote import is_remote
from splitgate.keys.waivers import Waiver, unused, unused_notes
from splitgate.releases.outputs import new_file, pair_file, place_of, require_no_input
from splitgate.results import Bar, Plot, Result
from splitgate.waiver_file import read_waivers

_PAIRS = pa.schema(
    {"benchmark": "string", "item": "int64", "file": "string", "row": "int64", "kind": "string"}
).append(pa.field("id", pa.string()))
_MOST_NOTES = 20  # about files
_REPORT_SUFFIXES = (".html", ".htm")


@dataclass(frozen=True)
class ItemMatch:
    """A row of the corpus, and the item of one benchmark that it matches best."""

    benchmark: str
    item: int
    file: str
    row: int
    kind: str
    id: str


@dataclass(frozen=True)
class ScannedBenchmark:
    name: str
    items: int
    matched_items: int
    matched_rows: int
    templates: int
    templated_items: int
    whole_only: int
    unsearched: int
    ignored_fields: tuple[str, ...]
    files: tuple[InputFile, ...]


@dataclass(frozen=True)
class _Private:
    """What a result keeps out of its JSON."""

    excerpts: dict[ItemMatch, tuple[Excerpt, Excerpt]]
    table: Any = None  # the corpus, if it was in memory
    keep: Mask | None = None


@dataclass(frozen=True)
class ScanResult(Result):
    """What `scan` found. `to_dict` gives it as `--json` prints it.

    Attributes
    ----------
    verdict
        "overlap" if any row matches an item, and else "clean".
    rows, matched_rows
        The rows that were read, and those that match an item of any benchmark.
    benchmarks
        For each: its `name`, `items`, `matched_items` and `matched_rows`; the `templates` that
        were set aside, and in how many `templated_items`; and how many items were searched
        `whole_only`.
    matches
        The first 20 matched rows of each benchmark, each with its best item. Rows are numbered
        from 0 in each file, and items from 0 in each benchmark.
    waived, unused_waivers
        How many rows have matches that are all waived, and the waivers that cover nothing.
    out
        Where the corpus was written without its matched rows, if it was.
    policy, files
        The settings that were used, and each file of the corpus with its hash.
    notes
        What was assumed on the way.

    Examples
    --------
    >>> import pandas as pd
    >>> import splitgate
    >>> quiz = pd.DataFrame({"question": ["Which planet is closest to the Sun?"]})
    >>> corpus = pd.DataFrame({"text": ["A poem", "Q: which planet is closest to the sun"]})
    >>> result = splitgate.scan(corpus, {"quiz": quiz})
    >>> [(match.row, match.item, match.kind) for match in result.matches]
    [(1, 0, 'inside')]
    >>> result.clean_rows()["text"].tolist()
    ['A poem']
    """

    verdict: Literal["clean", "overlap"]
    rows: int
    matched_rows: int
    benchmarks: tuple[ScannedBenchmark, ...]
    matches: tuple[ItemMatch, ...]
    out: str | None
    policy: dict[str, Any]
    files: tuple[InputFile, ...]
    notes: tuple[str, ...]
    waived: int = 0
    unused_waivers: tuple[Waiver, ...] = ()
    private: InitVar[_Private | None] = None

    def __post_init__(self, private: _Private | None) -> None:
        object.__setattr__(self, "_private", private or _Private({}))

    @property
    def summary(self) -> str:
        """The last line that the command prints."""
        return f"overlap={self.matched_rows}/{self.rows} rows"

    def _plot(self) -> Plot:
        items = [Bar(own.name, own.matched_items, own.items) for own in self.benchmarks]
        return {"Items found in the corpus": items}

    def excerpts(self, match: ItemMatch) -> tuple[Excerpt, ...]:
        """Return the row's and the item's text for a match, after `show_text=True`.

        Each has the `shared` span, and some text `before` and `after` it.

        Parameters
        ----------
        match
            One of `matches`.
        """
        return tuple(vars(self)["_private"].excerpts.get(match, ()))

    def clean_rows(self) -> Any:
        """Return the rows that match no item, of a corpus that was a table in memory.

        They come back as the same kind of table. For files, give `scan` an `out` folder.
        """
        private: _Private = vars(self)["_private"]
        if private.table is None:
            raise InputError("clean_rows: the corpus was not a table; give scan an `out` folder")
        assert private.keep is not None
        return rows_where(private.table, private.keep)


def scan(
    corpus: Source,
    benchmarks: Source | Sequence[Source] | Mapping[str, Source],
    *,
    text: str | Sequence[str] | None = None,
    field: str | Sequence[str] | None = None,
    contained: int = 13,
    out: str | os.PathLike[str] | None = None,
    matches: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    show_text: bool = False,
    waivers: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: Quoting | None = None,
    format: TextFormat | None = None,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> ScanResult:
    """Find the rows of a corpus that hold an item of a benchmark.

    An item matches if its text equals a text of a row, is whole inside one, or shares a run of
    words with one. The corpus is streamed, so it may be of any size. A match is a verdict, not an
    exception.

    Parameters
    ----------
    corpus
        A file, a folder, a glob, a URL or a table in memory.
    benchmarks
        One such input or a list of them, each named after its file or folder; or a dict by name.
        A list of texts must be in a dict.
    text
        The paths of the corpus's texts, such as "messages[role=user].content". By default, and in
        a row that has none of them, every text is searched.
    field
        The same for the benchmarks. Each uses those that it has.
    contained
        How many words in a run make a match.
    out
        A new or empty folder, or an S3 prefix, for the corpus without its matched rows.
    matches
        A .parquet or .csv file for every pair of a row and an item.
    report
        An .html file for the report.
    show_text
        Keep the shared text of the listed matches, for the report and for `excerpts`.
    waivers
        A waivers.yaml, as `waive` writes it. The pairs that it covers are no matches.
    encoding, delimiter, header, quoting, format
        How text files are read, where they do not show it themselves.
    memory_limit
        The most memory to use, such as "2GB". A low one means fewer threads.
    dask
        The address of a Dask scheduler, or "local". Each file is then read and written by a worker.
    scratch
        The folder for temporary files.

    Returns
    -------
    ScanResult
        The verdict, and the counts for each benchmark.

    Examples
    --------
    >>> import pandas as pd
    >>> import splitgate
    >>> quiz = pd.DataFrame({"question": ["Name three large rivers in Asia"], "answer": ["B"]})
    >>> corpus = pd.DataFrame({"prompt": ["Name three large rivers in Asia.", "B"]})
    >>> splitgate.scan(corpus, {"quiz": quiz}).summary
    'overlap=1/2 rows'
    """
    require_count("contained", contained)
    corpus = held("corpus", corpus)
    paths, fields = (tuple(dict.fromkeys(as_names(given))) for given in (text, field))
    if isinstance(benchmarks, Mapping):
        sources = dict(benchmarks)
    else:
        sources = named(benchmarks if isinstance(benchmarks, list | tuple) else [benchmarks])
    if not sources:
        raise InputError("scan: name at least one benchmark after the corpus")
    given = {"--out": out, "--matches": matches, "--report": report}
    outputs = {flag: os.fspath(place) for flag, place in given.items() if place is not None}

    def options(names: tuple[str, ...]) -> ReadOptions:
        return ReadOptions(encoding, delimiter, header, None, quoting, names, format=format)

    waived = () if waivers is None else read_waivers(waivers)
    settings = EngineSettings.of(memory_limit, dask, scratch)
    with start_engine(EngineSettings.of(memory_limit, None, scratch)), ExitStack() as stack:
        is_table = not isinstance(corpus, str | os.PathLike)
        origin = "corpus" if is_table else without_credentials(os.fspath(corpus))
        files = [] if is_table else corpus_files(os.fspath(corpus))
        jobs = list(map(Job, files, paired_by_line(files)))
        table = from_memory(origin, corpus) if is_table else None
        jobs = jobs or [Job(InMemory(origin, table))]
        read = read_benchmarks(sources, fields, options(fields))
        _require_safe(outputs, [corpus, *sources.values()], files, read)
        if is_table and out is not None:
            raise InputError(
                "out: a table has no files to write again; use the result's clean_rows"
            )

        page = stack.enter_context(new_file(outputs["--report"])) if report else None
        add = stack.enter_context(pair_file(outputs["--matches"], _PAIRS)) if matches else None
        staged = stack.enter_context(clean_copy(outputs["--out"])) if out else None
        BenchmarkIndex.expect(table.nbytes if table else sum(file.size for file in files))
        tables = {name: benchmark.table for name, benchmark in read.items()}
        index = BenchmarkIndex(tables, contained, chosen=tables if fields else ())
        plan = Plan(
            index, paths, options(paths), staged, bool(matches) or is_table, show_text, waived
        )
        tally = _Tally(index, add, None if table is None else np.ones(len(table), bool))
        with workers(plan, None if is_table else settings.dask) as run_each:
            if staged:
                list(run_each(require_writable, jobs))
            results = run_each(search_file, (job._replace(listed=tally.listed()) for job in jobs))
            with closing(results):
                for found, job in zip(tracked(results, len(jobs), "scanning"), jobs, strict=True):
                    tally.add(found)
                    if staged and isinstance(job.source, FoundFile):
                        staged.sizes[job.source.relative] = found.written
        if tally.rows or is_table or not files_beside(os.fspath(corpus), [EMPTIED]):
            tally.require_texts(origin, paths)
        if staged:
            _complete(staged, os.fspath(corpus), tally)
        policy = {"text": paths, "field": fields, "contained": contained}
        result = tally.result(
            read, waived, policy, outputs.get("--out"), corpus if is_table else None
        )
        if page:
            from splitgate.report.page import write_page

            write_page(page, "scan.html", result=result, corpus=origin, show_text=show_text)
    return result


def _complete(staged: Staged, corpus: str, tally: _Tally) -> None:
    """Add the files that hold no rows, but without which the copy could not be read."""
    if any(file.read_as.get("format") == "arrow" for file in tally.files):
        for file in files_beside(corpus, SAVED_DATASET):
            if file.relative not in staged.sizes:
                with reading(file.shown), file.open() as opened:
                    staged.put(file.relative, opened.read())
    if tally.rows == tally.all.matched_rows:
        staged.put(EMPTIED, b"splitgate scan removed every row of this corpus.\n")


def _require_safe(
    outputs: Mapping[str, str],
    sources: Sequence[Source],
    files: Sequence[FoundFile],
    benchmarks: Mapping[str, Benchmark],
) -> None:
    locations = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    inputs = [*files, *(file for benchmark in benchmarks.values() for file in benchmark.found)]
    for flag, output in outputs.items():
        require_no_input(flag, output, locations, inputs)
    for (flag, output), (other_flag, other) in combinations(outputs.items(), 2):
        if place_of(other).is_relative_to(place_of(output)):
            raise InputError(f"{other}: is where {flag} writes; give {other_flag} another path")
    if "--report" in outputs and not outputs["--report"].lower().endswith(_REPORT_SUFFIXES):
        raise InputError(f"{outputs['--report']}: give --report a name that ends in .html")
    if "--out" in outputs:
        copies = Counter(file.relative for file in files)
        for file in files:
            if copies[file.relative] > 1:  # as the keys `a//b` and `a/b` would
                raise InputError(f"{file.shown}: its copy would replace another's; rename one")
            if ".." in file.relative.split("/"):
                where = "" if is_remote(file.shown) else "; name the corpus without .."
                raise InputError(f"{file.shown}: its copy would be outside --out{where}")


class _Tally:
    """Adds up the findings of files, in their order."""

    def __init__(
        self, index: BenchmarkIndex, add: Callable[[pa.Table], None] | None, keep: Mask | None
    ) -> None:
        self.index, self.add_pairs, self.keep = index, add, keep
        self.all = Findings(InputFile("", ""))
        self.files: list[InputFile] = []
        self.notes: list[str] = []
        self.matches: list[list[ItemMatch]] = [[] for _ in index.names]
        self.excerpts: dict[ItemMatch, tuple[Excerpt, Excerpt]] = {}
        self.columns: dict[str, pa.Field] = {}

    @property
    def rows(self) -> int:
        return sum(file.rows or 0 for file in self.files)

    def listed(self) -> frozenset[int]:
        return frozenset(n for n, own in enumerate(self.matches) if len(own) >= LISTED)

    def add(self, found: Findings) -> None:
        names, shown, total = self.index.names, found.file.path, self.all
        self.files.append(found.file)
        self.notes += found.notes
        if not found.file.rows:
            self.notes.append(f"{shown}: has no rows")
        if found.unnamed_rows:
            self.notes.append(
                f"{shown}: --text finds nothing in {found.unnamed_rows:,} row(s), so their other "
                "texts were searched"
            )
        total.matched_rows += found.matched_rows
        total.waived += found.waived
        total.waivers |= found.waivers
        total.rows_by_benchmark += found.rows_by_benchmark
        total.items |= found.items
        total.has_text |= found.has_text
        total.found_paths |= found.found_paths
        self.columns = self.columns or {column.name: column for column in found.schema or ()}
        for row, benchmark, item, kind, excerpts, name in found.examples:
            if len(self.matches[benchmark]) < LISTED:
                match = ItemMatch(names[benchmark], item, shown, row, KINDS[kind], name)
                self.matches[benchmark].append(match)
                self.excerpts |= {match: excerpts} if excerpts else {}
        for pairs in found.pairs():
            if self.keep is not None:
                self.keep[np.asarray(pairs["row"])] = False
            if self.add_pairs:
                columns = [
                    pa.array(names).take(pairs["benchmark"]),
                    pairs["item"],
                    pa.array([shown]).take(as_arrow(np.zeros(len(pairs), np.int8))),
                    pairs["row"],
                    pa.array(KINDS).take(pairs["kind"]),
                    pairs["id"],
                ]
                self.add_pairs(pa.table(columns, schema=_PAIRS))

    def require_texts(self, origin: str, paths: Sequence[str]) -> None:
        """A corpus with nothing to search would pass."""
        if not self.rows:
            raise InputError(f"{origin}: there are no rows, so nothing can be checked")
        for path in paths:
            if path not in self.all.found_paths:
                raise no_such_path(origin, path, self.columns.values())
        if not self.all.has_text:
            raise InputError(f"{origin}: its rows hold no text, so nothing can be checked")

    def _notes(self, benchmarks: Mapping[str, Benchmark]) -> Iterator[str]:
        yield from self.notes[:_MOST_NOTES]
        if len(self.notes) > _MOST_NOTES:
            yield f"and {len(self.notes) - _MOST_NOTES:,} more notes about the corpus's files"
        for (name, benchmark), coverage in zip(
            benchmarks.items(), self.index.coverage, strict=True
        ):
            yield from (*benchmark.notes, *coverage.notes(name))

    def result(
        self,
        benchmarks: Mapping[str, Benchmark],
        waivers: Sequence[Waiver],
        policy: dict[str, Any],
        out: str | None,
        table: Any,
    ) -> ScanResult:
        items = Counter(benchmark for benchmark, _ in self.all.items)
        scanned = tuple(
            ScannedBenchmark(
                name,
                coverage.items,
                items[number],
                self.all.rows_by_benchmark[number],
                coverage.templates,
                coverage.templated_items,
                coverage.whole_only,
                len(coverage.unsearched),
                coverage.ignored_fields,
                benchmarks[name].files,
            )
            for number, (name, coverage) in enumerate(
                zip(self.index.names, self.index.coverage, strict=True)
            )
        )
        # A shallow copy of a frame keeps its rows if the original is then changed.
        table = table.copy(deep=False) if hasattr(table, "iloc") else table
        idle = unused(waivers, self.all.waivers)
        return ScanResult(
            "overlap" if self.all.matched_rows else "clean",
            self.rows,
            self.all.matched_rows,
            scanned,
            tuple(match for own in self.matches for match in own),
            out and without_credentials(out),
            policy,
            tuple(self.files) if table is None else (),
            (*self._notes(benchmarks), *unused_notes(idle)),
            self.all.waived,
            idle,
            _Private(self.excerpts, table, self.keep),
        )
