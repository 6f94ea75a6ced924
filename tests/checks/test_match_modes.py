import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError, SplitgateError

PAIR = ["a", "b"]


def matched(train, test, match, key=PAIR):
    sides = (side if isinstance(side, str) else pa.table(side) for side in (train, test))
    return [(m.test, m.train) for m in splitgate.audit(*sides, key=key, match=match).matches]


def chat(*turns, system=None):
    roles = ["user", "assistant"] * len(turns)
    said = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    return [{"role": "system", "content": system}] * bool(system) + said


def random_rows(rng, count, words):
    def cell():
        word = rng.choice(words)
        return rng.choice([word, word.upper(), f" {word} "]) if rng.random() < 0.8 else ""

    return [
        {"a": rng.choice(words), "b": cell(), "c": [cell() for _ in range(rng.randrange(3))]}
        for _ in range(count)
    ]


def are_alike(match, *rows):
    one, other = (
        Counter(filter(None, (text.strip().lower() for text in (r["a"], r["b"], *r["c"]))))
        for r in rows
    )
    return bool(one & other) if match == "any" else one == other


@pytest.mark.parametrize(("match", "words"), [("any", 250), ("unordered", 5)])
@pytest.mark.parametrize("seed", range(2))
def test_matches_and_groups_equal_brute_force(match, words, seed, tiny_pieces):
    if seed:
        tiny_pieces(13)
    rng, words = random.Random(seed), [f"w{n}" if n % 3 else str(n) for n in range(words)]
    train, test = (random_rows(rng, count, words) for count in (40, 30))
    firsts = (
        (row, next((n for n, other in enumerate(train) if are_alike(match, own, other)), None))
        for row, own in enumerate(test)
    )
    expected = [pair for pair in firsts if pair[1] is not None]
    assert 0 < len(expected) < len(test)
    tables, key = list(map(pa.Table.from_pylist, (train, test))), ["a", "b", "c"]
    found = splitgate.audit(*tables, key=key, match=match).matches
    assert [m.test for m in found] == [row for row, _ in expected]
    assert all(are_alike(match, test[m.test], train[m.train]) for m in found)

    groups = []
    for row in train:
        joined = [g for g in groups if any(are_alike(match, row, other) for other in g)]
        groups = [g for g in groups if g not in joined] + [[row, *(r for g in joined for r in g)]]
    result = splitgate.split(tables[0], "out", test=0.3, key=key, match=match)
    assert result.groups["groups"] == len(groups)
    ours, theirs = (pq.read_table(part.path).to_pylist() for part in result.splits.values())
    assert not any(are_alike(match, one, other) for one in ours for other in theirs)


def test_unordered_counts_each_item():
    train = {"options": [["a", "a", "b"]]}
    test = {"options": [["a", "b", "b"], ["B", "a", "a"], ["a", "b"]]}
    assert matched(train, test, "unordered", "options") == [(1, 0)]


@pytest.mark.parametrize("match", ["any", "unordered"])
def test_a_value_is_the_same_in_a_column_of_any_type(match):
    train = {"a": [7, 8], "b": ["seven of them", "eight of them"]}
    test = {"a": ["nine of them", "seven of them"], "b": [9.0, 7.0]}
    assert matched(train, test, match) == [(1, 0)]
    train = {"a": [7, 8], "b": ["12", "twelve"]}
    assert matched(train, {"a": [13, 12], "b": ["x", "7.0"]}, match) == [(1, 0)]
    days = pa.array(np.array(["2025-03-04", "2025-03-05"], "datetime64[D]"))
    train, test = {"a": days[:1], "b": ["2025-03-05"]}, {"a": days[1:], "b": ["2025-03-04T00:00"]}
    assert matched(train, test, match) == [(0, 0)]


@pytest.mark.parametrize("match", ["any", "unordered"])
def test_numbers_that_were_swapped_and_rounded_match(match, tiny_pieces):
    tiny_pieces(25)
    a, b = np.random.default_rng(0).random((2, 60))
    test = {"a": b[20:].round(10), "b": np.append(a[20:30], a[30:] / 3).round(10)}
    found = matched({"a": a[:40], "b": b[:40]}, test, match)
    assert found == [(n, n + 20) for n in range(20 if match == "any" else 10)]


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda items: str(np.array(items)), tuple])
def test_a_list_that_a_cell_spells_is_a_list(write, spell):
    lists = [["it's", "two,\nlines", "é"], ["x", "y", "z"]]
    test = write("test.csv", {"q": ["q1", "q2"], "o": [spell(items) for items in lists]})
    train = {"q": ["q2", "q1"], "o": [["x", "y", "y"], ["é", "it's", "two,\nlines"]]}
    assert matched(train, test, "unordered", ["q", "o"]) == [(0, 1)]


@pytest.mark.parametrize("spell", [list, json.dumps, repr])
def test_any_matches_a_turn_but_no_role_blank_or_stock_prompt(spell):
    def chats(*rows):
        return {"messages": [spell(row) for row in rows]}

    train = [chat(f"question {n}", "", system="Be brief.") for n in range(4)]
    test = [chat("new", "", system="Be brief."), chat("hi", "Question 2", system="Be brief.")]
    train.append(chat("sum it up", system="A document of its own"))
    test += [chat("shorten it", system="a document of its own"), chat("x", system="Be brief.")]
    assert matched(chats(*train), chats(*test), "any", "messages") == [(1, 2), (2, 4)]


def test_a_field_that_may_name_a_role_is_a_text_where_it_does_not():
    train = {"trip": [{"from": "Oslo", "to": "Rome"}, {"from": "human", "to": "Bern"}]}
    test = {"trip": [{"from": "human", "to": "Riga"}, {"from": "Kyiv", "to": "Oslo"}]}
    assert matched(train, test, "any", "trip") == [(1, 0)]


@pytest.mark.parametrize("match", ["any", "unordered"])
def test_paths_other_names_and_a_key_function_combine(match):
    train = pa.table({"pair": [{"en": "CO", "de": "[N]"}, {"en": "[C]", "de": "7"}]})
    test = pa.table({"x": ["C", "[N] (salt)"], "y": ["7.0", "CO (gas)"]})
    named = {"key": ["pair.en", "pair.de"], "test_key": ["x", "y"]}
    result = splitgate.audit(train, test, **named, key_function=lambda t: t.split()[0], match=match)
    assert [(m.test, m.train, m.kind) for m in result.matches] == [(1, 0, match)]


def test_one_text_in_every_row_matches_and_is_named_in_a_note():
    train, test = (
        pa.table({"a": ["Translate this"] * 30_000, "b": [f"{name} {n}" for n in range(30_000)]})
        for name in ("old", "new")
    )
    result = splitgate.audit(train, test[:10], key=PAIR, match="any")
    assert result.matched_test_rows == 10
    assert any("one text is in 10 of 10 rows" in note for note in result.notes)


def test_only_unordered_makes_copies_and_label_conflicts():
    train = pa.table({"a": ["p", "q", "r"], "b": ["q", "p", "p"], "y": ["x", "x", "z"]})
    test = pa.table({"a": ["p"], "b": ["r"], "y": ["x"]})
    found = {
        match: splitgate.audit(train, test, key=PAIR, label="y", match=match)
        for match in ("all", "any", "unordered")
    }
    counts = [(r.train_repeats.rows, r.label_conflicts) for r in found.values()]
    assert counts == [(0, 0), (0, 0), (1, 1)]
    assert [r.policy.get("match") for r in found.values()] == [None, "any", "unordered"]


def test_a_chosen_key_must_hold_every_column():
    table = pa.table({"text": ["one two", "three four"], "other": ["five", "six"]})
    with pytest.raises(InputError, match="leave out 'other'"):
        splitgate.audit(table, table, match="any")
    with pytest.raises(InputError, match="match"):
        splitgate.audit(table, table, key="text", match="some")


@pytest.mark.parametrize("match", ["any", "unordered"])
def test_a_check_that_reads_no_parts_fails_its_controls(match, monkeypatch):
    monkeypatch.setattr("splitgate.keys.parts._inside", lambda *_: iter(()))
    with pytest.raises(SplitgateError, match=f"the {match} check got its planted control wrong"):
        matched({"a": ["p"], "b": ["q"]}, {"a": ["r"], "b": ["s"]}, match)


def test_folds_keep_a_chain_together():
    frame = pd.DataFrame({"a": ["p", "x", "q", "y"], "b": ["q", "y", "r", "z"]})
    folds = splitgate.DuplicateAwareKFold(2, match="any").split(frame)
    assert sorted(test.tolist() for _, test in folds) == [[0, 2], [1, 3]]


def pairs(numbers, a="the left side {}", b="the right side {}"):
    return [{"id": f"{a[4]}{b[4]}{n}", "a": a.format(n), "b": b.format(n)} for n in numbers]


@pytest.fixture
def released(publish):
    def released(match, policy=(), **splits):
        data = {name: pa.Table.from_pylist(rows).to_pydict() for name, rows in splits.items()}
        policy = {"match": match, **dict(policy)}
        return publish(**data, columns={"id": "id", "key": PAIR}, policy=policy)

    return released


def sides(result):
    parts = result.splits.items()
    return {i: name for name, p in parts for i in pq.read_table(p.path)["id"].to_pylist()}


@pytest.mark.parametrize(
    ("match", "other"), [("unordered", "the left side {}"), ("any", "the new text {}")]
)
def test_a_match_for_a_row_that_has_left_comes_back_to_its_side(released, match, other):
    first = sides(released(match, pool=pairs(range(60))))
    released(match, pool=pairs(range(30, 90)))
    returned = pairs(range(30), "the right side {}", other)
    third = released(match, pool=pairs(range(30, 90)) + returned)
    now = sides(third)
    assert [now[row["id"]] for row in returned] == [first[f"lr{n}"] for n in range(30)]
    assert splitgate.verify(third.path).ok
    assert "Two keys match if" in (Path(third.path) / "README.md").read_text()
    assert sides(released("all", pool=pairs(range(30, 90)))).items() <= now.items()


def test_ready_made_splits_are_blocked_repaired_and_held_to_their_history(released):
    train, swapped = pairs(range(40)), pairs([3], "the right side {}", "the left side {}")
    assert released("all", train=train, test=pairs(range(50, 60)) + swapped).status == "published"
    blocked = released("unordered", train=train, test=pairs(range(50, 60)) + swapped)
    assert (blocked.status, [m.kind for m in blocked.matches]) == ("blocked", ["unordered"])
    repair = {"repair": "drop-from-train"}
    mended = released("unordered", repair, train=train, test=pairs(range(50, 60)) + swapped)
    assert sides(mended)["lr3"] == "quarantine"
    gone = [row for row in train if sides(mended)[row["id"]] == "train"][:1]
    moved = [{"id": "moved", "a": gone[0]["b"], "b": gone[0]["a"]}]
    blocked = released("unordered", train=pairs(range(70, 99)), test=pairs(range(50, 60)) + moved)
    assert (blocked.status, [m.kind for m in blocked.matches]) == ("blocked", ["history"])


@pytest.mark.parametrize(("match", "copies"), [("unordered", 2), ("any", 1)])
def test_collapse_drops_copies_and_never_a_row_that_shares_one_side(released, match, copies):
    swapped = pairs([1], "the right side {}", "the left side {}")
    same = [pairs([2])[0] | {"id": "again"}]
    pool = pairs(range(40)) + swapped + same + pairs([3], b="the new text {}")
    found = sides(released(match, {"duplicates": "collapse"}, pool=pool))
    assert Counter(found.values())["quarantine"] == copies
    assert "quarantine" not in (found["lr3"], found["ln3"])


def test_init_puts_both_sides_in_the_key(write):
    rows = pairs(range(30), "the first of a pair, number {}", "the reply that it got, number {}")
    columns = {"text": [r["a"] for r in rows], "reply": [r["b"] for r in rows]}
    result = splitgate.init(write("pairs.csv", columns), match="any")
    assert result.columns["key"] == ["text", "reply"]
    assert "  match: any\n" in result.text
