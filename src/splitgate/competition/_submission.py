"""Write a submission file, and check one from its bytes as a platform would."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine._arrays import Mask, positions, valid
from splitgate.engine._column import Column
from splitgate.engine._frame import Frame
from splitgate.engine._twins import first_equal, is_first, join_equal
from splitgate.tables._cells import any_match, as_text
from splitgate.tables._input import Input
from splitgate.tables._text import in_batches

_EXAMPLES = 5
_CELL_FAULTS = ("extra", "empty", "invalid")
_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Each kind of problem, with its cause or its fix.
CODES = {
    "columns": "write a comma-separated UTF-8 file with the sample's header and no index",
    "row_count": "write one row for each id of the sample",
    "duplicate_ids": "give each id once",
    "missing_ids": "the sample has these ids and the file does not",
    "unknown_ids": "the file has these ids and the sample does not",
    "empty_cells": "fill every cell",
    "invalid_classes": "spell each class exactly as in train",
    "not_numeric": "write finite numbers",
}


@dataclass(frozen=True)
class Sample:
    """What a valid file looks like. Ids are text."""

    columns: tuple[str, ...]
    id_column: str
    ids: Column


@dataclass(frozen=True)
class Problem:
    code: str
    count: int
    examples: tuple[str, ...]  # ids, or column names

    def __str__(self) -> str:
        examples = f" (such as {', '.join(self.examples)})" if self.examples else ""
        return f"{self.code}: {self.count}{examples}; {CODES[self.code]}"


def sample_from(found: Input, id_column: str | None, label: str | None) -> Sample:
    names = found.table.column_names
    if len(names) != 2:
        raise InputError(
            f"{found.origin}: a sample needs two columns, an id and a prediction, "
            f"but this has {len(names)}"
        )
    name = id_column if id_column and id_column in names else names[names[0] == label]
    ids = found.table[name].view(as_text)
    if not is_first(first_equal(ids)).all():
        raise InputError(f"{found.origin}: column '{name}' must give each id once, with no blanks")
    return Sample(tuple(names), name, ids)


def write_submission(
    path: Path, sample: Sample, ids: Column, predicted: np.ndarray, classes: Sequence[str]
) -> None:
    """Write each id with its prediction, in the sample's order; ids that it lacks go last."""
    # The writer quotes only the line breaks that it uses itself.
    has_return = any_match(ids, "\r") or any("\r" in name for name in classes)
    known, rows = join_equal(ids, sample.ids)
    ordered = Column.joined([sample.ids.filter(rows >= 0), ids.filter(~known)])
    rows = np.concatenate([rows[rows >= 0], positions(~known)])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\r\n" if has_return else "\n")
        writer.writerow(sample.columns)
        order = 1 if sample.columns[0] == sample.id_column else -1
        for span, chunk in zip(ordered.spans, ordered.chunks(), strict=True):
            values = predicted[rows[span]].tolist()
            cells = [chunk.to_pylist(), [classes[code] for code in values] if classes else values]
            writer.writerows(zip(*cells[::order], strict=True))


def check_submission(path: Path, sample: Sample, classes: Collection[str] | None) -> list[Problem]:
    """List every problem. With `classes` of None, predictions must be numbers."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = filter(None, csv.reader(file, strict=True))
            if tuple(header := next(rows)) != sample.columns:
                wrong = sorted(set(header).symmetric_difference(sample.columns)) or header
                return [Problem("columns", len(wrong), tuple(dict.fromkeys(wrong))[:_EXAMPLES])]
            table = _inspect(rows, header.index(sample.id_column), classes)
    except (ValueError, StopIteration, csv.Error):
        return [Problem("columns", len(sample.columns), sample.columns)]
    ids, faults = table["id"], {n: table[n].gather(np.asarray, np.int8) for n in _CELL_FAULTS}
    named, first = ids.gather(valid, bool), is_first(first_equal(ids))
    expected, partners = join_equal(ids, sample.ids)
    found = [
        _problem("columns", ids, faults["extra"]),
        _problem("duplicate_ids", ids, named & ~first),
        _problem("missing_ids", sample.ids, partners < 0),
        _problem("unknown_ids", ids, first & ~expected),
        _problem("empty_cells", ids, faults["empty"]),
        _problem("not_numeric" if classes is None else "invalid_classes", ids, faults["invalid"]),
    ]
    found.insert(0, Problem("row_count", abs(len(ids) - len(sample.ids)), ()))
    return [problem for problem in found if problem.count]


def _inspect(rows: Iterator[list[str]], at: int, classes: Collection[str] | None) -> Frame:
    """Each row's id, and how many of each of the _CELL_FAULTS it has."""
    fits = _is_number if classes is None else classes.__contains__

    def piece(batch: list[list[str]]) -> Frame:
        cells = [row if len(row) > 1 else [*row, ""] for row in batch]
        ids, values = ([row[i] if row[i].strip() else None for row in cells] for i in (at, 1 - at))
        faults: list[list[Any]] = [
            [len(row) > 2 for row in cells],
            [(name is None) + (value is None) for name, value in zip(ids, values, strict=True)],
            [value is not None and not fits(value) for value in values],
        ]
        columns = {name: np.array(f, np.int8) for name, f in zip(_CELL_FAULTS, faults, strict=True)}
        return Frame.whole(pa.table({"id": pa.array(ids, pa.large_string()), **columns}))

    batches = in_batches(rows, lambda row: (len(row[0]), len(row)))
    return Frame.joined(list(map(piece, batches)) or [piece([])])


def _problem(code: str, ids: Column, counts: Mask | np.ndarray) -> Problem:
    names = ids.take(positions(counts > 0)[: _EXAMPLES * 100]).to_pylist()
    examples = tuple(dict.fromkeys(name or "" for name in names))[:_EXAMPLES]
    return Problem(code, int(counts.sum(dtype=np.int64)), examples)


def _is_number(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text.strip())) and isfinite(float(text))
