"""A wrong answer never gets full marks, and a right one in other words does."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import scorer as labelled
from splitgate.errors import SplitgateError
from splitgate.gold import proof
from splitgate.gold.accounts import Change
from splitgate.gold.agreement import compare
from splitgate.gold.cards import TYPES, parse_reference
from splitgate.gold.parts import PARTS, checked_weights
from splitgate.gold.score import score_answer
from splitgate.gold.scorer import Pair, Scorer
from splitgate.gold.thesaurus import groups

WEIGHTS = checked_weights({})


@pytest.fixture
def refund(shipped):
    return shipped["en"]["returns-refund"]


def edited(card, place, **facts):
    answer = card.to_dict()
    answer["steps"][place] |= facts
    return answer


def invented(result):
    counts = result.honesty.counts()
    return counts["invented"] + counts["unfounded"]


@pytest.mark.parametrize("verb", ["Debit", "Sabotage", "Block", "Print", "Do not credit"])
def test_another_action_is_another_step(judge, refund, verb):
    result = judge(refund, edited(refund, 6, name=f"{verb} the customer's card"), ())
    assert (result.missing_steps, result.extra_steps, invented(result)) == (("s7",), ("s7",), 1)


def test_a_step_earns_by_what_shows_that_it_is_the_same(judge, refund):
    names = ("Verify the receipt", "Frobnicate the receipt", "Zzz", "Burn the receipt")
    same, by_object, by_place, other = (judge(refund, edited(refund, 1, name=n)) for n in names)
    assert 1 == same.score > by_object.score == by_place.score > other.score
    assert by_object.parts["steps"] == other.parts["steps"] == 0.9
    assert by_object.undecided == (Pair("step", "Check the receipt", "Frobnicate the receipt"),)


@pytest.mark.parametrize("verb", ["Sabotage", "Frobnicate"])
def test_a_model_that_replaces_every_verb_is_blocked(gold_spec, run_stages, write, verb):
    spec = gold_spec(2, model={"folder": "chat"}, levels="clean", min_score=0.95, max_invented=0)
    run_stages(spec)
    for prompt in Path("chat/prompts").iterdir():
        card = json.loads(Path("cards", prompt.name.split(".")[0] + ".json").read_text())
        for step in (step for step in card["steps"] if step["type"] == "task"):
            step["name"] = f"{verb} {step['name'].partition(' ')[2]}"
        write(f"chat/answers/{prompt.name}", json.dumps(card))
    result = run_stages(spec)
    assert (result.status, result.score < 0.7) == ("blocked", True)
    assert ["min_score" in result.problems[0], "max_invented" in result.problems[1]] == [True] * 2


def test_every_colloquial_phrasing_is_its_step(shipped, judge, disguise):
    for card in (*shipped["en"].values(), *shipped["ru"].values()):
        answer = card.to_dict()
        for step in answer["steps"]:
            step["name"] = step.pop("colloquial")
        assert judge(card, disguise(answer)).score == 1


@pytest.mark.parametrize(
    ("kind", "reference", "answer", "verdict"),
    [
        ("deadline", "2026-03-04", "2026-04-03", "different"),
        ("deadline", "within 3 days", "after 3 days", "different"),
        ("deadline", "15 minutes", "a quarter of an hour", "same"),
        ("deadline", "2026-03-04", "03/04/2026", "undecided"),
        ("deadline", "3 days", "3 working days", "different"),
        ("condition", "balance is 500", "balance is -500", "different"),
        ("condition", "over $500", "over €500", "different"),
        ("condition", "offer is declined", "offer is not accepted", "same"),
        ("actor", "Cashier", "Cashier's lawyer", "different"),
        ("actor", "Store manager", "Deputy store manager", "different"),
        ("actor", "Кассир", "Бывший кассир", "different"),
        ("actor", "Manager's assistant", "Assistant's manager", "different"),
        ("actor", "Store manager", "Shop manager", "same"),
        ("actor", "Cashier", "Teller", "undecided"),
        ("actor", "Cashier", "Retired cashier", "undecided"),
        ("actor", "Recruiter", "Recruit", "undecided"),
        ("actor", "C++ developer", "C# developer", "undecided"),
        ("task", "Review the approval", "Approve the review", "undecided"),
        ("task", "Get approval", "Give approval", "undecided"),
        ("task", "Notify the recruiter", "Notify the recruit", "undecided"),
        ("documents", "Форма В", "Форма С", "undecided"),
        ("task", "Pay the supplier", "Pay for the supplier", "undecided"),
        ("task", "Отправить письмо клиенту", "Отправить письмо клиента", "undecided"),
        ("task", "Перевести деньги на карту", "Перевести деньги с карты", "different"),
        ("event", "Customer pays", "Customer is paid", "undecided"),
        ("event", "Клиент уведомил", "Клиент уведомлён", "undecided"),
        ("condition", "grade is A+", "grade is A-", "undecided"),
        ("condition", "paid && sent", "paid || sent", "different"),
        ("documents", "Order", "Order application", "undecided"),
        ("deadline", "3 days before departure", "3 days after departure", "different"),
        ("deadline", "within 3 days of delivery", "3 days after delivery", "same"),
        ("event", "Cancellation requested", "Request cancelled", "undecided"),
        ("task", "Cancel request", "Cancellation requested", "undecided"),
        ("task", "Clock in", "Clock out", "undecided"),
        ("task", "Defrost the sample", "Frost the sample", "different"),
    ],
)
def test_pairs_get_their_verdict_either_way_round(kind, reference, answer, verdict):
    for one, other in ((reference, answer), (answer, reference)):
        pair = {"kind": kind, "reference": one, "answer": other}
        assert labelled.verdict(pair, Scorer()) == verdict


def test_no_wrong_answer_of_the_tuning_half_agrees():
    wrong = [p for p in labelled.pairs() if (p["half"], p["same"]) == ("tuning", "no")]
    assert len(wrong) > 75
    assert [pair for pair in wrong if labelled.verdict(pair, Scorer()) == "same"] == []


def test_a_right_value_in_other_words_is_not_invented(judge, refund):
    answer = edited(refund, 5, actor="Shop manager", deadline="a quarter of an hour")
    result = judge(refund, answer, ())
    assert (result.score, invented(result)) == (1, 0)


def test_a_card_that_tells_two_synonyms_apart_is_obeyed(judge, draw):
    reference = draw(["Open", "Close"], actor=["Client", "Customer"])
    assert judge(reference, reference).score == 1
    swapped = draw(["Open", "Close"], actor=["the customer", "the client"])
    assert judge(reference, swapped).parts["actors"] == 0


def test_three_made_up_steps_are_three_inventions(judge, refund):
    answer, names = refund.to_dict(), ("Call the police", "Bake a cake", "Wait for the manager")
    answer["steps"] += [{"id": name, "name": name, "type": "task"} for name in names]
    answer["transitions"] += [{"from": "s2", "to": name} for name in names]
    assert [(f.fact, f.value) for f in judge(refund, answer, ()).honesty.unfounded] == [
        ("step", name) for name in names
    ]


@pytest.mark.parametrize(
    ("manifest", "count"),
    [
        ((), 1),
        ((Change("correction", "s4", "next", "s5", "s6"),), 0),
        ((Change("afterthought", "s5"),), 0),
        ((Change("merged", "s5", value="s6"),), 0),
    ],
)
@pytest.mark.parametrize("through", [[], ["gateway"]])
def test_a_transition_is_invented_unless_it_was_told(judge, refund, manifest, count, through):
    answer, path = refund.to_dict(), ["s4", *through, "s6"]
    answer["steps"] += [{"id": id, "type": "parallel"} for id in through]
    answer["transitions"] += [{"from": a, "to": b} for a, b in pairwise(path)]
    assert invented(judge(refund, answer, manifest)) == count


def test_splitting_a_step_and_framing_the_flow_invent_nothing(judge, draw):
    reference = draw(["Open", "Set up the laptop and accounts", "Close"])
    answer = draw(["Start", "Open", "Set up the laptop", "Set up the accounts", "Close", "End"])
    assert invented(judge(reference, answer, ())) == 0


@pytest.mark.parametrize(
    ("form", "reference", "right", "wrong"),
    [
        ("deadline", "5-10 days", "5 to 10 days", "5/10 days"),
        ("condition", "ratio is 3:2", "the ratio is 3:2", "ratio is 3/2"),
        ("condition", "order paid", "the order has been paid", "the order will be paid"),
        ("system", "SAP 4.10", "the SAP 4.10", "SAP 4.1"),
        ("actor", "Иванов", "ИВАНОВ", "Иванова"),
        ("actor", "Cashier Williams", "cashier Williams", "Cashier William"),
        ("actor", "Marketing manager", "Marketing Managers", "Market manager"),
        ("task", "Raise the price", "Increase the prices", "Create the price"),
        ("task", "Raise a ticket", "Create a ticket", "Increase a ticket"),
        ("task", "Снять деньги", "Списать деньги", "Скрыть деньги"),
        ("task", "Store it in Berlin", "Keep it at Berlin", "Store it to Berlin"),
        ("task", "Enter the order in SAP", "Enter the order into SAP", "Enter the order for SAP"),
        ("task", "Везти груз в Москву", "Везти грузы в Москву", "Везти груз в Москве"),
        ("task", "Call the customer", "Phone the customer", "Call about the customer"),
    ],
)
def test_a_sign_an_ending_a_sense_or_a_preposition_counts(form, reference, right, wrong):
    assert compare(form, right, reference) == compare(form, reference, right) == "same"
    assert "same" not in (compare(form, wrong, reference), compare(form, reference, wrong))


# Any card: its words are those of the thesaurus, of values, and of neither.
VERBS = [verb for group in groups("actions") for verb in group.split(", ")]
NOUNS = [noun for group in groups("synonyms") for noun in group.split(", ")]
ODD = ["not", "and", "or", "5", "days", "over", "$", "deputy", "of", "a", "B", "'s", "нет", "zzz"]
TEXTS = st.lists(st.sampled_from(NOUNS) | st.sampled_from(ODD), min_size=1, max_size=3).map(
    " ".join
)
NAMES = st.tuples(st.sampled_from(VERBS), TEXTS).map(" the ".join) | TEXTS
DEADLINES = st.sampled_from(["3 days", "after 1 hour", "2026-03-04", "полчаса"]) | TEXTS
STEPS = st.fixed_dictionaries(
    {},
    optional={
        "name": NAMES,
        "colloquial": NAMES,
        "description": TEXTS,
        "type": st.sampled_from(TYPES),
        "actor": TEXTS,
        "system": TEXTS,
        "documents": st.lists(TEXTS, max_size=3),
        "deadline": DEADLINES,
    },
)


@st.composite
def cards(draw):
    steps = [
        s | {"id": f"s{n}"} for n, s in enumerate(draw(st.lists(STEPS, min_size=1, max_size=5)))
    ]
    ids = st.sampled_from([step["id"] for step in steps])
    conditions = TEXTS | st.sampled_from(["yes", "no"])
    links = st.fixed_dictionaries({"from": ids, "to": ids}, optional={"condition": conditions})
    document = {"steps": steps, "transitions": draw(st.lists(links, max_size=6))}
    return parse_reference(document, "card", "card")


@settings(max_examples=60)
@given(cards())
def test_any_card_scores_1_reworded_and_less_with_any_one_fact_broken(card):
    assert score_answer(card, proof.renumbered(proof.reworded(card)), WEIGHTS).score == 1
    for part in PARTS:
        for answer in proof.broken(card, part):
            assert score_answer(card, proof.renumbered(answer), WEIGHTS).score < 1, answer


@settings(max_examples=100)
@given(st.data())
def test_a_shipped_card_scores_less_with_a_fact_of_any_other_step(shipped, data):
    language = shipped[data.draw(st.sampled_from(["en", "ru"]))]
    card = language[data.draw(st.sampled_from(sorted(language)))]
    fact = data.draw(st.sampled_from(["name", "actor", "system", "documents", "deadline"]))
    step = data.draw(st.sampled_from(card.steps))
    values = {value for other in language.values() for value in other.values(fact)}
    value = data.draw(st.sampled_from(sorted(values - set(step.values(fact)))))
    wrong = replace(step, **{fact: (value,) if fact == "documents" else value})
    answer = replace(card, steps=tuple(wrong if s is step else s for s in card.steps))
    assert score_answer(card, answer, WEIGHTS).score < 1


@pytest.mark.parametrize(
    ("verdict", "message"), [("same", "steps broken scored 1"), ("different", "in other words")]
)
def test_a_faulty_scorer_stops_the_run_before_any_call(
    gold_spec, run_stages, monkeypatch, verdict, message
):
    monkeypatch.setattr("splitgate.gold.scorer.compare", lambda *_: verdict)
    with pytest.raises(SplitgateError, match=f"failed its control: .*{message}"):
        run_stages(gold_spec(1))
    assert not Path("gold-runs").exists()
