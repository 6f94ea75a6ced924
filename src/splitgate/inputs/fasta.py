"""Read FASTA: a line that starts with `>`, and then a sequence on any number of lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.grid import text_column
from splitgate.inputs.input import MOST_CHARACTERS, Parsed
from splitgate.inputs.text import TextFile, in_batches

_JUDGED_LINES, _MOSTLY = 1000, 0.8
_COLUMNS = ("id", "description", "sequence")
_START = re.compile(r"\s*([;#].*[\r\n]\s*)*+>")
# GenBank numbers the lines, and puts a space after every ten residues.
_RESIDUES = re.compile(r"(\d+ +)?([A-Za-z*.-]{10} )*[A-Za-z*.-]+")
_POSITION = re.compile(r"^\d+ +(?=[A-Za-z])")


def is_fasta(file: TextFile) -> bool:
    """By its content. A quoted e-mail also starts with `>`, but goes on with words."""
    if not _START.match(file.head):
        return False
    lines = (line[0].strip() for line in re.finditer(r"[^\r\n]+", file.head))
    body = [line for line in islice(filter(None, lines), _JUDGED_LINES) if line[0] not in ">;#"]
    return sum(bool(_RESIDUES.fullmatch(line)) for line in body) > _MOSTLY * len(body)


def read_fasta(file: TextFile) -> Parsed:
    """A row for each record."""
    records = islice(_records(file), file.most_rows)
    batches = in_batches(records, lambda record: (sum(map(len, record)), len(record)))
    frames = [Frame.whole(_table(batch)) for batch in batches]
    return Parsed(Frame.joined(frames or [Frame.whole(_table([]))]), {"format": "fasta"})


def _table(records: list[tuple[str, str, str]]) -> pa.Table:
    return pa.table({name: text_column([r[n] for r in records]) for n, name in enumerate(_COLUMNS)})


def _records(file: TextFile) -> Iterator[tuple[str, str, str]]:
    title, held, size, start = "", list[str](), 0, 0
    for number, line in enumerate(file.lines(), 1):
        line = line.lstrip("\ufeff").strip()  # joined files keep their byte order marks
        if not line or line[0] in ";#":
            continue
        # A title follows residues where joined files lacked their last line end.
        residues, mark, next_title = line.partition(">")
        if residues and not start:
            raise InputError(
                f"{file.shown}: line {number} comes before any line that starts with '>', so "
                "this is not FASTA; give each sequence such a line"
            )
        held.append("".join(_POSITION.sub("", residues).split()))
        if (size := size + len(residues)) >= MOST_CHARACTERS:
            raise InputError(
                f"{file.shown}: the sequence at line {start} is over the limit of "
                f"{MOST_CHARACTERS:,} characters; cut it into the pieces that a model sees"
            )
        if mark:
            if start:
                yield _record(title, held)
            title, held, size, start = next_title, [], 0, number
    if start:
        yield _record(title, held)


def _record(title: str, lines: list[str]) -> tuple[str, str, str]:
    name, description, *_ = *title.split(maxsplit=1), "", ""
    return name, description, "".join(lines)
