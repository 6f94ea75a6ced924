"""Write a submission file, and check one from its bytes as a platform would."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from splitgate._errors import InputError
from splitgate.tables._cells import as_text
from splitgate.tables._input import Input

_EXAMPLES = 5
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
    ids: tuple[str, ...]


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
    ids = as_text(found.table[name]).to_pylist()
    if None in ids or len(set(ids)) < len(ids):
        raise InputError(f"{found.origin}: column '{name}' must give each id once, with no blanks")
    return Sample(tuple(names), name, tuple(ids))


def write_submission(path: Path, sample: Sample, rows: Iterable[tuple[str, object]]) -> None:
    """Write (id, prediction) pairs in the sample's order; unknown ids go last."""
    position = {name: i for i, name in enumerate(sample.ids)}
    ordered = sorted(rows, key=lambda row: position.get(row[0], len(position)))
    with path.open("w", encoding="utf-8", newline="") as file:
        # The writer quotes only the line breaks that it uses itself.
        has_return = any("\r" in f"{name}{value}" for name, value in ordered)
        writer = csv.writer(file, lineterminator="\r\n" if has_return else "\n")
        writer.writerow(sample.columns)
        id_first = sample.columns[0] == sample.id_column
        writer.writerows(row if id_first else row[::-1] for row in ordered)


def check_submission(path: Path, sample: Sample, classes: Collection[str] | None) -> list[Problem]:
    """List every problem. With `classes` of None, predictions must be numbers."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        header, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))
    except (ValueError, csv.Error):
        return [Problem("columns", len(sample.columns), sample.columns)]
    if tuple(header) != sample.columns:
        wrong = sorted(set(header).symmetric_difference(sample.columns)) or header
        return [_problem("columns", wrong)]
    at = header.index(sample.id_column)
    pairs = [(cells[at], cells[1 - at]) for cells in ([*row, ""] for row in rows)]
    ids = Counter(name for name, _ in pairs if name.strip())
    expected = set(sample.ids)
    filled = [(name, value) for name, value in pairs if value.strip()]
    found = {
        "columns": [row[at] for row in rows if len(row) > len(header)],
        "duplicate_ids": [name for name, count in ids.items() for _ in range(count - 1)],
        "missing_ids": [name for name in sample.ids if name not in ids],
        "unknown_ids": [name for name in ids if name not in expected],
        "empty_cells": [pair[0] for pair in pairs for cell in pair if not cell.strip()],
    }
    if classes is None:
        found["not_numeric"] = [name for name, value in filled if not _is_number(value)]
    else:
        found["invalid_classes"] = [name for name, value in filled if value not in classes]
    problems = [_problem(code, names) for code, names in found.items() if names]
    if len(rows) != len(sample.ids):
        problems.insert(0, Problem("row_count", abs(len(rows) - len(sample.ids)), ()))
    return problems


def _problem(code: str, names: Sequence[str]) -> Problem:
    return Problem(code, len(names), tuple(dict.fromkeys(names))[:_EXAMPLES])


def _is_number(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text.strip())) and isfinite(float(text))
