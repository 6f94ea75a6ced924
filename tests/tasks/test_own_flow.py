import ast
import json
import runpy
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import pytest

import splitgate
from splitgate import BlockedError, InputError, tasks

ORDER = [
    "check_expectations",
    "group",
    "check_overlap",
    "carve_holdout",
    "score_candidates",
    "write_submission",
    "publish",
]


def through(run, names):
    for name in names:
        run = getattr(tasks, name)(run)
    return run


def stored():
    return sorted(path.name for path in Path("releases").glob("tickets/*"))


@pytest.fixture
def no_prefect(monkeypatch):
    """The tasks as plain functions, with no artifact, event or model."""
    from splitgate.pipeline import notices, scoring, submission
    from splitgate.tasks import release

    for name, task in list(vars(release).items()):
        if hasattr(task, "fn"):
            monkeypatch.setattr(release, name, task.fn)
    monkeypatch.setattr(scoring, "score_candidates", lambda run: run)
    monkeypatch.setattr(submission, "write_and_read_back", lambda run: (run, None))
    monkeypatch.setattr(release, "log_artifact", lambda *_: None)
    monkeypatch.setattr(release, "log_summary", lambda _: None)
    monkeypatch.setattr(release, "announce", notices.announce)


def test_the_example_blocks_on_its_own_gate_and_then_publishes(prefect_client, repository):
    shutil.copytree(repository / "examples", "examples", ignore=lambda *_: ["releases"])
    source, store = Path("examples/own_flow/flow.py").resolve(), Path("examples/own_flow/releases")
    imports = [n for n in ast.walk(ast.parse(source.read_text())) if isinstance(n, ast.ImportFrom)]
    assert [node.module for node in imports if "splitgate" in node.module] == ["splitgate"]
    flow = runpy.run_path(str(source))["release_for_training"]

    with pytest.raises(BlockedError, match="fewer than 500 rows") as blocked:
        flow(least=500)
    evidence = json.loads((blocked.value.result.path / "manifest.json").read_text())
    assert evidence["problems"][0].startswith("holdout: fewer than 500 rows")
    assert [path.name for path in store.iterdir()] == ["skies"]

    result = flow()
    assert (result.status, result.version, result.overlap) == ("published", 1, 0)
    assert (store / "train-on.txt").read_text() == f"{result.splits['train'].path}\n"
    assert splitgate.verify(result.path).ok


def test_no_task_runs_out_of_turn(no_prefect, spec_file):
    def stages(run):
        runs = [run]
        for name in ORDER[:-1]:
            runs.append(getattr(tasks, name)(runs[-1]))
        for one, other in combinations(range(len(ORDER)), 2):
            for given, task in ((one, other), (other, one)):
                with pytest.raises(InputError, match=f"whose next task is {ORDER[given]};"):
                    getattr(tasks, ORDER[task])(runs[given])
        with pytest.raises(InputError, match="publish: was given NoneType in place of a run"):
            tasks.publish(None)
        assert stored() == []
        tasks.publish(runs[-1])
        with pytest.raises(InputError, match="publish has run"):
            runs[-1].block("too late")

    assert tasks.run_stages(spec_file(), stages).version == 1


def test_stages_that_stop_early_are_an_error_and_their_run_is_of_no_use(no_prefect, spec_file):
    kept = []
    with pytest.raises(InputError, match="the stages ended before publish"):
        tasks.run_stages(spec_file(), lambda run: kept.append(through(run, ORDER[:-1])))
    with pytest.raises(InputError, match="this run is over"):
        tasks.publish(kept[0])
    assert stored() == []


def test_catching_a_block_does_not_undo_it(no_prefect, spec_file, tickets):
    def past_the_gate(run):
        run = through(run, ORDER[:2])
        with suppress(BlockedError):
            run = tasks.check_overlap(run)
        through(run, ORDER[3:])

    def past_our_own(run):
        run = through(run, ORDER[:-1])
        with suppress(BlockedError):
            run.block("not today")
        with suppress(BlockedError):
            tasks.publish(run)

    with pytest.raises(BlockedError, match="overlap between train and test"):
        tasks.run_stages(spec_file(test=tickets(59, 20)), past_the_gate)
    with pytest.raises(BlockedError, match="not today"):
        tasks.run_stages(spec_file(), past_our_own)
    assert stored() == ["blocked"]


def test_a_step_sees_the_splits_and_counts_but_cannot_change_them(no_prefect, spec_file, tickets):
    def stages(run):
        assert run.read("test").to_pydict() == tickets(100, 20)
        with pytest.raises(InputError, match="no split 'holdout' at this stage, only train, test"):
            run.read("holdout")
        with pytest.raises(InputError, match="no column 'txt'; did you mean 'text'"):
            run.read("train", ["txt"])
        run = through(run, ORDER[:4])
        assert run.read("holdout", ["id"]).shape == (6, 1)
        run.counts["ingest"]["rows"]["train"] = 0
        through(run, ORDER[4:])

    assert tasks.run_stages(spec_file(), stages).stages["ingest"]["rows"]["train"] == 60
    assert tasks.run_stages(spec_file(), pytest.fail).status == "unchanged"


def test_a_steps_own_error_comes_out_as_it_is(no_prefect, spec_file):
    with pytest.raises(KeyError, match="mine"):
        tasks.run_stages(spec_file(), lambda _: {}["mine"])


@pytest.mark.parametrize("show_text", [False, True])
def test_show_text_reaches_the_run(cli, monkeypatch, no_prefect, spec_file, show_text):
    from splitgate.flows import server
    from splitgate.pipeline import publish as _publish

    seen, publish = [], _publish.publish
    monkeypatch.setattr(_publish, "publish", lambda run: seen.append(run.show_text) or publish(run))
    monkeypatch.setattr(server, "run_flow", lambda flow, _, *a, **named: flow.fn(*a, **named))
    assert cli("release", spec_file(), *["--show-text"] * show_text).code == 0
    assert seen == [show_text]


def test_any_module_can_be_the_first_to_be_imported():
    script = """if True:
        import importlib, pkgutil, sys, splitgate.tasks as package
        assert "prefect" not in sys.modules
        import splitgate.flows.gold
        assert "great_expectations" not in sys.modules
        for name in [module.name for module in pkgutil.iter_modules(package.__path__)]:
            for loaded in [key for key in sys.modules if key.startswith("splitgate.tasks")]:
                del sys.modules[loaded]
            importlib.import_module(f"splitgate.tasks.{name}")
        from splitgate.tasks import *
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
