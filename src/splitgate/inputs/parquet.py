"""Open Parquet as pieces that are decoded when read, so that a file need not fit in memory."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.engine.arrays import one_array
from splitgate.engine.frame import Column, Frame, rows_per_piece
from splitgate.engine.pieces import Piece
from splitgate.engine.runtime import current
from splitgate.errors import InputError, reading
from splitgate.inputs.cells import is_text
from splitgate.inputs.expansion import Expansion, require_modest_parquet
from splitgate.inputs.files import FoundFile, Request, Stamp, require_unchanged
from splitgate.inputs.input import Parsed
from splitgate.inputs.paths import column_of
from splitgate.inputs.spelling import gist
from splitgate.inputs.storage import class_names_of, require_readable, takeable

_PIECES_PER_RUN = 4
_PROBED_ROWS = 64
_INT96_ROWS = 2**14
_LAST_MILLISECOND = 2**63 // 10**6 - 1  # that nanoseconds reach, before or after 1970
_IDLE_FILES = 4  # enough to read one column of each split in turn
_CODE_BYTES = 3  # a value; a column that is stored in less must be mostly codes


@contextmanager
def decoding(file: FoundFile) -> Iterator[None]:
    with reading(file.shown):
        try:
            yield
        except (pa.ArrowException, OSError, StopIteration, UnicodeError) as error:
            if getattr(error, "errno", None):
                raise  # the disk's fault, not the file's
            raise InputError(
                f"{file.shown}: is not readable as Parquet; it is cut short, damaged or in "
                "another format, so write it again"
            ) from None


def parquet_file(file: FoundFile, coded: list[str] | None = None, unit: str = "ns") -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        # Arrow has a buffer for each column, and so needs none that they would all share.
        file.open(1) if file.remote else file.path,
        buffer_size=2**20 if file.remote else 2**16,
        pre_buffer=False,
        read_dictionary=coded,
        coerce_int96_timestamp_unit=unit,
    )


@dataclass
class _Cursor:
    batches: Iterator[pa.RecordBatch]
    expansion: Expansion  # for repeats that neither the footer nor a dictionary showed
    number: int = -1
    cells: pa.Array | None = None
    ahead: list[pa.Array] = field(default_factory=list)


class _Idle(threading.local):
    """The files that a thread last read. To open a wide one for each column would be quadratic."""

    def __init__(self) -> None:
        self.files: WeakKeyDictionary[_Run, Any] = WeakKeyDictionary()

    def keep(self, run: _Run, parquet: Any) -> None:
        self.files[run] = parquet
        for old in list(self.files)[:-_IDLE_FILES]:
            del self.files[old]


_idle = _Idle()


@dataclass(eq=False)
class _Run:
    """Some row groups. Parquet cannot seek inside one, so each thread keeps its place."""

    file: FoundFile
    stamp: Stamp
    groups: list[int]
    rows: int
    step: int
    coded: list[str]
    micro: list[str]  # the INT96 columns that are read in microseconds
    places: dict[int, tuple[Any, dict[str, _Cursor]]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Run, (
            self.file,
            self.stamp,
            self.groups,
            self.rows,
            self.step,
            self.coded,
            self.micro,
        )

    def read(self, name: str, number: int) -> pa.Array:
        thread = threading.get_ident()
        try:
            with decoding(self.file):
                parquet, cursors = self.places.get(thread) or (
                    _idle.files.pop(self, None) or parquet_file(self.file, self.coded),
                    {},
                )
                self.places[thread] = parquet, cursors
                if name not in cursors or cursors[name].number > number:
                    options = {"row_groups": self.groups, "columns": [name], "use_threads": False}
                    source = parquet_file(self.file, unit="us") if name in self.micro else parquet
                    cursors[name] = _Cursor(
                        source.iter_batches(self.step, **options), Expansion.of(self.file)
                    )
                cells = self._advance(cursors[name], name, number)
        finally:
            require_unchanged(self.file, self.stamp)
        if (number + 1) * self.step >= self.rows:
            del cursors[name]
            if not cursors:
                del self.places[thread]
                _idle.keep(self, parquet)
        return cells

    def _advance(self, cursor: _Cursor, name: str, number: int) -> pa.Array:
        while cursor.number < number:
            cursor.number += 1
            wanted, parts = min(self.step, self.rows - cursor.number * self.step), cursor.ahead
            # A batch can end early, such as where a dictionary changes.
            while sum(map(len, parts)) < wanted:
                parts.append(next(cursor.batches)[name])
                cursor.expansion.add(parts[-1].nbytes)
            cells = one_array(takeable(pa.table({name: pa.chunked_array(parts)}))[name])
            cursor.cells, cursor.ahead = (
                cells[:wanted],
                [cells[wanted:]] if len(cells) > wanted else [],
            )
        return cursor.cells


class _Encoded(Piece):
    def __init__(self, run: _Run, name: str, number: int, row_bytes: float, least: float) -> None:
        rows = min(run.step, run.rows - number * run.step)
        super().__init__(rows, int(rows * row_bytes), None)
        self.run, self.stream, self.name, self.number = run, run, name, number
        self.least = int(rows * least)

    def read(self) -> pa.Array:
        return self.run.read(self.name, self.number)


def read_parquet(request: Request) -> Parsed:
    return open_parquet(request.file, request.stamp, request.only, keep_codes=request.streamed)


def open_parquet(
    file: FoundFile, stamp: Stamp, only: Collection[str] | None, keep_codes: bool
) -> Parsed:
    """With the columns in `only` if the file has them all, else with every column.

    With `keep_codes`, text that the file stores as a small dictionary is read as one.
    """
    with decoding(file), parquet_file(file) as parquet:
        names = require_readable(parquet.schema_arrow, file.shown)
        require_modest_parquet(file, parquet, parquet_file)
        classes = class_names_of(parquet.schema_arrow)
        gists = list(map(gist, names))
        wanted = {gist(column_of(name, names) or name) for name in only or ()}
        spare = {n: None for n, own in zip(names, gists, strict=True) if own not in wanted}
        unread = tuple(spare) if wanted and wanted <= set(gists) else ()
        names = [name for name in names if not unread or name not in spare]
        micro = in_microseconds(file, parquet, names)
        groups = [parquet.metadata.row_group(n) for n in range(parquet.num_row_groups)]
        texts = _dictionary_texts(parquet.schema_arrow, groups)
    coded = [name for name, size in texts.items() if keep_codes and size < _CODE_BYTES]
    pieces: dict[str, list[Piece]] = {name: [] for name in names}
    with (
        decoding(file),
        parquet_file(file, coded) as read,
        parquet_file(file, list(texts)) as probed,
    ):
        schema = takeable(pa.Table.from_batches([], read.schema_arrow).select(names)).schema
        kinds = dict(zip(names, schema.types, strict=True)) | _types_in_microseconds(file, micro)
        for numbers in _runs(groups):
            # The footer gives encoded sizes, and a dictionary can hide any amount of text.
            probe = next(probed.iter_batches(_PROBED_ROWS, numbers, names, use_threads=False))
            sizes = {name: _row_bytes(probe[name]) for name in names}
            rows = sum(groups[number].num_rows for number in numbers)
            stated = sum(_stated_bytes(groups[number], unread) for number in numbers)
            step = rows_per_piece(rows, max(stated, int(rows * sum(sizes.values()))))
            run = _Run(file, stamp, numbers, rows, step, coded, micro)
            least = max(stated / rows, sum(map(_least_row_bytes, probe.columns))) / len(names)
            for name, own in pieces.items():
                own += (_Encoded(run, name, n, sizes[name], least) for n in range(-(-rows // step)))
    if any(pa.types.is_nested(kind) and "[ns" in str(kind) for kind in schema.types):
        # Arrow needs pandas to unpack these. This makes it look again, if it was told not to.
        pa.table({}).to_pandas()
    table = Frame({name: Column(kinds[name], pieces[name]) for name in names})
    return Parsed(table, {"format": "parquet"}, unread=unread, class_names=classes)


def in_microseconds(file: FoundFile, parquet: Any, names: list[str]) -> list[str]:
    """The columns of Spark's INT96 timestamps that have a time outside 1677 to 2262.

    Read as nanoseconds, such a time becomes a wrong one without an error.
    """
    old = [leaf.path for leaf in parquet.schema if leaf.physical_type == "INT96"]
    leaves = {name: [path for path in old if f"{path}.".startswith(f"{name}.")] for name in names}
    return [name for name, own in leaves.items() if own and _needs_microseconds(file, name, own)]


def _needs_microseconds(file: FoundFile, name: str, own: list[str]) -> bool:
    if all((np.abs(ms) <= _LAST_MILLISECOND).all() for ms in _counts(file, own, "ms")):
        return False
    readings = (_counts(file, own, unit) for unit in ("ms", "us", "ns"))
    for ms, us, ns in zip(*readings, strict=True):
        # The product wraps just as Arrow's nanoseconds did, so only lost digits make them differ.
        if (us // 1000 != ms).any() or (us * 1000 != ns).any():
            raise InputError(
                f"{file.shown}: column '{name}' has INT96 timestamps that neither nanoseconds "
                "nor microseconds can hold; write it again with "
                "spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS"
            )
    return True


def _counts(file: FoundFile, paths: list[str], unit: str) -> Iterator[NDArray[Any]]:
    with parquet_file(file, unit=unit) as parquet:
        for batch in parquet.iter_batches(_INT96_ROWS, columns=paths, use_threads=False):
            for column in batch.columns:
                yield from _times_in(column)


def _times_in(cells: pa.Array) -> Iterator[NDArray[Any]]:
    if pa.types.is_timestamp(cells.type):
        yield np.from_dlpack(cells.drop_null().cast(pa.int64()))
    elif pa.types.is_struct(cells.type):
        for child in cells.flatten():
            yield from _times_in(child)
    elif pa.types.is_nested(cells.type):
        yield from _times_in(cells.values)


def _types_in_microseconds(file: FoundFile, names: list[str]) -> dict[str, pa.DataType]:
    if not names:
        return {}
    with parquet_file(file, unit="us") as parquet:
        empty = takeable(pa.Table.from_batches([], parquet.schema_arrow).select(names))
    return dict(zip(names, empty.schema.types, strict=True))


def _dictionary_texts(schema: pa.Schema, groups: list[Any]) -> dict[str, float]:
    """The text columns that Arrow can read as dictionaries, with their stored bytes a value."""
    sizes = {field.name: 0.0 for field in schema if field.type in (pa.string(), pa.large_string())}
    for chunk in (group.column(n) for group in groups for n in range(group.num_columns)):
        name = chunk.path_in_schema
        if name in sizes and chunk.num_values:
            sizes[name] = max(sizes[name], chunk.total_uncompressed_size / chunk.num_values)
            if not chunk.has_dictionary_page or any("DELTA" in how for how in chunk.encodings):
                del sizes[name]
    return sizes


def _row_bytes(cells: pa.Array) -> float:
    if pa.types.is_dictionary(cells.type) and is_text(cells.type.value_type):
        lengths = pc.binary_length(cells.dictionary)
        return float(8 + max(pc.mean(lengths).as_py() or 0, (pc.max(lengths).as_py() or 0) / 8))
    return float(cells.nbytes / len(cells))


def _least_row_bytes(cells: pa.Array) -> float:
    if pa.types.is_dictionary(cells.type) and is_text(cells.type.value_type):
        return float(pc.min(pc.binary_length(cells.dictionary)).as_py() or 0)
    return cells.type.bit_width / 8 if pa.types.is_primitive(cells.type) else 0


def least_copy_bytes(table: Frame) -> int:
    """What a copy of its Parquet takes, at the least. A piece's `size` errs on the other side."""
    pieces = (piece for column in table.columns.values() for piece in column.pieces)
    return sum(piece.least for piece in pieces if isinstance(piece, _Encoded))


def _stated_bytes(group: Any, unread: tuple[str, ...]) -> int:
    if not unread:
        return int(group.total_byte_size)
    chunks = map(group.column, range(group.num_columns))
    return sum(
        chunk.total_uncompressed_size
        for chunk in chunks
        if chunk.path_in_schema not in unread and chunk.path_in_schema.split(".")[0] not in unread
    )


def _runs(groups: list[Any]) -> Iterator[list[int]]:
    run: list[int] = []
    pieces = 0.0
    for number, group in enumerate(groups):
        run += [number] if group.num_rows else []
        pieces += max(
            group.num_rows / current().sizes.piece_rows,
            group.total_byte_size / current().sizes.piece_bytes,
        )
        if run and (pieces >= _PIECES_PER_RUN or number == len(groups) - 1):
            yield run
            run, pieces = [], 0
