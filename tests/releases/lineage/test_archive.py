"""Sides hold for the checks that digests cannot answer, and in whatever format rows return."""

import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import splitgate
from splitgate import InputError

PLAIN = {"columns": {"key": "text"}, "candidates": None, "split": {"test": 0.5, "holdout": 0}}
CHECKS = pytest.mark.parametrize("policy", [{"near": 0.8}, {"contained": 13}], ids=str)


def texts(start, count, ending=""):
    return [" ".join(f"{w}{n}" for w in "abcdefgh") + ending for n in range(start, start + count)]


def sides(result, by=lambda table: table["text"].str.split().str[0]):
    tables = {name: pd.read_parquet(result.splits[name].path) for name in ("train", "test")}
    return {row: name for name, table in tables.items() for row in by(table)}


@CHECKS
def test_a_match_for_a_row_that_has_left_takes_its_side(publish, policy):
    first = sides(publish(pool={"text": texts(0, 30)}, policy=policy, **PLAIN))
    publish(pool={"text": texts(100, 10)}, policy=policy, accept_shrinkage=True, **PLAIN)
    third = publish(pool={"text": texts(0, 30, " thanks")}, policy=policy, **PLAIN)
    assert sides(third) == first
    assert splitgate.verify(third.path).ok


def test_a_row_that_holds_rows_of_two_sides_is_set_aside(publish):
    options = PLAIN | {"policy": {"contained": 13}}
    first = sides(publish(pool={"text": texts(0, 10)}, **options))
    one_of = {side: int(row[1:]) for row, side in first.items()}
    both = " ".join(texts(n, 1)[0] for n in one_of.values())
    second = publish(pool={"text": [*texts(100, 10), both]}, **options)
    (aside,) = pd.read_parquet(second.splits["quarantine"].path).itertuples()
    assert (aside.text, "an earlier release, by a match in key" in aside.ties) == (both, True)


@CHECKS
@pytest.mark.parametrize("stays", [False, True])
def test_a_ready_made_test_may_not_match_an_earlier_train(publish, policy, stays):
    options = PLAIN | {"split": {"holdout": 0}, "policy": policy | {"repair": "drop-from-train"}}
    publish(train={"text": texts(0, 10)}, test={"text": texts(100, 5)}, **options)
    train, test = texts(0 if stays else 1, 10), [*texts(100, 5), *texts(0, 1, " thanks")]
    result = publish(train={"text": train}, test={"text": test}, **options)
    assert result.status == "blocked"
    assert [(m.kind, m.row, m.earlier_split) for m in result.matches] == [
        ("history", 5, "train of v1")
    ]


def test_a_ready_made_train_that_matches_an_earlier_test_is_repaired(publish):
    options = PLAIN | {
        "split": {"holdout": 0},
        "policy": {"near": 0.8, "repair": "drop-from-train"},
    }
    publish(train={"text": texts(0, 10)}, test={"text": texts(100, 5)}, **options)
    train = {"text": [*texts(0, 10), *texts(100, 1, " thanks")]}
    result = publish(train=train, test={"text": texts(200, 5)}, **options)
    assert pd.read_parquet(result.splits["quarantine"].path)["reason"].tolist() == [
        "history: an earlier release had a match for its key in test"
    ]


def test_only_the_splits_of_rows_that_have_left_are_needed(publish):
    options = PLAIN | {"policy": {"near": 0.8}}
    publish(pool={"text": texts(0, 10)}, **options)
    publish(pool={"text": texts(0, 20)}, **options)
    shutil.rmtree("releases/tickets/v1/train")
    assert publish(pool={"text": texts(10, 20)}, **options).version == 3
    shutil.rmtree("releases/tickets/v2/train")
    with pytest.raises(
        InputError, match=r"v1: is damaged: train/.* is missing .the near check .*restore it"
    ):
        publish(pool={"text": texts(10, 21)}, **options)


def test_an_id_that_blocks_keeps_its_side(publish):
    options = PLAIN | {"columns": {"key": "text", "id": "id"}, "split": {"holdout": 0}}
    options["policy"] = {"id": {"action": "block"}}

    def rows(start, ids):
        return {"text": texts(start, len(ids)), "id": list(ids)}

    publish(train=rows(0, "abc"), test=rows(10, "de"), **options)
    result = publish(train=rows(20, "bc"), test=rows(30, "ad"), **options)
    assert (result.status, [(m.kind, m.row) for m in result.matches]) == (
        "blocked",
        [("history", 0)],
    )


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "float32.parquet": lambda table, path: table.astype({"x": "float32"}).to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "rounded.csv": lambda table, path: table.to_csv(path, index=False, float_format="%.6f"),
}


@pytest.mark.parametrize(
    "formats",
    [
        ("csv", "parquet", "csv"),
        ("parquet", "float32.parquet", "parquet"),
        ("float32.parquet", "csv"),
        ("csv", "xlsx", "csv"),
        ("rounded.csv", "parquet"),
    ],
    ids=" ".join,
)
def test_a_pool_keeps_its_sides_in_another_format(publish, formats):
    days = [dt.datetime(2025, 1, 1) + dt.timedelta(n) for n in range(40)]
    table = pd.DataFrame({"x": np.random.default_rng(0).random(40), "day": days, "n": range(40)})
    found = []
    for seed, suffix in enumerate(formats):
        WRITERS[suffix](table, path := Path(f"in.{suffix}"))
        options = PLAIN | {"columns": {"key": ["x", "day"]}, "data": {"pool": str(path)}}
        result = publish(**options | {"split": {"test": 0.5, "holdout": 0, "seed": seed}})
        assert splitgate.verify(result.path).ok
        found.append(sides(result, lambda table: table["n"]))
    assert (len(found[0]), found) == (40, found[:1] * len(formats))


@pytest.mark.parametrize(
    "second",
    [lambda n: [f"New{n}", f"A{n}"], lambda n: f"B{n}"],
    ids=["in a list", "by itself"],
)
def test_an_author_of_a_paper_that_has_left_keeps_its_side(publish, write, second):
    def papers(start, authors):
        pool = {"text": texts(start, 20), "by": list(map(authors, range(20))), "n": range(20)}
        columns = {"key": "text", "group": "by"}
        result = publish(
            **PLAIN | {"data": {"pool": write("in.parquet", pool)}, "columns": columns}
        )
        return sides(result, lambda table: table["n"])

    assert papers(0, lambda n: [f"a{n}", f"b{n}"]) == papers(100, second)


def test_a_group_keeps_its_side_when_its_zeros_are_lost(publish, write):
    def customers(start, name, values):
        data = {"pool": write(name, {"text": texts(start, 20), "who": values, "n": range(20)})}
        result = publish(**PLAIN | {"data": data, "columns": {"key": "text", "group": "who"}})
        return sides(result, lambda table: table["n"])

    first = customers(0, "in.csv", [f"{n:04}" for n in range(20)])
    assert customers(100, "in.parquet", [float(n) for n in range(20)]) == first
