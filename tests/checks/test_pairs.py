import random
from itertools import product
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError
from splitgate.checks.equal import EqualKeys, EqualValues
from splitgate.checks.protocol import Checker


def listed(train, test, **options):
    splitgate.audit(pa.table(train), pa.table(test), matches="pairs.parquet", **options)
    return [(p["test"], p["train"], p["kind"]) for p in pq.read_table("pairs.parquet").to_pylist()]


def random_rows(rng, count):
    def text():
        words = rng.choices(["ant", "bee", "cow", "dog", "elk"], k=rng.choice([1, 1, 1, 3, 4, 5]))
        return " ".join(words).upper() if rng.random() < 0.2 else " ".join(words)

    return [
        {
            "a": text(),
            "b": rng.choice(["ant", "bee", "cow"]),
            "id": f"r{n * 3 + rng.randrange(3)}",
            "who": rng.choice([None, *"pqrstuvwxyz"]),
            "authors": rng.sample("abcdefghijklmnopqrstuvwxyz", 2),
        }
        for n in range(count)
    ]


def kind_of(one, other, match):
    ours, theirs = ([row[name].lower() for name in "ab"] for row in (one, other))
    own, others = ({(n, w) for n, t in enumerate(key) for w in t.split()} for key in (ours, theirs))
    runs = [
        {tuple(words[n : n + 3]) for n in range(len(words) - 2)}
        for words in (ours[0].split(), theirs[0].split())
    ]
    kinds = {
        "identical": (one["a"], one["b"]) == (other["a"], other["b"]),
        "normalized": ours == theirs,
        "unordered": match == "unordered" and sorted(ours) == sorted(theirs),
        "any": match == "any" and {*ours} & {*theirs},
        "near": 3 * len(own | others) <= 4 * len(own & others),
        "contained": runs[0] & runs[1],
        "group": (one["who"] and one["who"] == other["who"])
        or {*one["authors"]} & {*other["authors"]},
        "id": one["id"] == other["id"],
    }
    return next((kind for kind, holds in kinds.items() if holds), None)


@pytest.mark.parametrize(("match", "pieces"), [("unordered", None), ("any", 17)])
def test_every_pair_is_listed_once_under_its_strongest_kind(match, pieces, tiny_pieces):
    if pieces:
        tiny_pieces(pieces)
    rng = random.Random(1)
    train, test = random_rows(rng, 50), random_rows(rng, 40)
    pairs = product(enumerate(test), enumerate(train))
    expected = [(n, m, kind) for (n, a), (m, b) in pairs if (kind := kind_of(a, b, match))]
    assert len({kind for _, _, kind in expected}) >= 6
    roles = {"key": ["a", "b"], "id": "id", "group": ["who", "authors"]}
    tables = map(pa.Table.from_pylist, (train, test))
    assert listed(*tables, **roles, match=match, near=0.75, contained=3) == expected


def test_a_short_text_is_listed_inside_a_long_one_on_either_side():
    short, long = "where is my card", "hello there, where is my card today"
    found = listed({"text": [short, f"oh {long}"]}, {"text": [long, short]}, contained=13)
    kinds = ["contained", "contained", "identical", "contained"]
    assert found == [
        (*pair, kind) for pair, kind in zip(product([0, 1], [0, 1]), kinds, strict=True)
    ]


def test_the_default_lists_the_pairs_of_a_check_that_only_compares(monkeypatch):
    rng = random.Random(0)
    train, test = ({"text": rng.choices("abcdefghij", k=count)} for count in (20, 15))
    expected = [pair[:2] for pair in listed(train, test)]
    for checker in (EqualKeys, EqualValues):
        monkeypatch.setattr(checker, "matching_pairs", Checker.matching_pairs)
    assert [pair[:2] for pair in listed(train, test)] == expected
    assert len(expected) > 15


def test_rounded_copies_are_listed():
    rng = random.Random(0)
    values = [rng.random() for _ in range(40)]
    test = {"x": [round(value, 10) for value in values[:20]]}
    found = listed({"x": values + values[:20]}, test, key="x")
    assert found == [(n, m, "rounded") for n in range(20) for m in (n, n + 40)]


def test_a_row_that_is_too_early_is_listed_once():
    train, test = {"text": ["a", "b", "c"], "t": [1, 5, 6]}, {"text": ["d", "e"], "t": [7, 4]}
    assert listed(train, test, key="text", time="t") == [(1, 1, "time")]


def test_a_csv_names_the_splits_and_is_written_for_a_clean_audit_too(cli, write):
    train, test = write("train.csv", {"text": ["a", "b"]}), write("test.csv", {"text": ["c", "B"]})
    holdout = write("valid.csv", {"text": ["a", "c"]})
    assert cli("audit", train, test, "--holdout", holdout, "--matches", "out/p.csv").code == 1
    pairs = pd.read_csv("out/p.csv")[["split", "test", "earlier_split", "train", "kind"]]
    assert pairs.to_numpy().tolist() == [
        ["holdout", 0, "train", 0, "identical"],
        ["test", 1, "train", 1, "normalized"],
        ["test", 0, "holdout", 1, "identical"],
    ]
    clean = write("clean.csv", {"text": ["x", "y"]})
    assert cli("audit", train, clean, "--matches", "out/p.csv").code == 0
    assert pd.read_csv("out/p.csv").empty


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("train.csv", "an input"),
        ("parts/pairs.csv", "would become an input"),
        ("other.csv", "holds other data"),
        ("pairs.txt", "ends in .parquet or .csv"),
        ("train.csv.d/x/pairs.csv", "train.csv.d"),
        ("pairs.csv", "there is no column"),
    ],
)
def test_a_refused_or_failed_audit_writes_nothing(write, output, cause):
    for name in ("train.csv", "parts/test.csv", "other.csv"):
        write(name, {"text": ["a"], "n": [1]})
    write("train.csv.d", "a file")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with pytest.raises(splitgate.SplitgateError, match=cause) as raised:
        splitgate.audit("train.csv", "parts", key="absent", matches=output)
    assert raised.type is InputError or "train.csv.d" in output
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
