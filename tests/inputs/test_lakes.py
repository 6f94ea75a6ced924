"""A table format's folder is its current rows, or is refused."""

import sys
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from splitgate import InputError
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input

TABLE = pa.table({"n": range(10), "zone": ["007", "a b/c%"] * 5})


def rows(location):
    return read_input("train", location, ReadOptions()).table.load().sort_by("n").to_pylist()


@pytest.mark.parametrize("partitions", [None, ["zone"]])
@pytest.mark.parametrize("location", ["lake", "lake/**/*.parquet"])
def test_a_delta_table_is_its_current_rows(partitions, location):
    write_deltalake("lake", TABLE, partition_by=partitions)
    DeltaTable("lake").delete("n < 4")
    DeltaTable("lake").create_checkpoint()
    assert rows(location) == TABLE.to_pylist()[4:]


def test_a_column_that_was_added_later_is_null_in_older_rows():
    write_deltalake("lake", pa.table({"n": [1]}))
    write_deltalake("lake", pa.table({"n": [2], "m": ["x"]}), mode="append", schema_mode="merge")
    assert rows("lake") == [{"n": 1, "m": None}, {"n": 2, "m": "x"}]


def test_a_partial_copy_of_a_delta_table_is_refused():
    write_deltalake("lake", TABLE, partition_by=["zone"])
    next(Path("lake").glob("*/*.parquet")).unlink()
    with pytest.raises(InputError, match="are missing from the folder"):
        rows("lake")


def test_without_deltalake_the_extra_is_named(monkeypatch):
    write_deltalake("lake", TABLE)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match="`delta` extra"):
        rows("lake")


@pytest.mark.parametrize(
    ("log", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
@pytest.mark.parametrize("location", ["lake", "lake/data", "lake/data/*.parquet"])
def test_iceberg_and_hudi_are_refused(write, log, kind, location):
    write("lake/data/a.parquet", TABLE), write(f"lake/{log}", "{}")
    with pytest.raises(InputError, match=f"in the {kind} format"):
        rows(location)


def test_a_file_of_metadata_makes_no_iceberg_table(write):
    write("metadata/tickets.metadata.json", "{}")
    assert rows(write("data/a.parquet", TABLE)) == TABLE.to_pylist()


def test_a_delta_table_behind_a_url_is_refused():
    import fsspec

    write_deltalake("lake", TABLE)
    system = fsspec.filesystem("memory")
    system.put("lake", "/remote-lake", recursive=True)
    try:
        with pytest.raises(InputError, match="copy the table to a local folder"):
            rows("memory://remote-lake")
    finally:
        system.rm("/remote-lake", recursive=True)
