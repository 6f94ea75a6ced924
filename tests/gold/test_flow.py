import json
import shutil
import subprocess
import sys

import pytest

import splitgate

STAGES = ("accounts", "overlap", "answers", "score")


def artifacts(client, name):
    found = (a for a in client.read_artifacts() if (a.key or "").startswith(f"{name}-gold-"))
    return {artifact.key.rpartition("-")[2]: artifact for artifact in found}


def test_the_example_runs_and_logs_policy_hashes_and_counts(prefect_client, cli, repository):
    shutil.copy(repository / "examples/gold/gold.yaml", ".")
    ran = cli("gold", "run", "--seed", 0, "--json")
    result = json.loads(ran.out)
    assert (ran.code, result["status"], result["levels"]["clean"]["score"]) == (0, "finished", 1)
    assert 0.8 < result["score"] <= result["levels"]["hard"]["ceiling"]
    logged = artifacts(prefect_client, "baseline")
    assert logged.keys() == set(STAGES)
    for artifact in logged.values():
        rows = {(row["section"], row["name"]): row["value"] for row in json.loads(artifact.data)}
        assert rows["sha256", "instruction"] == result["instruction_sha256"]
        assert rows["policy", "min_score"] == 0.8
        assert ("sha256", "returns-refund.json") in rows
        assert any(section == "counts" for section, _ in rows)
        assert "cashier" not in (artifact.data + ran.out).lower()


@pytest.fixture
def chatty():
    answer = json.dumps({"steps": [{"id": "a"}], "questions": ["Any plans for lunch?"]})
    return {"command": [sys.executable, "-c", f"print({answer!r})"]}


def test_a_low_score_blocks_the_flow_and_no_text_is_shown(prefect_client, cli, gold_spec, chatty):
    ran = cli("gold", "run", gold_spec(1, name="low", model=chatty, min_score=0.99), "--repeats", 2)
    assert (ran.code, ran.out.split(":")[0]) == (1, "BLOCKED low")
    assert all(words in ran.out for words in ("below min_score 0.99", "2 repeats", "sd 0.000"))
    artifact = artifacts(prefect_client, "low")["score"]
    assert "below min_score" in artifact.data
    assert "lunch" not in ran.out + artifact.data
    assert prefect_client.read_flow_run(artifact.flow_run_id).state.name == "Blocked"


def test_unrecognised_questions_are_printed_on_request(prefect_client, cli, gold_spec, chatty):
    ran = cli("gold", "run", gold_spec(1, model=chatty), "--show-text")
    assert "Any plans for lunch?" in ran.out


def test_bad_cards_are_bad_input(prefect_client, gold_spec):
    with pytest.raises(splitgate.InputError, match="cards: no such file"):
        splitgate.gold_run(gold_spec(0))


def test_only_a_run_loads_prefect():
    code = "import sys, splitgate as s; s.gold_render('returns-refund'), s.gold_compare;"
    code += "assert not {'prefect', 'openai'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
