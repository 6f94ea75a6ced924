import json
import shutil
from pathlib import Path

import pytest
from scipy import stats

import splitgate
from splitgate.gold.summary import interval, sign_flip_p

OFF = {"leave_empty": False, "keep_original": False, "split_steps": False}
RUN = Path("gold-runs/sample/run-1")


@pytest.fixture
def format_1():
    shutil.copytree(Path(__file__).parent / "format_1", "gold-runs")


def test_the_interval_and_the_test_agree_with_scipy():
    gains = [0.1, -0.05, 0.2, 0.03, 0.0, 0.08, 0.15]
    assert interval(gains) == pytest.approx(
        tuple(stats.ttest_1samp(gains, 0).confidence_interval())
    )
    exact = stats.permutation_test([gains], sum, permutation_type="samples", vectorized=False)
    assert sign_flip_p(gains) == pytest.approx(exact.pvalue)
    assert sign_flip_p([0.1] * 20) < 0.001 < 0.9 < sign_flip_p([0.1, -0.1] * 10)


def test_runs_are_paired_on_their_shared_accounts(cli, gold_spec, run_stages):
    a, b = run_stages(gold_spec(8, seeds=[0, 1])), run_stages(gold_spec(8, rules=OFF))
    result = splitgate.gold_compare(a.path, b.path)
    measures = result.levels["hard"].measures
    assert (result.unpaired, result.levels["hard"].accounts) == ((8, 0), 8)
    assert result.differs_in["rules.keep_original"] == (True, False)
    assert measures["score"].b == pytest.approx(b.score)
    assert (measures["score"].difference < 0, measures["score"].beyond_noise) == (True, True)
    assert (measures["contradictions_asked"].a, measures["contradictions_asked"].b) == (2, 0)
    assert not measures["unparseable"].beyond_noise
    assert "beyond noise" in cli("gold", "compare", a.path, b.path).out
    assert "beyond noise" not in cli("gold", "compare", b.path, b.path).out


def test_compare_names_the_cards_and_parts_that_a_run_won_on(cli, gold_spec, run_stages, write):
    spec = gold_spec(model={"folder": "chat"}, levels=["clean"])
    runs = []
    for spoiled in ("hiring-interview", None):
        run_stages(spec)
        for prompt in Path("chat/prompts").iterdir():
            card = json.loads(Path(f"cards/{prompt.name.split('.')[0]}.json").read_text())
            if prompt.name.split(".")[0] == spoiled:
                card["steps"] = [step | {"actor": None} for step in card["steps"]]
            write(f"chat/answers/{prompt.name}", json.dumps(card))
        runs.append(run_stages(spec).path)
        shutil.rmtree("chat")
    level = splitgate.gold_compare(*runs).levels["clean"]
    assert [(key, card.parts) for key, card in level.by_card.items()] == [
        ("hiring-interview", {"actors": 1}),
        ("hiring-onboarding", {}),
    ]
    assert {k: d.difference for k, d in level.parts.items() if d.difference} == {"actors": 0.5}
    out = cli("gold", "compare", *runs).out
    assert "B won on 1, A on 0, and 1 tied" in out
    assert "+0.125  actors +1.00" in out


def test_log_lists_runs_of_any_format_and_state(format_1, cli, gold_spec, run_stages):
    blocked = run_stages(gold_spec(1, min_score=1))
    run_stages(gold_spec(1, model={"folder": "chat"}))
    old, first, second = json.loads(cli("gold", "log", "gold.yaml", "--json").out)["runs"]
    assert {old["scorer"], first["scorer"]} == {1, blocked.scorer.version}
    assert (first["status"], first["score"]) == ("blocked", blocked.score)
    assert (second["status"], second["score"]) == ("incomplete", None)
    assert "0 of 1 answers" in cli("gold", "log").out.splitlines()[2]
    assert cli("gold", "log", "cards").code == 2


def test_a_few_cards_prove_nothing_and_other_seeds_do_not_pair(cli, gold_spec, run_stages):
    a, b = run_stages(gold_spec()), run_stages(gold_spec(rules=OFF))
    out = cli("gold", "compare", a.path, b.path).out
    assert "beyond noise" not in out
    assert "under 6 cards" in out
    ran = cli("gold", "compare", a.path, run_stages(gold_spec(), fresh=1).path)
    assert (ran.code, "shares no account" in ran.err) == (2, True)


def test_rescore_needs_only_the_run_and_keeps_its_report(cli, gold_spec, run_stages, monkeypatch):
    first = run_stages(gold_spec())
    waiting = run_stages(gold_spec(model={"folder": "chat"}))
    report = (first.path / "report.json").read_bytes()
    shutil.rmtree("cards")
    monkeypatch.setattr("splitgate.gold.score.weighted", lambda *_: 0.25)
    result = json.loads(cli("gold", "rescore", "gold.yaml", "--json").out)
    assert [(r["before"], r["after"]) for r in result["runs"]] == [
        ({"hard": first.score}, {"hard": 0.25})
    ]
    assert [Path(path).name for path in result["skipped"]] == [waiting.path.name]
    assert (first.path / "report.json").read_bytes() == report
    assert json.loads((first.path / "rescore.json").read_bytes())["score"] == 0.25


def test_a_store_of_format_1_is_still_read(format_1, gold_spec, run_stages):
    (run,) = splitgate.gold_rescore().runs
    assert run.after == pytest.approx(run.before)
    assert 0 < run.after["hard"] < 1
    assert run_stages(gold_spec(1), fresh=1).policy["seeds"] == [1]


@pytest.mark.parametrize("file", ["run.json", "report.json", "answers/parcel.hard-0.1.json"])
@pytest.mark.parametrize(
    ("content", "message"), [('{"format_version": 99}', "upgrade splitgate"), ("{", "is damaged")]
)
def test_a_newer_or_damaged_file_is_refused(format_1, cli, write, file, content, message):
    ran = cli("gold", "rescore", Path(write(RUN / file, content)).parts[0])
    assert ran.code == 2
    assert f"{RUN / file}: " in ran.err
    assert message in ran.err
