import sys
from pathlib import Path

import pytest

from splitgate import InputError
from splitgate.gold.accounts import changes, damage, without, write_account
from splitgate.gold.baseline import ask_baseline
from splitgate.gold.cards import parse_answer
from splitgate.gold.plan import compose_prompt, instruction_file


def python(code):
    return {"command": [sys.executable, "-S", "-c", code]}


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize("level", ["clean", "messy", "hard"])
def test_the_baseline_reads_back_all_that_an_account_spells_out(shipped, judge, language, level):
    """So the ceiling can be reached from the text: nothing is lost that the manifest omits."""
    instruction = "\n".join(instruction_file(language).values())
    for seed, card in enumerate(shipped[language].values()):
        manifest = damage(card, level, seed)
        prompt = compose_prompt(
            instruction, [], write_account(card, manifest, seed, language), language
        )
        answer = parse_answer(ask_baseline(prompt).text).to_dict()
        spelled_out = without(card, changes(manifest, "omitted", "implied"))
        assert judge(spelled_out, answer).score == 1


def test_a_command_gets_the_prompt_and_an_unparseable_answer_counts(gold_spec, run_stages):
    code = "import sys; open('prompt.txt', 'wb').write(sys.stdin.buffer.read()); print('No.')"
    result = run_stages(gold_spec(1, model=python(code), max_invented=0))
    assert (result.score, result.levels["hard"].unparseable) == (0, 1)
    assert Path("prompt.txt").read_text().count("<account>") == 3
    assert '"No.\\n"' in next((result.path / "answers").iterdir()).read_text()
    assert result.problems == (
        "hard: no answer could be parsed, so max_invented could not be checked",
    )
    assert result.model["source"].startswith("sha256:")
    assert "import sys" not in str(result.to_dict())


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (python("raise SystemExit(4)"), "exited with 4"),
        (python("import time; time.sleep(60)") | {"timeout": 0.1}, "no answer in"),
    ],
)
def test_a_failed_command_is_no_answer(gold_spec, run_stages, model, cause):
    result = run_stages(gold_spec(1, model=model))
    assert (result.status, result.levels) == ("incomplete", {})
    assert cause in result.failed[0].cause
    assert not list(Path("gold-runs").rglob("answers/*"))


def test_a_command_that_cannot_start_stops_the_run(gold_spec, run_stages):
    with pytest.raises(InputError, match="cannot be started"):
        run_stages(gold_spec(1, model={"command": "./absent --fast"}))


def test_prompts_are_exported_and_imported_answers_are_uncontrolled(gold_spec, run_stages, write):
    spec = gold_spec(model={"folder": "chat"})
    assert "2 of 2 answers are missing" in run_stages(spec).problems[0]
    statuses = []
    for prompt in sorted(Path("chat/prompts").iterdir()):
        write(f"chat/answers/{prompt.name}", ask_baseline(prompt.read_text()).text.encode("utf-16"))
        statuses.append((result := run_stages(spec)).status)
    assert (statuses, result.path.name) == (["incomplete", "finished"], "run-1")
    assert result.score > 0.8
    assert not result.model["controlled"]
    assert any("Uncontrolled" in caveat for caveat in result.caveats)
    changed = gold_spec(model={"folder": "chat"}, rules={"split_steps": False})
    assert "2 of 2 answers are missing" in run_stages(changed).problems[0]


def test_an_imported_answer_that_was_corrected_is_read_again(gold_spec, run_stages, write):
    spec = gold_spec(model={"folder": "chat"})
    run_stages(spec)
    prompts = sorted(Path("chat/prompts").iterdir())
    write(f"chat/answers/{prompts[0].name}", "Pasted by mistake.")
    assert run_stages(spec).status == "incomplete"
    for prompt in prompts:
        write(f"chat/answers/{prompt.name}", ask_baseline(prompt.read_text()).text)
    result = run_stages(spec)
    assert (result.path.name, result.levels["hard"].unparseable) == ("run-1", 0)
