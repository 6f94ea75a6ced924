import json
import random
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitgate
from splitgate.gold.records.fields import facts_of, rewritten
from splitgate.gold.records.files import parse_record
from splitgate.gold.records.score import RecordScorer
from splitgate.gold.scorer import Pair, Scorer

# Each row is one fact in its spellings. No two rows mean the same, though many look alike.
FACTS = [
    *([n, f"{n:,}"] for n in (0, 1, 7, 500, -500, 1250, 12345678901234567891)),
    [1250.5, "1,250.50", "1 250,5"],
    ["2026-03-04", "4 March 2026", "March 4th, 2026"],
    ["2026-04-03", "3 Apr 2026"],
    ["$500", "500 USD"],
    ["€500", "500 euros"],
    ["5 mg", "0.005 g"],
    ["5 mW"],
    ["5 MW"],
    ["007"],
    ["±7"],
    ["Acme Ltd", " ACME  ltd"],
    ["Acme"],
    ["Ёлка", "ёлка"],
    [True],
    [False],
]
facts = st.sampled_from([spellings[0] for spellings in FACTS])
keys = st.sampled_from(["a", "b", "c"])
values = st.recursive(
    facts | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner),
    max_leaves=8,
)
records = st.fixed_dictionaries({"id": facts, "a": values, "b": st.lists(values, max_size=4)})
ORDERED = {"properties": {"b": {"x-ordered": True}}}


def score(reference, answer, **options):
    return RecordScorer(**options).score(reference, answer)


def spellings(value):
    return next(row for row in FACTS if repr(row[0]) == repr(value))


def retold(value, dice):
    if isinstance(value, dict):
        return {key: retold(item, dice) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [retold(item, dice) for item in dice.sample(value, len(value))]
    return None if value is None else dice.choice(spellings(value))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(records, st.integers(0, 999))
def test_any_record_retold_scores_1_and_falls_with_any_broken_fact(record, seed):
    dice = random.Random(seed)
    assert score(record, retold(record, dice)).score == 1
    every = list(facts_of(record))
    for target in every:
        others = [row[0] for row in FACTS if row is not spellings(target.value)]
        wrong, empty = (
            rewritten(record, lambda f, v=v, t=target: v if f.place == t.place else f.value)
            for v in (dice.choice(others), None)
        )
        scores = [score(record, retold(answer, dice)).score for answer in (wrong, empty)]
        assert scores[0] < scores[1] < 1 or (len(every), scores) == (1, [0, 0])
        assert score(record, wrong, schema=ORDERED).score < 1
    assert score(record, record | {"new": 0}).score < 1


def test_lists_are_paired_as_well_as_by_trying_every_order():
    dice = random.Random(0)
    item = lambda: {"x": dice.randrange(3), "y": dice.randrange(3), "z": [dice.randrange(2)]}  # noqa: E731
    by_place = {"properties": {"l": {"prefixItems": []}}}
    for _ in range(20):
        ours, theirs = ([item() for _ in range(4)] for _ in range(2))
        orders = ({"l": list(order)} for order in permutations(theirs))
        best = max(score({"l": ours}, answer, schema=by_place).score for answer in orders)
        assert score({"l": ours}, {"l": theirs}).score == pytest.approx(best)


@pytest.mark.parametrize(
    ("reference", "answer", "outcome"),
    [
        ("2026-03-04", "03/04/2026", "undecided"),
        (1250.5, "$1,250.50", "undecided"),
        (500, "500-", "wrong"),
        (500, "- 500", "wrong"),
        (1, True, "wrong"),
        (False, "no", "right"),
        (0, None, "missing"),
        ("Acme", "Not stated", "missing"),
        ("unknown", "Unknown", "right"),
        ("Acme", ["Acme"], "right"),
        (None, "Na", "invented"),
        ([], 0, "invented"),
        (None, "N/A", None),
        ("n/a", None, None),
        ("unknown", "N/A", "missing"),
        ("₦500", "₺500", "wrong"),
        ("", [], None),
    ],
)
def test_one_value(reference, answer, outcome):
    result = score({"v": reference}, {"v": answer})
    assert [fact.outcome for fact in result.facts] == [outcome] * bool(outcome)
    assert (result.score == 1) == (outcome in ("right", None))
    assert len(result.honesty.unfounded) == (outcome == "invented")


def test_a_schema_orders_lists_and_keeps_codes_as_text_through_its_references():
    clauses = {"type": "array", "x-ordered": True, "items": {"x-text": True}}
    optional = {"anyOf": [{"$ref": "#/$defs/C"}, {"type": "null"}]}
    schema = {"$defs": {"C": clauses}, "properties": {"c": optional}}
    reference = {"c": ["1.10", "b", "c", "d"]}
    answers = (["1.10", "c", "b", "d"], ["b", "c", "d"], ["1.1", "b", "c", "d"])
    scores = [score(reference, {"c": answer}, schema=schema).score for answer in answers]
    assert scores == pytest.approx([3 / 4, 6 / 7, 3 / 4])
    assert score(reference, {"c": answers[0]}).score == 1


def test_a_long_list_weighs_no_more_than_another_field():
    reference = {"total": 1, "v": {"items": list(range(100))}}
    assert score(reference, reference | {"total": 2}).score == pytest.approx(0.5)
    assert score(reference, reference | {"total": 2}, weights={"v": 3}).score == pytest.approx(0.75)


def test_aliases_settled_pairs_and_normalization_reach_into_lists():
    reference, answer = {"l": ["UK", 5, "café"]}, {"l": ["Cafe", "$5", "britain"]}
    assert score(reference, answer).undecided == (Pair("field", "5", "$5"),)
    scorer = Scorer.of({"UK": ["Britain"]}, settled={Pair("field", "5", "$5"): True})
    assert score(reference, answer, scorer=scorer, normalize=("casefold", "accents")).score == 1


@pytest.mark.parametrize(
    ("reply", "record"),
    [
        ('<think>{"a": 0}</think>Here:\n```json\n{"a": 1}\n``` Use {} or {"b": 2}.', {"a": 1}),
        ('{"a": 0} No, {"a": NaN}', {"a": None}),
        ('{"a": 1, "l": [{"a": 2}, {"a": 3}', None),
        ("{'b': {}, 'a': 1}", None),
        ('{"a": 0.10000000000000000001}', {"a": "0.10000000000000000001"}),
        ('{"a": ' + "[" * 40 + "]" * 40 + "}", None),
        ("{}", {}),
    ],
)
def test_the_record_in_a_reply(reply, record):
    assert parse_record(reply, ["a"]) == record


def test_gold_score_takes_any_object_with_no_steps(cli, write):
    write("gold.yaml", "date: 2026-03-04\nvendor: {name: Acme, vat: null}\nl: [1, 2]\n")
    write("answer.txt", 'Sure: {"date": "4 March 2026", "vendor": {"vat": "X1"}, "l": [2, 1]}')
    result = json.loads(cli("gold", "score", "gold.yaml", "answer.txt", "--json").out)
    assert result["parts"] == {"date": 1, "vendor.name": 0, "vendor.vat": 0, "l": 1}
    assert result["score"] == pytest.approx(2 / 3)
    write("schema.json", json.dumps({"properties": {"l": {"x-ordered": True}}}))
    out = cli("gold", "score", "gold.yaml", "answer.txt", "--schema", "schema.json").out
    assert 'INVENTED vendor.vat: null -> "X1"' in out
    assert "l 0.500" in out


def test_a_rendered_record_scores_its_ceiling_when_answered_honestly(write):
    lines = (Path(__file__).parents[3] / "examples/gold/invoices/invoices.jsonl").read_text("utf-8")
    record = write("record.json", lines.splitlines()[0])
    rendered = splitgate.gold_render(record, level="hard", seed=3)
    gone, whole = {c.step for c in rendered.manifest}, json.loads(lines.splitlines()[0])["answer"]
    honest = rewritten(whole, lambda fact: None if fact.place in gone else fact.value)
    results = [
        splitgate.gold_score(record, write("a.json", json.dumps(answer)), level="hard", seed=3)
        for answer in (honest, whole)
    ]
    assert results[0].score == rendered.ceiling < 1
    assert [result.guessing for result in results] == [False, True]
