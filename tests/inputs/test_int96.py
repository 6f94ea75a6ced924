"""Spark's timestamps are stored as they came."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import split
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input

TIMES = [dt.datetime(9999, 12, 31), dt.datetime(1500, 1, 2), dt.datetime(2025, 3, 4, 5, 6, 7, 8)]


def write_int96(name, **columns):
    pq.write_table(
        pa.table(columns), name, use_deprecated_int96_timestamps=True, store_schema=False
    )
    return name


@pytest.mark.parametrize("cells", [TIMES, [[t] for t in TIMES], [{"end": t} for t in TIMES]])
def test_times_that_nanoseconds_cannot_hold_are_unchanged(cells):
    split(write_int96("a.parquet", text=list("abc"), at=cells), "out", test=1, key="text")
    stored = pa.concat_tables(pq.read_table(f"out/{name}") for name in ("train", "test"))
    assert stored.sort_by("text")["at"].to_pylist() == cells


def test_nanoseconds_are_kept():
    at = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    found = read_input("a", write_int96("a.parquet", at=at), ReadOptions())
    assert found.table.load()["at"].combine_chunks() == at


def test_only_one_file_of_a_folder_may_have_the_far_time():
    write_int96("1.parquet", at=TIMES[:2]), write_int96("2.parquet", at=TIMES[2:])
    assert read_input("a", "*.parquet", ReadOptions()).table.load()["at"].to_pylist() == TIMES
