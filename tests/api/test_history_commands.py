import json
import shutil
from functools import partial
from pathlib import Path

import pytest

import splitgate
from splitgate import BlockedError, InputError
from splitgate.inputs.files import sha256_of
from splitgate.releases.manifest import checksum

STORE = Path("releases/tickets")


def forge(version, change):
    """Edit a manifest and mend its checksum, so that only the chain can tell."""
    path = STORE / f"v{version}/manifest.json"
    change(manifest := json.loads(path.read_text()))
    path.write_text(json.dumps(manifest | {"checksum": checksum(manifest)}))


@pytest.fixture
def history(publish, tickets, tmp_path_factory):
    """v2 grows train, a run is blocked, and v3 changes test and the policy. It is made once."""
    if (made := tmp_path_factory.getbasetemp() / "three-versions").exists():
        shutil.copytree(made, ".", dirs_exist_ok=True)
        return
    publish = partial(publish, columns={"id": "id", "key": "text", "label": "label"})
    publish()
    publish(train=tickets(0, 70))
    assert publish(train=tickets(0, 101)).status == "blocked"
    test = tickets(103, 19)
    test["label"][0], test["text"][1] = "refund", test["text"][1].upper()
    publish(train=tickets(0, 70), test=test, policy={"near": 0.9})
    shutil.copytree(".", made)


def test_log_and_diff_tell_the_story(history, cli):
    runs = json.loads(cli("log", "--json").out)["runs"]
    assert [(run["status"], run["version"], run["scores_comparable"]) for run in runs] == [
        ("published", 1, None),
        ("published", 2, True),
        ("blocked", None, None),
        ("published", 3, False),
    ]
    assert cli("log", "releases").out == cli("log", STORE).out == cli("log").out
    assert "BLOCKED    tickets  1 row(s) overlap between train and test" in cli("log").out

    grown = splitgate.diff(1, "v2")
    assert (grown.scores_comparable, grown.same_lineage, grown.policy_changes) == (True, True, ())
    assert grown.splits["train"].added + grown.splits["holdout"].added == 10
    changed = json.loads(cli("diff", STORE / "v2", STORE / "v3", "--json").out)
    counts = {"before": 20, "after": 19, "added": 2, "removed": 3, "relabelled": 1, "moved_in": 0}
    assert (changed["splits"]["test"], changed["scores_comparable"]) == (counts, False)
    assert [change["key"] for change in changed["policy_changes"]] == ["policy.near"]
    said = cli("diff", "2", "latest").out
    assert "share of 'refund' in test: 50.0% -> 52.6%" in said
    assert "not comparable: 2 test row(s) were added; 3 test row(s) were removed" in said

    (STORE / "v2/manifest.json").write_text("{")
    assert "DAMAGED    tickets v2  manifest.json: the file is not a whole" in cli("log").out
    assert [cli("diff", *pair).code for pair in (("1", "2"), ("1", "9"), ("1", "x"))] == [1, 2, 2]


def test_diff_counts_the_rows_that_a_new_lineage_moved(publish, tickets):
    publish(train=tickets(0, 60), test=tickets(60, 20))
    columns = {"key": ["text", "id"], "label": "label"}
    publish(
        train=tickets(5, 60),
        test=tickets(0, 5),
        columns=columns,
        new_lineage=True,
        accept_shrinkage=True,
    )
    result = splitgate.diff(1, 2)
    assert (result.same_lineage, result.splits["test"].moved_in) == (False, 5)


def test_log_needs_a_spec_or_a_store(cli, spec_file):
    assert (cli("log").code, cli("log", "nowhere").code) == (2, 2)
    assert cli("log", spec_file()).out == "there is no release and no blocked run yet\n"


def test_load_returns_only_what_was_published(history, tickets):
    assert splitgate.load("releases", "tickets", 1, "test").to_pydict() == tickets(100, 20)
    assert len(splitgate.load(Path("releases"), "tickets")) == 63
    for given, message in (
        (("other",), "holds no release"),
        (("tickets", 4), "has no version 4; the latest is v3"),
        (("tickets", "v1", "dev"), "has no split 'dev', only train, holdout, test"),
    ):
        with pytest.raises(InputError, match=message):
            splitgate.load("releases", *given)
    shutil.copy(STORE / "v1/test/part-00000.parquet", STORE / "v3/test")
    shutil.copy(STORE / "v1/test/part-00000.parquet", STORE / "v3/train/more.parquet")
    (STORE / "v3/holdout/part-00000.parquet").unlink()
    for split, problem in (("test", "SHA-256"), ("train", "not list"), ("holdout", "missing")):
        with pytest.raises(BlockedError, match=f"^tickets v3: is damaged: {split}/.*{problem}"):
            splitgate.load("releases", "tickets", split=split)


def test_verify_follows_the_chain_both_ways(history):
    def problems():
        return [splitgate.verify(STORE / f"v{n}").problems for n in (1, 2, 3)]

    assert problems() == [()] * 3
    forge(1, lambda manifest: manifest["notes"].append("forged"))
    assert (
        problems() == [("v1/manifest.json: its SHA-256 differs from the one that v2 recorded",)] * 3
    )
    shutil.rmtree(STORE / "v2")
    assert splitgate.verify(STORE / "v3").problems == (
        "v2/manifest.json: the file is missing, and v3 follows it",
    )
    alone = splitgate.verify(shutil.copytree(STORE / "v3", "elsewhere/v3"))
    assert (alone.ok, "chain of manifests is unchecked" in alone.notes[0]) == (True, True)
    (STORE / "v3").rename(STORE / "v4")
    assert "it is that of v3" in splitgate.verify(STORE / "v4").problems[0]


def test_old_rows_can_be_deleted_if_their_manifests_stay(history, publish, tickets):
    for folder in (path for n in (1, 2) for path in (STORE / f"v{n}").iterdir() if path.is_dir()):
        shutil.rmtree(folder)
    assert splitgate.verify(STORE / "v3").ok
    assert publish(train=tickets(0, 101), test=tickets(200, 9), accept_shrinkage=True).overlap == 1


def test_verify_finds_a_history_that_lacks_published_rows(history):
    part = "history/key/part-00000.parquet"
    shutil.copy(STORE / "v2" / part, STORE / "v3" / part)
    assert splitgate.verify(STORE / "v3").problems == (
        f"{part}: its SHA-256 differs from the manifest's",
    )
    record = {"sha256": sha256_of(STORE / "v3" / part)}
    forge(
        3, lambda manifest: next(f for f in manifest["files"] if f["path"] == part).update(record)
    )
    assert splitgate.verify(STORE / "v3").problems == ("history: it lacks 2 row(s) of test (key)",)


def test_releases_of_two_stores_are_not_one_lineage(publish, tickets):
    first = publish().path
    shutil.copytree("releases", "copy")
    ours, theirs = (
        publish(store=store, test=tickets(start, 20)).path
        for store, start in (("releases", 200), ("copy", 300))
    )
    apart = publish(store="other", train=tickets(100, 60), test=tickets(0, 20)).path
    alone = shutil.copytree(apart, "alone"), shutil.copytree(ours, "taken")
    pairs = [(theirs, first), (first, alone[1]), (ours, theirs), (first, apart), alone]
    assert [splitgate.diff(*pair).same_lineage for pair in pairs] == [True] * 2 + [False] * 3
    assert splitgate.diff(first, theirs).same_lineage


def test_diff_shows_changed_columns_and_both_test_scores(publish, tickets, cli):
    columns = {"id": "id", "key": ["text"], "label": "label"}
    old = publish(train=tickets(0, 60) | {"a": [1] * 60, "b": [1] * 60}, columns=columns)
    new = publish(
        train=tickets(0, 60) | {"b": [0.5] * 60, "c": ["x"] * 60},
        test=tickets(100, 21),
        columns=columns,
    )
    changes = splitgate.diff(1, 2)
    assert [own.score for own in changes.test_scores] == [r.test_score.score for r in (old, new)]
    assert changes.test_scores[0].score != changes.test_scores[1].score
    said = cli("diff", "v1", "v2").out
    assert "column 'a': removed (train, holdout)\ncolumn 'b': int64 -> double (train" in said
    assert "column 'c': added" in said
    assert f"test score: {old.metric} {old.test_score.score:.3f}" in said


def test_load_finds_the_latest_version_or_takes_a_folder(publish, tickets, datasets, tmp_path):
    first = publish().path
    publish(test=tickets(100, 25))
    for source in ("splitgate.yaml", "releases", "releases/tickets", "releases/tickets/v2"):
        assert len(splitgate.load(source, split="test")) == 25
    assert splitgate.load(first) == splitgate.load("releases/tickets", version=1)
    with pytest.raises(splitgate.InputError, match="is not version 2"):
        splitgate.load(first, version=2)
    with pytest.raises(splitgate.InputError, match="evidence of a blocked run"):
        splitgate.load(publish(train=tickets(0, 101)).path)
    publish(name="other")
    with pytest.raises(splitgate.InputError, match="give one of other, tickets"):
        splitgate.load("releases")
    splitgate.split("train.csv", "splits", test=7, key="text")
    dataset = datasets.Dataset(splitgate.load("splits", split="test"))
    assert (len(dataset), dataset.cache_files, (tmp_path / "cache").exists()) == (7, [], False)


def test_a_leak_that_was_set_aside_last_week_counts_once(publish, tickets):
    repair = {"repair": "drop-from-train"}
    first = publish(train=tickets(0, 103), policy=repair)
    second = publish(train=tickets(-1, 104), policy=repair)
    moved = publish(train=tickets(-1, 104), test=tickets(101, 20), policy=repair)
    for result in (first, second, moved):
        assert result.stages["overlap"]["before_repair"] == result.splits["quarantine"].rows == 3
