"""Read a submission from its bytes, as a platform would, and validate it.

The commands, the board and a release all use this one validator.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import write_csv

from splitgate.competition.archives import ArchiveError, first_block, is_packed, unpacked
from splitgate.competition.cells import (
    BRACKETED,
    DECIMAL,
    NOT_SPACED,
    has_other_items,
    matching,
    miss_one,
    numbers_in,
)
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
from splitgate.inputs.cells import as_text
from splitgate.inputs.memory import Source, from_memory, with_index
from splitgate.inputs.storage import takeable
from splitgate.inputs.text import in_batches

_SHOWN, _SEARCHED = 100, 10_000  # rows at fault that are read for examples, and for causes

# What an archive may unpack to: so many bytes, and more for each row and cell of the sample.
_UNPACKED, _UNPACKED_ROW, _UNPACKED_CELL = 16 * 2**20, 1024, 32
_SPARE_LINES = 100_000

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_OTHER_FORMATS = {
    rb"PK\x03\x04|\x1f\x8b": "packed twice",
    rb"PAR1": "Parquet",
    rb"(?s).{257}ustar": "a tar archive",
    rb"BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "not packed with zip or gzip",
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


def chosen_form(
    path: Path, sample: Sample, targets: Sequence[Target]
) -> tuple[Sample, Sequence[Target]]:
    """The sample's form, unless the task has others and the file's header is that of one."""
    if len(targets) != 1 or not targets[0].other_forms:
        return sample, targets
    require_file(path)
    header = [name for name in read_header(path)[0] if not is_index(name) or name in sample.columns]
    if (chosen := targets[0].form_in(header)) is targets[0]:
        return sample, targets
    return replace(sample, columns=(sample.id_column, *chosen.columns)), [chosen]


def read_submission(
    path: Path, sample: Sample, targets: Sequence[Target], *, ordered: bool = False
) -> SubmittedFile:
    """Read a file and list every problem in it."""
    sample, targets = chosen_form(path, sample, targets)
    parsed = parse_submission(path, sample)
    cells = parsed.cells
    if not cells.columns:
        return SubmittedFile((parsed.columns_problem([]),), cells, np.zeros(0, int))
    ids = cells[sample.id_column]
    places, found = _join(ids, sample.ids, ordered)
    numeric = all(target.kind in ("numbers", "numbers above -1") for target in targets)
    found.append(parsed.columns_problem(_first(ids, parsed.overlong), bool(targets) and numeric))
    found += cell_problems(cells, ids, targets, places)
    problems = sorted((p for p in found if p.count), key=lambda p: list(CODES).index(p.code))
    return SubmittedFile(tuple(problems), cells, places)


def sample_notes(sample: Sample, targets: Sequence[Target]) -> list[str]:
    """Say so if the sample holds placeholders, which the flags or the rules do not allow."""
    if sample.cells is None:
        return []
    found = cell_problems(sample.cells, sample.ids, targets, np.arange(len(sample.ids)))
    return [
        f"{sample.origin}: its own cells are only placeholders, and would be refused as {own.code}"
        for own in list(found)[:1]
    ]


def cell_problems(
    cells: Frame, ids: Column, targets: Sequence[Target], places: Indices
) -> Iterator[SubmissionProblem]:
    # Subtasks can share a cell, which still counts once.
    faults: dict[str, dict[tuple[str, ...], Any]] = defaultdict(lambda: defaultdict(bool))
    fixes: dict[str, str | None] = {}
    for fault in _cell_faults(cells, targets, places):
        if fault.rows.any():
            faults[fault.code][fault.columns] |= fault.rows
            fixes[fault.code] = fixes.get(fault.code) or fault.fix
    for code, masks in faults.items():
        count, rows = sum(map(np.count_nonzero, masks.values())), np.any([*masks.values()], axis=0)
        yield problem(code, int(count), _first(ids, rows), fixes[code])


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
    optional = {name for target in targets if target.may_be_empty for name in target.columns}
    yield from (_Fault("empty_cells", (n,), ~filled[n]) for n in filled if n not in optional)
    for target in targets:
        judged = True if target.rows is None else target.rows[places] & (places >= 0)
        present = {name: filled[name] & judged for name in target.columns if name in filled}
        if not target.may_be_empty:  # another subtask may allow it in its own rows
            shared = optional.intersection(present)
            yield from (_Fault("empty_cells", (n,), ~filled[n] & judged) for n in shared)
        if target.kind == "classes":
            for name, rows in present.items():
                wrong = rows & ~cells[name].gather(partial(_is_among, target.classes), bool)
                cause = class_cause(_first(cells[name], wrong, _SEARCHED), target.classes)
                yield _Fault("invalid_classes", (name,), wrong, cause)
        elif target.holds_lists:
            for name, rows in present.items():
                yield from _list_faults(cells[name], name, target, rows)
        elif target.kind == "words":
            for name in present:
                yield _Fault(
                    "not_list", (name,), cells[name].gather(partial(matching, BRACKETED), bool)
                )
        elif target.kind != "text":
            yield from _number_faults(cells, target, present)


def _list_faults(column: Column, name: str, target: Target, rows: Mask) -> Iterator[_Fault]:
    if target.classes:
        wrong = rows & column.gather(partial(has_other_items, target.classes), bool)
        malformed = wrong & column.gather(partial(matching, NOT_SPACED), bool)
        items = {item for cell in _first(column, wrong & ~malformed) for item in cell.split()}
        cause = class_cause(sorted(items.difference(target.classes)), target.classes)
        yield _Fault("invalid_classes", (name,), wrong & ~malformed, cause)
    else:
        malformed = rows & column.gather(partial(matching, NOT_SPACED), bool)
    yield _Fault("not_list", (name,), malformed)
    if target.kind == "lists of numbers":
        numeric = column.gather(partial(matching, rf"^\s*({DECIMAL}(\s+|$))*$"), bool)
        yield _Fault("not_numeric", (name,), rows & ~malformed & ~numeric)


def _is_among(classes: Sequence[str], cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(cells, pa.array(classes, pa.large_string()))


def _number_faults(cells: Frame, target: Target, present: dict[str, Mask]) -> Iterator[_Fault]:
    sound = np.ones(len(cells), bool)
    summed = target.kind == "probabilities" and target.summed and len(target.columns) > 1
    for name, rows in present.items():
        numbers = cells[name].gather(numbers_in, np.float64)
        wrong = rows & np.isnan(numbers)
        yield _Fault("not_numeric", (name,), wrong, number_cause(_first(cells[name], wrong)))
        if target.kind == "numbers above -1":
            fix = "RMSLE needs numbers above -1"
            yield _Fault("not_numeric", (name,), rows & (numbers <= -1), fix)
        if target.kind == "probabilities":
            outside = rows & ((numbers < 0) | (numbers > 1))
            yield _Fault(
                "not_probability", (name,), outside, None if summed else "write numbers from 0 to 1"
            )
            sound &= rows & ~outside
    # A row with a faulty cell has no total, so it is not counted again.
    if summed and len(present) == len(target.columns):
        shares = (cells[name].gather(numbers_in, np.float64) for name in present)
        yield _Fault("not_probability", target.columns, sound & miss_one(shares, len(cells)))


@dataclass(frozen=True)
class ParsedFile:
    cells: Frame  # the sample's columns that were found, as text, with null for an empty cell
    overlong: Mask  # rows with more cells than the header
    faults: int  # of the header, the delimiter or the encoding
    names: tuple[str, ...] = ()  # the columns at fault
    fixes: tuple[str, ...] = ()
    header: Sequence[str] = ()
    delimiter: str = ","
    places: dict[str, int] = field(default_factory=dict)  # of the sample's columns, in the header
    empty_end: bool = False  # whether every line ends with a delimiter, which `header` leaves out

    def columns_problem(
        self, overlong_ids: Sequence[str], numeric: bool = False
    ) -> SubmissionProblem:
        fixes = list(self.fixes)
        if overlong := int(self.overlong.sum()):
            fix = "quote cells with commas"
            if numeric:
                fix = "write numbers with no mark between thousands, and no decimal comma"
            fixes.append(f"{overlong} row(s) have more cells than the header; {fix}")
        examples = [*self.names, *overlong_ids]
        return problem("columns", self.faults + overlong, examples, "; ".join(fixes))


def is_index(name: str) -> bool:
    """Whether pandas would give this name to a DataFrame's index."""
    return bool(re.fullmatch(r"|Unnamed: \d+|index|level_0|__index_level_\d+__", name))


def require_file(path: Path) -> None:
    with reading(path):
        path.stat()
        if not path.is_file():
            raise InputError(f"{path}: is not a file; give the CSV file that is to be submitted")
        path.open("rb").close()


@contextmanager
def submitted(source: Source) -> Iterator[Path]:
    """A submission's file. A table is written as CSV, and so is judged as its file would be."""
    if isinstance(source, str | os.PathLike):
        require_file(Path(source))
        yield Path(source)
        return
    table = takeable(from_memory("submission", with_index(source)))
    for column in table.schema:
        if pa.types.is_nested(column.type):
            raise InputError(
                f"submission: column '{column.name}' holds lists or records; give each value a "
                "column, or join a list's items with spaces"
            )
    with TemporaryDirectory(prefix="splitgate-") as folder:
        path = Path(folder, "submission.csv")
        write_csv(pa.table(list(map(as_text, table.columns)), names=table.column_names), path)
        yield path


@contextmanager
def _records(path: Path, delimiter: str) -> Iterator[Iterator[list[str]]]:
    """Of an archive, only the first ones."""
    with (
        io.BytesIO(first_block(path)) if is_packed(path) else path.open("rb") as source,
        io.TextIOWrapper(source, encoding="utf-8-sig", newline="") as file,
    ):
        yield filter(None, csv.reader(file, delimiter=delimiter, strict=True))


def read_header(path: Path) -> tuple[list[str], str]:
    """The first row and its delimiter, which is a comma if that makes several columns."""
    for delimiter in DELIMITERS:
        with suppress(UnicodeError, csv.Error, ArchiveError), _records(path, delimiter) as records:
            if len(header := next(records, [])) > 1:
                return header, delimiter
    return [], ","


def with_layout(sample: Sample, source: object) -> Sample:
    """Let a file be written as its sample is, as with semicolons or a space after each comma."""
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return sample
    header, delimiter = read_header(Path(source))
    names = [name.strip() for name in (header[:-1] if header[-1:] == [""] else header)]
    if tuple(names) != sample.columns or (tuple(header), delimiter) == (sample.columns, ","):
        return sample
    return replace(sample, layout=(tuple(header), delimiter))


def parse_submission(path: Path, sample: Sample) -> ParsedFile:
    require_file(path)
    rows = len(sample.ids)
    most = _UNPACKED + rows * (_UNPACKED_ROW + _UNPACKED_CELL * len(sample.columns))
    try:
        with unpacked(path, most, 2 * rows + _SPARE_LINES) as plain:
            return _unreadable(plain, sample, None) if is_packed(plain) else _parse(plain, sample)
    except ArchiveError as error:
        return _refused(sample, str(error))


def _parse(path: Path, sample: Sample) -> ParsedFile:
    header, delimiter = read_header(path)
    as_sample = (tuple(header), delimiter) == sample.layout
    # A sample's blank name was read as pandas reads it, and a file may leave it blank too.
    header = [
        f"Unnamed: {at}" if not name and f"Unnamed: {at}" in sample.columns else name
        for at, name in enumerate(header)
    ]
    places, headed = _find_columns(header, sample)
    if tuple(header) != sample.columns and _has_title(path, sample):
        return _unreadable(path, sample, "there are lines above the header; remove them")
    # The last column is read too if it has no name, to tell whether dropping it loses anything.
    trailing = len(header) - 1 not in places.values() and header[-1:] == [""]
    read = places | ({"": len(header) - 1} if trailing else {})
    try:
        if sample.id_column not in places or "\0" in "".join(header):
            return _unreadable(path, sample, None)
        pieces = plain_pieces(path, delimiter, read, len(header)) if headed else None
        overlong = np.zeros(sum(map(len, pieces or ())), bool)
        if not pieces:
            pieces, overlong = _any_pieces(path, delimiter, read, len(header), headed)
    except UnicodeError:
        return _unreadable(path, sample, "the file is not UTF-8; save it as UTF-8")
    except csv.Error:
        return _unreadable(path, sample, "a quote is not closed or not doubled; use a CSV writer")
    names, fixes = _header_faults(header, places, sample, headed)
    if delimiter != ",":
        fixes.insert(0, f"cells are separated by {DELIMITERS[delimiter]}; write commas")
    cells, faults = Frame.joined(pieces), len(names) + (delimiter != ",")
    empty_end = trailing and cells[""].null_count == len(cells)
    if as_sample and empty_end == trailing:
        faults, names, fixes = 0, (), []
        for name in (name for name, at in places.items() if header[at].startswith(" ")):
            cells = cells.with_column(name, cells[name].view(pc.utf8_ltrim_whitespace))
    layout = header[:-1] if empty_end else header, delimiter, places, empty_end
    return ParsedFile(cells.select(places), overlong, faults, names, (*fixes,), *layout)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def _has_title(path: Path, sample: Sample) -> bool:
    return ",".join(sample.columns).encode() in _start(path).splitlines()[1:]


def _unreadable(path: Path, sample: Sample, cause: str | None) -> ParsedFile:
    start = _start(path)
    if other := next((n for mark, n in _OTHER_FORMATS.items() if re.match(mark, start)), None):
        cause = f"the file is {other}; write plain CSV"
    elif b"\0" in start or "\ufffd" in start.decode(errors="replace")[:-1]:
        cause = "the file is not UTF-8; save it as UTF-8"
    elif not cause:
        state = "the first line is not the header" if start.strip() else "the file is empty"
        cause = f"{state}; start with {','.join(sample.columns)}"
    return _refused(sample, cause)


def _refused(sample: Sample, cause: str) -> ParsedFile:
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
