"""A value that two inputs spell differently matches, or the run says why it cannot."""

import datetime as dt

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
        (["2025-03-14"], ["45730", "45731", "Total"], "it holds numbers"),
        (["12", "1234", "5678"], ["12", "1 234", "5 678"], "marks that cannot be read"),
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


def pairs(result):
    return [(match.test, match.train) for match in result.matches]


@pytest.mark.parametrize("stray", ["NA", "?", "#N/A", "Total", "Sum of all rows", "<5", "$652"])
@pytest.mark.parametrize("other", ["b.csv", "b.parquet"])
def test_a_stray_cell_leaves_the_other_numbers_numbers(write, stray, other):
    train = write("a.csv", {"k": ["41", "42.50", stray, "1e3"]})
    test = write(other, {"k": [1000.0, 42.5, 41.0, 43.0]})
    assert pairs(audit(train, test, key="k")) == [(0, 3), (1, 1), (2, 0)]


@pytest.mark.parametrize("odd", ["－４１", "\u221241", "\ufeff-41.0\u200b", "-41\u00a0"])
def test_a_number_in_unusual_characters_is_that_number(compare, odd):
    assert pairs(compare(["1", "-41"], [odd])) == [(0, 1)]


def test_stray_words_compare_as_text_and_marks_as_missing(write):
    train = write("a.csv", {"k": ["1", "2", "3", "Unknown", "NA", "other"], "j": ["x"] * 6})
    test = write("b.csv", {"k": ["UNKNOWN", "", "1.0", "else"], "j": ["x"] * 4})
    assert pairs(audit(train, test, key=["k", "j"])) == [(0, 3), (1, 4), (2, 0)]


def test_a_column_that_one_mark_made_text_in_a_frame_is_still_numbers():
    train, test = pa.table({"k": ["41", "?", "42"]}), pa.table({"k": [42.0]})
    assert pairs(audit(train, test)) == [(0, 2)]


def test_a_row_of_totals_leaves_decimal_commas_and_dates_readable(write):
    train = write(
        "a.csv", "day;price\n14.03.2025;1,5\n15.03.2025;1.200,25\nSumme, netto;1.201,75\n"
    )
    test = write("b.parquet", {"day": [dt.date(2025, 3, 15)], "price": [1200.25]})
    assert pairs(audit(train, test, key=["day", "price"])) == [(0, 1)]
    train = write("c.csv", "n;price\n1;1,5\n2;2,25\n3;Total\n")
    assert pairs(audit(train, write("d.csv", "n,price\n2,2.25\n"), key=["n", "price"])) == [(0, 1)]


def test_dates_that_cannot_all_be_read_are_refused_in_one_input_too(compare):
    with pytest.raises(InputError, match="several spellings"):
        compare(["2025-03-14", "2025 Mar 15"], ["2025-03-15"])


def test_codes_that_lost_their_zeros_match(write):
    train = write("a.csv", {"k": ["02139", "00501", "07030", "10001"]})
    for test in (write("b.csv", {"k": [2139, 501, 3]}), write("b.parquet", {"k": [2139, 501, 3]})):
        assert pairs(audit(train, test, key="k")) == [(0, 0), (1, 1)]


def test_zeros_count_where_both_inputs_keep_them(compare):
    assert pairs(compare(["007", "008", "009", "10"], ["07", "7", "008"])) == [(2, 1)]


def test_mostly_numeric_text_with_prose_keeps_its_words(write):
    rows = [*map(str, range(20)), *(f"please refund order number {n} today" for n in range(10))]
    test = write("b.csv", {"k": ["1", "please refund order number 3 today thanks"]})
    assert audit(write("a.csv", {"k": rows}), test, key="k", near=0.8).matched_test_rows == 2
