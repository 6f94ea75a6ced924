"""Read CSV, TSV and plain text. Every cell stays text, and an empty cell is null."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs import dialect
from splitgate.inputs.blocks import has_quotes
from splitgate.inputs.conll import is_conll, read_conll
from splitgate.inputs.fasta import is_fasta, read_fasta
from splitgate.inputs.grid import Grid, Record, Row, Start, filled, named_cells
from splitgate.inputs.input import NO_DELIMITER, Parsed, ReadAs, ReadOptions, too_long
from splitgate.inputs.lines import is_fasttext, read_fasttext, read_lines
from splitgate.inputs.names import SEQUENCE_SUFFIXES
from splitgate.inputs.regular import parse_delimited, read_regular
from splitgate.inputs.text import TextFile

EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(\r\n|\n|\r)')
_USUAL_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_MOSTLY = 0.8  # a table with a few ragged rows is to be refused, not taken for prose
_DOUBTED_ROWS = 100
_SET_DELIMITER = "set the delimiter (--delimiter, data.delimiter)"


def read_text(file: TextFile, suffix: str, options: ReadOptions, *, is_side: bool) -> Parsed:
    delimiter = (options.delimiter or "").replace("\\t", "\t")
    if kind := _sequence_format(file, suffix, options):
        return read_conll(file) if kind == "conll" else read_fasta(file)
    if suffix not in _USUAL_DELIMITERS:
        if not delimiter and is_fasttext(file):
            return read_fasttext(file, options)
        is_text = delimiter == NO_DELIMITER or (is_side and not delimiter)
        if is_text and not _has_named_header(file, options):
            return read_lines(file, options, prose=True)
    delimiter = "" if delimiter == NO_DELIMITER else delimiter
    if len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        raise InputError(
            f"{file.shown}: the delimiter must be one character, \\t for a tab, or {NO_DELIMITER}"
        )
    hint = EXCEL_HINT.match(file.head)
    if delimiter not in file.head and not hint and _names_columns(file, options):
        delimiter = ""  # the option serves every file of a run, and this one shows its own
    if delimiter or hint:
        return _read_table(file, delimiter or (hint[1] if hint else ""), options, bool(hint))
    usual = _USUAL_DELIMITERS.get(suffix, ",")
    fits = dialect.fitting_delimiters(file, options)
    if suffix not in _USUAL_DELIMITERS:
        fits = [fit for fit in fits if fit.named or (fit.share >= _MOSTLY and fit.even_rows > 1)]
        if not _is_table(file, suffix, fits, options):
            return read_lines(file, options, prose=False)
    delimiter, *rivals = dialect.best_delimiters(fits, usual, file.head)
    parsed = _read_table(file, delimiter, options, has_hint=False)
    if len(parsed.table.columns) == 1 and not parsed.headerless and not parsed.doubt:
        return parsed
    if len(parsed.table.columns) == 1 and len(parsed.table) > 2:  # perhaps a table under a title
        texts = parsed.table.any.head(_DOUBTED_ROWS).drop_null().to_pylist()[1:]
        others = (mark for mark in dialect.DELIMITERS if mark != delimiter)
        rivals += (mark for mark in others if texts and all(mark in text[:-1] for text in texts))
    if rivals:
        raise InputError(
            f"{file.shown}: either {delimiter!r} or {rivals[0]!r} may separate its cells; "
            f"{_SET_DELIMITER}"
        )
    return parsed


def _sequence_format(file: TextFile, suffix: str, options: ReadOptions) -> str | None:
    """As lines, a sentence would match by one token, and a sequence only if wrapped alike."""
    if suffix == ".csv":
        return None
    if named := SEQUENCE_SUFFIXES.get(suffix) or options.format:
        return named
    if options.delimiter:
        return None
    if is_fasta(file):
        return "fasta"
    is_numbered = any(map(str.isdecimal, options.names)) and "\t" in file.head
    if is_numbered or _has_named_header(file, options):
        return None
    return "conll" if is_conll(file, may_be_table=suffix in _USUAL_DELIMITERS) else None


def _has_named_header(file: TextFile, options: ReadOptions) -> bool:
    fits = dialect.fitting_delimiters(file, options)
    return any(fit.named and fit.share >= _MOSTLY and fit.even_rows > 1 for fit in fits)


def _names_columns(file: TextFile, options: ReadOptions) -> bool:
    return any(fit.named for fit in dialect.fitting_delimiters(file, options))


def _is_table(file: TextFile, suffix: str, fits: list[dialect.Fit], options: ReadOptions) -> bool:
    if suffix == ".txt" and options.names:  # only when the user's columns call for one
        return any(set(options.names) - {"text"} or fit.named for fit in fits)
    if suffix == ".txt":
        return _has_named_header(file, options)
    first_line = re.split("[\r\n]", file.head, maxsplit=1)[:1]
    return bool(fits or options.header or named_cells(first_line, options))


def grid_of(shown: str, delimiter: str) -> Grid:
    return Grid(shown, "line", f"quote cells that hold {delimiter!r}, or {_SET_DELIMITER}")


def unreadable_row(shown: str, error: csv.Error) -> InputError:
    line, cause = error.args
    if "field limit" in cause:
        return too_long(shown, line)
    return InputError(
        f"{shown}: the row at line {line} has an unbalanced quote; "
        'close it, and write a quote inside a quoted cell as ""'
    )


@dataclass(kw_only=True)
class _ArrowGrid(Grid):
    """Arrow reads the rows below the header for as long as they are regular."""

    file: TextFile
    lines: Callable[[], Iterator[str]]
    delimiter: str
    quoted: bool

    def pieces(
        self, records: Iterator[Record], first: Row, start: Start, width: int = 0
    ) -> list[Frame]:
        top = list(islice(records, 1))
        if not (top and len(top[0][1]) == len(first) and filled(top[0][1])):
            return super().pieces(chain(top, records), first, start)
        parse = partial(parse_delimited, self.delimiter, self.quoted, len(first))
        titles = {str(n): title if start.header else str(n) for n, title in enumerate(first)}
        regular = read_regular(self.file, top[0][0], parse, titles, quoted=self.quoted)
        self.empty_rows = regular.empty_rows
        if not regular.line:
            return regular.frames
        rest = dialect.records(self.lines(), self.delimiter, self.quoted, False, regular.line)
        return regular.frames + super().pieces(rest, first, start, len(first))


def _read_table(file: TextFile, delimiter: str, options: ReadOptions, has_hint: bool) -> Parsed:
    def lines() -> Iterator[str]:
        # An empty line in the hint's place keeps the numbers of the others.
        return chain(["\n"], islice(file.lines(), 1, None)) if has_hint else file.lines()

    shown, padded = file.shown, dialect.is_padded(file.head, delimiter)
    quoted, guessed = delimiter != "\t" or options.quoting == "csv", False
    if delimiter == "\t" and not options.quoting and has_quotes(file):
        quoted, guessed = dialect.tsv_quoting(lines, padded)
    read_as: ReadAs = {"format": "delimited", "delimiter": delimiter, "quoted": quoted}
    grid = grid_of(shown, delimiter)
    if delimiter.isascii() and not padded and not file.most_rows:
        grid = _ArrowGrid(
            shown,
            grid.unit,
            grid.ragged_fix,
            file=file,
            lines=lines,
            delimiter=delimiter,
            quoted=quoted,
        )
    try:
        records = dialect.records(lines(), delimiter, quoted, padded)
        parsed = grid.read(islice(records, file.most_rows), options, read_as)
    except csv.Error as error:
        raise unreadable_row(shown, error) from None
    if guessed and len(parsed.table.columns) == 1 and dialect.quotes_join_lines(lines()):
        raise InputError(
            f"{shown}: a quote that starts a line may enclose the next lines too, or be part of "
            "the text; set --quoting (data.quoting) to csv or none"
        )
    meaning = "marks around a cell" if quoted else "part of the text"
    notes = (f"{shown}: read the quotes that start cells as {meaning}",) * guessed
    return replace(parsed, notes=(*notes, *parsed.notes), guessed_quoting=guessed)
