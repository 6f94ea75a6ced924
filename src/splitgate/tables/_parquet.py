"""Read Parquet. A large file is decoded to disk and mapped, so it need not fit in memory."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from splitgate._errors import InputError
from splitgate.tables._files import FoundFile
from splitgate.tables._input import Parsed

_BATCH_BYTES = 16 * 2**20


def read_parquet(file: FoundFile) -> Parsed:
    try:
        with pq.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            batches = sum(group.total_byte_size for group in groups) // _BATCH_BYTES
            table = _spool(parquet, batches) if batches else parquet.read()
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise  # the disk's fault, not the file's
        raise InputError(
            f"{file.shown}: is not readable as Parquet; it is cut short, damaged or in "
            "another format, so write it again"
        ) from None
    return Parsed(table, {"format": "parquet"})


def _spool(parquet: pq.ParquetFile, batches: int) -> pa.Table:
    # The mapping outlives the file's name.
    with TemporaryDirectory(prefix="splitgate-", ignore_cleanup_errors=True) as folder:
        path = str(Path(folder, "rows"))
        with pa.ipc.new_stream(path, parquet.schema_arrow) as stream:
            for batch in parquet.iter_batches(parquet.metadata.num_rows // batches + 1):
                stream.write_batch(batch)
        with pa.memory_map(path) as mapped:
            return pa.ipc.open_stream(mapped).read_all()
