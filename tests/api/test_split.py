import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import BlockedError, InputError, split, verify


def everything(result):
    return pa.concat_tables(pq.read_table(part.path) for part in result.splits.values())


def test_sizes_are_fractions_of_the_whole_pool_and_no_row_is_lost(tickets):
    pool = pa.table(tickets(0, 200))
    result = split(pool, "out", test=0.2, holdout=0.1, label="label")
    sizes = {name: part.rows for name, part in result.splits.items()}
    assert sizes == {"train": 140, "holdout": 20, "test": 40}
    assert everything(result).sort_by("id") == pool.sort_by("id")
    assert Counter(pd.read_parquet("out/test")["label"]) == {"refund": 20, "delivery": 20}
    assert verify("out").ok


def test_values_from_a_text_file_are_stored_unchanged(write):
    columns = {
        "id": ["007", "07", "7", "8"],
        "y": ["NA", "None", "null", ""],
        "count": ["1", "", str(2**60 + 1), "-4"],
        "weight": ["1.50", "2e3", "", "3"],
        "zip": ["02134", "1", "2", "3"],
        "phone": ["+4912", "1", "2", "3"],
        "precise": ["0.12345678901234567890123", "1", "2", "3"],
    }
    path = write("pool.csv", {name: cells * 2 for name, cells in columns.items()} | {"n": range(8)})
    stored = everything(split(path, "out", test=3, key="n", id="id", label="y")).sort_by("n")
    assert stored.slice(0, 4).drop_columns("n").to_pydict() == columns | {
        "y": ["NA", "None", "null", None],
        "count": [1, None, 2**60 + 1, -4],
        "weight": [1.5, 2000.0, None, 3.0],
    }


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("gene", ["2310009E13", "12E3"], None),
        ("python", ["3.10", "3.9"], None),
        ("python", ["3.10", "3.11"], None),
        ("app_version", ["3.10", "3.20"], None),
        ("tags", ["7,101,250", "12"], None),
        ("price", ["3.10", "2.70"], [3.1, 2.7]),
        ("rate", ["1.2E-03", "1E+03"], [0.0012, 1000]),
        ("total", ["7,101,250.5", "12"], [7101250.5, 12]),
    ],
)
def test_codes_that_look_like_numbers_are_stored_as_text(write, name, cells, expected):
    pool = write("pool.csv", {"n": range(6), name: cells * 3})
    stored = everything(split(pool, "out", test=2, key="n")).sort_by("n")
    assert stored[name].to_pylist() == (expected or cells) * 3


def test_a_frame_keeps_its_types():
    frame = pd.DataFrame(
        {
            "text": pd.Categorical(list("abcdefghij")),
            "when": pd.date_range("2025-01-01", periods=10, tz="Europe/Oslo"),
            "small": pd.array([*range(9), None], "Int8"),
        }
    )
    result = split(frame, "out", test=0.3)
    back = pd.concat(pd.read_parquet(part.path) for part in result.splits.values())
    pd.testing.assert_frame_equal(back.sort_values("text", ignore_index=True), frame)


def test_a_folder_with_files_is_never_written_to(write, tickets):
    write("out/mine.txt", "keep")
    with pytest.raises(InputError, match="not an empty folder"):
        split(pa.table(tickets(0, 10)), "out", test=2)
    assert [path.name for path in Path("out").iterdir()] == ["mine.txt"]


def test_an_impossible_split_writes_nothing():
    with pytest.raises(BlockedError, match="tied by equal keys"):
        split(pa.table({"text": ["same"] * 10}), "out", test=2)
    assert not list(Path().iterdir())


def test_codes_that_only_look_like_numbers_stay_text():
    Path("pool.csv").write_text("text,version\na,1.1\nb,1.10\nc,2.0\n")
    stored = everything(split("pool.csv", "out", test=1)).sort_by("text")
    assert stored["version"].to_pylist() == ["1.1", "1.10", "2.0"]


def test_a_side_with_only_blank_keys_is_never_written():
    with pytest.raises(InputError, match="rows has a key"):
        split(pa.table({"text": ["one"] + [None] * 19}), "out", test=5)


def test_whole_numbers_that_seldom_repeat_are_a_regression(tickets):
    result = split(pa.table(tickets(0, 50) | {"y": range(50)}), "out", test=10, label="y")
    assert result.notes == ("'y' holds quantities, so the task is taken to be regression",)


@pytest.mark.parametrize(
    ("name", "values", "is_regression"),
    [
        ("y", [50_000 + 500 * n for n in range(150)], True),
        ("y", [f"{50_000 + 500 * n:,}" for n in range(150)], True),
        ("SalePrice", range(30), True),
        ("y", range(150), False),
        ("y", range(900, 1050), True),
        ("y", range(0, 30_000, 1000), True),
        ("product_id", [50_000 + 500 * n for n in range(150)], False),
    ],
)
def test_whole_prices_are_a_regression_and_codes_are_not(write, name, values, is_regression):
    labels = [*values] * 4
    pool = write("pool.csv", {"n": range(len(labels)), name: labels})
    notes = split(pool, "out", test=0.25, key="n", label=name).notes
    assert any("regression" in note for note in notes) == is_regression


def test_a_place_that_cannot_be_written_is_bad_usage(write, tickets):
    with pytest.raises(InputError, match="cannot be written to"):
        split(pa.table(tickets(0, 10)), write("file", "") + "/out", test=2)


def test_numpy_numbers_serve_as_sizes_seeds_and_thresholds():
    pool = pa.table({"text": [f"ticket {n} of day {n}" for n in range(50)]})
    given = {"test": 10, "seed": 3, "near": 0.75, "contained": 4}
    kinds = {int: np.int64, float: np.float32}
    splitgate.split(pool, "plain", **given)
    splitgate.split(pool, "numpy", **{name: kinds[type(v)](v) for name, v in given.items()})
    plain, numpy = (
        json.loads(Path(out, "manifest.json").read_text()) for out in ("plain", "numpy")
    )
    assert all(plain[key] == numpy[key] for key in ("split", "comparison", "splits"))
