"""A value that two inputs spell differently matches, or the run says why it cannot."""

import math

import pandas as pd
import pyarrow as pa
import pytest

from splitgate import InputError, audit


@pytest.fixture
def compare(write):
    return lambda train, test: audit(
        write("a.csv", {"k": train}), write("b.csv", {"k": test}), key="k"
    )


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("2025-03-14", "March 14th, 2025"),
        ("2025-03-14", "14MAR2025"),
        ("2025-03-14", "2025年3月14日"),
        ("2025-03-14", "14.03.25"),
        ("2025-03-14 09:30", "Fri Mar 14 09:30:00 2025"),
        ("2025-03-14 09:30", "2025-03-14 9:30"),
        ("14 Mar 2025", "14 March 2025"),
        ("2025-03-14 09:30:00.5", "2025-03-14 09:30:00.500"),
        ("2025-03-14T09:30:00+00:00", "2025-03-14T10:30:00+01:00"),
    ],
)
def test_a_date_matches_itself_in_another_spelling_beside_a_missing_one(compare, train, test):
    assert [(m.test, m.train) for m in compare(["NA", train], [test]).matches] == [(0, 1)]


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        (["2025-03-14", "2025-03-15", "soon"], ["14/03/2025"], "spelled differently"),
        (["2025-03-14"], ["2025 Mar 14"], "spelled differently"),
        (["09:30:00"], ["09:30:00.000000"], "spelled differently"),
        (["1234.5"], ["$1,234.50"], "a unit or a currency"),
        (["45", "7"], ["45%", ""], "a unit or a currency"),
        (["2.5"], ["2.5 kg"], "a unit or a currency"),
    ],
)
def test_spellings_that_could_never_match_are_refused(compare, train, test, cause):
    with pytest.raises(InputError, match=rf"^b\.csv: .*{cause}"):
        compare(train, test)


@pytest.mark.parametrize("texts", [["1.2.10", "1.2.1"], ["5 kg", "5%"], ["a", "b", "2025-03-14"]])
def test_what_only_resembles_dates_or_amounts_is_text(compare, texts):
    result = compare(texts, texts[:1])
    assert (result.matched_test_rows, result.notes) == (1, ())


def test_the_only_column_of_a_table_may_hold_dates():
    result = audit(pa.table({"day": ["2025-03-14"]}), pa.table({"day": ["14 Mar 2025"]}))
    assert result.matched_test_rows == 1


def test_true_and_false_match_1_and_0(compare):
    assert [(m.test, m.train) for m in compare(["TRUE", "FALSE"], ["0"]).matches] == [(0, 1)]


def test_numbers_that_a_format_rounded_are_noted():
    frame = pd.DataFrame({"x": [math.sqrt(n) for n in range(2, 40)]})
    frame.to_parquet("a.parquet"), frame.to_json("b.json", orient="records")
    frame[:20].to_csv("c.csv", index=False)
    (note,) = audit("a.parquet", "b.json").notes
    assert note.startswith("b.json: the numbers in column 'x' have at most 11 digits, and up to 17")
    whole = audit("a.parquet", "c.csv")
    assert (whole.matched_test_rows, whole.notes) == (20, ())
