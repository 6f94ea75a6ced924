"""How large Parquet and Arrow are once decoded, found out without decoding them.

Compression, dictionaries and runs let a few hundred bytes stand for gigabytes.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from splitgate.engine.runtime import current
from splitgate.errors import InputError
from splitgate.inputs.files import FoundFile

# A wide table of zeros, or one with a long prompt in every row, expands a few thousand times.
_FREE_BYTES, _MOST_EXPANSION = 256 * 10**6, 10_000
_ROW_BYTES = 100  # of fingerprints and row numbers, whatever a row holds
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}  # the others take 8 or more
_CODE_BYTES = 16  # a value; text that is stored in less is mostly repeats


@dataclass
class Expansion:
    """Adds up what a file decodes to, and refuses it past the limit."""

    shown: str
    room: int

    @classmethod
    def of(cls, file: FoundFile) -> Expansion:
        return cls(file.shown, _FREE_BYTES + _MOST_EXPANSION * file.size)

    def add(self, size: int, rows: int = 0) -> None:
        self.room -= size + rows * _ROW_BYTES
        if self.room < 0:
            raise InputError(
                f"{self.shown}: expands to over {_MOST_EXPANSION:,} times its size, which is the "
                "limit; if you trust it, write it again without compression or dictionaries"
            )


def decoded_bytes(cells: pa.Array) -> int:
    """With each repeat written out."""
    kind = cells.type
    if types.is_dictionary(kind):
        return int(pc.sum(_sizes(cells.dictionary).take(cells.indices), min_count=0).as_py())
    if types.is_run_end_encoded(kind):
        ends = cells.run_ends.cast(pa.int64())
        runs = pc.coalesce(pc.pairwise_diff(ends), ends)
        return int(pc.sum(pc.multiply(_sizes(cells.values), runs), min_count=0).as_py())
    if types.is_struct(kind):
        return sum(map(decoded_bytes, cells.flatten()))
    if types.is_nested(kind) and not types.is_union(kind):
        return decoded_bytes(cells.values)
    if types.is_string_view(kind) or types.is_binary_view(kind):  # many may view the same bytes
        views = pa.Array.from_buffers(pa.int32(), 4 * len(cells), [None, cells.buffers()[1]])
        return int(pc.sum(views[::4], min_count=0).as_py())
    return len(cells) if types.is_null(kind) else int(cells.nbytes)


def _sizes(values: pa.Array) -> pa.Array:
    """Of each value, or else their mean."""
    if values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.binary_length(values).cast(pa.int64())
    return pa.repeat(decoded_bytes(values) // max(len(values), 1), len(values))


def require_modest_parquet(
    file: FoundFile, parquet: Any, opener: Callable[[FoundFile, list[str]], Any]
) -> None:
    """By its footer, and then by the codes of any text that is mostly long repeats."""
    expansion, footer = Expansion.of(file), parquet.metadata
    widths = [leaf.length or _WIDTHS.get(leaf.physical_type, 8) for leaf in parquet.schema]
    repeats: dict[int, list[Any]] = {}
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        expansion.add(0, group.num_rows)
        for place, width in enumerate(widths):
            chunk = group.column(place)
            expansion.add(max(chunk.total_uncompressed_size, chunk.num_values * width))
            is_small = chunk.total_compressed_size < _CODE_BYTES * chunk.num_values
            if is_small and chunk.physical_type == "BYTE_ARRAY":
                repeats.setdefault(number, []).append(chunk)
    for number, chunks in repeats.items():
        share = expansion.room // len(repeats)
        if sum(chunk.num_values * chunk.total_uncompressed_size for chunk in chunks) > share:
            paths = [chunk.path_in_schema for chunk in chunks]
            coded = [c.path_in_schema for c in chunks if "DELTA" not in "".join(c.encodings)]
            with opener(file, coded) as source:
                _add_repeats(expansion, source, number, paths, sum(c.num_values for c in chunks))


def _add_repeats(
    expansion: Expansion, source: Any, group: int, paths: list[str], values: int
) -> None:
    def batches(rows: int) -> Iterator[pa.RecordBatch]:
        yield from source.iter_batches(rows, [group], paths, use_threads=False)

    longest = max((_longest(cells) for cells in next(batches(1)).columns), default=0)
    if longest * values > expansion.room // source.num_row_groups:
        for batch in batches(max(1, 8 * current().sizes.piece_bytes // longest)):
            expansion.add(sum(map(decoded_bytes, batch.columns)))


def _longest(cells: pa.Array) -> int:
    """Of the values that these cells have, or that their dictionaries do."""
    if types.is_dictionary(cells.type):
        return _longest(cells.dictionary)
    if types.is_nested(cells.type):
        children = cells.flatten() if types.is_struct(cells.type) else [cells.values]
        return max(map(_longest, children), default=0)
    return int(pc.max(_sizes(cells)).as_py() or 0)


def stated_ipc_bytes(file: FoundFile, is_stream: bool) -> int:
    """Of a local file's buffers once unpacked, which Arrow does a whole batch at a time."""
    with pa.memory_map(str(file.path)) as source:
        messages = pa.ipc.MessageReader.open_stream(source) if is_stream else _listed(source)
        return sum(map(_unpacked_bytes, messages))


def _listed(source: pa.NativeFile) -> Iterator[pa.ipc.Message]:
    """The dictionaries and batches that a file's footer lists."""
    whole = memoryview(source.read_buffer())
    (size,) = struct.unpack("<i", whole[-10:-6])
    footer = _Flat.root(whole[-10 - size : -10])
    for offset, *_ in (*footer.structs(2, "<qqq"), *footer.structs(3, "<qqq")):
        source.seek(offset)
        yield pa.ipc.read_message(source)


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    if message.type == "schema":
        return 0
    batch = _Flat.root(memoryview(message.metadata)).child(2)
    batch = batch.child(1) if message.type == "dictionary" else batch
    buffers = batch.structs(2, "<qq")
    if not batch.place(3):  # it is not compressed
        return sum(size for _, size in buffers)
    body = memoryview(message.body or b"")
    return sum(max(struct.unpack_from("<q", body, at)[0], size) for at, size in buffers if size)


@dataclass
class _Flat:
    """A table in Arrow's metadata, whose fields go by their order in Message.fbs and File.fbs.

    pyarrow shows none of the sizes that are recorded there.
    """

    data: memoryview
    at: int

    @classmethod
    def root(cls, data: memoryview) -> _Flat:
        return cls(data, struct.unpack_from("<I", data)[0])

    def _read(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, self.data, at)[0])

    def place(self, field: int) -> int:
        """Where the field's table or list is, or 0 if it has none."""
        index, entry = self.at - self._read("<i", self.at), 4 + 2 * field
        offset = self._read("<H", index + entry) if entry < self._read("<H", index) else 0
        return offset and self.at + offset + self._read("<I", self.at + offset)

    def child(self, field: int) -> _Flat:
        return _Flat(self.data, self.place(field))

    def structs(self, field: int, layout: str) -> Sequence[tuple[int, ...]]:
        if not (at := self.place(field)):
            return []
        end = at + 4 + self._read("<I", at) * struct.calcsize(layout)
        return list(struct.iter_unpack(layout, self.data[at + 4 : end]))
