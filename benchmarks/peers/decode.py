"""decode.py FILE...: the floor. Decode every row, and do nothing with it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq


def decode(path: str, row_group: int) -> None:
    file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    for _ in file.iter_batches(8192, row_groups=[row_group], use_threads=False):
        pass


if __name__ == "__main__":
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        decodings = [
            threads.submit(decode, path, row_group)
            for path in sys.argv[1:]
            for row_group in range(pq.read_metadata(path).num_row_groups)
        ]
    for decoding in decodings:
        decoding.result()
