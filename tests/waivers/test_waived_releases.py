"""Waivers in releases: repairs, history, benchmarks, and what a release keeps of them."""

import csv
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import splitgate

OK = "ok thanks"
LONG = "please tell me where my parcel is right now"
FILE = Path("waivers.yaml")


def rows(first, count, **texts):
    """Distinct rows, and then one with each of these ids."""
    own = {f"t{n}": f"word{n} other{n}" for n in range(first, first + count)} | texts
    return {"id": list(own), "text": list(own.values())}


def waive(**what):
    return splitgate.waive(reason="no leak", **what)


def sides(result, column="id"):
    return {
        value: name
        for name, split in result.splits.items()
        for value in pq.read_table(split.path)[column].to_pylist()
    }


def test_a_release_carries_the_waivers_that_it_used(publish):
    data = {"train": rows(0, 20, a=OK), "test": rows(50, 5, b="OK thanks")}
    assert publish(**data).status == "blocked"
    used, idle = (waive(text=text).waiver for text in (OK, "something else"))
    result = publish(**data)
    assert (result.status, result.overlap, result.waived) == ("published", 0, 1)
    assert (result.waivers, result.unused_waivers) == ((used,), (idle,))
    assert any(idle.name in note for note in result.notes)
    for page in ("report.html", "README.md"):
        assert used.name in (result.path / page).read_text()
        assert "1 waiver(s)" in (result.path / page).read_text()
    assert publish(**data).status == "unchanged"
    FILE.unlink()
    assert splitgate.verify(shutil.copytree(result.path, "alone")).ok
    assert publish(**data).status == "blocked"


def test_a_match_has_one_id_everywhere(publish, cli):
    data = {"train": rows(0, 20, a=OK), "test": rows(50, 5, b=OK)}
    result = publish(**data)
    (match,) = result.to_dict()["matches"]
    (line,) = csv.DictReader((result.path / "matches.csv").read_text().splitlines())
    assert (line["id"], line["row_id"]) == (match["id"], "b")
    assert match["id"] in (result.path / "report.html").read_text()
    assert match["id"] in cli("release", "--no-prefect").out
    assert cli("waive", "--match", match["id"], "--reason", "no leak").code == 0
    assert json.loads(cli("release", "--no-prefect", "--json").out)["waived"] == 1
    ran = cli("audit", "train.csv", "test.csv", "--key", "text", "--waivers", FILE)
    assert (ran.code, "waived: 1 row(s)" in ran.out) == (0, True)


def test_only_a_match_of_the_latest_blocked_run_is_waived(publish, spec_file):
    spec_file()
    with pytest.raises(splitgate.InputError, match="has no blocked run"):
        waive(match="abcdef-123456")
    old = publish(train=rows(0, 20, a=OK), test=rows(50, 5, b=OK)).matches[0].id
    new = publish(train=rows(0, 20, a=LONG), test=rows(50, 5, b=LONG)).matches[0].id
    with pytest.raises(splitgate.InputError, match="latest blocked run has no match"):
        waive(match=old)
    assert not FILE.exists()
    bare = splitgate.audit("train.csv", "test.csv", key="text").matches[0].id
    assert waive(match=bare).waiver.match == new != bare


def test_a_repair_keeps_a_waived_row_and_drops_the_others(publish):
    data = {"train": rows(0, 20, a=OK, b=OK, c=LONG), "test": rows(50, 5, d=OK, e=LONG)}
    waive(match=publish(**data).matches[0].id)
    result = publish(**data, policy={"repair": "drop-from-train"})
    assert [sides(result)[id] for id in "abc"] == ["train", "quarantine", "quarantine"]
    assert (result.waived, splitgate.verify(result.path).ok) == (1, True)


def test_a_waived_key_that_was_in_train_may_come_in_test(publish):
    publish(train=rows(0, 20, a=OK, b=LONG), test=rows(50, 5))
    waive(text=OK)
    blocked = publish(train=rows(0, 20), test=rows(50, 5, c=OK, d=LONG))
    assert [(m.kind, m.row_id) for m in blocked.matches] == [("history", "d")]
    waive(match=blocked.matches[0].id)
    for more in (0, 1):
        result = publish(train=rows(0, 20 + more), test=rows(50, 5, c=OK, d=LONG))
        assert (result.status, result.waived, result.unused_waivers) == ("published", 2, ())
        assert splitgate.verify(result.path).ok
    other = publish(train=rows(0, 20), test=rows(50, 5, d=LONG, e=LONG))
    assert [m.row_id for m in other.matches] == ["e"]


@pytest.mark.parametrize("copy", [LONG, f"{LONG} sir"])
def test_one_waiver_lets_in_a_new_row_that_matches_a_published_one(publish, copy):
    policy = {"near": {"threshold": 0.8}}
    publish(train=rows(0, 20, a=LONG), test=rows(50, 5), policy=policy)
    test = rows(50, 5, b=copy)
    waive(match=publish(train=rows(0, 20, a=LONG), test=test, policy=policy).matches[0].id)
    for train in (rows(0, 20, a=LONG), rows(0, 21, a=LONG), rows(0, 21)):
        result = publish(train=train, test=test, policy=policy)
        assert (result.status, result.unused_waivers) == ("published", ())
        assert splitgate.verify(result.path).ok


def test_a_waived_customer_still_matches_its_published_rows(publish):
    def data(train, test):
        both = {"train": rows(0, 20, **train), "test": rows(50, 5, **test)}
        for side in both.values():
            side["customer"] = [id if id.startswith("t") else "ann" for id in side["id"]]
        return both | {"columns": {"id": "id", "key": ["text"], "group": ["customer"]}}

    publish(**data({"a": "one", "b": "two"}, {}))
    for kind in ("group", "history"):
        (match,) = publish(**data({"a": "one"}, {"c": "three"})).matches
        assert match.kind == kind
        waive(match=match.id)
    for more in ({}, {"t99": "four"}):
        result = publish(**data({"a": "one"} | more, {"c": "three"}))
        assert (result.status, splitgate.verify(result.path).ok) == ("published", True)


@pytest.mark.parametrize("columns", [{"id": "id", "key": ["text"]}, {"key": ["text"]}])
def test_in_a_pool_each_row_with_a_waived_key_keeps_its_side(publish, columns):
    def pool(count):
        return rows(0, count // 4, **{f"k{n}": OK for n in range(count)})

    keys = {"columns": columns, "split": {"test": 0.3, "holdout": 0.2}}
    assert publish(pool=pool(60), **keys).status == "blocked"
    waive(text=OK)
    before = {}
    for count in (60, 80, 120):
        result = publish(pool=pool(count), **keys)
        now = sides(result)
        assert {side for id, side in now.items() if id[0] == "k"} == {"train", "holdout", "test"}
        assert before.items() <= now.items()
        assert splitgate.verify(result.path).ok
        before = now


def test_waived_copies_are_still_collapsed(publish, spec_file):
    spec_file()
    waive(text=OK)
    result = publish(pool=rows(0, 40, a=OK, b=OK, c=OK), policy={"duplicates": "collapse"})
    assert result.splits["quarantine"].rows == 2


@pytest.mark.parametrize("data", ["train", "pool"])
def test_a_row_is_published_once_its_match_with_a_benchmark_is_waived(publish, write, data):
    items = ["Name three large rivers in Asia", "Which planet is closest to the Sun"]
    keys = {"benchmarks": {"quiz": {"path": write("quiz.csv", {"question": items})}}}
    keys[data] = rows(0, 30, a=items[0], b=" or ".join(items))
    first = publish(**keys).matches
    assert [m.id for m in first] == [
        m.id for m in splitgate.scan(f"{data}.csv", "quiz.csv").matches
    ]
    for match in first:
        waive(match=match.id)
    (left,) = publish(**keys).matches
    assert (left.row_id, left.earlier_row) == ("b", 1)
    result = publish(**keys, policy={"repair": "drop-from-train"})
    assert (sides(result)["a"] != "quarantine", "b" in sides(result)) == (True, False)
    assert (result.waived, splitgate.verify(result.path).ok) == (1, True)
