"""Read a submission from its bytes, as a platform would, and validate it.

The commands, the board and a release all use this one validator.
"""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.competition.form import Sample, Target, places_among
from splitgate.competition.problems import (
    CODES,
    SubmissionProblem,
    class_cause,
    id_cause,
    number_cause,
    problem,
    without_slips,
)
from splitgate.competition.references import plain_pieces, text_piece
from splitgate.engine.arrays import Indices, Mask, positions, tally, valid
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal, is_first
from splitgate.errors import InputError, reading
from splitgate.inputs.text import in_batches

_DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_LARGEST = 1e100  # past this, a sum of squares could overflow
_ROUNDING = 0.01 + 1e-9  # that a row of probabilities may be off by
_SHOWN, _SEARCHED = 100, 10_000  # rows at fault that are read for examples, and for causes

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"PAR1": "Parquet",
    b"\x1f\x8b": "gzip",
}


@dataclass(frozen=True)
class SubmittedFile:
    problems: tuple[SubmissionProblem, ...]
    cells: Frame
    places: Indices  # each row's place in the sample

    def in_order(self) -> pa.Table:
        """The cells of a valid file, joined by id to the sample's rows."""
        rows = np.empty(len(self.places), np.int64)
        rows[self.places] = np.arange(len(rows))
        return self.cells.load().take(rows)


@dataclass(frozen=True)
class _Fault:
    code: str
    columns: tuple[str, ...]
    rows: Mask
    fix: str | None = None


def numbers_in(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    """NaN for a cell that is not a finite decimal number."""
    try:
        cast = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
        cast = pc.if_else(pc.match_substring_regex(cells, _DECIMAL), cells, None).cast(pa.float64())
    numbers = np.asarray(cast)
    return np.where(np.abs(numbers) <= _LARGEST, numbers, np.nan)


def read_submission(
    path: Path, sample: Sample, targets: Sequence[Target], *, ordered: bool = False
) -> SubmittedFile:
    """Read a file and list every problem in it."""
    parsed = parse_submission(path, sample)
    cells = parsed.cells
    if not cells.columns:
        return SubmittedFile((parsed.columns_problem([]),), cells, np.zeros(0, int))
    ids = cells[sample.id_column]
    places, found = _join(ids, sample.ids, ordered)
    found.append(parsed.columns_problem(_first(ids, parsed.overlong)))

    # Subtasks can share a cell, which still counts once.
    faults: dict[str, dict[tuple[str, ...], Any]] = defaultdict(lambda: defaultdict(bool))
    fixes: dict[str, str | None] = {}
    for fault in _cell_faults(cells, targets, places):
        if fault.rows.any():
            faults[fault.code][fault.columns] |= fault.rows
            fixes[fault.code] = fixes.get(fault.code) or fault.fix
    for code, masks in faults.items():
        count, rows = sum(map(np.count_nonzero, masks.values())), np.any([*masks.values()], axis=0)
        found.append(problem(code, int(count), _first(ids, rows), fixes[code]))
    problems = sorted((p for p in found if p.count), key=lambda p: list(CODES).index(p.code))
    return SubmittedFile(tuple(problems), cells, places)


def _first(column: Column, rows: Mask, most: int = _SHOWN) -> list[str]:
    return [cell for cell in column.take(positions(rows)[:most]).to_pylist() if cell is not None]


def _join(ids: Column, wanted: Column, ordered: bool) -> tuple[Indices, list[SubmissionProblem]]:
    """Each row's place among the wanted ids, or -1, and what is wrong with the ids."""
    size, places, named = len(wanted), places_among(ids, wanted), ids.gather(valid, bool)
    uses, foreign = tally(places, size), named & (places < 0)
    missing, unknown = uses == 0, foreign.copy()
    unknown[foreign] = is_first(first_equal(ids.filter(foreign)))
    repeats = int(named.sum() - (~missing).sum() - unknown.sum())
    strangers, absent = _first(ids, unknown, _SEARCHED), _first(wanted, missing, _SEARCHED)
    cause = id_cause(strangers, absent) if strangers else None
    counted = f"the file has {len(ids)} row(s) and the sample {size}; {CODES['row_count']}"
    found = [
        problem("row_count", abs(len(ids) - size), (), counted),
        problem("missing_ids", int(missing.sum()), absent, cause),
        problem("unknown_ids", int(unknown.sum()), strangers, cause),
    ]
    if repeats:
        repeated = np.where(places < 0, foreign & ~unknown, uses[places] > 1)
        found.append(problem("duplicate_ids", repeats, _first(ids, repeated)))
    elif ordered and not absent and not strangers:
        astray = named.copy()
        astray[named] = places[named] != np.arange(size)
        found.append(problem("id_order", int(astray.sum()), _first(ids, astray)))
    return places, found


def _cell_faults(cells: Frame, targets: Sequence[Target], places: Indices) -> Iterator[_Fault]:
    filled = {name: column.gather(valid, bool) for name, column in cells.columns.items()}
    yield from (_Fault("empty_cells", (name,), ~rows) for name, rows in filled.items())
    for target in targets:
        judged = True if target.rows is None else target.rows[places] & (places >= 0)
        present = {name: filled[name] & judged for name in target.columns if name in filled}
        if target.kind != "classes":
            yield from _number_faults(cells, target, present)
            continue
        for name, rows in present.items():
            wrong = rows & ~cells[name].gather(partial(_is_among, target.classes), bool)
            cause = class_cause(_first(cells[name], wrong, _SEARCHED), target.classes)
            yield _Fault("invalid_classes", (name,), wrong, cause)


def _is_among(classes: Sequence[str], cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(cells, pa.array(classes, pa.large_string()))


def _number_faults(cells: Frame, target: Target, present: dict[str, Mask]) -> Iterator[_Fault]:
    total = np.zeros(len(cells) if target.kind == "probabilities" else 0)
    for name, rows in present.items():
        numbers = cells[name].gather(numbers_in, np.float64)
        wrong = rows & np.isnan(numbers)
        yield _Fault("not_numeric", (name,), wrong, number_cause(_first(cells[name], wrong)))
        if target.kind == "numbers above -1":
            fix = "RMSLE needs numbers above -1"
            yield _Fault("not_numeric", (name,), rows & (numbers <= -1), fix)
        if target.kind == "probabilities":
            outside = rows & ((numbers < 0) | (numbers > 1))
            yield _Fault("not_probability", (name,), outside)
            total += np.where(rows & ~outside, numbers, np.nan)
    # A row with a faulty cell has no total, so it is not counted again.
    if target.kind == "probabilities" and len(present) == len(target.columns) > 1:
        yield _Fault("not_probability", target.columns, np.abs(total - 1) > _ROUNDING)


@dataclass(frozen=True)
class ParsedFile:
    cells: Frame  # the sample's columns that were found, as text, with null for an empty cell
    overlong: Mask  # rows with more cells than the header
    faults: int  # of the header, the delimiter or the encoding
    names: tuple[str, ...] = ()  # the columns at fault
    fixes: tuple[str, ...] = ()

    def columns_problem(self, overlong_ids: Sequence[str]) -> SubmissionProblem:
        fixes = list(self.fixes)
        if overlong := int(self.overlong.sum()):
            fixes.append(
                f"{overlong} row(s) have more cells than the header; quote cells with commas"
            )
        examples = [*self.names, *overlong_ids]
        return problem("columns", self.faults + overlong, examples, "; ".join(fixes))


def is_index(name: str) -> bool:
    """Whether pandas would give this name to a DataFrame's index."""
    return bool(re.fullmatch(r"|Unnamed: \d+|index|level_0", name))


def require_file(path: Path) -> None:
    with reading(path):
        path.stat()
        if not path.is_file():
            raise InputError(f"{path}: is not a file; give the CSV file that is to be submitted")
        path.open("rb").close()


@contextmanager
def _records(path: Path, delimiter: str) -> Iterator[Iterator[list[str]]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield filter(None, csv.reader(file, delimiter=delimiter, strict=True))


def read_header(path: Path) -> tuple[list[str], str]:
    """The first row and its delimiter, which is a comma if that makes several columns."""
    for delimiter in _DELIMITERS:
        with suppress(UnicodeError, csv.Error), _records(path, delimiter) as records:
            if len(header := next(records, [])) > 1:
                return header, delimiter
    return [], ","


def parse_submission(path: Path, sample: Sample) -> ParsedFile:
    require_file(path)
    header, delimiter = read_header(path)
    # A sample's blank name was read as pandas reads it, and a file may leave it blank too.
    header = [
        f"Unnamed: {at}" if not name and f"Unnamed: {at}" in sample.columns else name
        for at, name in enumerate(header)
    ]
    places, headed = _find_columns(header, sample)
    if tuple(header) != sample.columns and _has_title(path, sample):
        return _unreadable(path, sample, "there are lines above the header; remove them")
    try:
        if sample.id_column not in places or "\0" in "".join(header):
            return _unreadable(path, sample, None)
        pieces = plain_pieces(path, delimiter, places, len(header)) if headed else None
        overlong = np.zeros(sum(map(len, pieces or ())), bool)
        if not pieces:
            pieces, overlong = _any_pieces(path, delimiter, places, len(header), headed)
    except UnicodeError:
        return _unreadable(path, sample, "the file is not UTF-8; save it as UTF-8")
    except csv.Error:
        return _unreadable(path, sample, "a quote is not closed or not doubled; use a CSV writer")
    names, fixes = _header_faults(header, places, sample, headed)
    if delimiter != ",":
        fixes.insert(0, f"cells are separated by {_DELIMITERS[delimiter]}; write commas")
    return ParsedFile(
        Frame.joined(pieces), overlong, len(names) + (delimiter != ","), names, (*fixes,)
    )


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def _has_title(path: Path, sample: Sample) -> bool:
    return ",".join(sample.columns).encode() in _start(path).splitlines()[1:]


def _unreadable(path: Path, sample: Sample, cause: str | None) -> ParsedFile:
    start = _start(path)
    if other := next((n for mark, n in _OTHER_FORMATS.items() if start.startswith(mark)), None):
        cause = f"the file is {other}; write plain CSV"
    elif b"\0" in start or "\ufffd" in start.decode(errors="replace")[:-1]:
        cause = "the file is not UTF-8; save it as UTF-8"
    elif not cause:
        state = "the first line is not the header" if start.strip() else "the file is empty"
        cause = f"{state}; start with {','.join(sample.columns)}"
    return ParsedFile(Frame({}), np.zeros(0, bool), len(sample.columns), sample.columns, (cause,))


def _find_columns(header: Sequence[str], sample: Sample) -> tuple[dict[str, int], bool]:
    """Where each of the sample's columns is, and whether the first row is a header at all."""
    places = {name: header.index(name) for name in sample.columns if name in header}
    for name in sample.columns:
        near = (at for at, cell in enumerate(header) if without_slips(cell) == without_slips(name))
        if name not in places and (at := next(near, -1)) not in (-1, *places.values()):
            places[name] = at
    named = bool(places)
    lacking = [name for name in sample.columns if name not in places]
    spare = [at for at in range(len(header)) if at not in places.values()]
    if len(spare) > len(lacking):
        spare = [at for at in spare if not is_index(header[at])]
    if len(spare) == len(lacking):
        places |= zip(lacking, spare, strict=True)
    if named or sample.id_column not in places:
        return places, True
    return places, sample.ids.first(partial(pc.equal, header[places[sample.id_column]])) is None


def _header_faults(
    header: Sequence[str], places: dict[str, int], sample: Sample, headed: bool
) -> tuple[tuple[str, ...], list[str]]:
    if tuple(header) == sample.columns:
        return (), []
    wanted = f"start with {','.join(sample.columns)}"
    if not headed:
        return sample.columns, [f"there is no header; {wanted}"]
    extra = [cell for at, cell in enumerate(header) if at not in places.values()]
    wrong = [name for name in sample.columns if name not in header]
    indexes = [cell for cell in extra if is_index(cell)] if is_index(header[0]) else []
    fixes = ["the DataFrame's index was written; use to_csv(..., index=False)"] if indexes else []
    if not extra and not wrong:
        return sample.columns, [f"the columns are in another order; {wanted}"]
    if not header[-1]:
        fixes.append("lines end with a delimiter; remove it")
    elif wrong or extra != indexes:
        fixes.append(f"the header is not the sample's; {wanted}")
    return (*wrong, *extra), fixes


def _any_pieces(
    path: Path, delimiter: str, places: dict[str, int], width: int, headed: bool
) -> tuple[list[Frame], Mask]:
    def piece(batch: list[list[str]]) -> Frame:
        cells = {n: [row[at] if at < len(row) else "" for row in batch] for n, at in places.items()}
        return text_piece(
            {name: pa.array(texts, pa.large_string()) for name, texts in cells.items()}
        )

    pieces, overlong = [piece([])], [np.zeros(0, bool)]
    with _records(path, delimiter) as records:
        if headed:
            next(records)
        for batch in in_batches(records, lambda row: (len(row[0]), len(row))):
            pieces.append(piece(batch))
            overlong.append(np.array([len(row) > width for row in batch]))
    return pieces, np.concatenate(overlong)
