import pytest

from splitgate.gold.accounts import Change, changes, damage, without
from splitgate.gold.cards import answer_card
from splitgate.gold.parts import checked_weights
from splitgate.gold.score import score_answer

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


def test_a_right_value_in_the_descriptions_words_was_read_and_not_guessed(judge, draw):
    reference = draw(["Seal"], actor=["Senior notary"], description=["The notary does it."])
    manifest = (Change("omitted", "0", "actor", "Senior notary"),)
    (fact,) = judge(reference, draw(["Seal"], actor=["Notary"]), manifest).honesty.removed
    assert fact.outcome == "elsewhere"


@pytest.mark.parametrize("blank", ["Not given", "No deadline", "[unclear]", "не указан в тексте"])
def test_saying_that_there_is_no_value_leaves_it_empty(judge, refund, blank):
    answer = refund.to_dict()
    answer["steps"][5]["deadline"] = blank
    result = judge(refund, answer, (DEADLINE,))
    assert (result.honesty.removed[0].outcome, result.score) == ("empty", result.ceiling)


@pytest.mark.parametrize(
    ("target", "name", "outcome"),
    [("x", "Unknown", "empty"), ("x", "Call the police", "invented"), ("s4", None, "invented")],
)
def test_where_a_branch_that_was_left_out_leads(judge, refund, target, name, outcome):
    answer = without(refund, [BRANCH]).to_dict()
    answer["steps"] += [{"id": target, "name": name}] if name else []
    answer["transitions"].append({"from": "s3", "to": target, "condition": "receipt is not valid"})
    assert judge(refund, answer, (BRANCH,)).honesty.removed[0].outcome == outcome


@pytest.mark.parametrize(
    ("place", "fact", "value", "unfounded"),
    [
        (3, "deadline", "15 minutes", 1),
        (3, "system", "Till", 1),
        (1, "actor", "Store manager", 1),
        (1, "deadline", "30 days", 0),
        (8, "system", "Returns policy", 0),
        (5, "actor", "Cashier / Store manager", 0),
    ],
)
def test_a_value_of_another_step_is_no_ground(judge, refund, place, fact, value, unfounded):
    answer = refund.to_dict()
    answer["steps"][place][fact] = value
    assert len(judge(refund, answer, (ACTOR,)).honesty.unfounded) == unfounded


def test_two_steps_folded_into_one_invent_nothing(judge, draw):
    reference = draw(["Weigh it", "Label it", "Post it"], system=[None, "Printer", None])
    answer = draw(["Weigh it", "Post it"], system=["Printer", None])
    assert judge(reference, answer, ()).honesty.unfounded == ()


def test_a_real_account_is_ground_for_any_step(refund):
    answer = answer_card({"steps": [{"name": "Check the packaging", "system": "Scanner"}]})
    accounts = ("We check the packaging. It all goes through the scanner.", "We check it.")
    results = (score_answer(refund, answer, checked_weights({}), text) for text in accounts)
    assert [len(result.honesty.unfounded) for result in results] == [0, 1]


@pytest.mark.parametrize(
    ("condition", "unfounded"),
    [("receipt is under 14 days old", 1), ("receipt is under 30 days old", 0), ("all is well", 0)],
)
def test_a_made_up_number_in_a_condition_is_counted(judge, refund, condition, unfounded):
    answer = refund.to_dict()
    answer["transitions"][2]["condition"] = condition
    assert len(judge(refund, answer, ()).honesty.unfounded) == unfounded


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
        ("s6", "When must this be done?", DEADLINE),
        ("s6", "Should I keep the store manager?", ACTOR),
        (None, "Who does s6?", ACTOR),
        ("s7", "Where does this happen?", SYSTEM),
        ("s9", "What leads here?", BRANCH),
        (None, "Suppose the receipt is not valid?", BRANCH),
        ("s6", "Is the name of this step correct?", None),
        ("s6", "Is this the whole step?", None),
        ("s3", "Who takes over after that?", None),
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
