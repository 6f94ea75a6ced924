"""Rolling cuts: rows age from test to the holdout to train, and never the other way."""

import datetime as dt
import json
import re
from collections import Counter

import pytest

import splitgate
from splitgate import InputError
from splitgate.releases.manifest import checksum

FIRST = dt.date(2025, 3, 3)
WEEKS = {"test": "1w", "holdout": "1w"}
COLUMNS = {"id": "id", "key": "text", "group": "who", "time": "when"}


def day(number):
    return str(FIRST + dt.timedelta(number))


def row(name, when, **cells):
    return {"id": name, "text": f"text {name}", "who": f"c{name}", "when": when} | cells


def days(start, stop, spell=day, each=2):
    return [row(f"{n}-{i}", spell(n)) for n in range(start, stop) for i in range(each)]


def columns(rows):
    return {name: [own[name] for own in rows] for name in rows[0]}


def sides(result):
    return {
        name: split
        for split in result.splits
        for name in splitgate.load("releases", "tickets", result.version, split)["id"].to_pylist()
    }


def notes(result):
    return [note for note in result.notes if "there is no label" not in note]


def windows(result):
    return [(window.start, window.end) for window in result.windows.values()]


@pytest.fixture
def roll(publish):
    def roll(rows, rolling=WEEKS, split=(), **keys):
        split = {"rolling": rolling, **dict(split)}
        return publish(pool=columns(rows), **{"columns": COLUMNS, "split": split} | keys)

    return roll


def test_rows_age_and_every_version_says_so(roll, cli):
    first, second = roll(days(0, 28)), roll(days(0, 31))
    assert windows(first) == [(day(14), day(20)), (day(21), day(27))]
    assert windows(second) == [(day(17), day(23)), (day(24), day(30))]
    expected = ["train"] * 17 + ["holdout"] * 7 + ["test"] * 7
    assert sides(second) == {f"{n}-{i}": expected[n] for n in range(31) for i in range(2)}
    assert (notes(first), notes(second), second.scores_comparable) == ([], [], False)
    assert splitgate.verify(first.path).ok
    assert splitgate.verify(second.path).ok

    manifest = json.loads((second.path / "manifest.json").read_text())
    assert manifest["windows"]["test"] == {"start": day(24), "end": day(30)}
    for page in ("README.md", "report.html"):
        assert f"test covers {day(24)} to {day(30)}" in (second.path / page).read_text()
    assert "6 row(s) aged into train" in (second.path / "report.html").read_text()
    for pair, aged in (((1, 2), [6, 6, 0]), ((2, 1), [0, 6, 6])):
        changes = splitgate.diff(*pair)
        assert [(c.aged, c.moved_in) for c in changes.splits.values()] == [(n, 0) for n in aged]
        assert changes.reasons[0].startswith("the test window was")
    assert re.search(r"moved in +aged\n", cli("diff", 1, 2).out)
    assert roll(days(0, 31)).status == "unchanged"


def test_a_spec_that_does_not_roll_records_nothing_of_it(roll):
    result = roll(days(0, 28), None)
    assert not re.search("roll|windows", (result.path / "manifest.json").read_text())


@pytest.mark.parametrize("original_stays", [True, False])
def test_a_copy_of_an_aged_row_cannot_come_back_with_a_new_date(roll, original_stays):
    roll(days(0, 28))
    roll(days(0, 42))
    rows = [own for own in days(0, 43) if original_stays or own["id"] not in ("21-0", "22-0")]
    rows += [row("copy", day(42), text="TEXT 21-0"), row("again", day(33), who="c22-0")]
    found = sides(roll(rows))
    assert found["copy"] == found["again"] == "quarantine"
    assert found.get("21-0", "train") == found.get("22-0", "train") == "train"
    later = roll([*rows, *days(43, 57)])
    assert "quarantine" not in later.splits
    assert sides(later)["copy"] == "train"
    assert splitgate.verify(later.path).ok


def test_a_row_cannot_return_to_test_once_its_near_match_has_aged(roll):
    text, policy = "my card was declined at the shop this morning", {"near": 0.75}
    old, new = row("old", day(21), text=text), row("new", day(27), text=f"{text} again")
    assert sides(roll([*days(0, 28), old, new], policy=policy))["new"] == "test"
    assert sides(roll([*days(0, 30), old], policy=policy))["old"] == "holdout"
    assert sides(roll([*days(0, 30), new], policy=policy))["new"] == "quarantine"


def test_a_group_that_straddles_a_cut_waits_until_it_is_whole(roll):
    pairs = {"a1": 21, "a2": 26, "b1": 19, "b2": 22}
    extra = [row(name, day(n), who=name[0]) for name, n in pairs.items()]
    seen = [sides(roll([*days(0, stop), *extra])) for stop in (28, 31, 34, 42)]
    assert [[found[name][:2] for name in pairs] for found in seen] == [
        ["te", "te", "qu", "qu"],
        ["qu", "te", "ho", "ho"],
        ["ho", "ho", "qu", "ho"],
        ["tr", "tr", "tr", "tr"],
    ]


def test_ready_made_splits_age_and_a_row_that_went_back_is_found(publish):
    keys = {"columns": COLUMNS, "split": {"rolling": {"holdout": "1w"}}}
    publish(train=columns(days(0, 21)), test=columns(days(21, 28)), **keys)
    test = [*days(28, 35), row("copy", day(34), text="text 0-0")]
    given = {"train": columns(days(1, 28)), "test": columns(test), **keys}
    blocked = publish(**given)
    assert [(m.row_id, m.kind) for m in blocked.matches] == [("copy", "history")]
    result = publish(**given, policy={"history": {"action": "report"}})
    assert windows(result) == [(day(21), day(27))]
    assert Counter(sides(result).values()) == {"train": 40, "holdout": 14, "test": 15}
    manifest = json.loads((path := result.path / "manifest.json").read_text())
    manifest["comparison"]["policy"]["history"]["action"] = "block"
    path.write_text(json.dumps(manifest | {"checksum": checksum(manifest)}))
    assert splitgate.verify(result.path).problems == (
        "test: 1 row(s) overlap past train (history)",
    )


def test_late_and_removed_rows_move_nothing_back(roll):
    first = roll(days(0, 28))
    late = roll([*days(0, 28), row("late", day(3)), row("later", day(22))])
    assert (sides(late)["late"], sides(late)["later"]) == ("train", "test")
    shorter = roll(days(0, 24))
    assert windows(first) == windows(late) == windows(shorter)
    assert "the windows never move back" in shorter.notes[0]
    (problem,) = roll(days(0, 21)).problems
    assert problem.startswith(f"test: no row has a 'when' in its window, {day(21)} to {day(27)}")


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    "wild",
    [
        ["9999-12-31"],
        [day(30)],
        [day(392), day(757), *["9999-12-31"] * 9],
        [day(n) for n in range(35, 240, 30) for _ in range(2)],  # days taken for months
    ],
)
def test_a_wild_date_is_set_aside(roll, wild, is_first):
    if not is_first:
        roll(days(0, 25))
    rows = [row("ancient", "1900-01-01"), *days(0, 28)]
    result = roll([*rows, *(row(f"wild{n}", when) for n, when in enumerate(wild))])
    assert windows(result) == [(day(14), day(20)), (day(21), day(27))]
    assert result.splits["quarantine"].rows == len(wild)
    assert f"{len(wild)} row(s) have a 'when' far after" in result.notes[0]
    assert "pool[57]" in result.notes[0]
    assert wild[0] not in (result.path / "manifest.json").read_text()


def test_a_wild_date_waits_until_the_data_reaches_it(roll):
    wild = row("wild", day(34))
    seen = [roll([*days(0, stop, each=4), wild]) for stop in (28, 32, 35)]
    assert [result.windows["test"].end for result in seen] == [day(27), day(31), day(34)]
    assert [sides(result)["wild"] for result in seen] == ["quarantine", "quarantine", "test"]


def test_a_wild_date_does_not_take_the_rows_after_a_holiday_with_it(roll):
    result = roll([*days(0, 28), *days(31, 36), row("wild", "9999-12-31")])
    assert (result.windows["test"].end, result.splits["quarantine"].rows) == (day(35), 1)


def test_a_trickle_of_later_dates_cannot_thin_out_the_windows(roll):
    roll(days(0, 28, each=4))
    rows = [*days(0, 28, each=4), *days(28, 35, each=1)]
    problem = roll(rows).problems[0]
    assert problem.startswith(
        f"test: its window would move on to {day(28)} to {day(34)} and hold 7"
    )
    accepted = roll(rows, accept_shrinkage=True).stages["expectations"]["accepted_shrinkage"]
    assert accepted == [problem]
    assert roll([*rows, *days(35, 36, each=1)], WEEKS | {"test": "2d"}).status == "published"


def test_a_placeholder_in_most_rows_does_not_become_test(roll):
    rows = [*days(0, 14), *days(20, 40, lambda _: "9999-12-31")]
    (problem,) = roll(rows, {"test": "1w"}, {"holdout": 0}).problems
    assert "40 of 68 rows" in problem


def test_a_real_pause_is_no_wild_date(roll):
    weekdays = [own for n in range(0, 28, 7) for own in days(n, n + 5, each=20)]
    assert not notes(roll([*weekdays, row("monday", day(28))], {"test": "4d", "holdout": "1w"}))
    assert not notes(roll([*weekdays, *days(35, 42, each=20)], {"test": "1w", "holdout": "2w"}))


def test_a_far_date_can_be_trusted(roll):
    rows, rolling = [*days(0, 28, each=4), row("far", day(34))], WEEKS | {"trust_until": day(34)}
    assert sides(roll(rows))["far"] == "quarantine"
    assert sides(roll(rows, rolling, accept_shrinkage=True))["far"] == "test"
    assert sides(roll(rows))["far"] == "test"


@pytest.mark.parametrize(
    ("spell", "rolling", "time", "expected"),
    [
        (str, {"test": 7}, {}, [("14", "20"), ("21", "27")]),
        (str, {"test": 7}, {"gap": 2}, [("14", "18"), ("21", "27")]),
        (lambda n: n / 2, {"test": 3.5}, {}, [("6.5", "10"), ("10", "13.5")]),
        (day, WEEKS, {"gap": "2d"}, [(day(14), day(18)), (day(21), day(27))]),
        # The clocks go forward on day 27 in Oslo, and on day 6 in New York.
        (day, WEEKS, {"zone": "Europe/Oslo"}, [(day(14), day(20)), (day(21), day(27))]),
        (
            lambda n: day(n - 17),
            WEEKS,
            {"zone": "America/New_York"},
            [(day(-3), day(3)), (day(4), day(10))],
        ),
        (
            lambda n: f"{day(n)}T12:00+02:00",
            {"test": "168h"},
            {},
            [(f"{day(n)}T10:00:01+00:00", f"{day(n + 7)}T10:00:00+00:00") for n in (13, 20)],
        ),
    ],
)
def test_windows_suit_the_column(roll, spell, rolling, time, expected):
    keys = {"policy": {"time": time}}
    roll(days(0, 25, spell), rolling, **keys)
    result, gap = roll(days(0, 28, spell), rolling, **keys), 4 * ("gap" in time)
    assert windows(result) == expected
    counts = Counter(train=28 - gap, holdout=14 - gap, test=14, quarantine=2 * gap)
    assert Counter(sides(result).values()) == counts
    assert splitgate.verify(result.path).ok


def test_fixed_cuts_can_start_to_roll_but_not_stop(roll):
    roll(days(0, 28), None, {"cuts": [day(10), day(25)]})
    result = roll(days(0, 29))
    assert windows(result) == [(day(15), day(24)), (day(25), day(28))]
    assert "the test window is shorter than 1w" in result.notes[0]
    result = roll(days(0, 35))
    assert windows(result) == [(day(21), day(27)), (day(28), day(34))]
    assert splitgate.diff(1, 3).same_lineage
    assert splitgate.verify(result.path).ok
    with pytest.raises(InputError, match=r"its rows age under split\.rolling"):
        roll(days(0, 36), None)


def test_dates_that_a_spreadsheet_made_numbers_are_named_as_the_cause(roll):
    roll(days(0, 28))
    with pytest.raises(InputError, match="cut by 'when' as times in UTC, and now by 'when' as num"):
        roll(days(0, 28, lambda n: 45719 + n))


def test_a_resplit_rolls_and_scores(publish):
    def labelled(rows):
        return columns(rows) | {"label": ["a", "b"] * (len(rows) // 2)}

    keys = {"columns": COLUMNS | {"label": "label"}, "policy": {"repair": "resplit"}}
    for stop in (28, 30):
        given = {"train": labelled(days(5, stop)), "test": labelled(days(0, 5))}
        result = publish(**given, split={"rolling": WEEKS}, **keys)
    assert Counter(sides(result).values()) == {"train": 32, "holdout": 14, "test": 14}
    assert result.test_score


@pytest.mark.parametrize(
    ("rolling", "keys", "message"),
    [
        ({"test": "3M"}, {}, "split.rolling.test: '3M' does not suit"),
        ({"test": 28}, {}, "split.rolling.test: '28' does not suit"),
        ({"test": "3m"}, {}, "'3m' is less than a day"),
        ({"test": "0d"}, {}, "give a length above 0"),
        ({"holdout": "1w"}, {}, "split.rolling.test: give the length"),
        ({}, {}, "split.rolling.test: give the length"),
        ({"test": "1w", "holdout": 0}, {}, "set `split.holdout: 0`"),
        (WEEKS | {"trust_until": "soon"}, {}, "trust_until: 'soon' does not suit"),
        (WEEKS, {"split": {"holdout": 0}}, "holdout is not asked for"),
        (WEEKS, {"split": {"cuts": day(9)}}, "split.cuts: rolling cuts move"),
        (WEEKS, {"columns": {"key": "text"}}, "columns.time"),
    ],
)
def test_windows_that_make_no_sense_are_refused(roll, rolling, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        roll(days(0, 28), rolling, **keys)


def test_a_ready_made_test_has_no_window(publish):
    with pytest.raises(InputError, match="test is ready-made"):
        publish(columns=COLUMNS, split={"rolling": WEEKS})


def test_windows_that_take_every_row_block(roll):
    (problem,) = roll(days(0, 14)).problems
    assert "the windows would take every row" in problem


@pytest.mark.parametrize("rolling", [WEEKS, None])
def test_a_train_row_that_is_edited_and_redated_does_not_reach_test(rolling, roll):
    roll(days(0, 28), rolling)
    edited = row("0-0", day(28), text="reopened", who="someone else")
    placed = sides(roll([edited, *days(0, 29)[1:]], rolling))
    assert [name for name, side in placed.items() if side == "quarantine"] == ["0-0"]


@pytest.mark.parametrize("rolling", [WEEKS, None])
def test_ids_that_only_count_the_rows_set_none_aside(rolling, roll):
    for stop, step in ((28, 1), (31, -1), (40, -1)):
        rows = [own | {"id": n} for n, own in enumerate(days(0, stop)[::step])]
        assert "quarantine" not in roll(rows, rolling).splits
