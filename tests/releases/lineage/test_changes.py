"""Renames and changes of policy that a lineage outlasts, and those that it must not pass over."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError

STORE = Path("releases/tickets")
GROUPED = {"key": "text", "group": "who"}


def rows(numbers, **changed):
    """`n` follows a row from version to version, and no rule reads it."""
    usual = {"text": "question {n}", "who": "c{half}", "answer": "answer {n}"} | changed
    return [
        {"n": n} | {name: form.format(n=n, half=n // 2) for name, form in usual.items()}
        for n in numbers
    ]


def called(table, **names):
    return [{names.get(name, name): cell for name, cell in row.items()} for row in table]


@pytest.fixture
def pool(publish, write):
    """Each release has another seed, so only its history can keep a row on its side."""

    def pool(table, columns, policy=(), **keys):
        split = {"test": 0.5, "holdout": 0, "seed": len([*STORE.glob("v*")])} | keys.pop(
            "split", {}
        )
        data = {"pool": write("in.parquet", pa.Table.from_pylist(table))}
        policy = {"max_set_aside": 1, **dict(policy)}
        return publish(data=data, columns=columns, split=split, policy=policy, **keys)

    return pool


def sides(result):
    parts = result.splits.items()
    return {n: name for name, part in parts for n in pq.read_table(part.path)["n"].to_pylist()}


def kept(first, later):
    """Whether the rows that both have are on the same sides, and the later one verifies."""
    before, after = sides(first), sides(later)
    shared = before.keys() & after.keys()
    return shared and all(before[n] == after[n] for n in shared) and splitgate.verify(later.path).ok


def prune(version):
    for name in ("train", "test"):
        shutil.rmtree(STORE / f"v{version}" / name)


def refusal(release, *arguments, **keys):
    with pytest.raises(InputError, match="--new-lineage") as caught:
        release(*arguments, **keys)
    return str(caught.value)


class TestRenames:
    def test_diff_tells_of_them_in_both_directions(self, pool):
        pool(rows(range(20)), GROUPED)
        for name in ("body", "message"):
            pool(called(rows(range(20)), text=name), GROUPED | {"key": name})
        found = [splitgate.diff(*pair).columns for pair in ((1, 3), (2, 1))]
        assert [(c.renamed_from, c.name) for (c,) in found] == [
            ("text", "message"),
            ("body", "text"),
        ]

    def test_numbers_are_compared_no_more_loosely_for_it(self, pool):
        coarse = [{"n": n, "a": 1 + n / 10, "b": n} for n in range(60)]
        table = coarse + [row | {"n": 100 + row["n"], "a": row["a"] + 1 / 300} for row in coarse]
        pool(coarse, {"key": ["a", "b"]})
        second = pool(table, {"key": ["a", "b"]})
        assert kept(second, pool(called(table, a="c"), {"key": ["c", "b"]}))

    def test_rows_keep_their_folds(self, pool):
        def folds(result):
            train = splitgate.load(result.path)
            return dict(zip(train["n"].to_pylist(), train["fold"].to_pylist(), strict=True))

        first = folds(pool(rows(range(40)), GROUPED, split={"folds": 3}))
        table, columns = called(rows(range(60)), text="body", who="client"), {"key": "body"}
        later = folds(pool(table, columns | {"group": "client"}, split={"folds": 3}))
        assert first.items() <= later.items()

    def test_rows_that_have_left_are_known_across_several_renames(self, pool):
        first = pool(rows(range(40)), GROUPED, {"near": 0.6})
        second = called(rows(range(20, 60)), text="body", who="client")
        note = pool(second, {"key": "body", "group": "client"}, {"near": 0.6}).notes
        assert {"'body' was called 'text' in v1", "'client' was called 'who' in v1"} <= {*note}

        def nested(table):
            return [{"n": r["n"], "m": {"text": r["text"], "user": r["who"]}} for r in table]

        paths = {"key": "m.text", "group": "m.user"}
        pool(nested(rows(range(40, 80))), paths, {"near": 0.6})
        alike = rows(range(10), text="question {n} again", who="new{n}")
        last = pool(nested(alike + rows(range(10, 20), text="other{n}")) * 2, paths, {"near": 0.6})
        assert kept(first, last)
        assert all(splitgate.verify(STORE / f"v{n}").ok for n in (1, 2, 3))
        for order in ((1, 2), (2, 1)):
            changes = splitgate.diff(*order)
            counts = [(s.added, s.moved_in) for s in changes.splits.values()]
            assert (changes.same_lineage, *map(sum, zip(*counts, strict=True))) == (True, 20, 0)
        assert sum(split.removed for split in splitgate.diff(2, 3).splits.values()) == 20

    def test_a_key_whose_columns_now_sort_another_way(self, pool):
        first = pool(rows(range(40)), {"key": ["answer", "text"]})
        pool(called(rows(range(20, 60)), answer="z", text="a"), {"key": ["z", "a"]})
        assert kept(first, pool(called(rows(range(40)), answer="z", text="a"), {"key": ["z", "a"]}))

    def test_the_id_and_the_time_column(self, pool):
        table = [row | {"day": row["n"]} for row in rows(range(40))]
        first = pool(table, {"key": "text", "id": "answer", "time": "day"})
        table = called(table, answer="ref", day="when")
        second = pool(table, {"key": "text", "id": "ref", "time": "when"})
        assert kept(first, second)
        assert {"'ref' was called 'answer' in v1", "'when' was called 'day' in v1"} <= {
            *second.notes
        }

    def test_a_ready_made_test_is_held_to_the_history_of_a_renamed_key(self, publish, tickets):
        publish()
        train, test = ({"body": tickets(start, 40)["text"]} for start in (20, 0))
        test["body"] = test["body"][:3] + tickets(100, 20)["text"]
        result = publish(train=train, test=test, columns={"key": "body"})
        assert [match.earlier_split[-2:] for match in result.matches] == ["v1"] * 3

    @pytest.mark.parametrize("name", ["text", "who"])
    def test_with_no_value_in_common_the_spec_must_say_so(self, pool, name):
        first = pool(rows(range(40)), GROUPED)
        columns = {role: "new" if own == name else own for role, own in GROUPED.items()}
        later = called(rows(range(100, 140)), **{name: "new"})
        assert f"`lineage: {{renamed: {{{name}: new}}}}`" in refusal(pool, later, columns)
        told = {"renamed": {name: "new"}}
        pool(later, columns, lineage=told)
        other = {"who": "x{n}"} if name == "text" else {"text": "x{n}"}
        back = called(rows(range(40), **other), **{name: "new"})
        assert kept(first, pool(back, columns, lineage=told))

    def test_two_candidates_leave_it_to_the_spec(self, pool):
        def sales(numbers):
            return [
                r | {"a": f"p{r['n'] % 20}", "b": f"p{(r['n'] + 10) % 20}"} for r in rows(numbers)
            ]

        pool(sales(range(40)), {"key": "text", "group": ["a", "b"]})
        later = called(sales(range(100, 140)), a="x", b="y")
        columns = {"key": "text", "group": ["x", "y"]}
        assert "whether 'a' or 'b' is now called 'x' or 'y'" in refusal(pool, later, columns)
        assert pool(later, columns, lineage={"renamed": {"a": "x", "b": "y"}}).version == 2

    def test_a_rename_needs_no_old_splits_if_the_spec_tells_of_it(self, pool):
        first = pool(rows(range(40)), GROUPED)
        before = sides(first)
        prune(1)
        later, columns = called(rows(range(40)), text="body"), GROUPED | {"key": "body"}
        assert "renamed: {text: body}" in refusal(pool, later, columns)
        assert sides(pool(later, columns, lineage={"renamed": {"text": "body"}})) == before


class TestAnotherColumnUnderTheName:
    @pytest.mark.parametrize(
        ("columns", "one", "other"),
        [
            (GROUPED, "text", "answer"),
            (GROUPED, "who", "answer"),
            ({"key": ["text", "answer"]}, "text", "answer"),
            ({"key": "text", "group": ["who", "answer"]}, "who", "answer"),
        ],
    )
    def test_a_swap_stops_until_the_spec_tells_of_it(self, pool, columns, one, other):
        first = pool(rows(range(40)), columns)
        swapped = called(rows(range(40)), **{one: other, other: one})
        assert f"renamed: {{{one}: {other}, {other}: {one}}}" in refusal(pool, swapped, columns)
        told = {"renamed": {one: other, other: one}}
        if columns is GROUPED:  # the spec follows the values
            columns = {role: other if own == one else own for role, own in columns.items()}
        assert kept(first, pool(swapped, columns, lineage=told))
        assert kept(first, pool(swapped, columns, lineage=told))  # and it is not made again

    def test_a_swap_of_columns_with_the_same_values(self, pool):
        table = [r | {"a": r["n"] % 20, "b": (r["n"] + 7) % 20} for r in rows(range(60))]
        pool(table, {"key": "text", "group": "a"})
        message = refusal(pool, called(table, a="b", b="a"), {"key": "text", "group": "a"})
        assert "published as 'a' are now in 'b'" in message

    def test_a_swap_of_times(self, pool):
        table = [row | {"opened": row["n"], "due": 100 - row["n"]} for row in rows(range(40))]
        pool(table, columns := {"key": "text", "time": "opened"})
        message = refusal(pool, called(table, opened="due", due="opened"), columns)
        assert "published as 'opened' are now in 'due'" in message

    @pytest.mark.parametrize("pruned", [False, True])
    def test_group_values_that_were_rewritten(self, pool, pruned):
        pool(rows(range(40)), GROUPED)
        if pruned:
            prune(1)
        message = refusal(pool, rows(range(40), who="customer-{half}"), GROUPED)
        assert "most published rows now have another value in 'who'" in message

    def test_a_column_whose_past_is_dropped_starts_again(self, pool):
        first = pool(rows(range(40)), GROUPED)
        shifted = [row | {"who": f"c{(row['n'] // 2 + 1) % 20}"} for row in rows(range(40))]
        assert "dropped: [who]" in refusal(pool, shifted, GROUPED)
        assert kept(first, pool(shifted, GROUPED, lineage={"dropped": "who"}))

    def test_a_key_that_was_rewritten_under_the_same_ids(self, pool):
        pool(rows(range(40)), columns := {"key": "text", "id": "n"})
        message = refusal(pool, rows(range(40), text="Q: {n}"), columns)
        assert "most published rows now have another value in 'text'" in message

    def test_ordinary_weeks_raise_no_alarm(self, pool):
        def week(start):
            stock = [
                r | {"text": f"thanks {r['n'] % 4}", "who": f"s{r['n']}"}
                for r in rows(range(start, start + 4))
            ]
            table = stock + rows(range(start + 4, start + 40))
            return [row | {"id": at, "rank": 40 - at} for at, row in enumerate(table)]

        columns = GROUPED | {"id": "id"}
        for start in (0, 100):  # all new but for a few phrases, with ids that start again
            pool(week(start), columns)
        edited = [row | {"original": row["text"]} for row in week(100)]
        edited[9]["text"] += " please"
        assert pool([row | {"id": 39 - row["id"]} for row in edited], columns).version == 3


LOOSE, STRICT = ["whitespace"], ["casefold", "whitespace"]
PAIR = {"key": ["text", "answer"]}
# Before, after, and a row that only the later rules take for the row with its number.
STRICTER = {
    "steps": (
        (PAIR, {"normalize": LOOSE}),
        (PAIR, {"normalize": STRICT}),
        {"text": "QUESTION {n}"},
    ),
    "unordered": (
        (PAIR, {}),
        (PAIR, {"match": "unordered"}),
        {"text": "answer {n}", "answer": "question {n}"},
    ),
    "any": ((PAIR, {}), (PAIR, {"match": "any"}), {"answer": "reply {n}"}),
    "near": ((PAIR, {"near": 0.95}), (PAIR, {"near": 0.7}), {"text": "question {n} too"}),
    "new check": ((PAIR, {}), (PAIR, {"near": 0.7}), {"text": "question {n} too"}),
    "fewer columns": ((PAIR, {}), ({"key": "text"}, {}), {"answer": "reply {n}"}),
    "function": ((PAIR, {}), (PAIR | {"key_function": "own:words"}, {}), {"text": "{n} question"}),
    "edited function": (
        (PAIR | {"key_function": "own:same"}, {}),
        (PAIR | {"key_function": "own:words"}, {}),
        {"text": "{n} question"},
    ),
    "group": ((PAIR, {}), (PAIR | {"group": "who"}, {}), {"text": "other {n}"}),
}


@pytest.fixture(params=STRICTER)
def stricter(request):
    Path("own.py").write_text("same = str.strip\nwords = lambda t: ' '.join(sorted(t.split()))\n")
    before, after, form = STRICTER[request.param]
    return before, after, lambda numbers: rows(numbers, who="c{n}", **form)


class TestPolicies:
    def test_a_stricter_one_reaches_rows_that_have_left(self, pool, stricter):
        before, after, alike = stricter
        first = pool(rows(range(20), who="c{n}"), *before)
        pool(rows(range(100, 120), who="c{n}"), *before)
        assert kept(first, pool(alike(range(10)) + alike(range(200, 210)), *after))
        assert kept(first, pool(alike(range(20)), *after))
        assert splitgate.diff(2, 3).same_lineage

    def test_published_rows_that_it_ties_neither_move_nor_both_stay(self, pool, stricter):
        before, after, alike = stricter
        table = rows(range(20), who="c{n}") + [r | {"n": r["n"] + 100} for r in alike(range(20))]
        first, second = sides(pool(table, *before)), pool(table, *after)
        now = sides(second)
        assert all(now[n] in (first[n], "quarantine") for n in first)
        apart = [n for n in range(20) if first[n] != first[n + 100]]
        assert apart == [n for n in range(20) if "quarantine" in (now[n], now[n + 100])] != []
        assert splitgate.verify(second.path).ok
        assert {
            (split.added, split.moved_in)
            for name, split in splitgate.diff(1, 2).splits.items()
            if name != "quarantine"
        } == {(0, 0)}

    def test_it_stops_if_rows_that_have_left_were_pruned(self, pool, stricter):
        before, after, _ = stricter
        for start in (0, 10):
            pool(rows(range(start, start + 20), who="c{n}"), *before)
        prune(1)
        message = refusal(pool, rows(range(10, 30), who="c{n}"), *after)
        assert re.search(r"v1: is damaged: .*restore it.*at least \d+ published row", message)

    def test_a_pruned_version_is_done_without_if_its_rows_are_in_another(self, pool):
        first = sides(pool(rows(range(20)), PAIR))
        pool(rows(range(30)), PAIR)
        pool(rows(range(100, 130)), PAIR)
        prune(1)
        later = sides(pool(rows(range(20), answer="other"), {"key": "text"}))
        assert later == first
        assert set(pq.read_table(STORE / "v4/history/key")["test"].to_pylist()) == {0, 1, 2, 3}

    def test_a_looser_one_moves_no_row_and_can_be_undone(self, pool):
        first = pool(rows(range(20), text="Question {n}"), {"key": "text"})
        loose = {"normalize": LOOSE}
        pool(rows(range(100, 120)), {"key": "text"}, loose)
        assert kept(first, pool(rows(range(10), text="Question {n}"), {"key": "text"}, loose))
        assert kept(first, pool(rows(range(20)), {"key": "text"}))

    def test_a_key_column_that_was_never_published_stops_it(self, pool):
        pool(rows(range(20)), {"key": "text"})
        message = refusal(pool, rows(range(20), lang="en"), {"key": ["text", "lang"]})
        assert "v1 lacks a column of it" in message

    def test_a_key_that_becomes_blank_stops_it(self, pool):
        table = rows(range(20)) + rows([20], text="")
        pool(table, PAIR)
        assert "1 published row(s) is now blank" in refusal(pool, table, {"key": "text"})

    def test_a_group_column_goes_only_if_the_spec_says_so_and_comes_back_whole(self, pool):
        first = pool(rows(range(40)), GROUPED)
        later, told = rows(range(100, 140)), {"dropped": ["who"]}
        assert "`lineage: {dropped: [who]}`" in refusal(pool, later, {"key": "text"})
        pool(later, {"key": "text"}, lineage=told)
        assert kept(first, pool(rows(range(40), text="other {n}"), GROUPED, lineage=told))

    def test_a_new_group_column_that_was_renamed_while_nothing_read_it(self, pool):
        own = partial(rows, who="c{n}")  # or a customer would have been on both sides
        first = pool(own(range(40)), {"key": "text"})
        pool(called(own(range(20, 60)), who="client"), {"key": "text"})
        later = called(own(range(20), text="other {n}") + own(range(100, 120)), who="client")
        assert kept(first, pool(later, {"key": "text", "group": "client"}))

    def test_a_damaged_history_is_worked_out_across_a_change(self, pool):
        first = pool(rows(range(40)), PAIR)
        pool(called(rows(range(20, 60)), text="body"), {"key": "body"})
        shutil.rmtree(STORE / "v2/history")
        assert kept(first, pool(called(rows(range(40)), text="body"), {"key": "body"}))


@pytest.mark.parametrize("role", ["key", "group"])
@pytest.mark.parametrize(
    "spellings",
    [
        ("{d:02}/03/2025", "03/{d:02}/2025", "2025-03-{d:02}"),
        ("{d:02}/03/2025", "{d}/3/2025", "{d} March 2025"),
        ("2025-03-{d:02}T12:00:00+00:00", "2025-03-{d:02}T13:00:00.000+01:00"),
    ],
    ids=["order", "zeros", "zone"],
)
def test_a_respelled_date_keeps_its_side(pool, role, spellings):
    columns = {"key": "day"} if role == "key" else {"key": "text", "group": "day"}
    results = [
        pool(
            [{"n": d, "text": f"{form} {d}", "day": form.format(d=d)} for d in range(1, 29)],
            columns,
        )
        for form in spellings
    ]
    assert all(kept(results[0], later) for later in results[1:])


def test_dates_that_repeat_are_known_after_a_rename_and_in_a_new_spelling(pool):
    """A column with few values is read back from the store as a dictionary."""

    def table(name, form, text="question {n}"):
        days = (form.format(d=n % 28 + 1) for n in range(2800))
        return [{"n": n, "text": text.format(n=n), name: day} for n, day in enumerate(days)]

    first = pool(table("day", "2025-03-{d:02}"), {"key": "text", "group": "day"})
    columns = {"key": "text", "group": "date"}
    assert kept(first, pool(table("date", "2025-03-{d:02}"), columns))
    assert kept(first, pool(table("date", "{d} March 2025", "other {n}"), columns))


@pytest.mark.parametrize("name", ["text", "body"])
def test_a_new_lineage_says_how_many_rows_change_sides(pool, name):
    first = sides(pool(rows(range(40)), GROUPED))
    pool(rows(range(20, 60)), GROUPED)
    table = called(rows(range(40)), text=name)
    forecast = refusal(pool, table, {"key": name})
    result = pool(table, {"key": name}, new_lineage=True)
    moved = sum(side != first[n] for n, side in sides(result).items())
    assert moved
    assert forecast.endswith(f"change sides: {moved} published row(s) would")
    assert (
        f"this starts a new lineage: {moved} published row(s) changed sides since v2"
        in result.notes
    )
    manifest = json.loads((result.path / "manifest.json").read_text())
    assert manifest["stages"]["ingest"]["changed_sides"] == moved


def test_a_version_from_another_copy_of_the_store_joins_the_history(pool):
    pool(rows(range(20)), GROUPED)
    pool(rows(range(100, 120)), GROUPED).path.rename("other")
    shutil.rmtree(STORE / ".published")
    for start in (200, 300):
        pool(rows(range(start, start + 20)), GROUPED)
    shutil.rmtree(STORE / "v2")
    Path("other").rename(STORE / "v2")
    test = pq.read_table(STORE / "v2/test")["n"].to_pylist()
    later = sides(pool(rows(range(100, 120)), GROUPED))
    assert sorted(test) == sorted(n for n, side in later.items() if side == "test")
