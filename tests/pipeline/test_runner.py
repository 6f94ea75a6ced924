"""A release with no orchestrator."""

import errno
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import splitgate
from splitgate.expectations import gates
from splitgate.pipeline import events, overlap
from tests.listening import webhook


def test_it_publishes_what_the_flow_does_and_never_imports_prefect(prefect_client, spec_file):
    flow = splitgate.release(spec_file())
    Path("releases").rename("by-flow")
    script = """if True:
        import sys
        from splitgate.cli.main import main
        code = main(["release", "--no-prefect", "--json"])
        sys.exit(code or "prefect" in sys.modules)
    """
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (0, flow.status)
    plain, with_flow = (
        json.loads(Path(store, "tickets/v1/manifest.json").read_text())
        for store in ("releases", "by-flow")
    )
    for part in ("fingerprint", "splits", "checks", "chosen", "test_score", "lineage"):
        assert plain[part] == with_flow[part]
    assert splitgate.release(prefect=False).status == "unchanged"


def test_the_core_blocks_by_itself_and_keeps_the_evidence(spec_file, tickets, monkeypatch):
    silent = replace(gates.EXPECTATIONS, confirm_overlap=lambda *_: None)
    monkeypatch.setattr(gates, "EXPECTATIONS", silent)
    heard = []
    with webhook() as hook, events.listening(heard.append):
        spec = spec_file(test=tickets(59, 20), notify={"webhook": hook.url})
        result = splitgate.release(spec, prefect=False)
    assert result.problems == ("1 row(s) overlap between train and test (normalized)",)
    assert (result.path / "matches.csv").exists()
    assert [(post["status"], post["counts"]["overlap"]) for post in hook.posts] == [("blocked", 1)]
    ended = [(e.stage, e.verdict) for e in heard if isinstance(e, events.StageEnded)]
    assert ended[-2:] == [("group", "ok"), ("overlap", "BLOCKED")]


@pytest.mark.parametrize(("faults", "tries"), [(2, 3), (9, 4)])
def test_a_transient_error_is_retried_three_times(spec_file, tickets, monkeypatch, faults, tries):
    tried, check = [], overlap.check_overlap

    def flaky(run):
        tried.append(run)
        if len(tried) <= faults:
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return check(run)

    monkeypatch.setattr(events, "RETRY_SECONDS", [0, 0, 0])
    monkeypatch.setattr(overlap, "check_overlap", flaky)
    try:
        outcome = splitgate.release(spec_file(test=tickets(59, 20)), prefect=False).status
    except splitgate.SplitgateError as error:
        outcome = str(error)
    assert (outcome, len(tried)) == (
        "blocked" if faults < 4 else "system: Stale file handle",
        tries,
    )


def test_a_notification_block_needs_prefect(cli, spec_file):
    ran = cli("release", spec_file(notify={"block": "slack-webhook/alerts"}), "--no-prefect")
    assert (ran.code, "notify.block" in ran.err, Path("releases").exists()) == (2, True, False)
