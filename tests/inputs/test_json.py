"""JSON fields are one column in any case, numbers keep their digits, and keys can be data."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from splitgate import InputError, audit, split
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(name, **options):
    return read_input("train", name, ReadOptions(**options)).table.load()


@pytest.mark.parametrize("piece_rows", [1, 100])
def test_a_field_is_one_column_in_any_case(write, tiny_pieces, piece_rows):
    tiny_pieces(piece_rows)
    test = write("b.jsonl", lines([{"body": "new"}, {"Body": "one"}, {"BODY ": "two"}]))
    result = audit(write("a.csv", "body\none\ntwo\n"), test, key="body")
    assert [(m.test, m.train) for m in result.matches] == [(1, 0), (2, 1)]


def test_fields_that_one_record_has_side_by_side_stay_apart(write):
    records = [{"x": 1, "X": 2}, {"x": 3, "X": 4}]
    assert read(write("a.jsonl", lines(records))).to_pylist() == records
    with pytest.raises(InputError, match="item 2 has 'X' in place of 'x'"):
        read(write("a.jsonl", lines([*records, {"X": 5}])), names=("x",))


@pytest.mark.parametrize(
    "number", ["123456789012345678.01", "1e400", "9007199254740993", "0.12345678901234567890"]
)
def test_a_number_that_a_float_would_change_keeps_its_digits(write, number):
    table = read(write("a.jsonl", f'{{"n": 0.5, "m": 0.1}}\n{{"n": {number}, "m": 2}}\n'))
    assert table.to_pydict() == {"n": ["0.5", number], "m": [0.1, 2]}


@pytest.mark.parametrize("piece_rows", [2, 100])
def test_keys_that_are_data_make_a_map_and_stay_out_of_what_is_published(
    write, tiny_pieces, piece_rows
):
    tiny_pieces(piece_rows)
    votes = [{}, {}, *({f"user{n}@example.org": n} for n in range(8))]
    pool = write("a.jsonl", lines({"text": f"t{n}", "votes": v} for n, v in enumerate(votes)))
    column = read(pool)["votes"]
    assert pa.types.is_map(column.type)
    assert column.to_pylist(maps_as_pydicts="strict") == votes
    split(pool, "out", test=2, key="text")
    described = [f for f in Path("out").rglob("*") if f.is_file() and f.suffix != ".parquet"]
    assert described
    assert not any(b"example.org" in file.read_bytes() for file in described)


def test_an_object_with_the_same_fields_throughout_is_a_record(write):
    table = read(write("a.jsonl", lines([{"pair": {"en": "a", "de": "b"}}] * 2)))
    assert pa.types.is_struct(table["pair"].type)


def test_addresses_are_never_the_names_of_columns(write):
    with pytest.raises(InputError, match="named by e-mail addresses") as caught:
        read(write("a.jsonl", lines([{"ann@example.org": 1}, {"bo@example.org": 2}])))
    assert "example.org" not in str(caught.value)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_a_whole_table_in_one_record_is_not_read_as_one_row(orient):
    pd.DataFrame({"text": ["a", "b"], "n": [1, 2]}).to_json("a.jsonl", orient=orient)
    with pytest.raises(InputError, match="is one record whose fields may hold the rows"):
        read("a.jsonl")


def test_a_key_under_another_name_in_some_records_is_refused(write):
    train = write("train.jsonl", '{"text": "a"}\n{"text": "b"}\n')
    test = write("test.jsonl", '{"text": "c"}\n{"sentence": "a"}\n')
    with pytest.raises(InputError, match="item 1 has 'sentence' in place of 'text'"):
        audit(train, test, key="text")


@pytest.mark.parametrize(
    "beside",
    [{}, {"version": 1}, {"keywords": ["logic", "maths"], "metrics": ["exact"], "spare": []}],
)
def test_the_records_under_the_one_list_of_an_object_are_rows(write, beside):
    train = write("a.json", {**beside, "rows": [{"text": "one"}, {"text": "two"}]})
    test = write("b.json", {"rows": [{"text": "six"}, {"text": "ONE"}], **beside})
    result = audit(train, test, key="text")
    assert [(m.test, m.train) for m in result.matches] == [(1, 0)]
    assert result.files[0].read_as["list"] == "rows"


@pytest.mark.parametrize("more", [[{"text": "b"}], {"part": [{"text": "b"}]}])
def test_an_object_with_two_lists_of_records_needs_one_named(write, more):
    write("a.json", {"train": [{"text": "a"}], "test": more})
    with pytest.raises(InputError, match=r"under 'train' and 'test'.*'a\.json#train'"):
        read("a.json")
    assert read("a.json#train").to_pylist() == [{"text": "a"}]
    with pytest.raises(InputError, match="has no such list; its lists are 'train'"):
        read("a.json#dev")


@pytest.mark.parametrize(
    "record",
    [{"text": "a", "tags": ["x", "y"]}, {"messages": [{"role": "user", "content": "a"}]}],
)
def test_tags_and_the_turns_of_a_chat_are_not_rows(write, record):
    with pytest.raises(InputError, match="expected a nonempty list"):
        read(write("a.json", record))
