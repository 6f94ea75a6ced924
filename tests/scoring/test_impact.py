import json

import pyarrow as pa
import pytest

from splitgate import InputError, audit


def test_the_hebrew_leak_lifts_accuracy_from_088_to_099(real_data, cli):
    files = (real_data / f"hebrew_sentiment/token_{name}.tsv" for name in ("train", "test"))
    ran = cli("audit", *files, "--no-header", "--key", "0", "--label", "1", "--impact", "--json")
    scores = json.loads(ran.out)["impact"]["scores"]
    found = {score["subset"]: score for score in scores if score["metric"] == "accuracy"}
    assert [score["rows"] for score in found.values()] == [2560, 1297, 1263]
    accuracies = [score["score"] for score in found.values()]
    assert accuracies == pytest.approx([0.937, 0.992, 0.880], abs=0.015)
    assert found["clean"]["interval"][1] < found["leaked"]["interval"][0]


def test_with_no_leak_the_leaked_score_is_null(tickets):
    train, test = pa.table(tickets(0, 40)), pa.table(tickets(100, 10))
    scores = audit(train, test, label="label", impact=True).impact.scores[:3]
    assert [(s.rows, s.score) for s in scores] == [(10, 1.0), (0, None), (10, 1.0)]


def test_impact_needs_test_labels(tickets):
    train = pa.table(tickets(0, 40))
    with pytest.raises(InputError, match="both train and test need labels"):
        audit(train, train.drop_columns("label"), label="label", impact=True)


def test_a_model_that_fails_does_not_cost_the_verdict(tickets):
    one_class = pa.table(tickets(0, 10) | {"label": ["a"] * 10})
    result = audit(one_class, one_class, label="label", impact=True)
    assert (result.verdict, result.impact) == ("overlap", None)
    assert "its model failed" in result.notes[-1]
