"""A small Parquet or Arrow file that stands for gigabytes is refused before it is decoded."""

import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import InputError, SplitgateError, audit, scan, split

REFUSED = "expands to over 10,000 times its size"


def repeats(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), pa.array([value]))


def parquet(cells, **options):
    options = {"compression": "zstd", "store_schema": False, **options}
    return lambda path: pq.write_table(pa.table({"text": cells()}), path, **options)


def arrow(cells, new=pa.ipc.new_file):
    def write(path):
        table = pa.table({"text": cells()})
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as file:
            file.write_table(table)

    return write


LONG = "x" * 100_000
BOMBS = {
    "rows": parquet(lambda: pa.nulls(10**7), row_group_size=10**7, max_rows_per_page=10**7),
    "dictionary": parquet(lambda: repeats(LONG, 60_000)),
    "bytes": parquet(lambda: repeats(LONG.encode(), 60_000)),
    "one list": parquet(lambda: pa.ListArray.from_arrays([0, 60_000], repeats(LONG, 60_000))),
    "later group": parquet(
        lambda: pa.chunked_array([repeats("a", 30_000), repeats(LONG, 30_000)]),
        row_group_size=30_000,
    ),
    "prefixes": parquet(
        lambda: pa.chunked_array([pa.array([LONG] * 100)] * 60),
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
    ),
    "Arrow nulls": arrow(lambda: pa.nulls(10**9)),
    "Arrow dictionary": arrow(lambda: repeats(LONG, 60_000)),
    "Arrow runs": arrow(lambda: pa.RunEndEncodedArray.from_arrays([60_000], [LONG])),
}


@pytest.mark.parametrize("name", BOMBS)
def test_it_is_refused_before_anything_spills(tmp_path, name):
    BOMBS[name](file := tmp_path / ("a.arrow" if "Arrow" in name else "a.parquet"))
    (scratch := tmp_path / "scratch").mkdir()
    untouched = scratch.stat().st_mtime_ns
    with pytest.raises(InputError, match=f"{file.name}: {REFUSED}"):
        split(file, tmp_path / "out", test=0.2, key="text", scratch=scratch)
    assert scratch.stat().st_mtime_ns == untouched


def test_a_scan_refuses_it_too(tmp_path, write):
    BOMBS["dictionary"](file := tmp_path / "a.parquet")
    with pytest.raises(InputError, match=REFUSED):
        scan(file, write("items.csv", "text\nwhat is the capital of the state of Ohio\n"))


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_compressed_batch_is_not_unpacked(tmp_path, new):
    arrow(lambda: pa.array(np.zeros(6 * 10**7)), new)(file := tmp_path / "a.arrow")
    program = (
        "import sys, pyarrow, splitgate\n"
        "try: splitgate.audit(sys.argv[1], sys.argv[1])\n"
        "except splitgate.InputError as e: print(e, pyarrow.default_memory_pool().max_memory())"
    )
    said = subprocess.check_output([sys.executable, "-c", program, file], text=True)
    assert REFUSED in said
    assert int(said.split()[-1]) < 10**6


def test_one_long_text_among_short_repeats_is_no_bomb(tmp_path):
    parquet(lambda: [LONG, *["a"] * 60_000])(file := tmp_path / "a.parquet")
    assert audit(file, pa.table({"text": [LONG, "b"]}), key="text").matched_test_rows == 1


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_scratch_that_is_too_small_is_said_first(tmp_path, monkeypatch, name):
    def texts():
        return pa.array([f"{n:01000}" for n in range(40_000)])

    {"a.parquet": parquet, "a.arrow": arrow}[name](texts)(file := tmp_path / name)
    usage = shutil.disk_usage(tmp_path)._replace(free=10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(SplitgateError, match=r"at least 0.02GB of scratch, and .* has 0.01GB free"):
        split(file, tmp_path / "out", test=0.2, key="text", memory_limit="460MB")
