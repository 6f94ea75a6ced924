"""format_1/ holds a model-written release as format version 1 wrote it. Never regenerate it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import splitgate
from splitgate.store._manifest import checksum, read_manifest


def test_a_release_of_format_1_opens_verifies_and_can_be_extended(prefect_client):
    shutil.copytree(Path(__file__).parent / "format_1", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    assert splitgate.verify("releases/tickets/v1").ok
    assert pd.read_parquet("releases/tickets/v1/quarantine")["id"].tolist() == ["t3"]
    assert splitgate.release().status == "unchanged"
    with Path("test.csv").open("a") as test:
        test.write("t200,a new request,refund,c200,2025-03-01\n")
    result = splitgate.release()
    assert (result.version, result.notes[0]) == (
        2,
        "v1 has no history, so the lineage starts with its rows",
    )
    assert splitgate.verify(result.path).ok
    changes = splitgate.diff(1, 2)
    assert changes.same_lineage
    assert [change.key for change in changes.policy_changes] == ["data.header"]  # a new default
    assert [split.added + split.removed for split in changes.splits.values()] == [0, 0, 1, 0]
    assert [run.version for run in splitgate.log().runs] == [1, 2]


def test_a_lineage_that_begins_at_format_1_knows_how_its_columns_are_spelled(publish):
    pool = {"text": [f"{n:03}" for n in range(1, 21)]}
    options = {"columns": {"key": "text"}, "candidates": None, "split": {"holdout": 0}}
    release = publish(pool=pool, **options).path
    shutil.rmtree(release / "history")
    manifest = read_manifest(release) | {"format_version": 1, "files": []}
    del manifest["lineage"]
    (release / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum(manifest)}))
    with pytest.raises(splitgate.InputError, match="held numbers padded with zeros to 3 digits"):
        publish(pool={"text": range(1, 21)}, **options)
