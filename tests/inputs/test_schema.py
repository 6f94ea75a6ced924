"""A column is the same thing to `init`, to the checks and to the models."""

import datetime as dt

import pandas as pd
import pyarrow as pa
import pytest

import splitgate
from splitgate.inputs.numerals import Census
from splitgate.scoring.scores import TRUSTED

DAYS = [dt.date(2024, 1, 1) + dt.timedelta(n) for n in range(240)]
FORMS = ["%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%Y年%m月%d日"]


def seasons(form, days):
    """The label follows from the date, and no date repeats, so a category would tell nothing."""
    days = sorted(days, key=lambda day: day.toordinal() * 37 % 101)
    return {
        "text": [f"k{day.toordinal() * 7919 % 1009}" for day in days],
        "day": [day.strftime(form) for day in days],
        "label": ["late" if day.month > 4 else "early" for day in days],
    }


@pytest.mark.parametrize("form", FORMS)
def test_a_date_to_init_is_a_date_to_the_search_for_target_leaks(write, form):
    train = write("train.csv", seasons(form, DAYS[::2]))
    test = write("test.csv", seasons(form, DAYS[1::2]))
    assert splitgate.init(train, test).columns["time"] == "day"
    checks = splitgate.audit(train, test, key="text", label="label").checks
    assert [c.column for c in checks if c.kind == "target" and c.rows] == ["day"]


@pytest.mark.parametrize(("form", "other"), [*zip(FORMS, FORMS, strict=True), ("%d/%m/%Y", "%F")])
def test_a_model_learns_from_dates_in_any_spelling(write, form, other):
    train = write("train.csv", seasons(form, DAYS[::2]))
    test = write("test.csv", seasons(other, DAYS[1::2]))
    impact = splitgate.audit(train, test, key="day", label="label", impact=True).impact
    assert (impact.model, impact.scores[0].score > 0.95) == ("linear", True)


def test_a_saved_model_reads_dates_in_the_order_that_another_input_showed(write):
    import skops.io

    early = [day for day in DAYS if day.day <= 12]
    write("train.csv", seasons("%d/%m/%Y", early))
    write("test.csv", seasons("%d/%m/%Y", [day for day in DAYS if day.day > 20]))
    spec = """{name: d, data: {train: train.csv, test: test.csv},
        columns: {key: [text], label: label, features: [day]}}"""
    folder = splitgate.release(write("d.yaml", spec), prefect=False).path
    model = skops.io.load(folder / "model.skops", trusted=list(TRUSTED))
    rows = pd.DataFrame({"day": ["08/01/2024", "01/08/2024", "2024-01-08"]})
    assert model.predict(rows).tolist() == ["early", "late", "early"]


def test_a_stray_word_among_numbers_hides_no_leak_and_may_be_one(write):
    rows = range(600)
    columns = {"text": [f"k{n * 7 % 601}" for n in rows]}
    rare = [n % 60 == 7 for n in rows]
    fees = ["waived" if odd else "NA" if n % 3 else str(n % 11) for n, odd in enumerate(rare)]
    sizes = ["Total", *(str(n * 37 % 601) for n in rows[1:])]
    for name, cells, labels in (
        ("fee", fees, rare),
        ("size", sizes, [n * 37 % 601 > 300 for n in rows]),
    ):
        path = write("a.csv", columns | {name: cells, "label": labels})
        checks = splitgate.audit(path, path, key="text", label="label").checks
        assert [c.column for c in checks if c.kind == "target" and c.rows] == [name]


def test_init_takes_no_time_column_that_has_a_missing_mark(write):
    columns = seasons("%F", DAYS)
    columns["day"][200] = "N/A"
    proposed = splitgate.init(write("pool.csv", columns))
    assert (proposed.columns["time"], "some rows have none" in proposed.text) == (None, True)


@pytest.mark.parametrize("clock", ["2024-03-31 02:30", "2024-10-27 02:30", "2024-07-01 12:00"])
def test_a_local_time_is_one_moment_as_text_and_as_a_timestamp(clock):
    text = pa.table({"text": ["one"], "at": [clock]})
    stamp = pa.table({"text": ["two"], "at": [dt.datetime.fromisoformat(clock)]})
    for train, test in ((text, stamp), (stamp, text)):
        result = splitgate.audit(train, test, key="text", time="at", timezone="Europe/Oslo")
        assert result.matched_test_rows == 1  # neither is after the other


def test_an_audit_of_keys_counts_each_input_once_and_no_other_column(write, monkeypatch):
    counted, count = [], Census.of
    monkeypatch.setattr(Census, "of", lambda column: counted.append(len(column)) or count(column))
    train = write("a.csv", {"day": ["2024-03-13", "14 Mar 2024", "NA"], "note": list("abc")})
    test = write("b.csv", {"day": ["2024-03-14", "2024-03-15"], "note": list("de")})
    assert splitgate.audit(train, test, key="day").matched_test_rows == 1
    assert sorted(counted) == [2, 3]
