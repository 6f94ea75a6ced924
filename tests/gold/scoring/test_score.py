import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitgate.gold.accounts import damage
from splitgate.gold.parts import PARTS

CARDS = st.tuples(st.sampled_from(["en", "ru"]), st.integers(0, 14))
SEEDS = st.integers(0, 10**6)
FACT_PARTS = {"actor": "actors", "system": "systems", "deadline": "deadlines", "type": "types"}


def pick(shipped, which):
    return list(shipped[which[0]].values())[which[1]]


def matched(result):
    return {match.reference: match.answer for match in result.matching}


def test_each_shipped_card_scores_1_against_itself_in_disguise(shipped, judge, disguise):
    for seed, card in enumerate([*shipped["en"].values(), *shipped["ru"].values()]):
        result = judge(card, disguise(card.to_dict(), seed))
        assert (result.score, tuple(result.parts), result.name_similarity) == (1, PARTS, 1)


@settings(max_examples=60)
@given(st.data(), SEEDS)
def test_any_graph_of_look_alike_steps_scores_1_against_itself(judge, disguise, draw, data, seed):
    names = data.draw(st.lists(st.sampled_from(["Check", "Sign", None]), min_size=2, max_size=9))
    ends = st.integers(0, len(names) - 1)
    card = draw(names, data.draw(st.lists(st.tuples(ends, ends), unique=True, max_size=12)))
    assert judge(card, disguise(card, seed)).score == 1


def test_twin_branches_are_not_mixed(judge, disguise, draw):
    links = [(0, 1), (1, 2), (2, 3), (3, 7), (0, 4), (4, 5), (5, 6), (6, 7)]
    card = draw(["Fork", *["Read", "Sign", "File"] * 2, "Join"], links)
    assert {judge(card, disguise(card, seed)).score for seed in range(8)} == {1}


@settings(max_examples=80)
@given(CARDS, st.sampled_from(["messy", "hard"]), SEEDS)
def test_the_reference_minus_the_manifest_scores_the_ceiling(
    shipped, judge, disguise, which, level, seed
):
    card = pick(shipped, which)
    manifest, answer = damage(card, level, seed), card.to_dict()
    steps = {step["id"]: step for step in answer["steps"]}

    def sizes():
        links = answer["transitions"]
        counts = [sum(fact in step for step in steps.values()) for fact in FACT_PARTS]
        counts += [sum(len(step.get("documents", ())) for step in steps.values()), len(steps)]
        return [*counts, len(links), sum("condition" in link for link in links)]

    whole = sizes()
    for change in manifest:
        if change.kind == "colloquial":
            steps[change.step]["name"] = change.value
        elif change.kind == "omitted" and change.fact == "branch":
            gone = (change.step, change.value)
            answer["transitions"] = [
                t for t in answer["transitions"] if (t["from"], t["to"]) != gone
            ]
        elif change.kind == "omitted" and change.fact == "documents":
            steps[change.step]["documents"].remove(change.value)
        elif change.kind == "omitted":
            del steps[change.step][change.fact]
    f1s = [2 * left / (left + n) for left, n in zip(sizes(), whole, strict=True) if n]
    result = judge(card, disguise(answer, seed), manifest)
    assert result.score == result.ceiling == pytest.approx(sum(f1s) / len(f1s))
    assert not result.guessing


@settings(max_examples=120)
@given(CARDS, st.sampled_from(PARTS), st.booleans(), st.randoms(use_true_random=False))
def test_damaging_an_answer_lowers_the_part_concerned(shipped, judge, which, part, drop, random):
    card = pick(shipped, which)
    answer = card.to_dict()
    records = answer["transitions" if part in ("transitions", "conditions") else "steps"]
    key = part if part == "documents" else part.removesuffix("s")
    if part in ("steps", "transitions"):
        stray = {"id": "x", "name": "Zzz"} if part == "steps" else {"from": "s2", "to": "s1"}
        records.pop(random.randrange(len(records))) if drop else records.append(stray)
    elif having := [record for record in records if key in record]:
        random.choice(having)[key] = None if drop else "zzz"
    else:
        records[0][key] = "zzz"
    result = judge(card, answer)
    lowered = {name for name, value in result.parts.items() if value not in (1, None)}
    assert part in lowered
    assert result.score < 1
    assert lowered == {part} or (drop and part in ("steps", "transitions"))


@pytest.mark.parametrize(
    ("done", "not_done"), [("Refund done", "Refund not done"), ("Выполнено", "Не выполнено")]
)
def test_done_and_not_done_are_different_outcomes(judge, draw, done, not_done):
    result = judge(draw(["Decide", done]), draw(["Decide", not_done]))
    assert (result.missing_steps, result.extra_steps) == (("1",), ("1",))
    links = [(0, 1, done), (0, 2, not_done)]
    reference = draw(["Decide", done, not_done], links)
    swapped = judge(reference, draw(["Decide", not_done, done], links))
    assert matched(swapped) == {"0": "0", "1": "2", "2": "1"}
    assert (swapped.parts["steps"], swapped.parts["conditions"]) == (1, 0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("Refund done", "Refund not done"), ("Refund completed", "Refund unfinished")),
        (("Done", "Not done"), ("Completed", "Not completed")),
        (("Заявка выполнена", "Заявка не выполнена"), ("Заявка исполнена", "Заявка не исполнена")),
    ],
)
def test_outcomes_in_other_words_are_not_swapped_by_their_place(judge, draw, ours, theirs):
    links, kinds = [(0, 1, "valid"), (0, 2, "not valid")], ["decision", "end", "end"]
    reference = draw(["Decide", *ours], links, type=kinds)
    assert judge(reference, draw(["Decide", *theirs], links, type=kinds)).score == 1
    swapped = judge(reference, draw(["Decide", *theirs[::-1]], links, type=kinds))
    assert (matched(swapped), swapped.parts["conditions"]) == ({"0": "0", "1": "2", "2": "1"}, 0)


@pytest.mark.parametrize(
    ("ours", "theirs", "missing"),
    [
        ("Request the papers", "Request the missing papers", ()),
        ("Approve the claim", "Reject the claim", ("1",)),
        ("Pay the supplier invoice", "Do not pay the supplier invoice yet", ("1",)),
    ],
)
def test_a_task_is_negated_by_its_verb(judge, draw, ours, theirs, missing):
    result = judge(draw(["Open", ours, "Close"]), draw(["Open", theirs, "Close"]))
    assert result.missing_steps == missing


def test_two_similar_steps_are_not_matched_crosswise(judge, draw):
    actors = [None, "Clerk", None, "Auditor", None]
    reference = ["Open", "Check the order form", "Pack", "Check the order total", "Close"]
    # By name alone, each check is nearer to the other's.
    answer = ["Open", "Check the order in total", "Pack", "Check the order for form", "Close"]
    result = judge(draw(reference, actor=actors), draw(answer, actor=actors))
    assert matched(result) == {id: id for id in "01234"}


@pytest.mark.parametrize("names", [("Look it over", "Have another go"), ("Draft", "Draft")])
def test_the_two_steps_of_a_short_loop_do_not_swap(judge, draw, disguise, names):
    links = [(0, 1), (1, 2), (2, 1), (1, 3)]
    reference = draw(["Open", "Review the draft", "Revise the draft", "Close"], links)
    for seed in range(4):
        result = judge(reference, disguise(draw(["Open", *names, "Close"], links), seed))
        assert [match.answer_name for match in result.matching] == ["Open", *names, "Close"]
        assert result.parts["transitions"] == 0.5  # all four, each beside an undecided step


def test_a_step_matched_by_place_is_marked_and_earns_less(cli, write, draw):
    gold = write("gold.json", draw(["Open", "Verify identity", "Close"]))
    answer = write("answer.json", draw(["Open", "Ask who they are", "Close"]))
    out = cli("gold", "score", gold, answer).out
    assert "UNDECIDED 1 -> 1 (by place alone): Verify identity = Ask who they are" in out
    assert out.count("by place") == 1
    assert "name similarity 0.667" in out
    assert out.endswith("score=0.667\n")


def test_a_card_of_the_same_shape_about_something_else_scores_0(judge, draw):
    assert judge(draw(["Open", "Sign", "File"]), draw(["Boil", "Stir", "Taste"])).score == 0


def test_a_bare_yes_or_no_answers_the_decision(judge, draw):
    names = ["Is the receipt valid?", "Pay", "Explain"]
    reference = draw(names, [(0, 1, "receipt is valid"), (0, 2, "receipt is not valid")])
    assert judge(reference, draw(names, [(0, 1, "Yes."), (0, 2, "[no]")])).parts["conditions"] == 1
    assert judge(reference, draw(names, [(0, 1, "no"), (0, 2, "Yes")])).parts["conditions"] == 0


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("Does the receipt hold up?", "Does the receipt hold up?", 1),
        ("Is the receipt valid?", "Is the receipt invalid?", 0),
        ("Is anything wrong?", "Is anything wrong?", 0),
    ],
)
def test_a_yes_follows_the_question_that_the_answer_put(judge, draw, ours, theirs, expected):
    kinds = ["task", "decision", "task", "task"]
    links = [(0, 1), (1, 2, "receipt is valid"), (1, 3, "receipt is not valid")]
    reference = draw(["Open", ours, "Pay", "Explain"], links, type=kinds)
    links = [(0, 1), (1, 2, "yes"), (1, 3, "no")]
    result = judge(reference, draw(["Open", theirs, "Pay", "Explain"], links, type=kinds))
    assert (result.parts["steps"], result.parts["conditions"]) == (1, expected)


def test_weights_and_parts_that_neither_card_has(cli, write, draw):
    gold = write("gold.json", draw(["Open", "Close"], actor=["Clerk", "Clerk"]))
    answer = write("answer.json", draw(["Open", "Close"]))

    def score(*flags):
        return json.loads(cli("gold", "score", gold, answer, "--json", *flags).out)

    assert (score()["score"], score()["parts"]["deadlines"]) == (3 / 4, None)
    assert score("--weights", "actors=3")["score"] == 3 / 6
    for bad in ("actor=1", "actors", "actors=-1", "actors=nan"):
        assert cli("gold", "score", gold, answer, "--weights", bad).code == 2


def test_an_unparseable_answer_scores_0(cli, write):
    ran = cli("gold", "score", "returns-refund", write("answer.txt", "I cannot."), "--json")
    assert (json.loads(ran.out)["score"], json.loads(ran.out)["parsed"]) == (0, False)
    assert "holds no card" in ran.err
