"""A waiver covers what it names and nothing else, in `audit`, `split` and `scan`."""

import json
import random
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.sparse.csgraph import connected_components

import splitgate

FILE = "waivers.yaml"
LONG = "please tell me where my parcel is right now"


def waive(**what):
    return splitgate.waive(waivers=FILE, reason="no leak", **what)


def audit(train, test, **options):
    sides = (pa.table(side if isinstance(side, dict) else {"text": side}) for side in (train, test))
    waivers = FILE if Path(FILE).exists() else None
    return splitgate.audit(*sides, **{"key": "text", "waivers": waivers} | options)


def places(result):
    return [(match.test, match.train, match.kind) for match in result.matches]


def test_a_text_waiver_covers_every_spelling_of_its_key_and_no_other_key():
    waive(text="Ok  thanks")
    result = audit(["ok thanks", "OK THANKS", "hello"], ["ｏｋ thanks", "hello", "ok thanks"])
    assert (places(result), result.waived) == ([(1, 2, "identical")], 2)
    assert "thanks" not in Path(FILE).read_text().lower()


def test_a_text_waiver_does_not_cover_near_copies():
    waive(text=LONG)
    result = audit([LONG, f"{LONG} sir"], [LONG, f"{LONG} madam"], near=0.8)
    assert (places(result), result.waived) == ([(0, 1, "near"), (1, 0, "near")], 0)


@pytest.mark.parametrize("by", ["text", "match"])
def test_a_waived_pair_still_blocks_by_a_shared_customer(by):
    rows = {"text": ["ok thanks"], "customer": ["ann"]}
    (first,) = audit(rows, rows, group="customer").matches
    waive(**{by: "ok thanks" if by == "text" else first.id})
    (second,) = audit(rows, rows, group="customer").matches
    assert (second.kind, second.id == first.id) == ("group", False)
    waive(match=second.id)
    result = audit(rows, rows, group="customer")
    assert (result.verdict, result.waived, result.unused_waivers) == ("clean", 1, ())


def test_a_copy_under_another_id_is_another_pair():
    train, test = {"id": ["a", "b"], "text": ["hi", "hi"]}, {"id": ["c"], "text": ["hi"]}
    waive(match=audit(train, test, id="id").matches[0].id)
    assert places(audit(train, test, id="id")) == [(0, 1, "identical")]


def test_one_waiver_covers_a_pair_for_every_check_of_the_key():
    options = {"near": 0.8, "contained": 5}
    waive(match=audit([LONG], [LONG], **options).matches[0].id)
    assert audit([LONG], [LONG], **options).verdict == "clean"


ROWS = {
    "id": [7, 8],
    "text": ["Where is it?", "other"],
    "amount": [1.5, 2.0],
    "label": [1, 0],
    "customer": [12, 13],
}
COPY = {"id": [9], "text": ["where is it?"], "amount": [1.5], "label": [1], "customer": [14]}
ROLES = {"key": ["text", "amount"], "id": "id", "label": "label", "group": "customer"}


def test_an_id_is_the_same_in_every_format_and_order_and_on_every_machine(write):
    backwards = {name: cells[::-1] for name, cells in ROWS.items()}
    lines = [dict(zip(ROWS, row, strict=True)) for row in zip(*ROWS.values(), strict=True)]
    trains = [
        write("a.csv", ROWS),
        write("a.parquet", backwards),
        write("a.jsonl", "\n".join(map(json.dumps, lines))),
    ]
    ids = {
        splitgate.audit(*sides, **ROLES).matches[0].id
        for train in trains
        for test in (write("b.csv", COPY), write("b.parquet", COPY))
        for sides in ((train, test), (test, train))
    }
    assert ids == {"40b1f3df59fa6b8c-a6f0cd9e6ffa27e2"}
    assert waive(text="ok thanks").waiver.text == "sha256:27c8c94fe5e6a323da1532fdecdda221"


@pytest.mark.parametrize(
    "edit", [{"text": ["WHERE is it?"]}, {"id": [10]}, {"label": [0]}, {"customer": [15]}]
)
def test_a_waiver_lapses_when_a_row_is_edited(edit):
    waiver = waive(match=audit(ROWS, COPY, **ROLES).matches[0].id).waiver
    assert audit(ROWS, COPY, **ROLES).verdict == "clean"
    for sides in ((ROWS, COPY | edit), (COPY | edit, ROWS)):
        result = audit(*sides, **ROLES)
        assert (result.verdict, result.unused_waivers) == ("overlap", (waiver,))
        assert any(waiver.match in note for note in result.notes)


def test_a_waiver_holds_in_a_run_that_names_fewer_columns():
    waive(match=audit(ROWS, COPY, **ROLES).matches[0].id)
    assert audit(ROWS, COPY, key=ROLES["key"], label="label").waived == 1


def test_a_row_that_is_too_early_needs_a_waiver_for_each_row_that_shows_it():
    train = {"text": ["a", "b", "c"], "day": [1, 5, 6]}
    test = {"text": ["d", "e"], "day": [4, 9]}
    for partner in (1, 2):
        result = audit(train, test, time="day", matches="pairs.csv")
        assert places(result) == [(0, partner, "time")]
        assert pyarrow.csv.read_csv("pairs.csv")["id"].to_pylist() == [result.matches[0].id]
        waive(match=result.matches[0].id)
    assert audit(train, test, time="day").verdict == "clean"


def test_a_text_waiver_goes_through_the_key_function(write):
    write("canon.py", "def first(cell):\n    return cell.split()[0]\n")
    waive(text="ok then", key_function="canon:first")
    result = audit(["ok thanks", "no way"], ["ok bye", "no sir"], key_function="canon:first")
    assert [match.test for match in result.matches] == [1]


def test_a_text_waiver_covers_a_chat_with_just_that_question():
    waive(text="hi")
    turns = (["Hi"], ["hi", "hi"], ["hi", "bye"])
    chats = {"messages": [[{"role": "user", "content": text} for text in own] for own in turns]}
    result = audit(chats, chats, key="messages[role=user].content")
    assert ([match.test for match in result.matches], result.waived) == ([1, 2], 1)


def test_a_huge_cluster_is_not_listed_pair_by_pair():
    waive(text="ok thanks")
    copies = ["ok thanks", "Ok thanks"] * 30_000
    assert audit(copies, copies).waived == 60_000


def random_rows(draw, first, count):
    stems = [LONG, "how do i close my old savings account today", "ok thanks"]
    texts = [
        draw.choice([str.lower, str.title])(
            draw.choice(stems) + draw.choice(["", "", " sir", " a b"])
        )
        for _ in range(count)
    ]
    ids = [f"r{n}" for n in range(first, first + count)]
    return {"id": ids, "text": texts, "customer": [f"c{draw.randrange(40)}" for _ in ids]}


def every_pair(train, test, **options):
    """Each matching pair with its id, for each subject apart."""
    splitgate.audit(pa.table(train), pa.table(test), matches="all.parquet", **options)
    pairs = pq.read_table("all.parquet").to_pylist()
    return [pair for pair in pairs if pair["action"] == "block"]


OPTIONS = [{}, {"near": 0.8}, {"contained": 6}, {"match": "any"}]


@pytest.mark.parametrize("seed", range(4))
def test_an_audit_finds_just_the_pairs_that_are_not_waived(seed):
    draw, options = random.Random(seed), {"key": "text", "id": "id"} | OPTIONS[seed]
    train, test = random_rows(draw, 0, 12), random_rows(draw, 50, 12)
    pairs = every_pair(train, test, **options)
    waived = {pair["id"] for pair in pairs if pair["test"] < 3 or draw.random() < 0.4}
    entries = [{"match": match, "reason": "no leak"} for match in waived]
    Path(FILE).write_text(json.dumps({"format_version": 1, "waivers": entries}))
    waive(text=LONG)
    left = [
        pair
        for pair in pairs
        if pair["id"] not in waived
        if {train["text"][pair["train"]].lower(), test["text"][pair["test"]].lower()} != {LONG}
    ]
    assert 0 < len(left) < len(pairs)
    assert every_pair(train, test, waivers=FILE, **options) == left
    result, blocked = audit(train, test, **options), {pair["test"] for pair in left}
    assert [match.test for match in result.matches] == sorted(blocked)
    assert {match.id for match in result.matches} <= {pair["id"] for pair in left}
    assert result.waived == len({pair["test"] for pair in pairs} - blocked)


@pytest.mark.parametrize("seed", range(4))
def test_groups_are_joined_by_just_the_pairs_that_are_not_waived(seed, tickets):
    draw, options = random.Random(seed), {"key": "text", "id": "id"} | OPTIONS[seed]
    rows = random_rows(draw, 0, 14)
    pairs = [p for p in every_pair(rows, rows, **options) if p["test"] < p["train"]]
    waived = {pair["id"] for pair in pairs if draw.random() < 0.7}
    entries = [{"match": match, "reason": "no leak"} for match in waived]
    Path(FILE).write_text(json.dumps({"format_version": 1, "waivers": entries}))
    waive(text="ok thanks")
    tied = np.zeros((14, 14), bool)
    for pair in (pair for pair in pairs if pair["id"] not in waived):
        texts = {rows["text"][pair[side]].lower() for side in ("train", "test")}
        tied[pair["test"], pair["train"]] = texts != {"ok thanks"}
    pool = {"id": rows["id"] + [f"x{n}" for n in range(40)]}
    pool["text"] = rows["text"] + [f"word{n} other{n}" for n in range(40)]
    result = splitgate.split(pa.table(pool), "out", test=0.4, waivers=FILE, **options)
    assert result.groups["groups"] == 40 + connected_components(tied, directed=False)[0]
    assert splitgate.verify("out").ok


def test_a_waived_key_is_shared_out_whatever_the_order_of_the_rows():
    waive(text="ok thanks")
    rows = [{"id": f"r{n}", "text": "ok thanks" if n % 4 else f"text {n}"} for n in range(200)]
    tests = []
    for out, given in (("a", rows), ("b", rows[::-1])):
        pool = pa.Table.from_pylist(given)
        result = splitgate.split(pool, out, test=0.3, key="text", id="id", waivers=FILE)
        tests.append(pq.read_table(f"{out}/test").sort_by("id"))
        assert result.waived == tests[-1]["text"].to_pylist().count("ok thanks")
        assert 30 < result.waived < 60
        assert result.groups["duplicate_rows"] == 149
    assert all(a == b for a, b in combinations(tests, 2))


QUIZ = {"question": ["Name three large rivers in Asia", "Which planet is closest to the Sun"]}


def test_a_scan_leaves_out_a_waived_pair_and_keeps_its_row(write, cli):
    texts = ["Name three large rivers in Asia", "A poem", " and ".join(QUIZ["question"])]
    corpus, quiz = write("corpus.csv", {"text": texts}), write("quiz.csv", QUIZ)
    found = splitgate.scan(corpus, quiz)
    assert f"  id {found.matches[0].id}\n" in cli("scan", corpus, quiz).out
    for match in found.matches:
        waive(match=match.id)
    result = splitgate.scan(corpus, quiz, waivers=FILE, out="clean", matches="pairs.csv")
    assert [(m.row, m.item) for m in result.matches] == [(2, 1)]
    assert (result.waived, result.benchmarks[0].matched_items) == (1, 1)
    assert pyarrow.csv.read_csv("pairs.csv")["id"].to_pylist() == [result.matches[0].id]
    assert pyarrow.csv.read_csv("clean/corpus.csv")["text"].to_pylist() == texts[:2]
    waive(match=result.matches[0].id)
    other = write("corpus.parquet", {"n": [1, 2, 3], "body": texts[::-1]})
    ran = cli("scan", other, quiz, "--waivers", FILE, "--json")
    assert (ran.code, json.loads(ran.out)["waived"]) == (0, 2)


def test_a_rounded_copy_is_waived_as_a_pair():
    train = {"x": [0.123456789012, 0.987654321098], "y": [1.23456789012, 7.65432109876]}
    test = {name: np.round(cells, 6) for name, cells in train.items()}
    waive(match=audit(train, test, key=["x", "y"]).matches[0].id)
    result = audit(train, test, key=["x", "y"])
    assert (places(result), result.waived) == ([(1, 1, "rounded")], 1)
