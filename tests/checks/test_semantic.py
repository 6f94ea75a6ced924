import json
import sys

import pandas as pd
import pytest

from splitgate import audit
from splitgate.checks.semantic import load_embedder
from splitgate.policy import DEFAULT_MODEL

TRAIN = ["Where is order 1234?", "I forgot my password", "Close my account"]
TEST = ["I can't remember my password", "What time do you open?", "Where is order 1235?"]


@pytest.fixture
def run(cli, write):
    return lambda *flags: cli("audit", write("a.json", TRAIN), write("b.json", TEST), *flags)


def test_paraphrases_are_reported_and_change_no_count(run):
    ran = run("--semantic", "0.75", "--json")
    result = json.loads(ran.out)
    assert (ran.code, result["matched_test_rows"], result["matches"]) == (0, 0, [])
    found = [(m["test"], m["train"], m["kind"], m["differs_in"]) for m in result["reported"]]
    assert found == [(0, 1, "semantic", ["negation"]), (2, 0, "semantic", ["number"])]
    assert all(0.75 <= match["similarity"] < 1 for match in result["reported"])


def test_paraphrases_are_listed_as_reported_pairs(run):
    assert run("--semantic", "0.75", "--matches", "pairs.csv").code == 0
    pairs = pd.read_csv("pairs.csv")[["test", "train", "kind", "action"]].to_numpy().tolist()
    assert pairs == [[0, 1, "semantic", "report"], [2, 0, "semantic", "report"]]


def test_a_folder_gives_what_its_hub_name_gives(run):
    from splitgate.checks.semantic import _download

    by_name = run("--semantic", "0.75")
    assert "REPORT test[0] -> train[1] (semantic 0." in by_name.out
    assert run("--semantic", "0.75", "--model", _download(DEFAULT_MODEL)).out == by_name.out


def test_a_folder_with_no_model_is_bad_input(run):
    ran = run("--semantic", "0.75", "--model", ".")
    assert (ran.code, "a model needs tokenizer.json" in ran.err) == (2, True)


def test_without_the_extra_the_message_says_how_to_install_it(run, monkeypatch):
    load_embedder.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    ran = run("--semantic", "0.75")
    assert (ran.code, "pip install '.[semantic]'" in ran.err) == (2, True)


def test_ids_that_restart_do_not_hide_paraphrases(write):
    train, test = ({"id": range(3), "text": texts} for texts in (TRAIN, TEST))
    result = audit(write("a.csv", train), write("b.csv", test), id="id", semantic=0.75)
    assert [match.kind for match in result.reported] == ["semantic", "id", "semantic"]
