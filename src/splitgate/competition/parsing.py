"""Read a submission from its bytes, as a platform would.

Nothing is forgiven. But where a fault of form has a plain meaning, the rest of the file is read
in spite of it, so that every problem can be listed at once.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.form import Sample
from splitgate.competition.plain_csv import plain_pieces, text_piece
from splitgate.competition.problems import Problem, problem, without_slips
from splitgate.engine.arrays import Mask
from splitgate.engine.frame import Frame
from splitgate.errors import InputError, reading
from splitgate.inputs.text import in_batches

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"PAR1": "Parquet",
    b"\x1f\x8b": "gzip",
}


@dataclass(frozen=True)
class Parsed:
    cells: Frame  # the sample's columns that were found, as text, with null for an empty cell
    overlong: Mask  # rows with more cells than the header
    faults: int  # of the header, the delimiter or the encoding
    names: tuple[str, ...] = ()  # the columns at fault
    fixes: tuple[str, ...] = ()

    def columns_problem(self, overlong_ids: Sequence[str]) -> Problem:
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


def parse_submission(path: Path, sample: Sample) -> Parsed:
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
    return Parsed(Frame.joined(pieces), overlong, len(names) + (delimiter != ","), names, (*fixes,))


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def _has_title(path: Path, sample: Sample) -> bool:
    return ",".join(sample.columns).encode() in _start(path).splitlines()[1:]


def _unreadable(path: Path, sample: Sample, cause: str | None) -> Parsed:
    start = _start(path)
    if other := next((n for mark, n in _OTHER_FORMATS.items() if start.startswith(mark)), None):
        cause = f"the file is {other}; write plain CSV"
    elif b"\0" in start or "\ufffd" in start.decode(errors="replace")[:-1]:
        cause = "the file is not UTF-8; save it as UTF-8"
    elif not cause:
        state = "the first line is not the header" if start.strip() else "the file is empty"
        cause = f"{state}; start with {','.join(sample.columns)}"
    return Parsed(Frame({}), np.zeros(0, bool), len(sample.columns), sample.columns, (cause,))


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
