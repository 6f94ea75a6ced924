"""Stream Parquet by row groups, and write it back with its schema, metadata and codecs."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from splitgate.corpus.blocks import Block, KeptOpen, Reader, Write, block_bytes
from splitgate.engine.arrays import Mask
from splitgate.engine.runtime import current
from splitgate.inputs.expansion import require_modest_parquet
from splitgate.inputs.files import FoundFile
from splitgate.inputs.parquet import decoding, in_microseconds, parquet_file
from splitgate.inputs.paths import column_of
from splitgate.inputs.storage import require_readable, takeable

_PROBED_ROWS = 16
_GROUP_BYTES = 64 * 2**20  # a larger row group is written as several
_ARROW_SCHEMA = b"ARROW:schema"


class Parquet(Reader):
    def __init__(self, file: FoundFile, paths: Sequence[str]) -> None:
        super().__init__(file, {"format": "delta" if file.delta else "parquet"})
        self.paths, self.is_copied, self.unit = paths, False, "ns"
        with decoding(file), parquet_file(file) as parquet:
            self.footer, self.schema = parquet.metadata, parquet.schema_arrow
            self.names = require_readable(self.schema, file.shown)
            require_modest_parquet(file, parquet, parquet_file)

    def blocks(self) -> Iterator[Block]:
        with decoding(self.file), parquet_file(self.file, unit=self.unit) as parquet:
            for number in range(self.footer.num_row_groups):
                group = self.footer.row_group(number)
                read = partial(
                    parquet.iter_batches,
                    row_groups=[number],
                    columns=self._needed(group),
                    use_threads=False,
                )
                if not group.num_rows:
                    continue
                # The footer gives encoded sizes, and a dictionary can hide any amount of text.
                probe = next(read(_PROBED_ROWS))
                size = max(probe.nbytes / len(probe), group.total_byte_size / group.num_rows, 1)
                step = max(1, min(int(block_bytes() / size), current().sizes.piece_rows))
                left = group.num_rows
                for batch in read(step):
                    table, left = pa.table(batch), left - len(batch)
                    yield Block(partial(takeable, table), partial(_kept, table, not left))
                if left:
                    raise pa.ArrowInvalid("the footer counts other rows than the pages hold")

    def _needed(self, group: Any) -> list[str]:
        """The named columns, unless some row may lack them and so be searched whole."""
        if self.is_copied:
            return self.names
        named = {column_of(path, self.names) for path in self.paths}
        for chunk in map(group.column, range(group.num_columns) if self.paths else ()):
            path, counts = chunk.path_in_schema, chunk.statistics
            is_full = counts is not None and counts.has_null_count and not counts.null_count
            if is_full and column_of(path, self.names) in named:
                return [name for name in self.names if name in named]
        texts = [field.name for field in self.schema if _may_be_text(field.type)]
        return [name for name in self.names if name in named or name in texts] or self.names[:1]

    @contextmanager
    def writing(self, sink: BinaryIO) -> Iterator[Write]:
        with decoding(self.file), parquet_file(self.file) as parquet:
            self.unit = "us" if in_microseconds(self.file, parquet, self.names) else "ns"
        with decoding(self.file), parquet_file(self.file, unit=self.unit) as parquet:
            self.schema, self.is_copied = parquet.schema_arrow, True
        if self.file.delta or (codecs := self._codecs()) is None:
            self.unwritable = "a Delta Lake table" if self.file.delta else "its types or its codec"
            raise self.refusal()
        held: list[pa.Table] = []
        with self._writer(KeptOpen(sink), codecs) as writer:

            def write(kept: tuple[pa.Table, bool]) -> None:
                held.append(kept[0])
                if kept[1] or sum(table.nbytes for table in held) >= _GROUP_BYTES:
                    if len(table := pa.concat_tables(held)):
                        writer.write_table(without_unused(table), row_group_size=len(table))
                    held.clear()

            yield write

    def _writer(self, sink: Any, codecs: dict[str, str] | str = "NONE") -> Any:
        leaves, metadata = list(self.footer.schema), dict(self.footer.metadata or {})
        writer = pq.ParquetWriter(
            sink,
            self.schema,
            compression=codecs,
            store_schema=metadata.pop(_ARROW_SCHEMA, None) is not None,
            use_deprecated_int96_timestamps=any(c.physical_type == "INT96" for c in leaves),
            use_compliant_nested_type=not any(".list.item" in leaf.path for leaf in leaves),
            store_decimal_as_integer=any(
                c.logical_type.type == "DECIMAL" and c.physical_type[:3] == "INT" for c in leaves
            ),
        )
        if metadata:
            writer.add_key_value_metadata(metadata)
        return writer

    def _codecs(self) -> dict[str, str] | None:
        """By the path of each leaf in a copy. None if a copy would be read with other types."""
        try:
            self._writer(empty := io.BytesIO()).close()
            copy = pq.ParquetFile(empty, coerce_int96_timestamp_unit=self.unit)
            if not copy.schema_arrow.equals(self.schema):
                return None
            groups = map(self.footer.row_group, range(min(1, self.footer.num_row_groups)))
            codecs = {
                leaf.path: group.column(place).compression.replace("UNCOMPRESSED", "NONE")
                for group in groups
                for place, leaf in enumerate(copy.schema)
            }
            self._writer(io.BytesIO(), codecs).close()
        except (pa.ArrowException, OSError):
            return None
        return codecs


def _may_be_text(kind: pa.DataType) -> bool:
    if pa.types.is_nested(kind):
        return any(_may_be_text(kind.field(n).type) for n in range(kind.num_fields))
    return not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)) or kind == pa.null()


def _kept(table: pa.Table, ends_group: bool, keep: Mask) -> tuple[pa.Table, bool]:
    return kept_rows(table, keep), ends_group


def kept_rows(table: pa.Table, keep: Mask) -> pa.Table:
    if keep.all():
        return table
    # In slices, since Arrow cannot filter every type.
    edges = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = [table[:0], *(table[start:end] for start, end in edges)]
    return pa.concat_tables(runs).combine_chunks()


def without_unused(table: pa.Table) -> pa.Table:
    return pa.table(list(map(_without_unused, table)), schema=table.schema)


def _without_unused(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A dictionary is written whole, and would keep the texts of the removed rows."""
    if not pa.types.is_dictionary(column.type) or column.type.ordered:
        return column
    codes = column.unify_dictionaries().combine_chunks()
    used = codes.indices.drop_null().unique().sort()
    indices = pc.index_in(codes.indices, used).cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, codes.dictionary.take(used))
