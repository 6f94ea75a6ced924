from pathlib import Path

import pytest

from splitgate import InputError
from splitgate.policy import DEFAULT_STEPS
from splitgate.spec import load_spec

LEAST = {"name": "t", "data": {"pool": "a.csv"}, "columns": {"key": ["text"], "label": "y"}}


def test_short_forms_and_yaml_scalars_mean_what_people_expect(write):
    text = """
        name: 2025
        data: {pool: a.csv}
        columns: {key: 0, label: no}
        metric: rmse
        policy:
        split: {test: 100, holdout: 1e-1}
        expectations: [suite.json]
        candidates: {ridge: sklearn.linear_model.Ridge}
    """
    spec = load_spec(Path(write("s.yaml", text)))
    assert (spec.name, spec.columns.key, spec.columns.label) == ("2025", ("0",), "no")
    assert (spec.metric.name, spec.split.test, spec.split.holdout) == ("rmse", 100, 0.1)
    assert spec.policy.normalize == DEFAULT_STEPS
    assert spec.expectations[0].path == "suite.json"
    assert spec.candidates == {"ridge": ("sklearn.linear_model.Ridge",)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"polcy": {}}, "polcy: unknown key; did you mean 'policy'"),
        ({"policy": {"group": {"acton": "report"}}}, "policy.group.acton: unknown key.*'action'"),
        ({"policy": {"repair": "drop"}}, "policy.repair: expected 'none', 'drop-from-train'"),
        ({"policy": {"normalize": ["case"]}}, "policy.normalize: .*'casefold'"),
        ({"policy": {"max_set_aside": 25}}, "policy.max_set_aside: 25.0 is not between"),
        ({"columns": {"label": "y"}}, "columns.key: this key is required"),
        ({"columns": {"key": ["y"], "label": "y"}}, "columns.key: 'y' is the label"),
        ({"columns": {"key": "a", "label": "y", "features": "y"}}, "columns.features: 'y' is"),
        ({"data": {"train": "a.csv"}}, "data: give either"),
        ({"data": "a.csv"}, "data: a.csv: is not a folder of splits"),
        ({"data": ["a.csv"]}, "data: expected keys with values"),
        ({"name": "../up"}, "name: it names a folder"),
        ({"split": {"test": 1.5}}, "split.test: 1.5 is not a size"),
        ({"split": {"test": True}}, "split.test: expected a number"),
        ({"split": {"seed": -1}}, "split.seed: -1 is not"),
        ({"metric": "f1_macr"}, "metric.name: .*'f1_macro'"),
        ({"metric": "rmse", "task": "classification"}, "metric: rmse does not measure"),
        ({"metric": {"name": "mae", "points": {"zero_at": 1, "full_at": 2}}}, "metric.points: "),
        ({"candidates": {"a": [{"x.Y": 3}]}}, "candidates.a: list its steps"),
        ({"expectations": [{"path": "s.json", "splits": ["tran"]}]}, "expectations.splits: "),
    ],
)
def test_a_mistake_names_the_file_and_the_key(write, keys, message):
    with pytest.raises(InputError, match=f"^s.yaml: {message}"):
        load_spec(Path(write("s.yaml", LEAST | keys)))


def test_all_mistakes_are_listed_at_once(write):
    with pytest.raises(InputError) as caught:
        load_spec(Path(write("s.yaml", LEAST | {"stor": "x", "task": "ranking"})))
    assert [line.split(": ")[1] for line in str(caught.value).splitlines()] == ["stor", "task"]


@pytest.mark.parametrize("text", ["", "name: [", "name: a\nname: b\n", b"name: caf\xe9"])
def test_a_file_that_is_no_spec_is_bad_input(write, text):
    with pytest.raises(InputError, match=r"^s\.yaml: "):
        load_spec(Path(write("s.yaml", text)))


def laughs(item):
    levels = (f"l{n}: &l{n} {item.replace('@', f'*l{n - 1}')}" for n in range(1, 40))
    return "\n".join(["l0: &l0 {a: 1}", *levels])


@pytest.mark.parametrize(
    "text",
    [laughs("[@, @, @]"), laughs("{<<: [@, @]}"), "a: &a [*a]", "[" * 100_000, "#" * 6_000_000],
    ids=["aliases", "merges", "loop", "depth", "size"],
)
def test_a_document_that_would_swell_is_refused(write, text):
    with pytest.raises(InputError, match=r"^s\.yaml: .* the limit of"):
        load_spec(Path(write("s.yaml", text)))


def test_an_alias_may_be_used(write):
    text = "name: t\ndata: {pool: a.csv}\ncolumns: {key: &k [a, b], features: *k}"
    assert load_spec(Path(write("s.yaml", text))).columns.features == ("a", "b")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: t\ndata:\n\tpool: a.csv\n", "line 3 is indented with a tab"),
        ("name:\xa0t\ndata:\n  pool: a.csv\n", "line 1 has a non-breaking space"),
        ("```yaml\nname: t\n```\n", "line 1 is a Markdown fence"),
    ],
)
def test_a_slip_that_is_hard_to_see_is_named(write, text, cause):
    with pytest.raises(InputError, match=cause):
        load_spec(Path(write("s.yaml", text.encode())))
