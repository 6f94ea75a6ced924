"""How a file is cut, encoded or sharded must not change what is read from it."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import InputError, audit, split
from splitgate.engine.settings import Sizes
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input


def stored(pool, **options):
    split(pool, "out", test=1, **options)
    return pa.concat_tables(pq.read_table(f"out/{name}") for name in ("train", "test"))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_every_encoding_of_text_is_read(encoding):
    table = pa.table({"text": [f"item {n:06}" for n in range(5000)]})
    pq.write_table(table, "a.parquet", use_dictionary=False, column_encoding={"text": encoding})
    assert audit("a.parquet", table[4321:4322]).matches[0].train == 4321


def test_a_dictionary_cannot_hide_the_size_of_a_piece(write):
    texts = ["short"] * 100 + [f"{n % 20} " + "long" * 1000 for n in range(6000)]
    column = read_input("train", write("a.parquet", {"text": texts}), ReadOptions()).table["text"]
    assert max(piece.size for piece in column.pieces) < 1.2 * Sizes.piece_bytes


def test_train_does_not_carry_the_texts_of_test_as_categories():
    pool = pd.DataFrame({"text": pd.Categorical([f"text {n}" for n in range(1000)])})
    split(pool, "out", test=0.2)
    train, test = (pd.read_parquet(f"out/{name}")["text"] for name in ("train", "test"))
    assert (len(train), set(train.cat.categories) & set(test)) == (800, set())


def test_small_dictionaries_that_differ_can_be_brought_together(write):
    kind = pa.dictionary(pa.int8(), pa.string())
    for file in range(3):
        cells = [f"{file} {n}" for n in range(100)]
        write(f"pool/{file}.parquet", {"text": cells, "who": pa.array(cells).cast(kind)})
    assert audit("pool", "pool", group="who").matched_test_rows == 300
    table = stored("pool", group="who")
    assert table["who"].to_pylist() == table["text"].to_pylist()


def test_bytes_are_spelled_alike_whatever_their_neighbours(write):
    write("pool/0.parquet", {"text": list("abcd"), "y": [b"cafe", b"tea"] * 2})
    write("pool/1.parquet", {"text": list("efgh"), "y": [b"cafe", b"th\xe9"] * 2})
    split("pool", "out", test=3, label="y")
    classes = json.loads(Path("out/manifest.json").read_text())["splits"]["train"]["classes"]
    assert set(classes) == {"cafe", "tea", "7468e9"}


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [
        ({"k": 1}, {}, pa.struct({"k": pa.int64()})),
        ({}, {}, pa.large_string()),
        (1, 1.5, pa.float64()),
        (1, "x", pa.large_string()),
        (None, True, pa.bool_()),
    ],
)
def test_a_fields_type_is_settled_over_every_batch(write, tiny_pieces, early, late, kind):
    tiny_pieces(3)
    records = [{"text": f"t{n}", "m": early if n < 3 else late} for n in range(9)]
    assert stored(write("a.jsonl", "\n".join(map(json.dumps, records))))["m"].type == kind


def test_a_text_columns_type_is_settled_over_every_piece(write, tiny_pieces):
    tiny_pieces(1)
    table = stored(write("a.csv", {"text": list("abc"), "n": ["10000000000000000", "1.5", "-0"]}))
    assert sorted(map(repr, table["n"].to_pylist())) == ["-0.0", "1.5", "1e+16"]


def test_a_column_called_text_may_play_another_part(write):
    file = write("a.parquet", {"text": ["a", "b"], "q": ["c", "d"]})
    assert audit(file, file, group="text").policy["key"] == ["q"]


def test_parquet_text_that_is_not_utf8_is_bad_input(write):
    file = write("a.parquet", {"text": pa.array([b"caf\xe9"]).view(pa.string())})
    with pytest.raises(InputError, match=r"a\.parquet: a text column holds bytes that are not"):
        audit(file, file)


def test_a_text_column_of_more_than_2_gb_is_read():
    """Arrow's `string` ends at 2 GB. The file is small, since Parquet stores each text once."""
    texts = pa.array([f"{n} " + "x" * 2**20 for n in range(3)])
    cells = pa.DictionaryArray.from_arrays([0, 1] * 1050 + [2], texts)
    pq.write_table(pa.table({"text": cells}), "a.parquet", store_schema=False, compression="none")
    assert pq.read_schema("a.parquet").types == [pa.string()]
    result = audit("a.parquet", pa.table({"text": texts[2:]}))
    assert [(m.test, m.train) for m in result.matches] == [(0, 2100)]
