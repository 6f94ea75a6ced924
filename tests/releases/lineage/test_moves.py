"""Ready-made splits, whose sides splitgate does not choose and can only check."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.checks import ledger, overlap

DROP = {"repair": "drop-from-train"}


def ids(split, version="latest"):
    return set(splitgate.load("releases", "tickets", version, split)["id"].to_pylist())


def moves(result):
    return {
        (c.pair, c.column, c.action): c.rows
        for c in result.checks
        if c.kind == "history" and c.rows
    }


def test_a_carved_holdout_is_stable(publish, tickets):
    publish(train=tickets(0, 60))
    publish(train=tickets(0, 100), split={"seed": 3})
    assert ids("holdout", 1) < ids("holdout", 2)
    assert ids("train", 1) < ids("train", 2)
    assert len(ids("holdout")) == 10


def test_a_key_that_left_test_for_train_blocks_however_long_ago(publish, tickets):
    publish(test=tickets(100, 20))
    publish(test=tickets(200, 20))
    shutil.rmtree("releases/tickets/v1/test")
    train = tickets(0, 60)
    train["text"][4] = tickets(101, 1)["text"][0].upper()
    blocked = publish(train=train, test=tickets(200, 20))
    assert (blocked.status, blocked.overlap) == ("blocked", 1)
    assert moves(blocked) == {(("past test", "train"), None, "block"): 1}
    (match,) = csv.DictReader((blocked.path / "matches.csv").read_text().splitlines())
    assert (match["row_id"], match["earlier_split"], match["kind"]) == (
        "t4",
        "test of v1",
        "history",
    )

    assert publish(train=train, test=tickets(200, 20), policy=DROP).overlap == 0
    aside = splitgate.load("releases", "tickets", split="quarantine").to_pydict()
    assert aside["id"] == ["t4"]
    assert aside["reason"] == ["history: an earlier release had its key in test"]


@pytest.mark.parametrize("policy", [{}, DROP])
def test_a_key_that_came_into_test_cannot_be_repaired(publish, tickets, policy):
    publish()
    options = {"train": tickets(200, 60), "test": tickets(50, 20), "policy": policy}
    assert sum(moves(publish(**options)).values()) == 10


def test_the_terminal_says_where_a_row_was(cli, prefect_client, publish, spec_file, tickets):
    publish()
    spec = spec_file(train=tickets(200, 60), test=tickets(59, 20), candidates=None)
    ran = cli("release", spec, "--show-text")
    assert ran.code == 1
    assert (
        "MATCH test[0] -> train of v1 (history)\n  test    'track my parcel number 59'" in ran.out
    )
    assert "--new-lineage" in ran.out
    assert "PUBLISHED tickets v2" in cli("release", spec, "--new-lineage").out


def test_a_ready_made_holdout_is_a_side_of_its_own(publish, tickets):
    publish(train=tickets(0, 60), holdout=tickets(60, 10))
    swapped = {"train": tickets(3, 59), "holdout": tickets(0, 3) | {"id": ["a", "b", "c"]}}
    swapped["accept_shrinkage"] = True
    assert moves(publish(**swapped)) == {
        (("past holdout", "train"), None, "block"): 2,
        (("past train", "holdout"), None, "block"): 3,
    }
    assert "holdout: every row matches" in publish(**swapped, policy=DROP).problems[0]


@pytest.mark.parametrize("action", ["block", "report"])
def test_a_group_that_changed_sides_follows_the_action_for_groups(publish, tickets, action):
    def splits(start, customers):
        return {
            "train": tickets(start, 60) | {"who": range(60)},
            "test": tickets(start + 100, 2) | {"who": customers},
            "columns": {"id": "id", "key": "text", "group": "who"},
            "policy": {"group": {"action": action}},
        }

    publish(**splits(0, [70, 71]))
    options = splits(200, [72, 73])
    options["train"]["who"] = [70, *range(1, 60)]
    assert moves(publish(**options)) == {(("past test", "train"), "who", action): 1}


def test_a_reported_move_is_published_and_reported_ever_after(publish, tickets):
    publish()
    for size in (60, 61):
        options = {"train": tickets(0, size), "test": tickets(101, 19)}
        options["train"]["text"][0] = tickets(100, 1)["text"][0]
        result = publish(**options, policy={"history": {"action": "report"}})
        assert (result.status, result.overlap) == ("published", 0)
        assert [(m.kind, m.row_id) for m in result.reported] == [("history", "t0")]
    assert splitgate.verify(result.path).ok


def test_keys_that_share_a_digest_have_not_moved(publish):
    options = {"columns": {"key": "text"}, "candidates": None, "split": {"holdout": 0}}
    for more in ("a", "b"):
        train, test = ["1", more, *"cdefgh"], ["1.0", *"uvwxyz"]  # words, so 1.0 is not 1
        result = publish(train={"text": train}, test={"text": test}, **options)
        assert result.status == "published"


def test_a_resplit_may_not_move_published_rows_and_is_stable_afterwards(publish, tickets):
    publish()
    resplit = {"policy": {"repair": "resplit"}}
    with pytest.raises(InputError, match=r"a resplit would move \d+ published row.*--new-lineage"):
        publish(**resplit)
    assert publish(**resplit, new_lineage=True).scores_comparable is False
    assert publish(**resplit, train=tickets(0, 90)).scores_comparable is True
    assert all(ids(split, 2) <= ids(split, 3) for split in ("train", "holdout", "test"))


def test_a_lookup_that_finds_nothing_fails_its_control(publish, tickets, monkeypatch):
    publish()
    monkeypatch.setattr(ledger, "find_digests", lambda _, sought: np.full(len(sought), -1, "i4"))
    with pytest.raises(SplitgateError, match="the history check got its planted control wrong"):
        publish(train=tickets(0, 61))


def test_a_skipped_history_check_is_no_pass(publish, tickets, monkeypatch):
    publish()
    monkeypatch.setattr(overlap, "outside_checkers", lambda *_: [])
    with pytest.raises(SplitgateError, match="did not run in full"):
        publish(train=tickets(0, 61))
    assert not Path("releases/tickets/v2").exists()
