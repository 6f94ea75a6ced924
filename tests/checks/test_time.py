import datetime as dt
from collections import Counter
from itertools import count

import pandas as pd
import pyarrow as pa
import pytest

from splitgate import BlockedError, InputError, audit, split, verify

_serial = count()


def at(times, **columns):
    return pa.table({"text": [f"row {next(_serial)}" for _ in times], "at": times, **columns})


def late(train, test, **options):
    return [(m.test, m.train) for m in audit(at(train), at(test), time="at", **options).matches]


def test_test_rows_must_be_later_than_all_of_train():
    assert late([1, 5, 3], [2, 5, 6]) == [(0, 1), (1, 1)]
    assert late([1, 5, 3], [7, 8], gap=2) == [(0, 1)]


def test_mixed_zones_compare_as_instants():
    train = ["2025-03-04T23:00:00-05:00"]
    test = ["2025-03-05T08:00:00+09:00", "2025-03-05 04:00Z", "2025/3/5 04:01 UTC"]
    assert late(train, test) == [(0, 0), (1, 0)]
    noon = pa.array([dt.datetime(2025, 3, 4, 12, tzinfo=dt.UTC)], pa.timestamp("ns", "Asia/Tokyo"))
    assert late(noon, ["2025-03-04T13:00+01:00", "2025-03-04T08:00-05:00"]) == [(0, 0)]


@pytest.mark.parametrize("train", [["2025-03-04 12:00"], [dt.datetime(2025, 3, 4, 12)]])
def test_times_with_no_zone_need_one_beside_times_that_have_one(train):
    with pytest.raises(InputError, match="--timezone"):
        late(train, ["2025-03-04T14:00Z"])
    assert late(train, ["2025-03-04T14:00Z"], timezone="Europe/Oslo") == []
    assert late(train, ["2025-03-04T14:00Z"], timezone="America/Lima") == [(0, 0)]


@pytest.mark.parametrize(
    ("test", "options", "cause"),
    [
        (["2025-04-01", None], {}, "test: row 1 has no readable time"),
        (["03/04/2025"], {}, "test: .* none shows whether the day or the month.*--date-order"),
        (["31/02/2025"], {}, "test: row 0 has no readable time"),
        (["March 2025"], {}, "test: row 0 has no readable time"),
        ([17], {}, "has numbers, which cannot be ordered"),
        (["2025-04-01"], {"gap": "3M"}, "give a length of time"),
        (["2025-04-01"], {"gap": 7}, "give a length of time"),
        (["2025-04-01"], {"timezone": "Oslo"}, "not a name such as"),
    ],
)
def test_times_that_cannot_be_ordered_are_never_a_pass(test, options, cause):
    with pytest.raises(InputError, match=cause):
        late([dt.date(2025, 3, 4)], test, **options)


DAYS = [dt.date(2025, 1, 1) + dt.timedelta(days=n) for n in range(100)]


def days_in(result):
    stored = {name: pd.read_parquet(part.path) for name, part in result.splits.items()}
    return {name: sorted(map(DAYS.index, frame["at"])) for name, frame in stored.items()}


def test_a_split_is_in_order_with_its_gaps_set_aside():
    result = split(at(DAYS[::-1]), "out", test=0.2, holdout=0.1, time="at", gap="2d")
    assert days_in(result) == {
        "train": list(range(66)),
        "holdout": list(range(68, 78)),
        "test": list(range(80, 100)),
        "quarantine": [66, 67, 78, 79],
    }
    assert verify("out").ok


def test_equal_times_stay_together():
    result = split(at([DAYS[n // 30] for n in range(90)]), "out", test=0.25, time="at")
    assert days_in(result)["test"] == [2] * 30


def test_a_group_that_straddles_the_cut_is_set_aside():
    who = [{3: "both", 90: "both"}.get(n, str(n)) for n in range(100)]
    result = split(at(DAYS, who=who), "out", test=0.2, time="at", group="who")
    assert days_in(result)["quarantine"] == [3, 90]
    reasons = Counter(pd.read_parquet("out/quarantine")["reason"])
    assert reasons == {"time: its group straddles the cut before test": 2}


@pytest.mark.parametrize(("times", "cause"), [(DAYS, "straddle"), (DAYS[:1] * 100, "no cut")])
def test_a_cut_that_leaves_nothing_says_why(times, cause):
    with pytest.raises(BlockedError, match=cause):
        split(at(times, who=[1, 2] * 50), "out", test=0.2, time="at", group="who")


def test_compact_dates_are_dates():
    assert late([20240131], ["20240201", "20240208"], gap="7D") == [(0, 0)]


def test_a_bare_date_stands_for_its_whole_day():
    test = ["2024-03-01T23:00", "2024-03-02T00:00"]
    assert late([dt.date(2024, 3, 1)], test) == [(0, 0)]
    assert late(["2024-03-01"], [f"{time}-05:00" for time in test], timezone="America/Lima") == [
        (0, 0)
    ]


def test_seconds_beside_milliseconds_are_refused():
    with pytest.raises(InputError, match="use one unit"):
        late([1_710_000_000], [1_600_000_000_000])


@pytest.mark.parametrize("times", [DAYS, list(map(str, DAYS)), list(range(100))])
def test_the_time_may_be_part_of_the_key(times):
    result = audit(at(times[:60]), at(times[59:]), key="at", time="at")
    assert [(m.test, m.kind) for m in result.matches] == [(0, "identical")]


@pytest.mark.parametrize(
    "written",
    [
        "14/03/2025 14:30",
        "3/14/2025 2:30 PM",
        "14.03.25 14:30:00",
        "14-Mar-2025 2:30pm",
        "March 14th, 2025, 14:30",
        "Fri, 14 Mar 2025 15:30:00 +0100",
        "Fri Mar 14 14:30:00 +0000 2025",
        "2025年3月14日 14:30",
    ],
)
def test_other_spellings_are_the_same_instant(written):
    assert late([written], ["2025-03-14T14:30", "2025-03-14T14:31"], timezone="UTC") == [(0, 0)]


def test_midnight_and_noon_on_a_twelve_hour_clock():
    assert late(["2025-03-14 11:00"], ["3/14/2025 12:10 AM", "3/14/2025 12:10 PM"]) == [(0, 0)]


def test_the_order_of_day_and_month_is_shown_by_a_row_or_given():
    result = audit(at(["25/03/2025"]), at(["01/04/2025"]), time="at")
    assert result.verdict == "clean"
    assert "as day, month, year, as row 0 of train shows" in result.notes[0]
    assert late(["02/03/2025"], ["01/04/2025"], date_order="dmy") == []
    assert late(["02/03/2025"], ["01/04/2025"], date_order="mdy") == [(0, 0)]
    assert "usual with points" in audit(at(["02.03.2025"]), at(["01.04.2025"]), time="at").notes[0]


@pytest.mark.parametrize("role", ["time", "key"])
def test_two_orders_are_refused(role):
    with pytest.raises(InputError, match="day first in row 0 of train and the month first in row"):
        audit(at(["25/03/2025"]), at(["03/25/2025"]), **{role: "at"})


def test_an_order_that_a_row_contradicts_is_refused():
    with pytest.raises(InputError, match="cannot be month, day, year, as row 0 of test shows"):
        late(["02/03/2025"], ["25/03/2025"], date_order="mdy")


def test_a_name_with_a_t_in_it_is_no_clock():
    assert late(["Tue, 14 OCT 2025"], ["2025-10-14T23:00"]) == [(0, 0)]


@pytest.mark.parametrize("train", [[dt.date(2025, 3, 4)], ["2025-03-04 00:00"], ["04/03/2025"]])
@pytest.mark.parametrize("test", ["4/3/2025", "4 Mar 2025", "2025-03-04"])
def test_dates_in_a_key_match_in_any_spelling(write, train, test):
    file = write("test.csv", {"at": [test], "n": [1]})
    assert audit(at(train), file, key="at", date_order="dmy").matched_test_rows == 1


def test_verify_reads_stored_dates_in_the_order_that_was_settled():
    days = [f"{day}/{month}/2025" for month in range(1, 11) for day in range(1, 11)]
    result = split(at(days), "out", test=0.2, time="at", date_order="dmy")
    assert sorted(pd.read_parquet(result.splits["test"].path)["at"]) == sorted(days[80:])
    assert verify("out").ok


@pytest.mark.parametrize(
    ("test", "cause"),
    [(["45730"], "it holds numbers"), (["14/03/2025", "31/02/2025"], "spelled differently")],
)
def test_dates_in_a_key_that_could_never_match_are_refused(write, test, cause):
    train = write("train.csv", {"at": ["2025-03-14", "NA"]})
    with pytest.raises(InputError, match=f"^test.csv: .*{cause}"):
        audit(train, write("test.csv", {"at": test}), key="at")
