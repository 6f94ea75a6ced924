"""Numbers and times compare at the precision that the coarser input really has."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from splitgate import SplitgateError, audit, split, verify
from splitgate.checks import rounded


@pytest.fixture
def random():
    return np.random.default_rng(0)


def pairs(ours, theirs, **options):
    result = audit(pa.table({"x": ours}), pa.table({"x": theirs}), **options)
    return [(match.test, match.train) for match in result.matches]


def spelled(values, form):
    return [float(format(value, form)) for value in values]


@pytest.mark.parametrize("form", [".6f", ".8g", ".10f", ".15g", ".16g", ".6g"])
def test_a_single_rounded_row_is_found(form):
    values = np.sqrt(np.arange(2, 200) + 0.1)
    for row in (0, 7, 100):
        assert pairs(values, spelled(values[row : row + 1], form)) == [(0, row)]


@pytest.mark.parametrize("decimals", [1, 2, 4, 6, 10])
def test_each_row_matches_just_the_rows_that_round_to_it(random, decimals):
    train, test = random.normal(size=(2, 400, 2)) * 10.0 ** (1 - decimals) + 1
    test = test.round(decimals)
    expected = [
        (row, int(equal.argmax()))
        for row, values in enumerate(test)
        if (equal := (train.round(decimals) == values).all(axis=1)).any()
    ]
    result = audit(
        *(pd.DataFrame(rows, columns=["a", "b"]) for rows in (train, test)), key=["a", "b"]
    )
    assert [(match.test, match.train) for match in result.matches] == expected
    assert 30 < len(expected) < 370
    assert {match.kind for match in result.matches} == {"rounded"}


STEPS = np.arange(60)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ((1e6 + STEPS * 0.02).round(2), (1e6 + 0.01 + STEPS * 0.02).round(2)),
        ((1e6 + STEPS * 0.1).round(2), (1e6 + 0.01 + STEPS * 0.1).round(2)),
        (1e6 + STEPS * 0.25, (1e6 + 0.01 + STEPS * 0.25).round(2)),
        (1e6 + STEPS, (1e6 + 0.01 + STEPS).round(2)),
        (STEPS * 2e-13, STEPS * 2e-13 + 1e-13),
        (1 + STEPS * 2e-13, 1 + STEPS * 2e-13 + 1e-13),
        (STEPS / 100, STEPS / 100 + 1e-13),
        (np.sqrt(STEPS + 0.5), np.sqrt(STEPS + 0.5) + 1e-13),
        (np.sqrt(STEPS + 0.5), np.nextafter(np.sqrt(STEPS + 0.5), 9)),
        (2**53 + 2 * STEPS, 2**53 + 2 * STEPS + 1),
        (1_700_000_000_000_000 + 1000 * STEPS, 1_700_000_000_000_001 + 1000 * STEPS),
        ([Decimal("123456789012345678.01")], [Decimal("123456789012345678.02")]),
        ([Decimal("0.10000000000000000001")], [Decimal("0.10000000000000000002")]),
        (1e6 + STEPS, (1e6 + STEPS + np.resize([0.01, 0.02, -0.01], 60)).round(2)),
        (1e6 + STEPS / 10, (1e6 + STEPS / 10 + np.resize([0.01, 0.02], 60)).round(2)),
        ((1e6 + np.setdiff1d(STEPS, STEPS * 10) / 100).round(2), (1e6 + STEPS[1:6] / 10).round(1)),
        ([1e-7], [1.23e-7]),
        ([1.5], [1.53]),
    ],
)
def test_values_that_differ_stay_apart(write, ours, theirs):
    assert pairs(ours, theirs) == pairs(theirs, ours) == []
    train, test = write("a.csv", {"x": ours}), write("b.csv", {"x": theirs})
    assert audit(train, test, key="x").verdict == "clean"


def test_neighbours_on_the_grid_stay_apart_beside_a_finer_input(random):
    fine, coarse = random.random(50) + 5, (np.arange(50) * 2e-6 + 0.123456).round(6)
    assert pairs([*fine, *coarse], (coarse + 1e-6).round(6)) == []


def test_long_numbers_match_the_floats_that_they_became():
    ids = [1234567890123456789 + 100_003 * n for n in range(3)]
    assert pairs(ids, [float(ids[1]), 5.0]) == [(0, 1)]
    assert pairs([Decimal(1) / 3, Decimal(2) / 3], [2 / 3]) == [(0, 1)]


def test_the_noise_of_arithmetic_that_a_workbook_drops_hides_nothing(write):
    train = write("a.parquet", {"x": [0.1 + 0.2, 0.5, 0.7]})
    assert audit(train, write("b.csv", "x\n0.3\n0.4\n"), key="x").matched_test_rows == 1


def test_floats_in_lists_and_records_are_rounded_too(random):
    vectors = random.normal(size=(30, 8))
    train = [{"name": f"v{n}", "at": list(row[: 4 + n % 5])} for n, row in enumerate(vectors)]
    test = [{**row, "at": spelled(row["at"], ".10f")} for row in train[:4]]
    test[1]["name"], test[2]["at"][-1] = "other", 0.25
    assert pairs(train, test) == [(0, 0), (3, 3)]


@pytest.mark.parametrize("unit", ["us", "ms", "s", "min"])
@pytest.mark.parametrize("how", ["floor", "round"])
def test_times_that_lost_their_last_digits_match(random, unit, how):
    times = pd.to_datetime(17 * 10**17 + random.integers(0, 10**17, 40))
    copies = getattr(times[:10], how)(unit)
    others = copies + pd.Timedelta(2, unit)
    assert pairs(times, copies.append(others)) == [(n, n) for n in range(10)]


@pytest.mark.parametrize("pieces", [None, 7])
@pytest.mark.parametrize("form", [".6f", ".10f", ".15g", "float32"])
def test_a_pool_keeps_rounded_copies_beside_their_originals(
    random, write, tiny_pieces, pieces, form
):
    if pieces:
        tiny_pieces(pieces)
    values = random.normal(size=60)
    copies = values.astype("f4").tolist() if form == "float32" else spelled(values, form)
    pool = write("pool.csv", {"x": [*values.tolist(), *copies], "n": [*range(60)] * 2})
    result = split(pool, "out", test=0.3, key="x")
    train, test = (set(pd.read_parquet(part.path)["n"]) for part in result.splits.values())
    assert (len(train), len(test)) == (42, 18)
    assert verify("out").ok


@pytest.mark.parametrize("form", [".6f", ".8g", ".10f", "float32"])
def test_a_few_rounded_rows_among_many_whole_ones_are_found(random, form):
    train, test = random.normal(size=(2, 20_000, 2))
    copies = train[:3].astype("f4") if form == "float32" else [spelled(r, form) for r in train[:3]]
    test[-3:] = copies
    result = audit(
        *(pd.DataFrame(rows, columns=["a", "b"]) for rows in (train, test)), key=["a", "b"]
    )
    assert [match.train for match in result.matches] == [0, 1, 2]


def test_six_decimals_in_a_text_file_need_no_other_sign(write):
    train = write("a.csv", "x\n59.9138688\n0.00003384\n")
    assert audit(train, write("b.csv", "x\n0.000034\n59.913869\n"), key="x").matched_test_rows == 2


def test_the_smallest_numbers_of_a_json_file_keep_their_digits(random):
    frame = pd.DataFrame({"p": 10.0 ** random.uniform(-30, 0, 200), "n": range(200)})
    frame.to_json("b.json", orient="records")
    assert audit(frame, "b.json", key=["p", "n"]).matched_test_rows == 200


def test_the_first_rows_of_a_file_do_not_decide(write, random):
    values = random.normal(size=20)
    train = write("a.parquet", {"x": [*[0.0] * 1500, *values]})
    assert audit(train, write("b.parquet", {"x": values.round(6)})).matched_test_rows == 20


@pytest.mark.parametrize(("decimals", "scale", "kept"), [(8, 1, 6), (20, 500, 10)])
def test_a_pool_with_few_digits_to_spare_keeps_its_copies_together(random, decimals, scale, kept):
    values = (random.uniform(0.2, 2, 60) * scale).round(decimals)
    pool = pa.table({"x": [*values, *values.round(kept)], "n": [*range(60)] * 2})
    train, test = (
        pd.read_parquet(p.path)["n"] for p in split(pool, "o", test=0.3, key="x").splits.values()
    )
    assert set(train).isdisjoint(test)


def test_a_group_value_may_be_rounded_too(random):
    sites = random.uniform(50, 60, 20)
    train = pa.table({"text": [f"a {n}" for n in range(20)], "site": sites})
    test = pa.table({"text": ["b", "c", "d"], "site": [*sites[:2].round(6), 1.5]})
    result = audit(train, test, key="text", group="site")
    assert [(m.test, m.train, m.kind) for m in result.matches] == [(0, 0, "group"), (1, 1, "group")]


def test_a_search_that_finds_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(rounded, "_NEIGHBOURS", [])
    with pytest.raises(SplitgateError, match="the rounded check got its planted control wrong"):
        pairs([np.pi], [3.141593])
