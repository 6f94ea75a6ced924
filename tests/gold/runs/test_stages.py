import json
import sys
from pathlib import Path

import pytest

import splitgate
from splitgate.gold.plan import instruction_file
from splitgate.gold.store import read_plan

RULES = ("leave_empty", "keep_original", "split_steps")
TESTED = "hiring-interview"


@pytest.mark.parametrize("off", RULES)
def test_each_rule_can_be_switched_off(gold_spec, run_stages, off):
    plan = read_plan(run_stages(gold_spec(1, rules={off: False})).path)
    prompt = plan.prompt(plan.accounts[0])
    assert [rule for rule in RULES if instruction_file("en")[rule] not in prompt] == [off]


def test_the_examples_come_from_two_other_processes(gold_spec, run_stages):
    plan = read_plan(run_stages(gold_spec(4)).path)
    for key, examples in plan.examples.items():
        processes = {name.split("-")[0] for name in (key, *examples)}
        assert (len(examples), len(processes)) == (2, 3)


@pytest.mark.parametrize("leak", ["card", "escaped", "names", "passage", "example", "real"])
def test_a_prompt_that_contains_the_card_blocks_before_any_call(
    gold_spec, run_stages, write, shipped, leak
):
    card = shipped["ru" if leak == "escaped" else "en"][TESTED]
    spec = gold_spec(1, instruction="instruction.txt")
    write(f"cards/{TESTED}.json", card.to_dict())
    real = "well first we ring them up and then we find a room somewhere upstairs"
    write(f"cards/{TESTED}.txt", real)
    texts = {
        "names": "; ".join(card.values("name")).upper(),
        "passage": f"For instance: {card.step('s2').description}",
        "example": "Write the card.",
        "real": f"People say things like: {real[5:]}.",
    }
    write("instruction.txt", texts.get(leak, json.dumps(card.to_dict())))
    if leak == "example":
        write("cards/copy.json", card.to_dict() | {"process": "other"})
    result = run_stages(spec)
    assert (result.status, (result.path / "answers").exists()) == ("blocked", False)
    assert result.problems[-1].startswith(f"{TESTED}: the prompt gives the card away")
    assert result.problems[-1].endswith("the example copy" if leak == "example" else "instruction")


def test_one_shared_step_name_does_not_block(gold_spec, run_stages, write):
    write("instruction.txt", "Name steps with a verb, as in Book the meeting room.")
    assert run_stages(gold_spec(1, instruction="instruction.txt")).status == "finished"


def test_an_instruction_that_changes_during_the_run_blocks_it(gold_spec, run_stages, write):
    write("instruction.txt", "Write the card.")
    model = {"command": [sys.executable, "-c", "open('instruction.txt', 'a').write(' Please.')"]}
    result = run_stages(gold_spec(1, instruction="instruction.txt", model=model))
    assert result.status == "blocked"
    assert "instruction changed" in result.problems[0]
    assert splitgate.gold_rescore().runs[0].problems == result.problems


def test_fresh_takes_the_next_unused_seeds_of_the_store(gold_spec, run_stages):
    run_stages(gold_spec(1, seeds=[0, 2]))
    assert run_stages(gold_spec(1, name="other"), fresh=2).policy["seeds"] == [1, 3]
    assert run_stages(gold_spec(1), fresh=2).policy["seeds"] == [4, 5]


def test_repeats_give_each_cards_spread_and_an_interval_over_cards(gold_spec, run_stages, write):
    spec = gold_spec(2, model={"folder": "chat"}, levels="clean", repeats=2)
    run_stages(spec)
    for number, prompt in enumerate(sorted(Path("chat/prompts").iterdir())):
        right = Path("cards", prompt.name.split(".")[0] + ".json").read_text()
        write(f"chat/answers/{prompt.name}", right if number else "No.")
    result = run_stages(spec)
    level = result.levels["clean"]
    cards = [(c.score, c.lowest, c.highest, round(c.repeat_sd, 3)) for c in level.cards.values()]
    assert cards == [(0.5, 0, 1, 0.707), (1, 1, 1, 0)]
    assert (level.score, level.interval, level.unparseable) == (0.75, (0, 1), 1)
    assert not result.single_run


def test_asking_again_does_not_narrow_the_interval(gold_spec, run_stages):
    once, thrice = (run_stages(gold_spec(3), repeats=n) for n in (1, 3))
    assert once.levels["hard"].interval == pytest.approx(thrice.levels["hard"].interval)
    said = " ".join(once.caveats)
    assert all(words in said for words in ("Single run", "upper bound", "3 card(s)", "not a model"))
    assert "Single run" not in " ".join(thrice.caveats)


def test_real_accounts_are_reported_apart(gold_spec, run_stages, write):
    alone = run_stages(gold_spec())
    write(f"cards/{TESTED}.txt", "We propose an interview slot. Then we book the meeting room.")
    result = run_stages(gold_spec(min_score=0.5))
    real = result.levels["real"]
    assert (result.score, result.levels["hard"]) == (alone.score, alone.levels["hard"])
    assert (real.answers, real.ceiling, real.parts["steps"]) == (1, None, pytest.approx(4 / 12))
    assert result.problems == (f"real: the score {real.score:.3f} is below min_score 0.5",)


def test_invented_facts_block_only_above_the_maximum(gold_spec, run_stages):
    keys = {"rules": {"leave_empty": False}, "seeds": [0, 1, 2]}
    invented = run_stages(gold_spec(**keys)).invented
    assert invented > 0
    assert run_stages(gold_spec(**keys, max_invented=invented)).status == "finished"
    assert run_stages(gold_spec(**keys, max_invented=invented - 1)).status == "blocked"


@pytest.mark.parametrize(("most", "status"), [(0, "blocked"), (1, "finished")])
def test_an_unparseable_answer_counts_as_an_invented_fact(
    gold_spec, run_stages, write, most, status
):
    spec = gold_spec(1, model={"folder": "chat"}, levels="clean", repeats=2, max_invented=most)
    run_stages(spec)
    answers = ('{"steps": [{"actor": "Zebra"', Path(f"cards/{TESTED}.json").read_text())
    for prompt, answer in zip(Path("chat/prompts").iterdir(), answers, strict=True):
        write(f"chat/answers/{prompt.name}", answer)
    result = run_stages(spec)
    assert (result.status, result.invented) == (status, 0)


@pytest.mark.parametrize(
    ("keys", "flags", "message"),
    [
        ({"level": "hard"}, (), "level: unknown key; did you mean 'levels'?"),
        ({"model": None}, (), "model: this key is required"),
        ({"model": {"name": "big"}}, (), "give `endpoint`, `command` or `folder`"),
        ({"model": {"folder": "a", "command": "b"}}, (), "only one of"),
        ({"model": {"endpoint": "127.0.0.1"}}, (), "model.endpoint: expected an http(s) address"),
        ({"model": {"command": "a", "max_cost": 1}}, (), "only an endpoint"),
        ({"model": {"command": "a", "key_env": "sk-abc"}}, (), "not the key"),
        ({"model": {"command": "a", "parameters": {"api_key": "k"}}}, (), "they are logged"),
        ({"min_score": 80}, (), "min_score: 80.0 is not between 0 and 1"),
        ({"seeds": [1, 1]}, (), "each only once"),
        ({"name": "../up"}, (), "names a folder"),
        ({}, ("--repeats", 0), "repeats: 0 is not a whole number"),
        ({}, ("--fresh", 1, "--seed", 2), "leave out --seed"),
    ],
)
def test_a_bad_spec_is_refused(cli, gold_spec, keys, flags, message):
    ran = cli("gold", "run", gold_spec(0, **keys), *flags)
    assert ran.code == 2
    assert message in ran.err
