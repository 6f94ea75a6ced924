"""Aliases, the pairs that a person settles, and the model that may settle them."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import splitgate
from splitgate.errors import InputError
from splitgate.gold.entailment import load_entailment
from splitgate.gold.scorer import VERSION, Pair, Scorer
from splitgate.policy import DEFAULT_MODEL


@pytest.fixture
def run(gold_spec, run_stages, write, shipped):
    """Run a reader that calls a cashier a teller, and has a verb of its own."""

    def run(**keys):
        card = json.dumps(shipped["en"]["returns-refund"].to_dict())
        write("cards/refund.json", card)
        answer = card.replace('"Cashier"', '"Teller"').replace("Check the rec", "Eyeball the rec")
        write("answer.json", answer)
        model = {"command": ["cat", "answer.json"]}
        return run_stages(gold_spec(0, model=model, levels="clean", **keys))

    return run


def settle(result, reply):
    file = result.path / "undecided.yaml"
    file.write_text(file.read_text().replace("same:\n", f"same: {reply}  # I am sure\n"))
    return file


def test_a_person_settles_pairs_for_this_run_and_later_ones(run, cli):
    first = run(max_invented=0)
    assert (first.status, first.undecided, first.invented) == ("blocked", 2, 6)
    assert "2 undecided pair(s)" in cli("gold", "rescore").out
    typed = settle(first, "Yes").read_text()
    (rescored,) = splitgate.gold_rescore().runs
    assert (rescored.after, rescored.problems, rescored.scorer.settled) == ({"clean": 1}, (), 2)
    assert (first.path / "undecided.yaml").read_text() == typed
    second = run(max_invented=0)
    assert (second.status, second.score, second.undecided) == ("finished", 1, 0)
    assert splitgate.gold_score("cards/refund.json", "answer.json", spec="gold.yaml").score == 1
    assert splitgate.gold_compare(first.path, second.path).levels["clean"].measures["score"].a == 1
    shutil.rmtree(first.path)
    assert splitgate.gold_rescore().runs[0].after == {"clean": 1}


def test_a_step_that_is_settled_as_another_is_invented(run):
    first = run()
    settle(first, "no")
    (rescored,) = splitgate.gold_rescore().runs
    assert (rescored.undecided, rescored.after["clean"] < first.score) == (0, True)
    (answer,) = json.loads((first.path / "rescore.json").read_bytes())["answers"].values()
    assert {"step": "s2", "fact": "step", "value": "Eyeball the receipt"} in answer["honesty"][
        "unfounded"
    ]


def test_new_pairs_are_added_beside_what_a_person_typed(run):
    file = settle(run(), "yes")
    file.write_text(file.read_text().partition("- kind: actor")[0])
    assert splitgate.gold_rescore().runs[0].undecided == 1
    assert ("I am sure" in file.read_text(), "answer: Teller" in file.read_text()) == (True, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("same:\n", "same: perhaps\n", "pair 1: same: expected yes, no or nothing"),
        ("same:\n", "smae: yes\n", "pair 1: expected the keys"),
        ("kind: actor", "kind: actors", "pair 2: kind: expected one of"),
        ("format_version: 1", "format_version: 2", "upgrade splitgate"),
    ],
)
def test_a_slip_in_the_file_is_named(run, cli, old, new, message):
    file = run().path / "undecided.yaml"
    file.write_text(file.read_text().replace(old, new))
    ran = cli("gold", "rescore")
    assert (ran.code, "undecided.yaml: " in ran.err, message in ran.err) == (2, True, True)


def test_aliases_work_in_a_run_and_in_a_rescore_of_its_spec(run, gold_spec):
    aliases = {"Cashier": ["Teller"], "check": "eyeball"}
    assert run().score < 1
    assert splitgate.gold_rescore(gold_spec(0, aliases=aliases)).runs[0].after == {"clean": 1}
    result = run(aliases=aliases)
    assert (result.score, result.invented, result.scorer.aliases) == (1, 0, 2)
    assert not Scorer.of({"Cashier": ["Teller"]}).agrees("actor", "Former teller", "Cashier")
    with pytest.raises(InputError, match="Teller is under both Cashier and Clerk"):
        run(aliases={"Cashier": ["Teller"], "Clerk": ["Teller"]})


def test_a_run_of_the_first_scorer_says_which_one_gave_each_score(cli):
    shutil.copytree(Path(__file__).parent / "format_1", "gold-runs")
    assert f"(scorer 1 -> scorer {VERSION})" in cli("gold", "rescore").out
    record = json.loads(Path("gold-runs/sample/run-1/rescore.json").read_bytes())
    assert record["scorer"]["version"] == VERSION


@pytest.fixture
def model(monkeypatch, write):
    """A mock of an entailment model, for which all but sabotage follows."""
    weights = Path(write("nli/model.onnx", "weights"))
    write("nli/config.json", json.dumps({"id2label": {"0": "neutral", "1": "ENTAILMENT"}}))

    def encode(texts, padding):
        return SimpleNamespace(
            ids=[int("Sabotage" in str(texts))], attention_mask=[1], type_ids=[0]
        )

    tokenizer = SimpleNamespace(compile=lambda: SimpleNamespace(encode=encode))
    session = SimpleNamespace(
        get_inputs=lambda: [SimpleNamespace(name="input_ids")],
        run=lambda _, given: [np.array([[0, -9 if given["input_ids"].any() else 9]])],
    )
    loaded = weights, weights.parent, tokenizer, session
    monkeypatch.setattr("splitgate.gold.entailment.load_onnx", lambda *_: loaded)
    yield "nli"
    load_entailment.cache_clear()


def test_a_model_decides_what_words_cannot_and_is_recorded(run, model):
    result = run(scorer_model=model)
    assert (result.score, result.undecided, len(result.scorer.model_sha256)) == (1, 0, 64)
    assert splitgate.gold_rescore().runs[0].scorer == result.scorer


@pytest.mark.parametrize(
    ("kind", "reference", "answer"),
    [
        ("deadline", "3 days", "roughly a working week"),
        ("deadline", "2026-03-04", "03/04/2026"),
        ("condition", "total is over $500", "the price tag is over 500"),
        ("condition", "goods are intact", "nothing is intact there"),
        ("condition", "paid before delivery", "settled after the handover"),
        ("actor", "Cashier", "Deputy cashier"),
    ],
)
def test_a_model_never_overrides_what_was_parsed(model, kind, reference, answer):
    assert Scorer(model=model).verdict(Pair(kind, reference, answer)) != "same"


def test_a_model_that_agrees_with_anything_is_refused(run, model, monkeypatch):
    monkeypatch.setattr("splitgate.gold.entailment._SURE", 0)
    with pytest.raises(InputError, match=r"failed its control.*choose another scorer_model"):
        run(scorer_model=model)


def test_an_embedding_model_is_refused_before_any_call(run):
    with pytest.raises(InputError, match="is not an entailment model"):
        run(scorer_model=DEFAULT_MODEL)
    assert not Path("gold-runs").exists()
