import json
import sys

import numpy as np
import pandas as pd
import pytest

from splitgate import InputError, audit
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


@pytest.fixture
def model(tmp_path):
    """The default model's weights, in a folder with the settings of another."""
    from splitgate.checks.semantic import Embedder, _download

    for name in ("tokenizer.json", "onnx"):
        (tmp_path / name).symlink_to(_download(DEFAULT_MODEL) / name)
    (tmp_path / "1_Pooling").mkdir()

    def load(pooling, modules=("Transformer", "Pooling", "Normalize")):
        listed = [{"type": f"sentence_transformers.models.{kind}"} for kind in modules]
        (tmp_path / "modules.json").write_text(json.dumps(listed))
        (tmp_path / "1_Pooling/config.json").write_text(json.dumps(pooling))
        return Embedder(str(tmp_path))

    return load


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode": "cls"}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken", "pooling_mode_cls_token": True}, lambda s: s[2]),
        ({"pooling_mode": "weightedmean"}, lambda s: s[0] + 2 * s[1] + 3 * s[2]),
        ({"pooling_mode": ["mean", "cls"]}, lambda s: [*sum(s) / 3, *s[0]]),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, lambda s: s[2]),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda s: [*map(max, s.T), *sum(s) / 3**0.5],
        ),
    ],
)
def test_tokens_are_pooled_as_the_model_says_and_padding_is_left_out(model, pooling, expected):
    embedder = model(pooling)
    hello = np.array([[101, 7592, 102]])
    given = {"input_ids": hello, "attention_mask": hello * 0 + 1, "token_type_ids": hello * 0}
    vector = np.array(expected(embedder._session.run(None, given)[0][0]))
    found = embedder.embed(["hello", TEST[0]])[0]
    assert found == pytest.approx(vector / np.linalg.norm(vector), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([{"pooling_mode": "attention"}], "the pooling mode 'attention' is none of"),
        ([{"pooling_mode": "cls"}, ["Pooling", "Dense"]], "its Dense module is not in the ONNX"),
        ([["cls"]], "is damaged"),
    ],
)
def test_a_model_that_would_give_other_vectors_is_refused(model, settings, cause):
    with pytest.raises(InputError, match=cause):
        model(*settings)
