import json
from pathlib import Path

import pytest

import splitgate
from splitgate.gold.bpmn import read_bpmn

MODEL = '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">%s</definitions>'


def named_links(card):
    return {
        (card.step(t.source).name, card.step(t.target).name, t.condition) for t in card.transitions
    }


def test_lanes_gateways_data_conditions_and_subprocesses_are_read(repository):
    card, left_out = read_bpmn(repository / "examples/gold/expenses.bpmn")
    assert [(s.name, s.type, s.actor, s.system, s.documents, s.deadline) for s in card.steps] == [
        ("Claim handed in", "start", "Office", None, (), None),
        ("Check the claim", "task", "Manager", None, ("Claim form",), "2 days"),
        ("Check is overdue", "event", "Office", None, (), None),
        ("Is the claim justified?", "decision", None, None, (), None),
        ("Settle the claim", "task", "Accountant", None, (), None),
        ("Book the cost", "task", "Accountant", "Ledger", (), None),
        ("Claim paid", "end", None, None, (), None),
        ("Claim not paid", "end", None, None, (), None),
    ]
    assert (card.name, card.steps[1].description) == (
        "Expense claim",
        "Every cost needs a receipt.",
    )
    assert named_links(card) == {
        ("Claim handed in", "Check the claim", None),
        ("Check the claim", "Is the claim justified?", None),
        ("Check the claim", "Check is overdue", None),
        ("Check is overdue", "Claim not paid", None),
        ("Is the claim justified?", "Settle the claim", "yes"),
        ("Is the claim justified?", "Claim not paid", "a receipt is missing"),
        ("Settle the claim", "Book the cost", None),
        ("Book the cost", "Claim paid", None),
    }
    assert left_out == {
        "gateways that only merge branches": 1,
        "kinds of event, such as message or timer": 1,
        "plain start and end events inside subprocesses": 2,
        "text annotations": 1,
    }


def test_links_and_messages_become_transitions(write):
    body = """<collaboration><participant id="pool" name="Shop" processRef="p"/>
      <messageFlow sourceRef="b" targetRef="c"/><messageFlow sourceRef="pool" targetRef="c"/>
      </collaboration><process id="p"><task id="a" name="A"/><task id="b" name="B"/>
      <intermediateThrowEvent id="t"><linkEventDefinition name="L"/></intermediateThrowEvent>
      <intermediateCatchEvent id="k"><linkEventDefinition name="L"/></intermediateCatchEvent>
      <sequenceFlow sourceRef="a" targetRef="t"/><sequenceFlow sourceRef="k" targetRef="b"/>
      </process><process id="q"><task id="c" name="C"/></process>"""
    card, left_out = read_bpmn(Path(write("m.bpmn", MODEL % body)))
    assert named_links(card) == {("A", "B", None), ("B", "C", None)}
    assert [step.actor for step in card.steps] == ["Shop", "Shop", None]
    assert left_out["flows to or from a pool or a missing node"] == 1


def test_the_default_flow_is_the_otherwise_branch(write):
    body = """<process><exclusiveGateway id="g" default="f"/><exclusiveGateway id="merge"/>
      <task id="a" name="A"/><task id="b" name="B"/>
      <sequenceFlow id="f" sourceRef="g" targetRef="a"/>
      <sequenceFlow name="big" sourceRef="g" targetRef="merge"/>
      <sequenceFlow sourceRef="merge" targetRef="b"/></process>"""
    card, _ = read_bpmn(Path(write("m.bpmn", MODEL % body)))
    branches = [(card.step(t.target).name, t.condition) for t in card.leaving("s1")]
    assert branches == [("B", "big"), ("A", None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("", "invalid XML at line 1", id="empty"),
        pytest.param("<definitions/>", "is not BPMN 2.0", id="no namespace"),
        pytest.param(MODEL % "<process/>", "has 0 steps", id="no steps"),
        pytest.param(MODEL % ('<task id="a"/>' * 2), "an id of its own", id="one id twice"),
        pytest.param(MODEL % ("<a>" * 200 + "</a>" * 200), "100 levels", id="deep"),
        pytest.param('<!DOCTYPE d [<!ENTITY a "b">]>' + MODEL % "&a;", "entities", id="entity"),
        pytest.param('<?xml version="1.0" encoding="x"?><a/>', "encoding", id="encoding"),
        pytest.param(None, "larger than the limit", id="oversized"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_written(cli, write, content, message):
    path = write("m.bpmn", bytes(20_000_001) if content is None else content)
    ran = cli("gold", "import", path, "--out", "card.json")
    assert (ran.code, Path("card.json").exists()) == (2, False)
    assert ran.err.startswith("ERROR: m.bpmn: ")
    assert message in ran.err


def test_an_edited_card_is_not_overwritten(cli, write, repository):
    command = ("gold", "import", repository / "examples/gold/expenses.bpmn", "--out", "a/card.json")
    assert "left out: text annotations (1)" in cli(*command).out
    assert cli(*command).code == 0
    write("a/card.json", "edited")
    assert (cli(*command).code, Path("a/card.json").read_text()) == (2, "edited")


def test_every_miwg_model_imports_and_scores_1_against_itself(real_data, cli, write, disguise):
    files = sorted((real_data / "bpmn_miwg").glob("*.bpmn"))
    assert len(files) == 21
    for seed, file in enumerate(files):
        card = Path(f"{file.stem}.json")
        assert cli("gold", "import", file, "--out", card).code == 0
        answer = write("answer.json", disguise(json.loads(card.read_bytes()), seed))
        assert json.loads(cli("gold", "score", card, answer, "--json").out)["score"] == 1, file.name
        assert 0 < splitgate.gold_render(card, level="hard", seed=seed).ceiling <= 1


def test_a_link_stays_in_its_process(write):
    pool = """<process id="{0}"><task id="{0}1" name="{0}1"/><task id="{0}2" name="{0}2"/>
      <intermediateThrowEvent id="{0}t"><linkEventDefinition name="A"/></intermediateThrowEvent>
      <intermediateCatchEvent id="{0}c"><linkEventDefinition name="A"/></intermediateCatchEvent>
      <sequenceFlow sourceRef="{0}1" targetRef="{0}t"/>
      <sequenceFlow sourceRef="{0}c" targetRef="{0}2"/></process>"""
    card, _ = read_bpmn(Path(write("m.bpmn", MODEL % (pool.format("p") + pool.format("q")))))
    assert named_links(card) == {("p1", "p2", None), ("q1", "q2", None)}
