"""A release in stages. tests/airflow runs them in separate processes, on a real Airflow."""

import errno
import os
import stat
from pathlib import Path

import pytest

import splitgate
from splitgate import BlockedError, InputError, SplitgateError, StagedRelease, TransientError
from splitgate.flows import staged
from splitgate.pipeline import overlap
from tests.listening import webhook

STAGES = StagedRelease.STAGES
UNLABELLED = {"columns": {"id": "id", "key": ["text"]}, "candidates": None}
EVERY_ENDING = ["published", "unchanged", "blocked", "crashed"]


def task(run_id="monday", **options):
    Path("scratch").mkdir(exist_ok=True)
    return StagedRelease("splitgate.yaml", run_id, "scratch", **options)


def run(stages=STAGES, **options):
    return [task(**options).run(stage) for stage in stages][-1]


def kept():
    return {path.name for path in Path("scratch").rglob("*") if path.is_file()} - {"lock"}


@pytest.fixture
def hook(spec_file):
    """Also writes a spec that tells it of every ending."""
    with webhook() as hook:
        hook.keys = UNLABELLED | {"notify": {"webhook": hook.url, "when": EVERY_ENDING}}
        hook.statuses = lambda: [post["status"] for post in hook.posts]
        spec_file(**hook.keys)
        yield hook


def test_spilled_rows_outlast_each_stage_and_another_runs_sweep(spec_file, tickets, tiny_pieces):
    tiny_pieces()
    spec_file(pool=tickets(0, 80))
    for stage in STAGES:
        result = task().run(stage)
        splitgate.audit(["a"] * 20, ["b"] * 20, scratch="scratch")
    assert kept() == {"progress"}
    Path("releases").rename("in-stages")
    at_once = splitgate.release(prefect=False)
    assert (result.status, result.stages) == (at_once.status, at_once.stages)
    for split in ("train", "holdout", "test"):
        ours, theirs = (
            splitgate.load(s, "tickets", split=split) for s in ("in-stages", "releases")
        )
        assert ours.equals(theirs)


def test_a_task_that_is_tried_again_after_it_finished_changes_nothing(hook):
    results = [task().run(stage) for stage in STAGES for _ in range(2)]
    assert [result and result.status for result in results] == [None] * 14 + ["published"] * 2
    task().close()
    task().close()
    assert not list(Path("scratch").iterdir())
    assert run(run_id="tuesday").status == "unchanged"
    assert hook.statuses() == ["published", "unchanged"]


def test_a_block_stands_and_leaves_no_rows(hook, spec_file, tickets):
    spec_file(test=tickets(59, 20), **hook.keys)
    run(STAGES[:3])
    (folder,) = Path("scratch").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for stage in STAGES[3:]:  # as after marking a failed task as a success
        with pytest.raises(BlockedError, match="1 row") as caught:
            task().run(stage)
    assert (caught.value.result.path / "matches.csv").exists()
    assert kept() == {"progress"}
    task().close()
    assert (hook.statuses(), Path("releases/tickets/v1").exists()) == (["blocked"], False)


def test_no_stage_can_be_skipped(hook):
    with pytest.raises(InputError, match="start at ingest, with a scratch folder"):
        task().run("group")
    run(STAGES[:3])
    with pytest.raises(InputError, match="publish cannot run before overlap"):
        task().run("publish")
    assert run(STAGES[3:]).status == "published"


@pytest.mark.parametrize("passes", [True, False])
def test_a_passing_fault_is_announced_only_if_the_run_is_given_up(hook, monkeypatch, passes):
    def stale(_):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    with monkeypatch.context() as patch:
        patch.setattr(overlap, "check_overlap", stale)
        with pytest.raises(TransientError):
            run()
    if passes:
        run(STAGES[3:])
    task().close()
    assert not list(Path("scratch").iterdir())
    assert [(post["status"], post["problems"]) for post in hook.posts] == [
        ("published", []) if passes else ("crashed", ["system: Stale file handle"])
    ]


def test_a_run_that_is_overtaken_is_checked_against_that_release(hook):
    run(STAGES[:-1])
    assert run(run_id="by hand").status == "published"
    result = task().run("publish")
    assert (result.status, result.version, kept()) == ("unchanged", 1, {"progress"})


def test_an_input_that_changes_between_stages_ends_the_run(hook, write, tickets):
    run(STAGES[:-1])
    write("test.csv", tickets(50, 30))
    for said in ("test.csv: changed during the run", "this run has failed; start at ingest"):
        with pytest.raises(SplitgateError, match=said):
            task().run("publish")
    task().close()
    assert (hook.statuses(), Path("releases/tickets/v1").exists()) == (["crashed"], False)


def test_a_model_that_is_edited_between_stages_ends_the_run(spec_file, write):
    write("own_model.py", "from sklearn.dummy import DummyClassifier as Model\n")
    spec_file(candidates={"own": "own_model.Model"})
    run(STAGES[:2])
    write("own_model.py", "from sklearn.dummy import DummyRegressor as Model\n")
    with pytest.raises(SplitgateError, match="own_model: changed during the run"):
        run(STAGES[2:])


def test_an_upgrade_between_stages_is_refused_and_cleaned_up(hook, monkeypatch):
    task().run("ingest")
    monkeypatch.setattr(staged, "_CODE", "upgraded")
    with pytest.raises(InputError, match="another version of splitgate"):
        task().run("expectations")
    task().close()
    assert (list(Path("scratch").iterdir()), hook.statuses()) == ([], ["crashed"])


def test_another_users_folder_is_neither_read_nor_removed(hook, monkeypatch):
    task().run("ingest")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    for attempt in (lambda: task().run("ingest"), lambda: task().run("expectations"), task().close):
        with pytest.raises(InputError, match="belongs to another user"):
            attempt()
    assert "progress" in kept()


def test_a_missing_scratch_folder_is_announced(hook):
    with pytest.raises(InputError, match="nowhere is not a folder"):
        StagedRelease("splitgate.yaml", "monday", "nowhere").run("ingest")
    assert hook.statuses() == ["crashed"]
