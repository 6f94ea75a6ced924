"""A pair of splits is joined once for the verdict, and once more from the staged files."""

import json
from collections import Counter

import pandas as pd
import pytest

from splitgate import audit
from splitgate.checks.contained import ContainedText
from splitgate.checks.near import NearDuplicates

PAIRS = [("train", "holdout"), ("train", "test"), ("holdout", "test")]
ONCE_AND_STAGED = {("train", "test"): 2, ("train", "holdout"): 2, ("holdout", "test"): 1}


def texts(numbers):
    rows = [" ".join(f"w{n}x{word}" for word in range(8 if n % 5 else 2)) for n in numbers]
    return pd.DataFrame({"text": rows})


@pytest.fixture
def joins(monkeypatch):
    """Of real splits, by kind: neither planted controls nor probes of a single row."""
    counted = {"near": Counter(), "contained": Counter()}
    for checker in (NearDuplicates, ContainedText):

        def counting(self, earlier, later, compare=checker.compare):
            if (earlier.name, later.name) in PAIRS:
                counted[self.kind][earlier.name, later.name] += 1
            return compare(self, earlier, later)

        monkeypatch.setattr(checker, "compare", counting)
    return counted


@pytest.fixture
def release(tmp_path):
    from splitgate import release

    def run(repair="none", **tables):
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        spec = {
            "name": "texts",
            "data": {name: f"{name}.csv" for name in tables},
            "columns": {"key": "text"},
            "policy": {"near": 0.8, "contained": 6, "repair": repair},
        }
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        assert release(tmp_path / "spec.yaml", prefect=False).status == "published"
        return tmp_path / "releases/texts/v1"

    return run


@pytest.mark.parametrize(
    "tables",
    [{"train": texts(range(80)), "test": texts(range(80, 100))}, {"pool": texts(range(100))}],
)
def test_a_carved_holdout_is_not_joined_with_test_again(release, joins, tables):
    folder = release(**tables)
    assert joins == {"near": ONCE_AND_STAGED, "contained": ONCE_AND_STAGED}

    # What was not joined again is recorded as a join would have it.
    recorded = json.loads((folder / "manifest.json").read_text())["checks"]
    for earlier, later in PAIRS:
        found = audit(folder / earlier, folder / later, key="text", near=0.8, contained=6).checks
        ours = [(c["kind"], *c["compared"]) for c in recorded if c["pair"] == [earlier, later]]
        assert ours == [(check.kind, *check.compared) for check in found]


def test_ready_made_splits_are_joined_twice(release, joins):
    release(train=texts(range(60)), holdout=texts(range(60, 80)), test=texts(range(80, 100)))
    assert joins["near"] == dict.fromkeys(PAIRS, 2)


def test_a_repaired_pair_is_joined_once_more_for_its_new_verdict(release, joins):
    release("drop-from-train", train=texts(range(82)), test=texts(range(80, 100)))
    assert joins["near"] == ONCE_AND_STAGED | {("train", "test"): 3}
