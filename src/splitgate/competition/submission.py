"""The one validator of submissions, behind the commands, the board and the release flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.competition.form import Sample, Target, places_among
from splitgate.competition.parsing import parse_submission
from splitgate.competition.problems import (
    CODES,
    Problem,
    class_cause,
    id_cause,
    number_cause,
    problem,
)
from splitgate.engine.arrays import Indices, Mask, positions, tally, valid
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal, is_first

_DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_LARGEST = 1e100  # past this, a sum of squares could overflow
_ROUNDING = 0.01 + 1e-9  # that a row of probabilities may be off by
_SHOWN, _SEARCHED = 100, 10_000  # rows at fault that are read for examples, and for causes


@dataclass(frozen=True)
class Submission:
    problems: tuple[Problem, ...]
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
) -> Submission:
    """Read a file and list every problem in it."""
    parsed = parse_submission(path, sample)
    cells = parsed.cells
    if not cells.columns:
        return Submission((parsed.columns_problem([]),), cells, np.zeros(0, int))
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
    return Submission(tuple(problems), cells, places)


def _first(column: Column, rows: Mask, most: int = _SHOWN) -> list[str]:
    return [cell for cell in column.take(positions(rows)[:most]).to_pylist() if cell is not None]


def _join(ids: Column, wanted: Column, ordered: bool) -> tuple[Indices, list[Problem]]:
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
