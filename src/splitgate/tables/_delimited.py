"""Read CSV, TSV and plain text. Every cell stays text, and an empty cell is null."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine._frame import Frame
from splitgate.tables import _dialect
from splitgate.tables._grid import Grid, text_column
from splitgate.tables._header import named_cells
from splitgate.tables._input import Parsed, ReadAs, ReadOptions
from splitgate.tables._limits import too_long
from splitgate.tables._text import TextFile, in_batches

_USUAL_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_MOSTLY = 0.8  # a table with a few ragged rows is to be refused, not taken for prose
_DOUBTED_ROWS = 100
_SET_DELIMITER = "set the delimiter (--delimiter, data.delimiter)"


def read_text(file: TextFile, suffix: str, options: ReadOptions) -> Parsed:
    delimiter = (options.delimiter or "").replace("\\t", "\t")
    if len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        raise InputError(f"{file.shown}: the delimiter must be one character, or \\t for a tab")
    hint = re.match(r'"?sep=([^"\r\n])"?[,;\t]*(\r\n|\n|\r)', file.head)
    if delimiter not in file.head and not hint and _names_columns(file, options):
        delimiter = ""  # the option serves every file of a run, and this one shows its own
    if delimiter or hint:
        return _read_table(file, delimiter or (hint[1] if hint else ""), options, bool(hint))
    usual = _USUAL_DELIMITERS.get(suffix, ",")
    fits = _dialect.fitting_delimiters(file, options)
    if suffix not in _USUAL_DELIMITERS:
        fits = [fit for fit in fits if fit.named or (fit.share >= _MOSTLY and fit.even_rows > 1)]
        if not _is_table(file, suffix, fits, options):
            return _read_lines(file, by_name=suffix == ".txt")
    delimiter, guessed = _dialect.choose_delimiter(fits, usual, file.head)
    parsed = _read_table(file, delimiter, options, has_hint=False)
    guessed |= suffix == ".txt" and not options.names
    if len(parsed.table.columns) == 1 and len(parsed.table) > 1:  # perhaps a table under a title
        texts = parsed.table.any.head(_DOUBTED_ROWS).drop_null().to_pylist()
        others = set(_dialect.DELIMITERS) - {delimiter}
        guessed |= any(all(mark in text for text in texts) for mark in others)
    note = f"{file.shown}: took {delimiter!r} to separate the cells; if not, {_SET_DELIMITER}"
    return replace(parsed, notes=(note, *parsed.notes)) if guessed else parsed


def _names_columns(file: TextFile, options: ReadOptions) -> bool:
    return any(fit.named for fit in _dialect.fitting_delimiters(file, options))


def _is_table(file: TextFile, suffix: str, fits: list[_dialect.Fit], options: ReadOptions) -> bool:
    if suffix == ".txt" and options.names:  # only when the user's columns call for one
        return any(set(options.names) - {"text"} or fit.named for fit in fits)
    if suffix == ".txt":
        return any(fit.named and fit.share >= _MOSTLY and fit.even_rows > 1 for fit in fits)
    first_line = re.split("[\r\n]", file.head, maxsplit=1)[:1]
    return bool(fits or options.header or named_cells(first_line, options))


def _read_lines(file: TextFile, *, by_name: bool) -> Parsed:
    frames, everywhere = [], set(_dialect.DELIMITERS)
    tabbed = lone_returns = 0
    for ended in in_batches(file.lines(), lambda line: (len(line), 1)):
        batch = [line.rstrip("\r\n") for line in ended]
        everywhere = {m for m in everywhere if all(m in line for line in batch if line)}
        tabbed += sum("\t" in line for line in batch)
        lone_returns += sum(line[-1] == "\r" for line in ended)
        frames.append(Frame.whole(pa.table({"text": text_column(batch)})))
    table = Frame.joined(frames or [Frame.whole(pa.table({"text": text_column([])}))])
    notes = []
    if not by_name or (everywhere and len(table) > 1) or 2 * tabbed > len(table):
        notes.append(f"{file.shown}: read each line as one text; for a table, {_SET_DELIMITER}")
    if lone_returns and "\n" in file.head:
        notes.append(f"{file.shown}: took {lone_returns} lone carriage return(s) to end a row")
    notes += (f"{file.shown}: {doubt}" for doubt in _doubts_about(table))
    return Parsed(table, {"format": "lines"}, notes=tuple(notes))


def _doubts_about(lines: Frame) -> Iterator[str]:
    """Marks that would keep a line from matching the same text in a table."""
    texts = lines.any.head(_DOUBTED_ROWS).drop_null().to_pylist()
    if texts and all(text.startswith("__label__") for text in texts):
        yield "read the __label__ that starts each line as part of its text; remove it to compare"
    marked = [text for text in texts if "," in text or '"' in text]
    if marked and all(re.fullmatch(r'"([^"]|"")*+"', text) for text in marked):
        yield f"read the quotes around lines as part of the text; for a CSV file, {_SET_DELIMITER}"


def _read_table(file: TextFile, delimiter: str, options: ReadOptions, has_hint: bool) -> Parsed:
    def lines() -> Iterator[str]:
        # An empty line in the hint's place keeps the numbers of the others.
        return chain(["\n"], islice(file.lines(), 1, None)) if has_hint else file.lines()

    shown, padded = file.shown, _dialect.is_padded(file.head, delimiter)
    quoted, guessed = delimiter != "\t" or options.quoting == "csv", False
    if delimiter == "\t" and not options.quoting:
        quoted, guessed = _dialect.tsv_quoting(lines, padded)
    read_as: ReadAs = {"format": "delimited", "delimiter": delimiter, "quoted": quoted}
    grid = Grid(shown, "line", f"quote cells that hold {delimiter!r}, or {_SET_DELIMITER}")
    try:
        parsed = grid.read(_dialect.records(lines(), delimiter, quoted, padded), options, read_as)
    except csv.Error as error:
        line, cause = error.args
        if "field limit" in cause:
            raise too_long(shown, line) from None
        raise InputError(
            f"{shown}: the row at line {line} has an unbalanced quote; "
            'close it, and write a quote inside a quoted cell as ""'
        ) from None
    meaning = "marks around a cell" if quoted else "part of the text"
    note = f"{shown}: read the quotes that start cells as {meaning}"
    return replace(parsed, notes=(note, *parsed.notes)) if guessed else parsed
