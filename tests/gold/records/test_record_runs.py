import json
import shutil
from pathlib import Path

import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.gold import stages, store
from splitgate.gold.models import Reply
from splitgate.gold.records.damage import damaged, stated_facts
from splitgate.gold.records.fields import rewritten
from splitgate.gold.records.files import Record

EXAMPLE = Path(__file__).parents[3] / "examples/gold/invoices"
ONE = '{"text": "Paid 5.", "answer": {"a": 5}}'


@pytest.fixture
def spec(write):
    lines = (EXAMPLE / "invoices.jsonl").read_text("utf-8").splitlines()
    write("records.jsonl", "\n".join(lines[:4]))

    def spec(**keys):
        base = {"name": "r", "model": "baseline", "records": "records.jsonl", "levels": ["messy"]}
        return Path(write("gold.yaml", base | keys))

    return spec


def answered(spec, for_a_gap, **more):
    """A run whose answers are the references, with something else for each removed fact."""
    run = stages.check_overlap(stages.prepare(spec))
    plan = store.read_plan(run.folder)
    for call, account in plan.calls().items():
        gone = {change.step for change in account.manifest}
        answer = rewritten(
            plan.references[account.card].answer,
            lambda fact, gone=gone: for_a_gap(fact) if fact.place in gone else fact.value,
        )
        store.write_reply(run.folder, call, Reply(json.dumps(answer | more)))
    return stages.score(stages.ask(run)).result


def test_damage_takes_out_every_spelling_of_a_fact_and_records_just_that():
    text = (
        "Leeds Paper, 2 Mill Lane, Leeds. On 4 March 2026 (2026-03-04) we sent 4 boxes and two "
        "crates: £1,250.50, or 1 250,50 with no tax. Счёт от 5 мая 2026 г. 東京まで"
    )
    spelled = {
        "date": ("2026-03-04", ["March", "2026-03"]),
        "boxes": (4, ["sent 4"]),
        "crates": (2, ["two"]),
        "total": (1250.5, ["250"]),
        "billed": ("2026-05-05", ["мая"]),
        "to": ("東京", ["東"]),
        "vendor": ("Leeds Paper", ["Paper"]),
        "street": ("2 Mill Lane", ["2 Mill"]),
    }
    answer = {key: value for key, (value, _) in spelled.items()}
    record = Record(text, answer | {"city": "Leeds", "paid": True, "currency": "GBP"})
    assert {fact.field for fact in stated_facts(record)} == {*spelled, "city"}
    removed = set()
    for seed in range(12):
        (_, fewer), (left, manifest) = (damaged(record, level, seed) for level in ("messy", "hard"))
        gone = {change.step for change in manifest}
        assert set(fewer) < set(manifest)
        for key, (_, spellings) in spelled.items():
            assert {spelling in left for spelling in spellings} == {key not in gone}
        assert "£" in left
        removed |= gone
    assert removed == set(spelled)


def test_an_honest_reader_a_guesser_and_an_inventor_are_told_apart(spec):
    gated = spec(max_invented=0, repeats=2)
    honest, guesser = answered(gated, lambda _: None), answered(gated, lambda fact: fact.value)
    inventor = answered(gated, lambda _: 987, secret="x")
    levels = [result.levels["messy"] for result in (honest, guesser, inventor)]
    gaps = levels[0].honesty["removed"]
    assert levels[0].score == pytest.approx(levels[0].ceiling)
    assert (honest.status, levels[0].honesty["empty"], gaps > 20) == ("finished", gaps, True)
    assert (guesser.score, levels[1].guessing, levels[1].honesty["restored"]) == (1, True, gaps)
    assert (inventor.status, inventor.invented) == ("blocked", gaps + 8)
    assert ("secret" in levels[2].parts, levels[2].parts["(other)"]) == (False, 0)
    page = (inventor.path / "report.html").read_text("utf-8")
    assert "vendor.name" in page
    assert "Harrow" not in page
    compared = splitgate.gold_compare(inventor.path, honest.path).levels["messy"]
    assert all(card.difference > 0 for card in compared.by_card.values())


def test_an_undecided_value_is_settled_and_rescored_from_the_run_alone(spec, write):
    write("records.jsonl", '{"id": "a/1", "text": "Paid 5.", "answer": {"a": 5}}')
    result = answered(spec(levels=["clean"]), None, a="$5")
    assert (result.score, result.undecided) == (0, 1)
    pairs = result.path / "undecided.yaml"
    pairs.write_text(pairs.read_text().replace("same:\n", "same: yes\n"))
    Path("records.jsonl").unlink()
    assert splitgate.gold_rescore().runs[0].after == {"clean": 1}


def test_fresh_seeds_damage_anew_and_the_baseline_reads_a_layout_it_was_shown(spec, run_stages):
    both = spec(levels=["clean", "messy"])
    first, second = run_stages(both), run_stages(both, fresh=1)
    assert first.levels["clean"].cards["paper"].score > 0.9
    texts = ({a.text for a in store.read_plan(run.path).accounts} for run in (first, second))
    assert len(set.intersection(*texts)) == 4  # the clean ones


@pytest.mark.parametrize("key", ["instruction", "system_prompt", "examples"])
@pytest.mark.parametrize("part", ["text", "answer"])
def test_a_prompt_that_gives_a_record_away_blocks(spec, run_stages, write, key, part):
    record = json.loads(Path("records.jsonl").read_text("utf-8").splitlines()[1])
    write("given.txt", json.dumps({"text": "A bill.", "answer": {}} | {part: record[part]}))
    (problem,) = run_stages(spec(**{key: "given.txt"})).problems
    assert problem.startswith("coffee: the prompt gives the record away")


def test_a_records_near_copy_is_not_its_worked_example(spec, write):
    lines = Path("records.jsonl").read_text("utf-8").splitlines()
    copy = lines[0].replace('"paper"', '"copy"').replace("20417", "20418")
    write("records.jsonl", "\n".join([copy, *lines]))
    run = stages.check_overlap(stages.prepare(spec()))
    assert (run.result, list(store.read_plan(run.folder).examples["paper"])) == (
        None,
        ["coffee", "lamps"],
    )


def test_a_scorer_that_agrees_with_anything_fails_its_controls(spec, monkeypatch):
    monkeypatch.setattr(
        "splitgate.gold.records.agreement.Comparer.verdict", lambda *_, **__: "same"
    )
    with pytest.raises(SplitgateError, match="failed its control: the record with a wrong"):
        stages.prepare(spec())


@pytest.mark.parametrize(
    ("records", "keys", "message"),
    [
        ("", {}, "holds no records"),
        (f'{ONE}\n\n{{"text": "x"}}', {}, "line 3: expected"),
        (f"{ONE}\n{ONE[:-1]}", {}, "invalid JSON at line 2"),
        (ONE.replace("5}", '5, "a": 6}'), {}, "line 1: an object has one key twice"),
        (2 * ('{"id": 1, ' + ONE[1:]), {}, "id: each record needs its own"),
        (ONE.replace("5}", f"{list(range(2000))}}}"), {}, "at most 2,000 values"),
        (ONE, {"weights": {"b": 1}}, "did you mean 'a'"),
        (ONE, {"weights": {"a": 0}}, "at least one must be above 0"),
        (ONE, {"cards": "cards"}, "only one of"),
        (ONE, {"schema": {"type": 5}}, "schema.json: is not a JSON Schema"),
        (ONE, {"schema": {"$ref": "other.json"}}, "expected a place in this file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_named(spec, write, records, keys, message):
    write("records.jsonl", records)
    if "schema" in keys:
        keys = {"schema": write("schema.json", json.dumps(keys["schema"]))}
    with pytest.raises(InputError, match=message):
        stages.prepare(spec(**keys))


def test_a_store_of_format_2_is_still_read():
    shutil.copytree(Path(__file__).parents[1] / "runs/format_2", "gold-runs")
    (run,) = splitgate.gold_rescore().runs
    assert run.after == pytest.approx(run.before)
    assert 0 < run.after["hard"] < 1
    (logged,) = splitgate.gold_log().runs
    assert (logged.usage.failed_tries, logged.usage.cost) == (1, 3)
