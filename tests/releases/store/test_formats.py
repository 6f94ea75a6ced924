"""format_N/ holds model-written releases as format version N wrote them. Never regenerate it."""

import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd

import splitgate
from splitgate.keys.rows import SPLITS
from splitgate.releases.manifest import checksum, read_document

release = partial(splitgate.release, prefect=False)


def test_a_release_of_format_1_opens_verifies_and_can_be_extended(prefect_client):
    shutil.copytree(Path(__file__).parent / "format_1", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    assert splitgate.verify("releases/tickets/v1").ok
    assert pd.read_parquet("releases/tickets/v1/quarantine")["id"].tolist() == ["t3"]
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
    new_defaults = {"data.header", "policy.normalize", "policy.contained.action"}
    assert {change.key for change in changes.policy_changes} == new_defaults
    assert [split.added + split.removed for split in changes.splits.values()] == [0, 0, 1, 0]
    assert [run.version for run in splitgate.log().runs] == [1, 2]


def test_releases_of_format_2_open_verify_and_remember_the_rows_that_left():
    shutil.copytree(Path(__file__).parent / "format_2", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")

    def sides(version):
        splits = {name: splitgate.load("releases", "tickets", version, name) for name in SPLITS}
        return {id: name for name in splits for id in splits[name]["id"].to_pylist()}

    assert [splitgate.verify(f"releases/tickets/v{n}").ok for n in (1, 2)] == [True, True]
    assert release("splitgate.yaml").status == "unchanged"
    assert sum(split.removed for split in splitgate.diff(1, 2).splits.values()) == 20
    first, second = sides(1), sides(2)

    # Only their stored digests can place them: they have new ids, and v1's rows are gone.
    left = pd.concat(pd.read_parquet(f"releases/tickets/v1/{name}") for name in SPLITS)
    left = left[~left["id"].isin(second)]
    for name in SPLITS:
        shutil.rmtree(f"releases/tickets/v1/{name}")
    by_key = left.assign(id="key-" + left["id"], customer="")
    by_group = left.assign(id="group-" + left["id"], text=left["text"] + " again")
    pd.concat([by_key, by_group]).to_csv("pool.csv", mode="a", header=False, index=False)
    spec = Path("splitgate.yaml")
    spec.write_text(spec.read_text().replace("0.25}", "0.25, seed: 5}"))
    assert release(spec).version == 3
    back = {f"{by}-{id}": first[id] for by in ("key", "group") for id in left["id"]}
    assert sides(3) == second | back


def test_releases_of_format_3_open_verify_and_remember_rounded_keys_and_listed_groups():
    shutil.copytree(Path(__file__).parent / "format_3", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    assert [splitgate.verify(f"releases/tickets/v{n}").ok for n in (1, 2)] == [True, True]
    assert release("splitgate.yaml").status == "unchanged"
    assert splitgate.diff(1, 2).splits["test"].removed == 4

    # It was in the test of v1, with its amount rounded to two decimals, and v2 has dropped it.
    left = splitgate.load("releases", "tickets", 1, "test").to_pylist()
    left = next(row for row in left if row["id"] == "r100")
    new = left | {"id": "new", "text": "my desk is late", "amount": 1.23456789, "authors": ["c"]}
    train = Path("train.jsonl").read_text()

    def release_with(row):
        Path("train.jsonl").write_text(train + json.dumps(row) + "\n")
        return release("splitgate.yaml")

    unrounded = {"text": left["text"], "amount": left["amount"] + 0.00123456}
    for leak, column in ((unrounded, None), ({"authors": ["c", left["authors"][1]]}, "authors")):
        result = release_with(new | leak)
        found = {(c.kind, c.column) for c in result.checks if c.rows and c.action == "block"}
        assert (result.status, found) == ("blocked", {("history", column)})
    result = release_with(new)
    assert (result.version, splitgate.verify(result.path).ok) == (3, True)
    assert splitgate.diff(1, 3).same_lineage


def test_a_lineage_that_begins_at_format_1_knows_how_its_columns_are_spelled(publish):
    pool = {"text": [f"{n:03}" for n in range(1, 21)]}
    options = {"columns": {"key": "text"}, "candidates": None, "split": {"holdout": 0}}
    release = publish(pool=pool, **options).path
    shutil.rmtree(release / "history")
    manifest = read_document(release) | {"format_version": 1, "files": []}
    del manifest["lineage"]
    (release / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum(manifest)}))
    first = splitgate.load("releases", "tickets", 1, "test")["text"].to_pylist()
    publish(pool={"text": range(1, 21)}, **options | {"split": {"holdout": 0, "seed": 3}})
    assert splitgate.load("releases", "tickets", 2, "test")["text"].to_pylist() == [
        *map(int, first)
    ]
