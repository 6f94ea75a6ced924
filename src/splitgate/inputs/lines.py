"""Read plain text, one row a line, unless the lines hold marks that would hide a match."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.grid import text_column
from splitgate.inputs.input import MOST_CHARACTERS, NO_DELIMITER, Parsed, ReadOptions, too_long
from splitgate.inputs.text import TextFile, in_batches

_JUDGED_LINES, _MOSTLY = 1000, 0.8
_SETTLE = (
    f"set the delimiter (--delimiter, data.delimiter), to {NO_DELIMITER} if each line is one text"
)
FASTTEXT_LABELS = re.compile(r"^\s*(__label__\S+\s*)+|(\s+__label__\S+)+\s*$")
_QUOTED = re.compile(r'"([^"]|"")*+"')
_NUMBER = r"-?[0-9]+(\.[0-9]+)?"
# Prose has a space after a comma or a semicolon, unless it stands inside a number.
_FIELDS = {
    "|": re.compile(r"\|"),
    ";": re.compile(rf"^\S+;\S|;\S+$|^{_NUMBER}; |; {_NUMBER}$"),
    ",": re.compile(rf"^\S+,[^\s\"']|,(?!\d{{3}}\W*$)[^\s,]+$|^{_NUMBER}, |, {_NUMBER}$"),
}


def read_lines(file: TextFile, options: ReadOptions, *, prose: bool) -> Parsed:
    """With `prose`, as in a translation, only tabs can be a sign of cells."""
    settled = options.delimiter == NO_DELIMITER
    if not settled:
        _require_no_cells(file, prose)
    frames, rows = [], 0
    for batch in in_batches(islice(_lines(file), file.most_rows), lambda line: (len(line), 1)):
        if not (settled or prose) and "\r" in "".join(batch):
            number = rows + 1 + next(n for n, line in enumerate(batch) if "\r" in line)
            raise InputError(
                f"{file.shown}: line {number} holds a lone carriage return, which may end a row; "
                f"give the lines one kind of end, or set the delimiter (--delimiter, "
                f"data.delimiter) to {NO_DELIMITER} if it is part of the text"
            )
        rows += len(batch)
        frames.append(Frame.whole(pa.table({"text": text_column(batch)})))
    table = Frame.joined(frames or [Frame.whole(pa.table({"text": text_column([])}))])
    return Parsed(table, {"format": "lines"})


def _lines(file: TextFile) -> Iterator[str]:
    """Without their ends. A carriage return alone ends a line only if no line feed does."""
    ends, held, size, count = "\n" if "\n" in file.head else "\r\n", list[str](), 0, 0
    for line in file.lines():
        if line[-1] in ends:
            yield ("".join([*held, line]) if held else line).strip("\r\n")
            held, size, count = [], 0, count + 1
        else:
            held.append(line)
            if (size := size + len(line)) >= MOST_CHARACTERS:
                raise too_long(file.shown, count + 1)
    if held:
        yield "".join(held).strip("\r\n")


def _first_lines(file: TextFile) -> list[str]:
    lines = (line[0].strip() for line in re.finditer(r"[^\r\n]+", file.head))
    return list(islice(filter(None, lines), _JUDGED_LINES))


def _require_no_cells(file: TextFile, prose: bool) -> None:
    lines = _first_lines(file)
    marks = ["\t"] if 2 * sum("\t" in line for line in lines) > len(lines) else []
    for mark, fields in () if prose else _FIELDS.items():
        if sum(bool(fields.search(line[:200] + line[200:][-200:])) for line in lines) > max(
            1, _MOSTLY * len(lines)
        ):
            marks.append(mark)
    if marks:
        raise InputError(f"{file.shown}: its lines may be cells divided by {marks[0]!r}; {_SETTLE}")
    if not prose and _are_quoted(lines):
        raise InputError(f"{file.shown}: its lines are quoted as the cells of a CSV are; {_SETTLE}")


def _are_quoted(lines: list[str]) -> bool:
    """A CSV writer quotes every line, or just those that hold a comma or a quote."""
    kinds = Counter(
        (
            quoted := bool(_QUOTED.fullmatch(line)),
            bool(re.search('[,"]', line[1:-1] if quoted else line)),
        )
        for line in lines
    )
    if not kinds[False, True] and not kinds[False, False]:
        return bool(lines)
    return bool(kinds[True, True]) and not kinds[False, True] and not kinds[True, False]


def is_fasttext(file: TextFile) -> bool:
    if "__label__" not in file.head:
        return False
    lines = _first_lines(file)
    return 2 * sum(bool(FASTTEXT_LABELS.search(line)) for line in lines) > len(lines)


def read_fasttext(file: TextFile, options: ReadOptions) -> Parsed:
    """As the columns `label` and `text`. A line's labels are joined by spaces."""
    if options.names and "label" not in options.names:
        raise InputError(
            f"{file.shown}: its lines hold fastText's __label__ marks, which would hide matches; "
            "to read them as a column, add --label label (columns.label), or else set the "
            f"delimiter (--delimiter, data.delimiter) to {NO_DELIMITER}"
        )
    frames = []
    for batch in in_batches(islice(_lines(file), file.most_rows), lambda line: (len(line), 2)):
        marks = (" ".join(m[0] for m in FASTTEXT_LABELS.finditer(line)) for line in batch)
        labels = [" ".join(mark.replace("__label__", "").split()) for mark in marks]
        texts = [FASTTEXT_LABELS.sub("", line) for line in batch]
        columns = {"label": text_column(labels), "text": text_column(texts)}
        frames.append(Frame.whole(pa.table(columns)))
    return Parsed(Frame.joined(frames), {"format": "fasttext"}, frozenset({"label"}))
