"""Read Arrow IPC files and streams, which Feather and saved Hugging Face data sets are."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.engine.runtime import current, require_scratch
from splitgate.errors import InputError
from splitgate.inputs.expansion import Expansion, decoded_bytes, stated_ipc_bytes
from splitgate.inputs.files import FoundFile, Request
from splitgate.inputs.input import Parsed
from splitgate.inputs.storage import class_names_of, require_readable, takeable

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read_ipc(request: Request) -> Parsed:
    tables = ipc_tables(request.file, request.start, is_kept=True)
    schema = (first := next(tables)).schema
    frames = [Frame.of(takeable(table)) for table in chain([first], tables)]
    return Parsed(Frame.joined(frames), {"format": "arrow"}, class_names=class_names_of(schema))


def ipc_tables(file: FoundFile, start: bytes, *, is_kept: bool = False) -> Iterator[pa.Table]:
    """A few batches at a time. There is always a table, which may be empty."""
    stream = not start.startswith(b"ARROW1")
    damaged = InputError(
        f"{file.shown}: is not readable as Arrow IPC; it is cut short or damaged, so write it again"
    )
    held, size, expansion = list[pa.RecordBatch](), 0, Expansion.of(file)
    with file.open() as source:
        try:
            if not file.remote:
                Expansion.of(file).add(stated := stated_ipc_bytes(file, stream))
                require_scratch(file.shown, stated * is_kept)
            reader = pa.ipc.open_stream(source) if stream else pa.ipc.open_file(source)
            require_readable(reader.schema, file.shown)
            for batch in (
                reader if stream else map(reader.get_batch, range(reader.num_record_batches))
            ):
                batch.validate(full=True)  # Arrow trusts a file's offsets
                expansion.add(sum(map(decoded_bytes, batch.columns)), len(batch))
                held, size = [*held, batch], size + batch.nbytes
                if size >= current().sizes.piece_bytes:
                    yield pa.Table.from_batches(held)
                    held, size = [], 0
            yield pa.Table.from_batches(held, reader.schema)
        except (pa.ArrowException, OSError, EOFError, UnicodeError, struct.error):
            raise damaged from None
        if stream:
            # Arrow stops without a word at a cut between batches, and before a second stream.
            source.seek(-len(_END_OF_STREAM), 1)
            if source.read(len(_END_OF_STREAM) + 1) != _END_OF_STREAM:
                raise damaged
