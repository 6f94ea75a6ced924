"""Group values compare loosely, in an audit and in a split."""

import unicodedata
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from splitgate import InputError, audit, split, verify

LONG = [1234567890123456789 + 100_003 * n for n in range(6)]


def table(name, who):
    return pa.table({"text": [f"{name} {n}" for n in range(len(who))], "who": who})


def matches(ours, theirs):
    result = audit(table("a", ours), table("b", theirs), key="text", group="who")
    return [(match.test, match.train) for match in result.matches]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Ann@Example.org", "ann@example.org "),
        ("José", unicodedata.normalize("NFD", "JOSÉ")),
        ("José", "JosÃ©\u200b"),
        ("00042", 42),
        ("42.0", "+42"),
        (42.0, "042"),
        ("0", "000"),
        ("1e+05", 100_000),
        ("12,345", 12345),
        (Decimal("1.50"), 1.5),
        (True, "1"),
        (uuid.UUID(int=10), str(uuid.UUID(int=10)).upper()),
        (LONG[0], str(LONG[0])),
    ],
)
def test_one_value_in_two_spellings_is_one_group(ours, theirs):
    assert matches([ours], [theirs]) == [(0, 0)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("100", "1"), ("12E3", "12000"), ("-1", "1"), ("año", "ano"), (LONG[0], LONG[0] + 1)],
)
def test_other_values_stay_apart(ours, theirs):
    assert matches([ours], [theirs]) == []


def test_na_is_missing_among_numbers_and_a_value_among_words():
    assert matches(["1", "2", "NA"], ["NA", "2.0"]) == [(1, 1)]
    assert matches(["NO", "SE", "NA"], ["NA", "DK"]) == [(0, 2)]


@pytest.mark.parametrize(
    "theirs",
    [
        [["di"], ["ed", "BO"], [], None],
        ["di", "Bo", "", None],
        ["['di']", "['ed', 'bo']", "[]", None],
        ['["di"]', '["ed, jr", "b\\u006f"]', "[null]", None],
        ["['di']", "['ed' 'bo']", "[]", None],
        ["('di',)", "{'ed', 'bo'}", "[np.int64(1)]", None],
        ["[np.str_('di')]", "[np.str_('ed'), np.str_('bo')]", "[]", None],
    ],
)
def test_a_list_means_each_of_its_items(theirs):
    assert matches([["cy"], ["ann", "bo"], [], [None]], theirs) == [(1, 1)]


def test_items_may_be_numbers_or_records():
    assert matches([[1, 2], [3]], ["[9, 03]", "[4 2]", "[12]"]) == [(0, 1), (1, 0)]
    ann, bo = ({"first": name, "last": "Lee"} for name in ("Ann", "Bo"))
    assert matches([[ann, bo]], [[{"first": "Cy", "last": "Lee"}], [bo]]) == [(1, 0)]


@pytest.mark.parametrize("pieces", [None, 3])
def test_a_split_keeps_rows_that_share_an_item_together(tiny_pieces, pieces):
    if pieces:
        tiny_pieces(pieces)
    authors = [[f"a{n // 3}-{n % 3}", f"A{n // 3}-{n % 3 + 1}"] for n in range(90)]
    result = split(table("paper", authors), "out", test=0.3, key="text", group="who")
    train, test = (
        {name.lower() for names in pd.read_parquet(part.path)["who"] for name in names}
        for part in result.splits.values()
    )
    assert (len(train), len(test), train & test) == (84, 36, set())
    assert verify("out").ok


def test_a_split_stores_each_spelling_as_it_came(write):
    who = [spelling.format(n) for n in range(20) for spelling in ("{}", "{}.0", "00{}")]
    pool = write("pool.csv", table("row", [*who, "NA"]).to_pydict())
    result = split(pool, "out", test=0.3, key="text", group="who")
    train, test = (pd.read_parquet(part.path)["who"].tolist() for part in result.splits.values())
    assert sorted(train + test) == sorted([*who, "NA"])
    assert {float(n) for n in train if n != "NA"}.isdisjoint(float(n) for n in test if n != "NA")


@pytest.mark.parametrize(
    "rounded",
    [
        [float(n) for n in LONG],
        [repr(float(n)) for n in LONG],
        [f"{n:.5E}" for n in LONG],
        [int(float(n)) for n in LONG],
        [str(n)[:15] + "0000" for n in LONG],
    ],
)
def test_long_ids_that_were_rounded_are_refused(rounded):
    with pytest.raises(InputError, match=r"^test: column 'who' seems to have been rounded"):
        matches(LONG, rounded)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([2**24 + 3], pa.array([float(2**24 + 4)], pa.float32())),
        ([123456789, 223456789], [123456792.0, 223456784.0]),
        (
            [4111111111111111 + 77 * n for n in range(3)],
            [4111111111111110 + 70 * n for n in range(3)],
        ),
        ([LONG], [[float(LONG[0])]]),
    ],
)
def test_ids_that_a_narrow_float_or_a_spreadsheet_cut_are_refused(ours, theirs):
    with pytest.raises(InputError, match="rounded"):
        matches(ours, theirs)
