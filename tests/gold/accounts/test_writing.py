import hashlib
import json
from collections import Counter

import pytest

import splitgate
from splitgate.gold.accounts import Change, changes, damage, write_account
from splitgate.gold.baseline import ask_baseline
from splitgate.gold.cards import FACTS, parse_answer, parse_reference
from splitgate.gold.plan import compose_prompt


def line_of(text, words):
    return next(line for line in text.splitlines() if words in line)


@pytest.mark.parametrize(("language", "quoted"), [("en", '"{}"'), ("ru", "«{}»")])
def test_a_clean_account_has_everything_under_its_exact_name(shipped, language, quoted):
    for card in shipped[language].values():
        text = write_account(card, damage(card, "clean", 0), 0, language)
        names = [value for fact in ("name", *FACTS) for value in card.values(fact)]
        names += [link.condition for link in card.transitions if link.condition]
        assert all(quoted.format(name) in text for name in names)
        assert all(quoted.format(actor) in text.splitlines()[1] for actor in card.values("actor"))


def test_seed_and_card_fix_the_account(cli):
    def render(seed):
        return cli(
            "gold", "render", "returns-refund", "--level", "hard", "--seed", seed, "--json"
        ).out

    assert render(1) == render(1) != render(2)
    assert {"text", "manifest", "ceiling"} <= json.loads(render(1)).keys()
    # Runs are paired by their accounts, so a change here parts new runs from stored ones.
    text = json.loads(render(1))["text"]
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == "41aedd0dc54a"


def test_each_kind_of_damage_occurs_and_hard_adds_to_messy(shipped):
    seen = {"messy": Counter(), "hard": Counter()}
    for card in shipped["en"].values():
        manifests = {level: damage(card, level, 0) for level in seen}
        for level, manifest in manifests.items():
            seen[level].update((change.kind, change.fact) for change in manifest)
        messy, hard = (
            {(c.step, c.fact, c.value) for c in manifest} for manifest in manifests.values()
        )
        assert messy < hard
    kinds = [(kind, None) for kind in ("plain_names", "no_lists", "afterthought", "merged")]
    assert {*kinds, *(("omitted", fact) for fact in (*FACTS, "branch"))} <= seen["messy"].keys()
    assert seen["hard"].keys() - seen["messy"].keys() == {
        ("colloquial", None),
        *(("correction", fact) for fact in ("actor", "system", "next")),
    }


def test_the_text_does_what_the_manifest_says(shipped):
    manifest = (
        Change("plain_names"),
        Change("no_lists"),
        Change("afterthought", "s7"),
        Change("merged", "s4", value="s5"),
        Change("omitted", "s2", "system", "Till"),
        Change("omitted", "s3", "branch", "s9"),
        Change("colloquial", "s6", value="okay the refund"),
        Change("correction", "s9", "actor", "Store manager", "Cashier"),
    )
    text = write_account(shipped["en"]["returns-refund"], manifest, 0, "en")
    *_, afterthought, correction = text.splitlines()
    assert not any(mark in text for mark in ('"', "Cashier", "people involved", "release the"))
    assert text.count("credit the customer's card") == afterthought.count("credit the") == 1
    assert "complete the return slip" in line_of(text, "seals and tags")
    assert "till" not in line_of(text, "check the receipt")
    assert "not valid" not in text
    assert "store manager" in line_of(text, "a leaflet")
    assert all(words in correction for words in ("explain the refusal", "cashier"))


def test_a_fact_that_the_description_still_states_is_not_left_out(draw):
    document = draw(["Sign"], actor=["Notary"], description=["The notary signs it."])
    card = parse_reference(document, "card", "card")
    found = [
        c for seed in range(20) for c in changes(damage(card, "messy", seed), "omitted", "implied")
    ]
    assert {change.kind for change in found} == {"implied"}


def test_steps_with_one_name_or_none_can_be_told_apart(draw, write):
    path = write("card.json", draw(["Проверить", "проверить", None], [(0, 1), (1, 2), (2, 0)]))
    result = splitgate.gold_render(path)
    assert result.language == "ru"
    assert "«шаг без названия»" in result.text
    assert [result.text.count(f"номер {n}") for n in (1, 2)] == [2, 1]


@pytest.mark.parametrize(
    ("language", "kind", "words"),
    [
        ("en", "parallel", "It also goes"),
        ("en", "decision", "instead"),
        ("ru", "parallel", "Одновременно"),
        ("ru", "decision", "вместо этого"),
    ],
)
def test_a_second_way_on_starts_from_the_same_step(draw, judge, language, kind, words):
    document = draw(["Fork", "Pack", "Bill"], [(0, 1), (0, 2)], type=[kind, "task", "task"])
    text = write_account(parse_reference(document, "card", "card"), (), 0, language)
    assert "Bill" in line_of(text, words).partition(words)[2]
    answer = ask_baseline(compose_prompt("", [], text, language)).text
    assert judge(document, parse_answer(answer).to_dict()).score == 1
