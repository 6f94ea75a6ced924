import json
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest

from splitgate import InputError
from splitgate.gold.cards import parse_answer, read_card, read_set
from splitgate.gold.wording import similarity

CARD = {"steps": [{"id": 1, "name": "Prüfen"}, {"id": 2}], "transitions": [{"from": 1, "to": 2}]}
TEXT = json.dumps(CARD, ensure_ascii=False)


@pytest.mark.parametrize("language", ["en", "ru"])
def test_the_shipped_set_is_as_described(shipped, language):
    cards = shipped[language].values()
    steps = [step for card in cards for step in card.steps]
    assert list(Counter(card.process for card in cards).values()) == [5, 5, 5]
    assert len(steps) == 150
    assert {card.language for card in cards} == {language}
    assert {step.type for step in steps} == {
        "start",
        "task",
        "decision",
        "parallel",
        "event",
        "end",
    }
    assert all(step.colloquial for step in steps)
    assert fmean(similarity(s.name, s.colloquial) for s in steps) == pytest.approx(0.25, abs=0.01)
    loops = [t for card in cards for t in card.transitions if int(t.target[1:]) < int(t.source[1:])]
    assert len(loops) >= 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_card_is_read_however_it_was_saved(write, encoding):
    card = read_card(Path(write("check.json", TEXT.encode(encoding))))
    assert (card.name, card.steps[0].name, card.transitions[0].target) == ("check", "Prüfen", "2")
    assert read_card(Path(write("check.yaml", TEXT))) == card


def test_every_fault_of_a_reference_is_listed_without_its_text(write):
    steps = [{"id": "a", "acter": "secret"}, {"id": "a", "type": "secret"}, "secret"]
    path = write("card.json", {"steps": steps, "transitions": [{"from": "a", "to": "secret"}]})
    with pytest.raises(InputError) as raised:
        read_card(Path(path))
    assert str(raised.value).replace("card.json: ", "").splitlines() == [
        "steps.0.acter: unknown key; did you mean 'actor'?",
        "steps.1.type: expected one of start, task, decision, parallel, event, end",
        "steps.1.id: each step needs an id of its own",
        "steps.2: expected keys with values",
        "transitions.0.to: no step has this id",
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.md": "notes"}, "holds no cards"),
        ({"a.json": "{"}, "a.json: invalid JSON at line 1"),
        ({"a.json": "[" * 100_000}, "a.json: invalid JSON"),
        ({"a.json": "[]"}, "a.json: expected a card"),
        ({"a.json": '{"steps": []}'}, "1 to 500 steps"),
        ({"a.json": b"\xff{}"}, "a.json: is not UTF-8"),
        ({"a.json": TEXT, "a.yaml": TEXT}, "has the same name"),
        ({"a.json": TEXT, "b.txt": "words"}, "b.txt: belongs to no card"),
        ({"a.json": TEXT, "a.txt": " \n"}, "a.txt: is empty"),
    ],
)
def test_a_bad_set_is_refused(write, files, message):
    for name, content in files.items():
        write(f"cards/{name}", content)
    with pytest.raises(InputError, match=message):
        read_set(Path("cards"))


def test_real_accounts_belong_to_the_card_with_the_longest_name(write):
    for name in ("a.json", "a.1.json", "a.txt", "a.sales.txt", "a.1.txt"):
        write(f"cards/{name}", TEXT)
    found = {r.key: sorted(r.real_accounts) for r in read_set(Path("cards"))}
    assert found == {"a": ["a", "a.sales"], "a.1": ["a.1"]}


@pytest.mark.parametrize(
    "wrapping",
    [
        "%s",
        "Here it is {as asked}:\n```json\n%s\n```\nAnything else?",
        '{"card": %s}',
        '<think>{"steps": [{"id": 9}]}</think>%s',
        'A draft: {"steps": [{"id": 9}]} and the result: %s',
    ],
)
def test_a_card_is_found_in_a_reply(wrapping):
    assert [step.id for step in parse_answer(wrapping % TEXT).steps] == ["1", "2"]


@pytest.mark.parametrize(
    "text", ["", "Sorry.", TEXT[:-20], '{"steps": []}', '{"a":' * 3000, f"<think>{TEXT}"]
)
def test_a_reply_without_a_card_is_unparseable(text):
    assert parse_answer(text) is None


def test_an_answer_is_taken_as_it_comes():
    steps = [
        {"id": "a", "name": "Scan", "type": "Task.", "actor": "Unknown", "documents": "A, B"},
        {"id": "a", "name": "Pay \ud83d", "actor": ["Ann", "Bo"], "confidence": 1},
    ]
    links = [{"from": "scan", "to": "ghost"}, {"from": "a", "to": None, "condition": "no"}]
    card = parse_answer(json.dumps({"steps": steps, "transitions": links, "questions": ["Who?"]}))
    scan, pay = card.steps
    assert (scan.type, scan.actor, scan.documents) == ("task", None, ("A", "B"))
    assert (pay.name, pay.actor, pay.id != "a") == ("Pay ?", "Ann, Bo", True)
    assert [(t.source, t.target) for t in card.transitions] == [("a", "ghost")]
    assert [(q.step, q.text) for q in card.questions] == [(None, "Who?")]
