"""Stream Arrow IPC by batches, and write it back with its schema, metadata and codec."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from splitgate.corpus.blocks import Block, KeptOpen, Reader, Write, slices
from splitgate.corpus.parquet import kept_rows, without_unused
from splitgate.inputs.files import FoundFile
from splitgate.inputs.ipc import ipc_tables
from splitgate.inputs.storage import takeable

_FILE_START = b"ARROW1\0\0"
_CODECS = {b"\x04\x22\x4d\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}  # by a frame's first bytes
_STREAM_START = b"\xff\xff\xff\xff"


class Ipc(Reader):
    def __init__(self, file: FoundFile, start: bytes) -> None:
        super().__init__(file, {"format": "arrow"})
        self.start = start

    def blocks(self) -> Iterator[Block]:
        for table in ipc_tables(self.file, self.start):
            for piece in slices(table):
                yield Block(partial(takeable, piece), partial(kept_rows, piece))

    @contextmanager
    def writing(self, sink: BinaryIO) -> Iterator[Write]:
        schema = next(ipc_tables(self.file, self.start)).schema
        is_stream = not self.start.startswith(_FILE_START)
        if not is_stream and any("dictionary<" in str(kind) for kind in schema.types):
            # Its batches must share one dictionary, which would keep the removed rows' texts.
            self.unwritable = "a Feather file with categories"
            raise self.refusal()
        new = pa.ipc.new_stream if is_stream else pa.ipc.new_file
        options = pa.ipc.IpcWriteOptions(compression=self._codec(), use_threads=False)
        with new(KeptOpen(sink), schema, options=options) as writer:
            yield lambda table: writer.write_table(without_unused(table))

    def _codec(self) -> str | None:
        """pyarrow does not tell it. A compressed buffer is its length and then a frame."""
        with self.file.open() as source:
            source.seek(max(0, source.read(128).find(_STREAM_START)))  # after a file's padding
            bodies = (message.body for message in pa.ipc.MessageReader.open_stream(source))
            return next((_CODECS.get(body[8:12].to_pybytes()) for body in bodies if body), None)
