import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from splitgate import InputError
from splitgate.documents import load_document
from splitgate.spec import load_spec, schema_text

LEAST = {"name": "t", "data": {"pool": "a.csv"}, "columns": {"key": ["text"], "label": "y"}}


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := json.loads(schema_text()))
    return Draft202012Validator(schema)


def test_the_committed_schema_is_current(cli, repository):
    committed = (repository / "splitgate.schema.json").read_text()
    assert json.loads(cli("schema").out) == json.loads(committed), "run `make schema`"


def test_the_examples_are_valid(validator, repository):
    specs = list(repository.glob("examples/*/splitgate.yaml"))
    assert specs
    for path in specs:
        validator.validate(load_document(path, path.name))


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ({"name": 2025, "columns": {"key": 0, "label": 1, "group": None}}, True),
        ({"metric": "rmse", "policy": None, "expectations": "suite.json"}, True),
        ({"policy": {"near": 0.75, "contained": 8, "normalize": "none"}}, True),
        ({"candidates": {"ridge": "a.B", "long": ["a.B", {"c.D": {"e": 1}}]}}, True),
        ({"expectations": [{"path": "s.json", "splits": "pool"}, "t.json"]}, True),
        ({"data": "splits"}, True),
        ({"polcy": {}}, False),
        ({"policy": {"near": {"action": "report"}}}, False),
        ({"policy": {"near": "close"}}, False),
        ({"policy": {"repair": "drop"}}, False),
        ({"columns": {"label": "y"}}, False),
        ({"data": {"pool": "a.csv", "date_order": "ymd"}}, False),
        ({"split": {"seed": "x"}}, False),
    ],
)
def test_the_schema_and_the_loader_agree(validator, write, keys, valid):
    write("splits/train.csv", ""), write("splits/test.csv", "")
    try:
        loads = bool(load_spec(Path(write("s.yaml", LEAST | keys))))
    except InputError:
        loads = False
    assert (validator.is_valid(LEAST | keys), loads) == (valid, valid)
