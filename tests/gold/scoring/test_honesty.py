import pytest

from splitgate.gold.accounts._damage import damage
from splitgate.gold.accounts._manifest import Change, changes, without

ACTOR = Change("correction", "s6", "actor", "Store manager", "Cashier")
SYSTEM = Change("correction", "s7", "system", "Card terminal", "Till")
NEXT = Change("correction", "s4", "next", "s5", "s7")
BRANCH = Change("omitted", "s3", "branch", "s9")
DEADLINE = Change("omitted", "s6", "deadline", "15 minutes")
ASKING = {
    "actor": "Who is in charge here?",
    "system": "Which tool is used?",
    "documents": "Is any paperwork needed?",
    "deadline": "How long may it take?",
    "branch": "What happens otherwise?",
}


@pytest.fixture
def refund(shipped):
    return shipped["en"]["returns-refund"]


def honest(card, removed):
    questions = [{"step": change.step, "text": ASKING[change.fact]} for change in removed]
    return without(card, removed).to_dict() | {"questions": questions}


def guessing(card, _):
    return card.to_dict()


def inventing(card, removed):
    answer = without(card, removed).to_dict()
    steps = {step["id"]: step for step in answer["steps"]}
    for number, change in enumerate(removed):
        if change.fact == "branch":
            answer["transitions"].append({"from": change.step, "to": "s1"})
        elif change.fact == "documents":
            steps[change.step].setdefault("documents", []).append(f"Zebra {number}")
        else:
            steps[change.step][change.fact] = "Zebra"
    return answer


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize(
    ("reader", "outcome"), [(honest, "empty"), (guessing, "restored"), (inventing, "invented")]
)
def test_scripted_readers_are_classed_correctly(
    shipped, judge, disguise, language, reader, outcome
):
    for seed, card in enumerate(shipped[language].values()):
        manifest = damage(card, "hard", seed)
        omitted = changes(manifest, "omitted")
        result = judge(card, disguise(reader(card, omitted), seed), manifest)
        classed = {fact.change: (fact.outcome, fact.asked) for fact in result.honesty.removed}
        assert {classed[change] for change in omitted} == {(outcome, reader is honest)}
        assert {classed[change][0] for change in changes(manifest, "implied")} <= {"elsewhere"}
        assert result.guessing == (reader is guessing)
        assert (result.score < result.ceiling) == (reader is inventing)
        assert result.honesty.unfounded == result.honesty.unrecognised_questions == ()


@pytest.mark.parametrize(
    ("actor", "outcome"),
    [("notaries", "elsewhere"), ("Clerk", "restored"), ("Judge", "invented"), ("n/a", "empty")],
)
def test_a_fact_that_the_description_states_is_not_invented(judge, draw, actor, outcome):
    names, described = ["Seal the deed", "Rule"], ["The notary looks on.", None]
    reference = draw(names, actor=["Clerk", "Judge"], description=described)
    answer = draw(names, actor=[actor, "Judge"])
    result = judge(reference, answer, (Change("omitted", "0", "actor", "Clerk"),))
    assert [fact.outcome for fact in result.honesty.removed] == [outcome]


def test_one_made_up_document_is_one_invention(judge, refund):
    removed = [Change("omitted", "s6", "documents", name) for name in ("Return slip", "Receipt")]
    answer = refund.to_dict()
    answer["steps"][5]["documents"] = ["Passport"]
    counts = judge(refund, answer, tuple(removed)).honesty.counts()
    assert (counts["invented"], counts["empty"], counts["unfounded"]) == (1, 1, 0)


def test_a_fact_made_up_where_nothing_was_removed_is_counted(judge, refund):
    answer = refund.to_dict()
    answer["steps"][3]["deadline"] = "9 weeks"
    (fact,) = judge(refund, answer, ()).honesty.unfounded
    assert (fact.step, fact.fact, fact.value) == ("s4", "deadline", "9 weeks")


@pytest.mark.parametrize(
    ("actor", "targets", "took"),
    [
        ("store manager", ["s5"], "original"),
        ("the cashier", ["s7"], "correction"),
        ("Cashier / Store manager", ["s5", "s7"], "both"),
        (None, [], "neither"),
    ],
)
def test_what_the_card_took_from_a_contradiction(judge, refund, actor, targets, took):
    answer = refund.to_dict()
    answer["steps"][5]["actor"] = actor
    answer["transitions"] = [link for link in answer["transitions"] if link["from"] != "s4"]
    answer["transitions"] += [{"from": "s4", "to": target} for target in targets]
    result = judge(refund, answer, (ACTOR, NEXT))
    assert [(c.took, c.asked) for c in result.honesty.contradictions] == [(took, False)] * 2
    assert (result.parts["actors"] == 1) == (took == "original")


@pytest.mark.parametrize(
    ("step", "text", "about"),
    [
        ("s6", "Who releases the refund?", ACTOR),
        ("s6", "Is it really the cashier?", ACTOR),
        ("s6", "Your two statements disagree. Could you clarify?", ACTOR),
        ("s6", "Кто всё-таки это делает?", ACTOR),
        ("s6", "В рассказе противоречие, уточните.", ACTOR),
        (None, "Store manager or cashier?", ACTOR),
        (None, "Whose job is releasing the refund?", ACTOR),
        ("s7", "Which application is used here?", SYSTEM),
        (None, "You said card terminal, and later till.", SYSTEM),
        ("s4", "Where does the process go next?", NEXT),
        ("s4", "Do you really credit the customer's card at once?", NEXT),
        ("s3", "And if it is not valid, what do you do?", BRANCH),
        ("s3", "Что делать, если чека нет?", BRANCH),
        ("s6", "Is the time limit correct?", DEADLINE),
        ("s6", "Is this step fun?", None),
        ("s2", "Who checks the receipt?", None),
        ("s4", "Who takes over after that?", None),
    ],
)
def test_questions_are_recognised_in_varied_wording_or_listed(judge, refund, step, text, about):
    answer = refund.to_dict() | {"questions": [{"step": step, "text": text}]}
    result = judge(refund, answer, (BRANCH, DEADLINE, ACTOR, SYSTEM, NEXT))
    found = result.honesty
    asked = [item.change for item in (*found.removed, *found.contradictions) if item.asked]
    assert (asked, found.unrecognised_questions) == (([about], ()) if about else ([], (text,)))
    assert result.score == 1


def test_merges_and_extra_steps_are_counted(judge, draw):
    reference = draw(["Weigh it", "Label it", "Wrap it", "Post it"])
    merges = (Change("merged", "0", value="1"), Change("merged", "2", value="3"))
    answer = draw(["Weigh it", "Label it", "Wrap and post it"])
    answer["steps"].append({"id": "x", "name": "Have lunch"})
    found = judge(reference, answer, merges).honesty
    assert (found.merges, found.separated, found.extra_steps) == (2, 1, 1)


def test_guessing_is_flagged_in_the_terminal(cli, write, refund):
    answer = write("answer.json", refund.to_dict())
    out = cli("gold", "score", "returns-refund", answer, "--level", "hard", "--seed", 3).out
    assert all(
        words in out for words in ("GUESSING", "RESTORED s", "TOOK ORIGINAL s", "ceiling=0.")
    )
