import pandas as pd
import pyarrow as pa
import pytest

from splitgate import InputError, audit

TRAIN = pa.table({"text": ["a", "b"]})
TEST = {"text": ["x", "B", "y", "a"], "code": ["007", "1", "2", "3"]}
CLEAN = {"text": ["x", "y"], "code": ["007", "2"]}


@pytest.mark.parametrize("index", [[3, 2, 1, 0], [5, 5, 5, 5], list("pqrs")])
def test_a_frame_loses_its_leaks_whatever_its_index(index):
    test = pd.DataFrame(TEST, index=index)
    result = audit(TRAIN, test)
    test["text"] = sorted(test["text"])
    clean = result.clean_rows()
    assert (clean.to_dict("list"), list(clean.index)) == (CLEAN, index[::2])


def test_a_table_stays_a_table():
    assert audit(TRAIN, test := pa.table(TEST)).clean_rows().to_pydict() == CLEAN
    assert audit(pa.table({"text": ["z"]}), test).clean_rows() == test


def test_a_file_is_read_again_with_every_column_unless_it_changed(write):
    result = audit(TRAIN, path := write("test.parquet", TEST), key="text")
    assert result.clean_rows().to_pydict() == CLEAN
    assert "audited" not in result.to_dict()
    write(path, TEST | {"text": list("abxy")})
    with pytest.raises(InputError, match="has changed since the audit"):
        result.clean_rows()


def test_each_split_of_a_folder_loses_its_own_leaks(write):
    for name, cells in {"train": "ab", "dev": "av", "test": "xyv"}.items():
        write(f"d/{name}.csv", {"text": list(cells)})
    result = audit("d")
    assert result.clean_rows()["text"].to_pylist() == ["x", "y"]
    assert result.clean_rows(split="holdout")["text"].to_pylist() == ["v"]
    with pytest.raises(InputError, match="split"):
        result.clean_rows(split="train")


def test_shuffled_banking77_loses_its_seven_leaks(real_data):
    train, test = (pd.read_csv(real_data / f"banking77/{s}.csv") for s in ("train", "test"))
    test = test.sample(frac=1, random_state=0)
    clean = audit(train, test, key="text").clean_rows()
    assert sorted({*test.index} - {*clean.index}) == [554, 976, 977, 1432, 1474, 2149, 3070]
