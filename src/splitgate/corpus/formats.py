"""Choose how a file of a corpus is streamed, by the rules that every command reads it by."""

from __future__ import annotations

import csv
import html
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.corpus.blocks import Block, Places, Reader, TextReader, block_bytes, slices, without
from splitgate.corpus.json_rows import JsonDocument, JsonLines
from splitgate.engine.arrays import Mask, as_arrow
from splitgate.errors import InputError
from splitgate.inputs import dialect
from splitgate.inputs.delimited import EXCEL_HINT, grid_of, read_text, unreadable_row
from splitgate.inputs.files import FoundFile, locate_files, stamp_of
from splitgate.inputs.formats import is_json, open_text, parse_file, text_suffix
from splitgate.inputs.grid import Record, Row, Start, text_column
from splitgate.inputs.input import MOST_CHARACTERS, NO_DELIMITER, Parsed, ReadOptions, too_long
from splitgate.inputs.json import is_json_lines
from splitgate.inputs.lines import FASTTEXT_LABELS
from splitgate.inputs.names import DATA_SUFFIXES, DOCUMENT_SUFFIXES, may_hold_data
from splitgate.inputs.parallel import find_sides
from splitgate.inputs.registry import format_of
from splitgate.inputs.storage import takeable
from splitgate.inputs.text import TextFile

_JUDGED_ROWS = 200  # from which the layout of a table is settled
_CELL_BYTES = 60  # while a cell is a Python object
_ABOUT = re.compile(r"(?i)(README|LICEN[CS]E)(\.\w+)?")
_DOCUMENT = re.compile(rf"(?i){_ABOUT.pattern}|[^.].*\.md|__\w+__\.py")
_ROWS_OF_CELLS = re.compile(r"\s*\[\s*[^\s{\[\]]")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_MARKUP = (".html", ".htm", ".xhtml", ".xml", ".md", ".markdown", ".mdx")


def corpus_files(location: str) -> list[FoundFile]:
    """Unlike other inputs, with documents. READMEs and licences count only among documents."""
    files = locate_files(location, Path(), _is_wanted)
    rest = [file for file in files if not _ABOUT.fullmatch(file.path.name)]
    if not rest:  # one that was named outright is read, and a folder of nothing else is refused
        return locate_files(location, Path())
    suffixes = set(map(text_suffix, rest))
    is_prose = ".txt" in suffixes and suffixes.isdisjoint(DATA_SUFFIXES)
    return files if is_prose or not suffixes.isdisjoint(DOCUMENT_SUFFIXES) else rest


def files_beside(location: str, names: Collection[str]) -> list[FoundFile]:
    """The files with these names, which hold no rows, in the folders of a corpus."""
    files = locate_files(location, Path(), lambda path: path.name in names or _is_wanted(path))
    return [file for file in files if file.path.name in names]


def _is_wanted(path: PurePath) -> bool:
    return may_hold_data(path) or bool(_DOCUMENT.fullmatch(path.name))


def benchmark_files(location: str, base: Path) -> list[FoundFile]:
    """Markdown files are items too, unless they describe the benchmark or its tables."""

    def wanted(path: PurePath) -> bool:
        is_document = _DOCUMENT.fullmatch(path.name) and not _ABOUT.fullmatch(path.name)
        return may_hold_data(path) or bool(is_document)

    files = locate_files(location, base, wanted)
    if any(text_suffix(file) in DATA_SUFFIXES for file in files):
        files = locate_files(location, base)
    return [file.fetched() for file in files]


def paired_by_line(files: Sequence[FoundFile]) -> list[bool]:
    """Which files are one side of a parallel text, as train.en is beside train.de."""
    sides = find_sides(files)
    known = [side.table for side in sides if side and side.known]
    several = {table for table, count in Counter(known).items() if count > 1}
    return [
        bool(side and side.table in several and not _is_document(file, side.column))
        for file, side in zip(files, sides, strict=True)
    ]


def _is_document(file: FoundFile, side: str) -> bool:
    """As guide.en.md is, and train.cs is not."""
    return text_suffix(file) in DOCUMENT_SUFFIXES and text_suffix(file) != f".{side}"


def open_reader(
    file: FoundFile, options: ReadOptions, paths: Sequence[str] = (), *, is_side: bool = False
) -> Reader:
    """With `paths`, a format that keeps its columns apart reads only those that are needed."""
    with file.open(2**16) as opened:
        start = opened.read(32)
    if known := format_of(start, file.path.suffix.lower()):
        file = file if not file.remote or file.remote.seekable else file.fetched()
        if ".parquet" in known.suffixes:
            from splitgate.corpus.parquet import Parquet

            return Parquet(file, paths)
        if ".arrow" in known.suffixes:
            from splitgate.corpus.ipc import Ipc

            return Ipc(file, start)
        return _Whole(file, options)
    (text, notes), suffix = open_text(file, start, options, _JUDGED_ROWS), text_suffix(file)
    if suffix in DOCUMENT_SUFFIXES and not is_side:
        return _Document(text, {"format": "document"}, notes)
    if not text.head.strip() and text.head == text.read(len(text.head) + 1):
        return _Empty(text, {"format": "lines"}, notes)
    if is_json(text, suffix, options):
        by_line = is_json_lines(text, suffix)
        first = text.head if by_line else text.head.lstrip().removeprefix("[")
        if _ROWS_OF_CELLS.match(first):  # which may have a title and a header
            return _Whole(file, options)
        return JsonLines(text, notes) if by_line else JsonDocument(text, notes)
    try:
        top = read_text(text, suffix, options, is_side=is_side)
    except InputError:
        if suffix in DATA_SUFFIXES or options.delimiter or options.header is not None:
            raise
        # Prose can look like cells. Both readings are searched, so neither need be chosen.
        return _Lines(text, "lines", notes, options, is_side, may_be_cells=True)
    if (kind := str(top.read_as["format"])) == "delimited":
        return _Delimited(text, top, notes)
    if kind in ("lines", "fasttext"):
        return _Lines(text, kind, notes, options, is_side)
    return _Whole(file, options)


class _Empty(TextReader):
    def blocks(self) -> Iterator[Block]:
        spaces = b"".join(self.chunks())
        yield Block(kept=lambda _: spaces)


class _Document(TextReader):
    """The whole file is one row."""

    def blocks(self) -> Iterator[Block]:
        data = bytearray()
        for chunk in self.chunks():
            data += chunk
            if len(data) >= MOST_CHARACTERS:
                raise too_long(self.file.shown, 1)
        yield Block(partial(self._cells, bytes(data)), lambda keep: data if keep.all() else b"")

    def _cells(self, data: bytes) -> list[Any]:
        texts = [text := self.decoded(data)]
        if text_suffix(self.file) in _MARKUP:  # a tag or an entity would break a run of words
            texts.append(html.unescape(_TAG.sub(" ", text)))
        return [list(dict.fromkeys(texts))] if text else []


class _Lines(TextReader):
    """Each line is a row, and a text may be wrapped over several."""

    def __init__(
        self,
        text: TextFile,
        kind: str,
        notes: tuple[str, ...],
        options: ReadOptions,
        is_side: bool,
        may_be_cells: bool = False,
    ) -> None:
        super().__init__(text, {"format": kind}, notes)
        self.may_be_cells, self.is_labelled = may_be_cells, kind == "fasttext"
        self.wraps = options.delimiter != NO_DELIMITER and not (is_side or self.is_labelled)
        if is_side:
            self.unwritable = "one side of a text that pairs by line"

    def blocks(self) -> Iterator[Block]:
        for data, edges, _ in self.whole_lines():
            yield Block(partial(self._cells, data, edges), partial(self._kept, data, edges))

    def _cells(self, data: memoryview, edges: Places) -> pa.Table:
        self.decoded(data)
        buffers = [None, as_arrow(edges).buffers()[1], pa.py_buffer(data)]
        lines = pc.utf8_trim(
            pa.Array.from_buffers(pa.large_string(), len(edges) - 1, buffers), "\r\n"
        )
        if self.is_labelled:
            lines = pc.replace_substring_regex(lines, FASTTEXT_LABELS.pattern, "")
        cells = {"cells": pc.split_pattern_regex(lines, "[\t|;,\r]")} if self.may_be_cells else {}
        return pa.table({"text": lines} | cells)

    def _kept(self, data: memoryview, edges: Places, keep: Mask) -> bytes | memoryview:
        return without(data, edges[:-1][~keep], edges[1:][~keep])


class _Delimited(TextReader):
    """CSV and TSV, laid out as the usual reader found their first rows to be."""

    def __init__(self, text: TextFile, top: Parsed, notes: tuple[str, ...]) -> None:
        read_as = {key: value for key, value in top.read_as.items() if key != "empty_rows"}
        said = (note for note in top.notes if "empty row" not in note)
        super().__init__(text, read_as, (*notes, *said))
        self.doubt, self.doubtful_names = top.doubt, top.doubtful_names
        self.spellings: list[str] = []  # of each record that no block has yet

    def _records(self) -> Iterator[Record]:
        held: list[str] = []

        def lines() -> Iterator[str]:
            whole = self.whole_lines(in_python=True)
            blocks = (io.StringIO(self.decoded(data), "") for data, _, _ in whole)
            has_hint = bool(EXCEL_HINT.match(self.text.head))
            for line in chain.from_iterable(blocks):
                held.append(line)
                yield "\n" if has_hint else line
                has_hint = False

        delimiter, quoted = str(self.read_as["delimiter"]), bool(self.read_as["quoted"])
        padded = dialect.is_padded(self.text.head, delimiter)
        try:
            for record in dialect.records(lines(), delimiter, quoted, padded):
                self.spellings.append("".join(held))
                held.clear()
                yield record
        except csv.Error as error:
            raise unreadable_row(self.file.shown, error) from None

    def blocks(self) -> Iterator[Block]:
        records, header, above = self._records(), bool(self.read_as["header"]), list[Row]()
        for line, first in records:
            if line >= int(self.read_as.get("starts_at", 0)) and "".join(first).strip():
                break
            above.append(first)
        above += [first] * (header and self.doubtful_names)
        advice = (
            f"what was taken for a title or a header, up to line {line}; remove it, or use "
            "--no-header if it is a row"
        )
        yield Block(lambda: [above] * any(above), aside=advice)
        titles = [cell.strip() or f"Unnamed: {n}" for n, cell in enumerate(first)]
        names = titles if header else list(map(str, range(len(first))))
        grid = grid_of(self.file.shown, str(self.read_as["delimiter"]))
        body = records if header else chain([(line, first)], records)
        rows, places, size, most = [], [], 0, block_bytes(in_python=True)
        for row in grid.even_rows(body, first, Start(0, header, True)):
            rows.append(row)
            places.append(len(self.spellings) - 1)
            if (size := size + len(self.spellings[-1]) + _CELL_BYTES * len(row)) >= most:
                yield self._block(names, rows, places)
                rows, places, size = [], [], 0
        yield self._block(names, rows, places)
        if grid.empty_rows:
            self.read_as["empty_rows"] = grid.empty_rows

    def _block(self, names: list[str], rows: list[Row], places: list[int]) -> Block:
        spellings, self.spellings = self.spellings, []

        def cells() -> pa.Table:
            columns = list(map(text_column, islice(zip(*rows, strict=True), len(names))))
            return pa.table(columns, names[: len(columns)])

        def kept(keep: Mask) -> bytes:
            for place in np.array(places, int)[~keep]:
                spellings[place] = ""
            return "".join(spellings).encode()

        return Block(cells, kept)


class _Whole(Reader):
    """Any other format, through its usual reader."""

    def __init__(self, file: FoundFile, options: ReadOptions) -> None:
        super().__init__(file.fetched(), {})
        self.options = options
        is_json_file = ".json" in file.path.name.lower()
        self.unwritable = "JSON whose rows are lists" if is_json_file else "this format"

    def blocks(self) -> Iterator[Block]:
        parsed = parse_file(self.options, None, False, (self.file, stamp_of(self.file), False))
        self.read_as, self.notes, self.doubt = parsed.read_as, parsed.notes, parsed.doubt
        advice = "what was taken for its header; use --no-header if that is a row"
        yield Block(lambda: [parsed.table.column_names] * parsed.doubtful_names, aside=advice)
        # Annotations such as `O O O` are no text, and would match each other.
        table = (
            parsed.table.select(["tokens"]) if self.read_as["format"] == "conll" else parsed.table
        )
        yield from chain.from_iterable(map(table_blocks, table.tables()))


class InMemory(Reader):
    unwritable = "a table in memory"

    def __init__(self, name: str, table: pa.Table) -> None:
        super().__init__(FoundFile(Path(name), name), {})
        self.table = table

    def blocks(self) -> Iterator[Block]:
        return table_blocks(self.table)

    def sha256(self) -> str:
        return ""


def table_blocks(table: pa.Table) -> Iterator[Block]:
    return (Block(partial(takeable, piece)) for piece in slices(table))
