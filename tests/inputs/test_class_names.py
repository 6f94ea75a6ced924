"""Hugging Face keeps the names of a column's classes beside its codes."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from splitgate import InputError
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_inputs


def coded(names, codes=(0, 1)):
    features = {"text": {"_type": "Value"}, "Label": {"_type": "ClassLabel", "names": names}}
    table = pa.table({"text": ["a"] * len(codes), "Label": list(codes)})
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


def read(source):
    return read_inputs({"train": source}, ReadOptions(names=("label",)))[0]


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather, None])
def test_names_follow_their_column(tmp_path, write):
    source = coded(["neg", "pos"])
    if write:
        write(source, source := tmp_path / "data")
    assert read(source).class_names == {"label": ("neg", "pos")}


def test_shards_must_agree(tmp_path):
    pq.write_table(coded(["neg", "pos"]), tmp_path / "0.parquet")
    pq.write_table(coded(["neg", "pos"], [1, 1, 0]), tmp_path / "1.parquet")
    assert read(tmp_path).file_rows == (2, 3)
    pq.write_table(coded(["pos", "neg"]), tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"2\.parquet: the codes in 'label'"):
        read(tmp_path)


def test_a_stale_or_damaged_record_is_ignored():
    assert not read(coded(["neg", "pos"], ["neg", "pos"])).class_names
    assert not read(coded([]).replace_schema_metadata({"huggingface": "[1"})).class_names
