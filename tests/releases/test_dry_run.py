"""A dry run ends as the release would, and leaves no trace."""

import json
import shutil
from pathlib import Path

import pytest

import splitgate
from splitgate.pipeline.events import Announced, listening

UNLABELLED = {"columns": {"id": "id", "key": ["text"]}, "candidates": None}


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_first_dry_run_makes_no_store_and_tells_nobody(spec_file, cli, monkeypatch):
    spec_file(**UNLABELLED, notify={"webhook_env": "HOOK", "when": "published"})
    monkeypatch.delenv("HOOK", raising=False)
    before, events = everything(), []
    with listening(events.append):
        ran = cli("release", "--dry-run")
    assert (ran.code, ran.out.split(":")[0]) == (0, "WOULD BE PUBLISHED tickets v1")
    assert "report.html" not in ran.out
    assert events
    assert "HOOK" not in ran.err
    assert not [event for event in events if isinstance(event, Announced)]
    assert everything() == before


def test_a_dry_run_shows_what_diff_will(publish, spec_file, tickets, cli):
    publish()
    shutil.rmtree("releases/tickets/.published")  # which a real run would write again
    spec_file(train=tickets(5, 60) | {"channel": ["mail"] * 60}, **UNLABELLED)
    before = everything()
    preview = json.loads(cli("release", "--dry-run", "--json").out)
    assert everything() == before
    released = splitgate.release(prefect=False).to_dict()
    assert preview == released | {"dry_run": True, "changes": splitgate.diff(1, 2).to_dict()}
    assert [column["name"] for column in preview["changes"]["columns"]] == ["channel"]
    again = splitgate.release(dry_run=True)
    assert (again.status, again.version, again.changes) == ("unchanged", 2, None)


@pytest.mark.parametrize("train", [(0, 101), (0, 10)], ids=["overlap", "shrinkage"])
def test_a_blocked_dry_run_exits_1_and_keeps_no_evidence(publish, spec_file, tickets, cli, train):
    publish()
    spec_file(train=tickets(*train), **UNLABELLED)
    before = everything()
    ran = cli("release", "--dry-run", "--show-text")
    assert (ran.code, ran.out.split(":")[0]) == (1, "WOULD BE BLOCKED tickets")
    assert "evidence" not in ran.out
    assert everything() == before


def test_a_dry_run_of_another_key_says_why_it_has_no_changes(publish, spec_file, tickets):
    def renamed(columns):
        return {"body": columns["text"]}

    publish()
    keys = UNLABELLED | {"columns": {"key": ["body"]}}
    spec_file(train=renamed(tickets(200, 60)), test=renamed(tickets(300, 20)), **keys)
    preview = splitgate.release(dry_run=True, new_lineage=True)
    assert (preview.status, preview.changes) == ("published", None)
    assert preview.notes[-1].startswith("the changes since v1 are unknown")


def test_a_dry_run_only_reads_a_bucket(publish, spec_file, tickets, s3, monkeypatch):
    import s3fs

    publish(store=s3)
    spec_file(train=tickets(0, 70), store=s3, **UNLABELLED)
    calls, call = set(), s3fs.S3FileSystem._call_s3

    def recorded(system, method, *arguments, **named):
        calls.add(method.partition("_")[0])
        return call(system, method, *arguments, **named)

    with monkeypatch.context() as patch:
        patch.setattr(s3fs.S3FileSystem, "_call_s3", recorded)
        assert splitgate.release(dry_run=True).changes.versions == (1, 2)
    assert {"get"} <= calls <= {"get", "head", "list"}
    assert splitgate.load(f"{s3}/tickets") == splitgate.load(f"{s3}/tickets/v1")
